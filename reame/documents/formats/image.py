"""Read a picture of a page. A TIFF file may hold several."""

import io

from PIL import Image, ImageOps, UnidentifiedImageError

from reame.documents import limits
from reame.documents.formats import ocr
from reame.documents.formats.source import Source
from reame.errors import InvalidRequest

# Pillow would hand some other formats to outside programs.
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
SMALLEST_SIDE = 100  # In pixels.
Image.MAX_IMAGE_PIXELS = None  # Our own limit is checked before any pixel is read.


def pages_of(source: Source) -> list[str]:
    try:
        file = Image.open(io.BytesIO(source.data), formats=FORMATS)
    except UnidentifiedImageError as error:
        raise ValueError("it does not start as one does") from error
    count = getattr(file, "n_frames", 1) if file.format == "TIFF" else 1
    limits.check(count, limits.PAGES, f"{source.name} has {{}} pages")
    pages = []
    for number in range(count):
        limits.start_page()
        file.seek(number)
        limits.check(file.width * file.height // 10**6, limits.MEGAPIXELS, f"{source.name} has {{}} megapixels")
        pages.append(ocr.text_of(_on_paper(ImageOps.exif_transpose(file))))
    return pages


def text_of_embedded(data: bytes, name: str, parent: Source) -> str:
    """The text of a picture within another document. A logo gives none, and what cannot be read is an omission."""
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as picture:
            if min(picture.size) < SMALLEST_SIDE:
                return ""
        return "\n".join(pages_of(Source(data, name, parent.encoding, parent.omissions)))
    except InvalidRequest as error:
        parent.omissions.append(str(error))
    except (OSError, ValueError):
        parent.omissions.append(f"The picture {name} is damaged, or of a kind that Reame cannot read.")
    return ""


def _on_paper(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I"):  # 16 bits a pixel, which a conversion would clip.
        picture = picture.convert("I").point(lambda value: value / 256)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")
