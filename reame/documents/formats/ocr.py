"""Read the text in a picture."""

import io
import subprocess
from typing import Any

from reame.documents.formats.source import MissingLibrary

LONG_SIDE = 2400  # In pixels.


def text_of(picture: Any, name: str) -> str:
    picture.save(file := io.BytesIO(), "PPM")
    try:
        done = subprocess.run(
            ["tesseract", "-", "-", "--psm", "4"], input=file.getvalue(), capture_output=True, check=True
        )
    except FileNotFoundError as error:
        raise MissingLibrary(f"{name} is a scan, and reading it needs the program tesseract.") from error
    return done.stdout.decode().strip()
