"""`python -m reame.ffi` builds the library ahead of its first use."""

import sys

from reame.errors import ReameError
from reame.ffi.build import ensure_built

try:
    print(ensure_built())
except ReameError as error:
    sys.exit(f"reame: error: {error}")
