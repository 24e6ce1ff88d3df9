"""Run the two PaddleOCR models that RapidOCR's package holds: one finds the lines of text, and one reads a line."""

import functools
import hashlib
import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import cachetools
import cv2
import numpy as np
import rapidocr
from blake3 import blake3
from numpy.typing import NDArray

from reame.documents import limits
from reame.documents.formats.source import MissingLibrary

FOLDER = Path(rapidocr.__file__).parent / "models"
# Each file's name and SHA-256. RapidOCR's own loader would download a file that does not match.
DETECTOR = "PP-OCRv6_det_small.onnx", "090f04abcd9d9a7498bc4ebf677e4cb9bdce1fe4197ddb7e529f1ef44e1ff94f"
RECOGNIZER = "PP-OCRv6_rec_small.onnx", "6f327246b50388f3c176ae304bd95767ea6dc0c9ae92153ef8cbe210b3c14884"

BLANK = 20  # Of 255. A row of pixels that varies no more has no ink.

# In pixels.
GRID = 32  # The detector's sides are multiples of it.
STRIP_PIXELS, STRIP_OVERLAP = 600_000, 32  # The detector takes about 300 bytes a pixel.
LINE_HEIGHT, SHORTEST_LINE, LONGEST_LINE = 48, 32, 4800

_CHINESE_OR_JAPANESE = re.compile("[\u3040-\u9fff]")
# The model takes an x for a times sign, and punctuation for the wide kind that Chinese has.
_LOOKALIKES = {0xD7: ord("x")} | {code + 0xFEE0: code for code in range(0x21, 0x7F)}

Pixels = NDArray[np.uint8]  # Shades of grey.
Corners = NDArray[np.float32]  # Four points for each line, clockwise from the top left.

cv2.setNumThreads(0)


class Letters(NamedTuple):
    text: str
    places: NDArray[np.float64]  # Of each character's middle, in fractions of the line's length.
    scores: NDArray[np.float32]

    @property
    def score(self) -> float:
        return float(self.scores.mean()) if self.text.strip() else 0.0


def _session(name: str, digest: str) -> Any:
    return _loaded(name, digest, limits.ocr_threads)


@functools.lru_cache(maxsize=2)
def _loaded(name: str, digest: str, threads: int) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    remedy = "Reinstall it: pip install --force-reinstall --no-deps rapidocr==3.10.0"
    try:
        model = (FOLDER / name).read_bytes()
    except OSError as error:
        raise MissingLibrary(f"OCR's model {FOLDER / name} cannot be read: {error.strerror}. {remedy}") from error
    if hashlib.sha256(model).hexdigest() != digest:
        raise MissingLibrary(f"OCR's model {FOLDER / name} is damaged or was changed. {remedy}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # No two lines have the same length.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@functools.cache
def _alphabet() -> list[str]:
    """The model's first class stands for no character."""
    return ["", *_session(*RECOGNIZER).get_modelmeta().custom_metadata_map["character"].splitlines(), " "]


def _run(model: tuple[str, str], pixels: Pixels) -> Any:
    values = pixels.astype(np.float32) / 127.5 - 1
    return _session(*model).run(None, {"x": np.stack([values] * 3)[None]})[0][0]


def find_lines(pixels: Pixels, scale: float) -> Corners:
    """The picture is resized by `scale`, and a long one is searched in strips."""
    from rapidocr.ch_ppocr_det.utils import DBPostProcess

    height, width = (max(round(side * scale / GRID), 1) * GRID for side in pixels.shape)
    resized: Any = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    likelihoods = np.zeros((height, width), np.float32)
    # Blank margins, as around a receipt on a flatbed scanner, take as long to search as text does.
    rows, columns = (_inked_span(np.ptp(resized, axis=axis) > BLANK) for axis in (1, 0))
    inked, found = resized[rows, columns], likelihoods[rows, columns]
    step = max(STRIP_PIXELS // inked.shape[1] // GRID, 2) * GRID
    for top in range(0, len(inked), step):
        start = max(top - STRIP_OVERLAP, 0)
        [strip] = _run(DETECTOR, inked[start : top + step + STRIP_OVERLAP])
        found[top : top + step] = strip[top - start :][:step]
    outline = DBPostProcess(box_thresh=0.5, max_candidates=1 << 20, unclip_ratio=1.6, use_dilation=True)
    corners, _ = outline(likelihoods[None, None], pixels.shape)
    return np.array(corners, np.float32).reshape(-1, 4, 2)


def _inked_span(is_inked: Any) -> slice:
    """The range from the first ink to the last, widened to the grid and by a margin."""
    first, last = is_inked.argmax(), len(is_inked) - 1 - is_inked[::-1].argmax()
    return slice(max(first // GRID - 1, 0) * GRID, (last // GRID + 2) * GRID)


def cut_out(pixels: Pixels, corners: Corners) -> Pixels:
    """One line, upright and of the height that the model reads."""
    width, height = (max(int(np.linalg.norm(corners[at] - corners[0])), 1) for at in (1, 3))
    upright = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    transform = cv2.getPerspectiveTransform(np.ascontiguousarray(corners), upright)
    line = cv2.warpPerspective(
        pixels, transform, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    length = min(max(math.ceil(LINE_HEIGHT * width / height), SHORTEST_LINE), LONGEST_LINE)
    return np.asarray(cv2.resize(line, (length, LINE_HEIGHT)), np.uint8)


# The lines that show which way up a page is are not read a second time.
@cachetools.cached(cachetools.LRUCache(256), key=lambda line: blake3(line.tobytes()).digest())
def read_line(line: Pixels) -> Letters:
    """Recognise the letters of one line. It is not padded, since the time grows with its length."""
    likelihoods = _run(RECOGNIZER, line)
    best = likelihoods.argmax(axis=1)
    steps = np.flatnonzero((best != 0) & (best != np.concatenate([[0], best[:-1]])))
    text = "".join(_alphabet()[number][:1] for number in best[steps])
    if not _CHINESE_OR_JAPANESE.search(text):
        text = text.translate(_LOOKALIKES)
    return Letters(text, (steps + 0.5) / len(best), likelihoods[steps, best[steps]])
