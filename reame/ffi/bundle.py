"""Build a wheel's libraries: `python -m reame.ffi.bundle FOLDER [MACHINE]`. setup.py puts them in the wheel."""

import shutil
import sys
from functools import partial
from pathlib import Path

from reame import host
from reame.errors import ReameError
from reame.ffi import build, instruction_sets, kernels_build, recipe
from reame.ffi.compile import Project


def bundle(target: Path, machine: str) -> None:
    """Fill `target` for every CPU of an architecture. What is compiled stays in Reame's home for the next time."""
    machine = "aarch64" if machine == "arm64" else machine  # As `uname -m` says it on macOS.
    compiler = build.compiler() if machine == host.machine() else _cross_compiler(machine)
    sets = instruction_sets.of_machine(machine)
    wanted = build.stamp(machine=machine, compiler=compiler, sets={each.name: each.flags for each in sets})
    llama = build.stamped(wanted, partial(_compile_llama, compiler=compiler, machine=machine))
    files = [llama / "LICENSE.llama.cpp", *(llama / "lib" / host.library_name(name) for name in recipe.LIBRARIES)]
    for each in sets:
        folder = build.set_folder(llama, each, machine)
        files.append(folder / host.library_name("ggml-cpu"))
        if each.has_kernels:
            files.append(kernels := folder / host.library_name(kernels_build.bundled_name(each)))
            if not kernels.exists():
                print(f"reame: compiling the kernels for {each.name}", file=sys.stderr)
                kernels_build.compile_kernels(llama, kernels, compiler, each.flags)
    target.mkdir(parents=True)
    for file in files:
        (target / file.relative_to(llama)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target / file.relative_to(llama))


def _cross_compiler(machine: str) -> str:
    if found := shutil.which(f"{machine}-linux-gnu-g++"):
        return found
    raise ReameError(f"A wheel for {machine} needs {machine}-linux-gnu-g++ on the PATH.")


def _compile_llama(folder: Path, compiler: str, machine: str) -> None:
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_SYSTEM_PROCESSOR={machine}"]
    project = Project(folder, compiler, [] if machine == host.machine() else cross)
    *faster, everywhere = instruction_sets.of_machine(machine)
    print(f"reame: building libllama for any {machine} CPU", file=sys.stderr)
    project.make("llama", everywhere.flags)
    project.keep(recipe.LIBRARIES, folder / "lib")
    for each in faster:
        print(f"reame: building ggml's CPU back end for {each.name}", file=sys.stderr)
        project.make("ggml-cpu", each.flags)
        project.keep(["ggml-cpu"], build.set_folder(folder, each, machine))
    project.finish()


if __name__ == "__main__":
    try:
        bundle(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else host.machine())
    except (ReameError, OSError) as error:
        sys.exit(f"reame: error: {error}")
