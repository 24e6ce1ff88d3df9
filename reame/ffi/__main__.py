"""`python -m reame.ffi` builds the libraries ahead of their first use."""

import sys

from reame.errors import ReameError
from reame.ffi import build, kernels_build

try:
    print(build.ensure_built())
except ReameError as error:
    sys.exit(f"reame: error: {error}")
try:
    kernels_build.ensure_built()
except ReameError as error:
    print(f"reame: warning: Reame's kernels are not available: {error}", file=sys.stderr)
