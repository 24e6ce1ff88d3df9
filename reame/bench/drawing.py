"""Tables and a plot as plain ASCII, which every terminal and log can show."""

import math
from collections.abc import Sequence

import numpy as np

PLOT_HEIGHT, PLOT_WIDTH = 10, 64
WIDEST_BAR = 4
MARGIN = 9


def table(*rows: Sequence[object]) -> str:
    """The first column is set to the left, and the others to the right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells)
    return "\n".join(line.rstrip() for line in lines)


def figure(value: float) -> str:
    """Three significant digits, down to thousandths, and never an exponent."""
    return f"{value:.{min(3, max(0, 2 - math.floor(math.log10(value or 100))))}f}"


def percent(part: float, whole: float | None) -> str:
    return f"{part / whole:.0%}" if whole else "-"


def plot(first_tokens: Sequence[float], totals: Sequence[float]) -> str:
    """A bar for each request, or for the mean of neighbours where there are too many."""
    bars = min(len(totals), PLOT_WIDTH)
    waits, heights = ([part.mean() for part in np.array_split(series, bars)] for series in (first_tokens, totals))
    top, width = max(heights), min(WIDEST_BAR, PLOT_WIDTH // bars)

    def cell(level: int, wait: float, height: float) -> str:
        middle = top * (level + 0.5) / PLOT_HEIGHT
        mark = "#" if wait >= middle else "o" if height >= middle else " " if level else "_"
        return (mark * max(1, width - 1)).ljust(width)

    labels = {PLOT_HEIGHT - 1: top, PLOT_HEIGHT // 2 - 1: top / 2}
    lines = [
        f"{figure(labels[level]) + ' s' if level in labels else '':>{MARGIN}} |"
        + "".join(cell(level, wait, height) for wait, height in zip(waits, heights, strict=True)).rstrip()
        for level in reversed(range(PLOT_HEIGHT))
    ]
    last = f" {len(totals)}" if len(totals) > 1 else ""
    return "\n".join(
        [
            *lines,
            f"{'0':>{MARGIN}} +" + "-" * (bars * width),
            f"{'request':>{MARGIN}}  1{last:>{bars * width - 2}}".rstrip(),
            f"{'':>{MARGIN}}  # until the first token   o the rest of the answer",
        ]
    )
