"""Our ctypes declarations against the real header, by a compiled probe."""

import ctypes
import subprocess

from reame.ffi import build, declarations

STRUCTS = [value for name, value in vars(declarations).items() if name.startswith("llama_") and name.endswith("params")]
CONSTANTS = {name: value for name, value in vars(declarations).items() if name.startswith(("GGML_", "LLAMA_"))}
PRELUDE = """
#include <cstddef>
#include <cstdio>
#include <type_traits>
#include "llama.h"
template <class T> constexpr size_t size() { if constexpr (std::is_void_v<T>) return 0; else return sizeof(T); }
template <class F> struct Signature;
template <class R, class... A> struct Signature<R(A...)> {
  static void print() { printf("%zu", size<R>()); (printf(" %zu", sizeof(A)), ...); puts(""); }
};
"""


def test_sizes_offsets_constants_and_signatures_match_the_header(llama, tmp_path):
    numbers = dict(CONSTANTS)
    for struct in STRUCTS:
        numbers[f"sizeof({struct.__name__})"] = ctypes.sizeof(struct)
        for name, kind in struct._fields_:
            numbers[f"offsetof({struct.__name__}, {name})"] = getattr(struct, name).offset
            numbers[f"sizeof({struct.__name__}::{name})"] = ctypes.sizeof(kind)
    ours = {f'printf("%ld\\n", (long){expression});': str(value) for expression, value in numbers.items()}
    for name, types in (declarations.SLOW_FUNCTIONS | declarations.QUICK_FUNCTIONS).items():
        sizes = (ctypes.sizeof(kind) if kind else 0 for kind in types)
        ours[f"Signature<decltype({name})>::print();"] = " ".join(map(str, sizes))

    (tmp_path / "probe.cpp").write_text(PRELUDE + "int main() {\n" + "\n".join(ours) + "\n}")
    include = build.ensure_built() / "include"
    subprocess.run(
        [build.compiler(), "-std=c++17", f"-I{include}", "probe.cpp", "-o", "probe"], cwd=tmp_path, check=True
    )
    theirs = subprocess.run([tmp_path / "probe"], capture_output=True, text=True, check=True).stdout.splitlines()

    assert len(STRUCTS) == 3
    assert dict(zip(ours, theirs, strict=True)) == ours
