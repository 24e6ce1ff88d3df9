"""The llama.cpp revision that our declarations and kernels are written for."""

import json
from pathlib import Path
from typing import NamedTuple


class Pin(NamedTuple):
    revision: str
    package: str
    archive: str
    sha256: str
    folder: str


PIN = Pin(**json.loads(Path(__file__).with_name("pin.json").read_text()))
