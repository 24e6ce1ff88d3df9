"""A wheel and a git URL on this host, and the wheels on emulated CPUs."""

import os
import platform
import re
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

from reame import host
from reame.ffi import instruction_sets
from tests.harness import Client

QUESTION = ["run", "smollm2-135m", "What is the capital of France?"]
# An emulator is slow, so this computes as few tokens as will do.
SHORT_QUESTION = [
    *QUESTION,
    "--system=Answer.",
    "--max-tokens=8",
    "--set=speculative.enabled=0",
    "--set=model.threads=1",
]
on_x86_linux = pytest.mark.skipif((sys.platform, host.machine()) != ("linux", "x86_64"), reason="needs x86-64 Linux")


@pytest.fixture(scope="module")
def wheel(build_wheel):
    return build_wheel(host.machine())


@pytest.fixture(scope="module")
def from_wheel(install, wheel):
    return install(wheel)


def answer(command, **where):
    """The log of a run that gives the right answer."""
    done = subprocess.run(command, capture_output=True, timeout=900, **where)
    assert (done.returncode, "Paris" in done.stdout) == (0, True), done.stderr
    return done.stderr


def check_server(programs, **where):
    command = [programs / "reame", "run", "smollm2-135m", "--cache-dir", "cache", "--serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, **where) as server:
        try:
            client = Client(next(line.split()[-1] for line in server.stderr if "listening on" in line))
            assert [client.chat(max_tokens=2).status, client.get("/").status] == [200, 200]
        finally:
            server.terminate()
            # It logs as it stops, and Python exits with 120 if the log's pipe is closed by then.
            _, log = server.communicate()
    assert server.returncode == 0, log


def test_a_wheel_answers_within_five_seconds_with_no_compiler(from_wheel, bare_host):
    assert not {"cmake", "ninja"} & {program.name for program in from_wheel.iterdir()}
    began = time.monotonic()
    log = answer([from_wheel / "reame", *QUESTION], **bare_host)
    assert time.monotonic() - began < 5
    assert not re.search("building|compiling|not available", log)
    check_server(from_wheel, **bare_host)


@pytest.mark.skipif(sys.platform != "linux", reason="auditwheel is for Linux")
def test_a_wheel_passes_auditwheel_and_names_no_folder_of_its_builder(wheel):
    report = subprocess.run([sys.executable, "-m", "auditwheel", "show", wheel], capture_output=True, text=True)
    assert re.search(r'consistent with the following platform tag: "manylinux_2_', " ".join(report.stdout.split()))
    with zipfile.ZipFile(wheel) as archive:
        assert "reame/ffi/bundled/LICENSE.llama.cpp" in archive.namelist()
        assert not [name for name in archive.namelist() if bytes(host.home()) in archive.read(name)]


def test_a_git_url_builds_from_source(install, clone, tmp_path):
    programs = install(f"git+file://{clone}")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    where = {"env": environment, "cwd": tmp_path, "stdin": subprocess.DEVNULL, "text": True}
    assert "not available" not in answer([programs / "reame", *QUESTION, "--cache-dir", "cache"], **where)
    check_server(programs, **where)


@on_x86_linux
@pytest.mark.parametrize(("cpu", "name"), [("Nehalem", "baseline"), ("Haswell", "avx2")])
def test_the_wheel_runs_on_older_x86_cpus(from_wheel, bare_host, cpu, name):
    # qemu shows the real CPU's /proc/cpuinfo, but stops at any instruction that its own lacks.
    [features] = [each.features for each in instruction_sets.of_machine("x86_64") if each.name == name]
    script = f"from reame import cli, host; host.cpu_features = lambda: {features}; exit(cli.main())"
    emulator = [shutil.which("qemu-x86_64"), "-cpu", cpu]
    log = answer([*emulator, from_wheel / "python", "-c", script, *SHORT_QUESTION], **bare_host)
    assert ("neither AVX2" in log) == (name == "baseline")


@pytest.fixture(scope="module")
def arm_root(build_wheel, tmp_path_factory):
    """Debian's Python for ARM64, with the cross-compiled wheel in /site."""
    if not Path("/etc/apt").exists() or platform.freedesktop_os_release()["ID"] != "debian":
        pytest.skip("needs Debian, whose package sources hold ARM64 too")
    root = tmp_path_factory.mktemp("arm")
    subprocess.run([Path(__file__).with_name("unpack_arm_python.sh"), root], check=True)
    version = (root / "usr/bin/python3").resolve().name.removeprefix("python")
    glibcs = range(17, int(platform.libc_ver()[1].split(".")[1]) + 1)
    target = [f"--python-version={version}", *(f"--platform=manylinux_2_{minor}_aarch64" for minor in glibcs)]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--no-compile", *target]
    subprocess.run([*pip, "--platform=manylinux2014_aarch64", "-t", root / "site", build_wheel("aarch64")], check=True)
    return root


@on_x86_linux
@pytest.mark.parametrize(("cpu", "name"), [("cortex-a53", "baseline"), ("neoverse-n1", "neon"), ("max", "i8mm")])
def test_the_arm_wheel_answers_under_qemu(arm_root, bare_host, cpu, name):
    bare_host["env"] |= {"PYTHONPATH": str(arm_root / "site"), "LD_DEBUG": "files"}
    emulator = [shutil.which("qemu-aarch64"), "-cpu", cpu, "-L", arm_root]
    log = answer([*emulator, arm_root / "usr/bin/python3", "-m", "reame", *SHORT_QUESTION], **bare_host)
    assert set(re.findall(r"calling init: .*/(\w+)/libggml-cpu\.so", log)) == {"lib" if name == "baseline" else name}
    assert ("neither AVX2" in log) == (name == "baseline")
