"""What this machine offers: its CPU, its memory and Reame's home folder. All that differs by system is here."""

import ctypes
import functools
import math
import os
import platform
import resource
from collections.abc import Iterator, Sequence
from pathlib import Path

ROOT = Path("/")
M_ARENA_MAX = -8  # From glibc's malloc.h.
MACOS = platform.system() == "Darwin"
# The bits of Linux's AT_HWCAP (16) and AT_HWCAP2 (26) on ARM64, lowest first, as /proc/cpuinfo names them.
ARM_CAPABILITIES = {
    16: "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm jscvt fcma lrcpc dcpop sha3 "
    "sm3 sm4 asimddp sha512 sve asimdfhm dit uscat ilrcpc",
    26: "dcpodp sve2 sveaes svepmull svebitperm svesha3 svesm4 flagm2 frint svei8mm svef32mm svef64mm svebf16 i8mm "
    "bf16 dgh rng bti mte ecv afp rpres mte3 sme",
}
APPLE_FEATURES = {"FEAT_DotProd": "asimddp", "FEAT_FP16": "asimdhp", "FEAT_I8MM": "i8mm", "FEAT_SME": "sme"}
# What each of the limits on a process's memory counts, as /proc/self/status names it.
LIMITED_SIZES = {resource.RLIMIT_AS: "VmSize", resource.RLIMIT_DATA: "VmData"}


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


def _sysctl(name: str) -> bytes:
    """A value of macOS's kernel, or nothing if it has none by that name."""
    value, size = ctypes.create_string_buffer(256), ctypes.c_size_t(256)
    ctypes.CDLL(None).sysctlbyname(name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t(0))
    return value.raw.rstrip(b"\0")


def machine() -> str:
    """The architecture, by Linux's name for it."""
    return "aarch64" if platform.machine() == "arm64" else platform.machine()


def cpu_name() -> str:
    name = _sysctl("machdep.cpu.brand_string").decode() if MACOS else _cpuinfo().get("model name")
    return name or platform.machine()


def cpu_features() -> frozenset[str]:
    """By Linux's names."""
    if MACOS:
        return frozenset(name for key, name in APPLE_FEATURES.items() if _sysctl(f"hw.optional.arm.{key}"))
    if machine() == "aarch64":
        # Under an emulator, /proc/cpuinfo describes the wrong CPU.
        getauxval = ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", ctypes.CDLL(None)))
        words = [(getauxval(key), names.split()) for key, names in ARM_CAPABILITIES.items()]
        return frozenset(name for word, names in words for bit, name in enumerate(names) if word >> bit & 1)
    return frozenset(_cpuinfo().get("flags", "").split())


def library_name(name: str) -> str:
    """A shared library's file name."""
    return f"lib{name}.dylib" if MACOS else f"lib{name}.so"


def library_origin() -> str:
    """How a library's search path names the library's own folder."""
    return "@loader_path" if MACOS else "$ORIGIN"


def limit_malloc_arenas(most: int = 2) -> None:
    """Call this before starting threads. glibc gives them up to eight heaps a core, and each keeps its peak size.

    Each but the first also takes 64 MB of addresses, which count against `ulimit -v`.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, most)


def logical_cpus() -> int:
    """How many this process may run on."""
    return (os.cpu_count() or 1) if MACOS else len(os.sched_getaffinity(0))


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
    if MACOS:
        # The performance cores alone, since every barrier waits for the slowest thread.
        return int.from_bytes(_sysctl("hw.perflevel0.physicalcpu"), "little") or logical_cpus()
    cores = {
        _read(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu
        for cpu in os.sched_getaffinity(0)
    }
    return max(1, min([len(cores), *_cpu_quotas(root)]))


def huge_file_bytes() -> int:
    """How much of this process's mapped files lies in huge pages."""
    mapped = _fields(_read(ROOT / "proc/self/smaps_rollup"), ":").get("FilePmdMapped", "0")
    return int(mapped.split()[0]) * 1024


def mappable_memory(root: Path = ROOT, limits: Sequence[int] = tuple(LIMITED_SIZES)) -> float:
    """Bytes that `ulimit -v` and `ulimit -d` still let this process map, used or not. Infinite if neither is set."""
    left = math.inf
    for limit in limits:
        allowed = resource.getrlimit(limit)[0]
        if allowed != resource.RLIM_INFINITY and not MACOS:
            mapped = _fields(_read(root / "proc/self/status"), ":")[LIMITED_SIZES[limit]]
            left = min(left, max(0, allowed - int(mapped.split()[0]) * 1024))
    return left


def mappable_with_files() -> float:
    """The same for a mapped file, which `ulimit -d` does not count."""
    return mappable_memory(limits=[resource.RLIMIT_AS])


def available_memory(root: Path = ROOT) -> int:
    """Bytes that this process could still take, counting page cache as free."""
    if MACOS:
        import psutil  # Here, so that a start on Linux does not pay for it.

        return psutil.virtual_memory().available
    free = [int(_fields(_read(root / "proc/meminfo"), ":")["MemAvailable"].split()[0]) * 1024]
    for group in _cgroups(root, "memory"):
        limit = (_read(group / "memory.max") or _read(group / "memory.limit_in_bytes")).strip()
        if limit.isdigit():
            usage = _fields(_read(group / "memory.stat"), " ")
            free.append(int(limit) - int(usage.get("anon") or usage.get("total_rss") or 0))
    return int(max(0, min(*free, mappable_memory(root))))
