"""Estimated multiply-adds a cycle on ARM servers, for our loops and stock's, as a Markdown table.

python -m benchmarks.arm [--rows 1 4 32] [--cores N1 V1 V2] [--types Q8_0 attention]

qemu lists the instructions that each loop runs, and llvm-mca times that list on its model of a core. The model has no
memory: every load hits the first cache. Needs Debian's g++-aarch64-linux-gnu, qemu-user and llvm-19.
"""

import argparse
import hashlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

from reame import host
from reame.ffi import instruction_sets, kernels_build, source
from reame.ffi.pin import PIN

COMPILER, OBJDUMP, QEMU, MCA = "aarch64-linux-gnu-g++", "aarch64-linux-gnu-objdump", "qemu-aarch64", "llvm-mca-19"
CORES = {"N1": "neon", "V1": "i8mm", "V2": "i8mm"}
TYPES = ["Q4_0", "Q5_0", "Q8_0", "Q4_K", "Q5_K", "Q6_K"]  # In the order of the C++ enum.
# A piece of work runs from the first call of such a function to the first call in the second piece.
# So a product's piece is one tile, without the rounding of inputs, which a whole matrix shares.
FIRST_CALLS = {"ours": "multiply_blocks", "stock": "ggml_gem[mv]_|ggml_vec_dot_", "attention": "compute.*Attention"}
FOLDER = host.home() / "benchmarks" / f"arm-{PIN.revision}"


def run(*command: str | Path, **options: object) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def compiled(file: Path, *flags: str, version: str = "") -> Path:
    target = FOLDER / f"{file.stem}-{hashlib.sha256(f'{flags} {version}'.encode()).hexdigest()[:12]}.o"
    if not target.exists():
        run(COMPILER, *flags, "-c", file, "-o", target)
    return target


class Program:
    """arm.cpp, with our kernels and stock's, each compiled as in a wheel."""

    def __init__(self, name: str) -> None:
        ggml = FOLDER / "llama.cpp/ggml"
        if not ggml.exists():
            source.unpack(ggml.parent)
        [cpu] = [each.flags for each in instruction_sets.of_machine("aarch64") if each.name == name]
        stock = (*cpu, "-O3", "-DNDEBUG", *(f"-I{ggml / each}" for each in ("include", "src", "src/ggml-cpu")))
        ours = (*stock, *kernels_build.FLAGS, f"-I{kernels_build.SOURCES}")
        driver, version = Path(__file__).with_suffix(".cpp"), kernels_build.sources_digest()
        objects = [
            compiled(ggml / "src/ggml-cpu/arch/arm/repack.cpp", *stock),
            compiled(ggml / "src/ggml-cpu/arch/arm/quants.c", *stock, "-xc"),
            *(
                compiled(kernels_build.SOURCES / f"{each}.cpp", *ours, version=version)
                for each in ("product", "attention", "attention_mask")
            ),
            compiled(driver, *ours, version=version + driver.read_text()),
        ]
        self._path = FOLDER / name
        # The rest of ggml is never called.
        run(COMPILER, "-static", "-Wl,--unresolved-symbols=ignore-all", *objects, "-o", self._path)
        self._listing = listing = run(OBJDUMP, "-d", "--no-show-raw-insn", self._path)
        self._code = {int(at, 16): text for at, text in re.findall(r"^ +(\w+):\t(.*)", listing, re.M)}

    def trace(self, work: str, kind: int, rows: int) -> tuple[int, str]:
        """The multiply-adds in a piece of work, and its instructions."""
        log = FOLDER / "trace.log"
        one_at_a_time = {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1"}  # Before qemu 8.1, and since.
        command = [shutil.which(QEMU), "-cpu", "max", "-d", "exec,nochain", "-D", log, self._path]
        count = int(run(*command, work, str(kind), str(rows), env=one_at_a_time))
        addresses = [int(at, 16) for at in re.findall(r"\[\w+/(\w+)/", log.read_text())]
        log.unlink()
        entries = {int(at, 16) for at in re.findall(rf"^(\w+) <\w*(?:{FIRST_CALLS[work]})\w*>:", self._listing, re.M)}
        calls = [index for index, at in enumerate(addresses) if at in entries]
        text = "\n".join(self._code[at] for at in addresses[calls[0] : calls[len(calls) // 2]])
        # Targets no longer matter. llvm-mca would charge 100 cycles for a call, and has no figure for an atomic sum.
        return count, re.sub(r"^(blr?|ret|ldadd\w*)\b.*", "b .", re.sub(r"\b\w+ <.*", ".", text), flags=re.M)


def cycles(instructions: str, core: str) -> int:
    options = ("-mtriple=aarch64", f"-mcpu=neoverse-{core.lower()}", "-iterations=1", "-all-views=0", "-summary-view")
    return int(re.findall(r"Total Cycles: +(\d+)", run(MCA, *options, input=instructions))[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 4, 32], choices=[1, *range(4, 65, 4)], metavar="N")
    parser.add_argument("--cores", nargs="+", default=[*CORES], choices=CORES)
    parser.add_argument("--types", nargs="+", default=[*TYPES, "attention"], choices=[*TYPES, "attention"])
    args = parser.parse_args()
    if missing := [tool for tool in (COMPILER, OBJDUMP, QEMU, MCA) if not shutil.which(tool)]:
        sys.exit(f"This benchmark needs {' and '.join(missing)} on the PATH.")
    programs = {name: Program(name) for name in {CORES[core] for core in args.cores}}
    print("Estimates by llvm-mca, not timings: multiply-adds a cycle, ours / stock's\n")
    print(f"| Weights | Rows | {' | '.join(args.cores)} |\n|---|--:|" + "--:|" * len(args.cores))
    for rows in args.rows:
        for name in args.types:
            works, kind = (["ours", "stock"], TYPES.index(name)) if name in TYPES else ([name], 0)
            traces = {key: [each.trace(work, kind, rows) for work in works] for key, each in programs.items()}
            rates = [[count / cycles(code, core) for count, code in traces[CORES[core]]] for core in args.cores]
            cells = (" / ".join(f"{rate:.1f}" for rate in pair) for pair in rates)
            print(f"| {name} | {rows} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
