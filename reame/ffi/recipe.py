"""What finding a build and compiling one both need to know: the recipe, what it makes, and how it can fail."""

from pathlib import Path

from reame.errors import ReameError

FILE = Path(__file__).with_name("CMakeLists.txt")
# Each needs only those before it.
LIBRARIES = ("ggml-base", "ggml-cpu", "ggml", "llama")
# What a compiler says when the fault is the host's, not the code's or the flags'.
TRANSIENT_ERRORS = ("Killed", "Terminated", "Interrupt", "out of memory", "memory exhausted", "No space", "Disk quota")


class CompileError(ReameError):
    """The compiler rejects the code with these flags, and would again."""
