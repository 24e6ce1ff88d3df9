import os

import pytest

from reame import host

GIB = 1 << 30


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """16 cores with two threads each, 64 GiB, and the given files under the cgroup mount."""

    def make(files, membership="0::/slice/app\n", affinity=range(32)):
        files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        files |= {"proc/self/cgroup": membership, "proc/meminfo": f"MemTotal: 1 kB\nMemAvailable: {64 << 20} kB\n"}
        for cpu in range(32):
            files[f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"] = f"{cpu % 16},{cpu % 16 + 16}\n"
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(affinity))
        return tmp_path

    return make


@pytest.mark.parametrize(
    ("files", "affinity", "threads"),
    [
        ({"slice/app/cpu.max": "max 100000\n"}, range(32), 16),
        ({"slice/app/cpu.max": "250000 100000\n"}, range(32), 2),
        ({"slice/cpu.max": "300000 100000\n", "slice/app/cpu.max": "max 100000\n"}, range(32), 3),
        ({"cpu.max": "50000 100000\n"}, range(32), 1),
        ({}, [3, 4], 2),
        ({}, [3, 19], 1),
    ],
)
def test_threads_are_the_least_of_cores_affinity_and_quota(machine, files, affinity, threads):
    assert host.thread_count(machine(files, affinity=affinity)) == threads


def test_memory_is_what_the_tightest_limit_leaves(machine):
    assert host.available_memory(machine({"slice/app/memory.max": "max\n"})) == 64 * GIB
    limited = machine({"slice/memory.max": f"{2 * GIB}\n", "slice/memory.stat": "anon 4096\nfile 999999\n"})
    assert host.available_memory(limited) == 2 * GIB - 4096


def test_the_first_kind_of_cgroup_counts_too(machine):
    files = {
        "cpu,cpuacct/job/cpu.cfs_quota_us": "250000\n",
        "cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
        "cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
        "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        "memory/job/memory.limit_in_bytes": f"{GIB}\n",
    }
    root = machine(files, membership="4:memory:/job\n2:cpu,cpuacct:/job\n")
    assert (host.thread_count(root), host.available_memory(root)) == (2, GIB)


def test_home_needs_no_home_variable(monkeypatch):
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.delenv("REAME_HOME", raising=False)
    assert host.home().name == ".reame"
    assert "~" not in str(host.home())


def test_macos_is_asked_through_sysctl_and_psutil(monkeypatch):
    values = {
        "machdep.cpu.brand_string": b"Apple M1",
        "hw.perflevel0.physicalcpu": b"\x04",
        "hw.optional.arm.FEAT_DotProd": b"\x01",
    }
    monkeypatch.setattr(host, "MACOS", True)
    monkeypatch.setattr(host, "_sysctl", lambda name: values.get(name, b""))
    monkeypatch.setattr(host, "_read", None)
    monkeypatch.delattr(os, "sched_getaffinity")
    assert (host.cpu_name(), host.cpu_features(), host.thread_count()) == ("Apple M1", {"asimddp"}, 4)
    assert host.available_memory() > 0
    assert host.logical_cpus() == os.cpu_count()
    assert host.library_name("llama") == "libllama.dylib"
