"""The instruction sets that a wheel is built for, and that a source build falls back on."""

from typing import NamedTuple

from reame import host


class InstructionSet(NamedTuple):
    name: str
    features: frozenset[str]  # What the CPU must have, by Linux's names.
    flags: tuple[str, ...]
    has_kernels: bool = True


def _set(name: str, features: str, flags: str) -> InstructionSet:
    return InstructionSet(name, frozenset(features.split()), tuple(flags.split()))


_AVX2, _AVX2_FLAGS = "avx avx2 fma f16c bmi2", "-mavx2 -mfma -mf16c -mbmi2"
_X86 = (
    _set(
        "avx512",
        f"{_AVX2} avx512f avx512cd avx512vl avx512dq avx512bw avx512_vnni",
        f"{_AVX2_FLAGS} -mavx512f -mavx512cd -mavx512vl -mavx512dq -mavx512bw -mavx512vnni",
    ),
    _set("avxvnni", f"{_AVX2} avx_vnni", f"{_AVX2_FLAGS} -mavxvnni"),
    _set("avx2", _AVX2, _AVX2_FLAGS),
)
_I8MM = _set("i8mm", "asimddp asimdhp i8mm", "-march=armv8.2-a+dotprod+fp16+i8mm")
_NEON = _set("neon", "asimddp asimdhp", "-march=armv8.2-a+dotprod+fp16")
BASELINE = InstructionSet("baseline", frozenset(), (), has_kernels=False)


def of_machine(machine: str) -> tuple[InstructionSet, ...]:
    """Fastest first. The last runs on every CPU of that architecture."""
    if machine == "aarch64":
        return (_NEON._replace(features=frozenset()),) if host.MACOS else (_I8MM, _NEON, BASELINE)
    return (*_X86, BASELINE) if machine == "x86_64" else (BASELINE,)


def supported() -> list[InstructionSet]:
    """Those that this CPU runs, fastest first. Never empty."""
    features = host.cpu_features()
    return [each for each in of_machine(host.machine()) if each.features <= features]


def native_flag() -> str:
    """Asks the compiler to recognise this CPU."""
    return "-mcpu=native" if host.machine() == "aarch64" else "-march=native"
