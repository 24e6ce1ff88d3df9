"""List what a PDF's page draws: texts, filled shapes, rules and pictures, in the order in which they are painted."""

import ctypes
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pypdfium2 import PdfMatrix, raw

from reame.documents.layout.lines import Rectangle

THIN = 2.5  # In points. A shape that is no thicker is a rule.
LARGEST_TICK_BOX = 22
OBLIQUE = -1
UPRIGHT = 0.15  # Of a quarter turn. The text layer of a crooked scan leans a little.
GRID_SEGMENTS = 2000  # A longer path is a drawing.
OUTLINE_SEGMENTS, OUTLINE_HEIGHT = 12, 40  # A filled path with so many segments, and no higher, may be letters.
EVERYWHERE = -1e9, -1e9, 1e9, 1e9
ANY_COLOUR = -255, -255, -255  # Unlike every real one.

Colour = tuple[int, int, int]
_UNPAINTED = raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP
_LAYER_MARK = "OC\0".encode("utf-16-le")


class Text(NamedTuple):
    handle: Any
    order: int
    bounds: Rectangle  # All rectangles here are the PDF's own: left, bottom, right and top.
    clip: Rectangle
    quarters: int  # How far it is turned anticlockwise, or `OBLIQUE`.
    origin: tuple[float, float]
    font: int
    size: float
    colour: Colour
    is_painted: bool
    is_in_layer: bool  # A layer may be switched off.


class Fill(NamedTuple):
    order: int
    bounds: Rectangle
    colour: Colour


class Shape(NamedTuple):
    bounds: Rectangle
    is_hollow: bool


class Picture(NamedTuple):
    order: int
    bounds: Rectangle
    pixels: int


def untyped(function: Any, result: Any, *arguments: Any) -> Any:
    """A function of PDFium's that takes and gives addresses as integers, which is several times as fast."""
    return ctypes.CFUNCTYPE(result, *arguments)(ctypes.cast(function, ctypes.c_void_p).value or 0)


def address(handle: Any) -> int:
    return ctypes.addressof(handle.contents)


@contextmanager
def left_out(texts: Iterable[Text]) -> Iterator[None]:
    """Meanwhile the page is rendered without these."""
    handles = [text.handle for text in texts]
    for handle in handles:
        raw.FPDFPageObj_SetIsActive(handle, False)
    try:
        yield
    finally:
        for handle in handles:
            raw.FPDFPageObj_SetIsActive(handle, True)


_font_of = untyped(raw.FPDFTextObj_GetFont, ctypes.c_size_t, ctypes.c_void_p)


