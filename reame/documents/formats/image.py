"""Read a picture of a page. A TIFF file may hold several."""

import io
import math
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from reame.documents import limits
from reame.documents.document import Page
from reame.documents.formats.source import MissingLibrary, Source
from reame.documents.layout.page import Layer, page_of
from reame.errors import InvalidRequest

# Pillow would hand some other formats to outside programs.
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
NARROWEST, LOWEST = 80, 12  # In pixels. A smaller picture within a document is an icon or a spacer.
Image.MAX_IMAGE_PIXELS = None  # Our own limit is checked before any pixel is read.


def pages_of(source: Source) -> list[Page]:
    return _pages(_opened(source), source, skips_logos=False)


def text_of_embedded(data: bytes, name: str, parent: Source) -> str:
    """The text of a picture within another document. A logo gives none, and what cannot be read is an omission."""
    try:
        source = parent.part(data, name)
        file = _opened(source)
        if max(file.size) < NARROWEST or min(file.size) < LOWEST:
            return ""
        return "\n".join(page.text for page in _pages(file, source, skips_logos=True))
    except MissingLibrary:
        raise
    except InvalidRequest as error:
        parent.omissions.append(str(error))
    except (OSError, ValueError, SyntaxError):
        parent.omissions.append(f"The picture {name} is damaged, or of a kind that Reame cannot read.")
    return ""


def picture_of(source: Source, number: int, long_side: int) -> Any:
    file = _opened(source)
    if not 1 <= number <= _page_count(file):
        raise InvalidRequest(f"{source.name} has no page {number} to show.")
    file.seek(number - 1)
    picture = _on_paper(file, source.name, "RGB", min(1, long_side / max(file.size)))
    picture.thumbnail((long_side, long_side))
    return picture


def _opened(source: Source) -> Any:
    try:
        return Image.open(io.BytesIO(source.data), formats=FORMATS)
    except UnidentifiedImageError as error:
        raise ValueError("it does not start as one does") from error


def _page_count(file: Any) -> int:
    return int(file.n_frames) if file.format == "TIFF" else 1


def _pages(file: Any, source: Source, skips_logos: bool) -> list[Page]:
    from reame.documents.formats import ocr  # Its libraries take a tenth of a second to import.

    count = _page_count(file)
    limits.check(count, limits.PAGES, f"{source.name} has {{}} pages")
    readings = []
    for at in range(count):
        limits.start_page()
        file.seek(at)
        scale = min(1, math.sqrt(limits.OCR_MEGAPIXELS * 1e6 / (file.width * file.height)))
        picture = _on_paper(file, source.name, "RGB" if skips_logos else "L", scale)
        pixels = np.asarray(picture.convert("L"))
        readings.append(ocr.read_unless_logo(pixels, _is_colourful(picture)) if skips_logos else ocr.read(pixels))
    problems = {number: reading.problem for number, reading in enumerate(readings, 1) if reading.problem}
    if problems and not any(reading.words for reading in readings):
        raise InvalidRequest(f"In {source.name}, {problems[min(problems)]}")
    source.omissions += [f"On page {number} of the picture, {problem}" for number, problem in problems.items()]
    return [page_of([Layer(reading.words)]) for reading in readings]


def _is_colourful(picture: Any) -> bool:
    colours = np.asarray(picture.resize((32, 32), Image.Resampling.BOX))
    return bool((np.ptp(colours, axis=2) > 60).mean() > 0.03)


def _on_paper(picture: Any, name: str, mode: str, scale: float) -> Any:
    """The picture as a viewer shows it on white, shrunk by a whole factor to about `scale`.

    To save memory, few copies are made at the full size.
    """
    limits.check(picture.width * picture.height // 10**6, limits.MEGAPIXELS, f"{name} has {{}} megapixels")
    width = picture.width * scale
    picture.draft(mode, (math.ceil(width), math.ceil(picture.height * scale)))  # A JPEG can be decoded smaller.
    factor = max(round(picture.width / width), 1)
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith("I"):  # 16 bits a pixel, which a conversion would clip.
        picture = Image.fromarray((np.asarray(picture)[::factor, ::factor] >> 8).astype(np.uint8))
        factor = 1
    if not picture.has_transparency_data:
        return (picture if picture.mode == mode else picture.convert(mode)).reduce(factor)
    if picture.mode not in ("RGBA", "LA"):
        picture = picture.convert("RGBA")
    paper = Image.new(mode, picture.size, "white")
    paper.paste(picture.convert(mode), mask=picture)
    return paper.reduce(factor)
