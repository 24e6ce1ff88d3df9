"""Read the text in a picture with RapidOCR, whose package holds its models."""

import functools
import os
from typing import Any

import numpy as np

from reame import host
from reame.documents.formats.reading_order import Piece, text_of_pieces

LONG_SIDE = 2000  # In pixels. The library shrinks a larger picture to this.
SURE = 0.8  # An upright page's lines average well over this score.
LEGIBLE = 0.5
LONG_LINE = 5  # In heights. A shorter box is too roughly drawn to show the page's slant.


@functools.cache
def _engine() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from rapidocr import RapidOCR

    return RapidOCR(
        params={
            "Global.use_cls": False,  # It turns single lines over, which leaves them in the wrong order.
            "Global.text_score": 0.0,
            "Det.limit_type": "max",
            "Rec.rec_batch_num": 1,
            "EngineConfig.onnxruntime.intra_op_num_threads": int(
                os.environ.get("OMP_NUM_THREADS") or host.thread_count()
            ),
        }
    )


def text_of(picture: Any) -> str:
    """A page may have been scanned on its side, or upside down."""
    best, best_score = [], 0.0
    for degrees in 0, 180, 90, 270:
        found = _engine()(picture.rotate(degrees, expand=True))
        if not found.txts:
            break
        lengths = np.array([len(text) for text in found.txts]) + 1
        widths, heights = np.ptp(found.boxes, axis=1).T
        score = np.average(np.array(found.scores) * (widths > heights / 1.5), weights=lengths)
        if score > best_score:
            best, best_score = _pieces(found), score
        if score > SURE:
            break
    return text_of_pieces(best)


def _pieces(found: Any) -> list[Piece]:
    """With the page's slant taken out, so that a row's two ends stay on one line."""
    corners = found.boxes[..., 0] + 1j * found.boxes[..., 1]
    tops, sides = corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0]
    long = tops[abs(tops) > LONG_LINE * abs(sides)]
    slant = np.median(np.angle(long)) if len(long) else 0.0
    pieces = [
        Piece(text.strip(), box.real.min(), box.imag.min(), box.real.max(), box.imag.max())
        for text, score, box in zip(found.txts, found.scores, corners * np.exp(-1j * slant), strict=True)
        if score >= LEGIBLE and text.strip()
    ]
    line = np.median([piece.height for piece in pieces] or [0])
    return [part for piece in pieces for part in _unstacked(piece, float(line))]


def _unstacked(piece: Piece, line: float) -> list[Piece]:
    """A table's column of single digits may be taken for one number, written downwards."""
    step = piece.height / len(piece.text)
    if not piece.text.isdigit() or step < 0.6 * line or piece.height < 1.5 * (piece.right - piece.left):
        return [piece]
    return [
        piece._replace(text=digit, top=piece.top + at * step, bottom=piece.top + (at + 1) * step)
        for at, digit in enumerate(piece.text)
    ]