class Objects:
    def __init__(self, page: Any) -> None:
        self.texts: list[Text] = []
        self.fills: list[Fill] = []  # With the pictures, since they too cover what is below.
        self.pictures: list[Picture] = []
        self.rules: list[Rectangle] = []
        self.outlines: list[Rectangle] = []
        self.small_shapes: list[Shape] = []
        self.count = self.outline_segments = 0
        self._floats = [ctypes.c_float() for _ in range(4)]
        self._channels = [ctypes.c_uint() for _ in range(4)]
        self._flags = ctypes.c_int(), ctypes.c_int()
        self._matrix = raw.FS_MATRIX()
        self._name, self._length = (ctypes.c_ushort * 3)(), ctypes.c_ulong()
        handles = (raw.FPDFPage_GetObject(page.raw, at) for at in range(raw.FPDFPage_CountObjects(page.raw)))
        self._add(handles, None, EVERYWHERE, False)

    def _add(self, handles: Iterable[Any], matrix: Any, clip: Rectangle, is_in_layer: bool) -> None:
        """The other arguments are those of the group that the objects are in. The page itself has no matrix."""
        for handle in handles:
            self.count += 1
            kind = raw.FPDFPageObj_GetType(handle)
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                self._add_text(handle, matrix, clip, is_in_layer)
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                self._add_path(handle, matrix)
            elif kind == raw.FPDF_PAGEOBJ_FORM:
                inner = (raw.FPDFFormObj_GetObject(handle, at) for at in range(raw.FPDFFormObj_CountObjects(handle)))
                inner_clip = self._clip(handle, matrix, clip)
                self._add(inner, self._matrix_of(handle, matrix), inner_clip, is_in_layer or self._has_layer(handle))
            else:
                bounds = _common(self._bounds(handle, matrix), self._clip(handle, matrix, clip))
                self.fills.append(Fill(self.count, bounds, ANY_COLOUR))
                width, height = self._channels[:2]
                if kind == raw.FPDF_PAGEOBJ_IMAGE and raw.FPDFImageObj_GetImagePixelSize(handle, width, height):
                    self.pictures.append(Picture(self.count, bounds, width.value * height.value))

    def _add_text(self, handle: Any, matrix: Any, clip: Rectangle, is_in_layer: bool) -> None:
        whole = self._matrix_of(handle, matrix)
        raw.FPDFTextObj_GetFontSize(handle, self._floats[0])
        font_size = self._floats[0].value
        angle = math.atan2(whole.b * font_size, whole.a * font_size) / (math.pi / 2)
        colour, opacity = self._fill_colour(handle)
        mode = raw.FPDFTextObj_GetTextRenderMode(handle)
        text = Text(
            handle,
            self.count,
            self._bounds(handle, matrix),
            self._clip(handle, matrix, clip),
            quarters=round(angle) % 4 if abs(angle - round(angle)) < UPRIGHT else OBLIQUE,
            origin=(whole.e, whole.f),
            font=_font_of(handle),
            size=font_size * math.hypot(whole.c, whole.d),
            colour=colour,
            is_painted=mode not in _UNPAINTED and (opacity > 0 or mode != raw.FPDF_TEXTRENDERMODE_FILL),
            is_in_layer=is_in_layer or self._has_layer(handle),
        )
        self.texts.append(text)

    def _add_path(self, handle: Any, matrix: Any) -> None:
        left, bottom, right, top = bounds = self._bounds(handle, matrix)
        if right - left <= THIN or top - bottom <= THIN:
            if right - left > THIN or top - bottom > THIN:
                self.rules.append(bounds)
            return
        is_filled, is_stroked = self._flags
        raw.FPDFPath_GetDrawMode(handle, is_filled, is_stroked)
        segments = raw.FPDFPath_CountSegments(handle)
        colour, opacity = self._fill_colour(handle)
        if max(right - left, top - bottom) <= LARGEST_TICK_BOX:
            self.small_shapes.append(Shape(bounds, is_hollow=not is_filled or min(colour) > 240))
        if is_filled:
            if opacity > 200:
                self.fills.append(Fill(self.count, bounds, colour))
            if segments >= OUTLINE_SEGMENTS and top - bottom <= OUTLINE_HEIGHT:
                self.outlines.append(bounds)
                self.outline_segments += segments
        if is_stroked and segments <= GRID_SEGMENTS:
            self.rules += self._straight_strokes(handle, segments, self._matrix_of(handle, matrix))

    def _straight_strokes(self, handle: Any, segments: int, matrix: Any) -> Iterator[Rectangle]:
        last_x = last_y = 0.0
        for at in range(segments):
            segment = raw.FPDFPath_GetPathSegment(handle, at)
            x, y = matrix.on_point(*self._point(segment))
            is_straight = (abs(x - last_x) <= THIN) != (abs(y - last_y) <= THIN)
            if is_straight and raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO:
                yield min(x, last_x), min(y, last_y), max(x, last_x), max(y, last_y)
            last_x, last_y = x, y

    def _point(self, segment: Any) -> tuple[float, float]:
        x, y = self._floats[:2]
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        return x.value, y.value

    def _matrix_of(self, handle: Any, outer: Any) -> Any:
        raw.FPDFPageObj_GetMatrix(handle, self._matrix)
        own = PdfMatrix.from_raw(self._matrix)
        return own.multiply(outer) if outer else own

    def _bounds(self, handle: Any, matrix: Any) -> Rectangle:
        left, bottom, right, top = self._floats
        raw.FPDFPageObj_GetBounds(handle, left, bottom, right, top)
        bounds = left.value, bottom.value, right.value, top.value
        return matrix.on_rect(*bounds) if matrix else bounds

    def _fill_colour(self, handle: Any) -> tuple[Colour, int]:
        red, green, blue, opacity = self._channels
        if not raw.FPDFPageObj_GetFillColor(handle, red, green, blue, opacity):
            return (0, 0, 0), 255
        return (red.value, green.value, blue.value), opacity.value

    def _clip(self, handle: Any, matrix: Any, outer: Rectangle) -> Rectangle:
        """A rectangle outside which nothing of the object shows. Clips of intricate shapes are passed over."""
        paths = raw.FPDFPageObj_GetClipPath(handle)
        for path in range(raw.FPDFClipPath_CountPaths(paths)):
            if 0 < (count := raw.FPDFClipPath_CountPathSegments(paths, path)) <= 6:
                points = [self._point(raw.FPDFClipPath_GetPathSegment(paths, path, at)) for at in range(count)]
                xs, ys = zip(*points, strict=True)
                bounds = min(xs), min(ys), max(xs), max(ys)
                outer = _common(outer, matrix.on_rect(*bounds) if matrix else bounds)
        return outer

    def _has_layer(self, handle: Any) -> bool:
        for at in range(raw.FPDFPageObj_CountMarks(handle)):
            mark = raw.FPDFPageObj_GetMark(handle, at)
            raw.FPDFPageObjMark_GetName(mark, self._name, len(_LAYER_MARK), self._length)
            if self._length.value == len(_LAYER_MARK) and bytes(self._name) == _LAYER_MARK:
                return True
        return False


def _common(one: Rectangle, other: Rectangle) -> Rectangle:
    return max(one[0], other[0]), max(one[1], other[1]), min(one[2], other[2]), min(one[3], other[3])
