"""What this machine offers: its CPU, its memory and Reame's home folder."""

import functools
import os
import platform
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/")


def home() -> Path:
    """The folder for models, the built library and the cache. Works with HOME unset."""
    return Path(os.environ.get("REAME_HOME") or "~/.reame").expanduser().absolute()


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _fields(text: str, separator: str) -> dict[str, str]:
    pairs = (line.partition(separator) for line in text.splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}


@functools.cache
def _cpuinfo() -> dict[str, str]:
    return _fields(_read(ROOT / "proc/cpuinfo").partition("\n\n")[0], ":")


def cpu_name() -> str:
    return _cpuinfo().get("model name") or platform.machine()


def cpu_features() -> frozenset[str]:
    info = _cpuinfo()
    return frozenset((info.get("flags") or info.get("Features") or "").split())


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup and its ancestors, any of which may hold the tightest limit."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / part for part in (group, *group.parents))


def _cpu_quotas(root: Path) -> Iterator[int]:
    for group in _cgroups(root, "cpu"):
        words = _read(group / "cpu.max") or _read(group / "cpu.cfs_quota_us") + _read(group / "cpu.cfs_period_us")
        quota, period = words.split() or ("max", "")
        if quota.isdigit():
            yield int(quota) // int(period)


def thread_count(root: Path = ROOT) -> int:
    """The least of physical cores, affinity and cgroup quota: spinning threads beyond that only slow a step."""
    cores = {
        _read(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu
        for cpu in os.sched_getaffinity(0)
    }
    return max(1, min([len(cores), *_cpu_quotas(root)]))


def available_memory(root: Path = ROOT) -> int:
    """Bytes that this process could still take, counting page cache as free."""
    free = [int(_fields(_read(root / "proc/meminfo"), ":")["MemAvailable"].split()[0]) * 1024]
    for group in _cgroups(root, "memory"):
        limit = (_read(group / "memory.max") or _read(group / "memory.limit_in_bytes")).strip()
        if limit.isdigit():
            usage = _fields(_read(group / "memory.stat"), " ")
            free.append(int(limit) - int(usage.get("anon") or usage.get("total_rss") or 0))
    return max(0, min(free))
