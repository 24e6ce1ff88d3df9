"""How much one document may cost."""

import signal

from reame.errors import InvalidRequest

FILE_MB = 100
UNPACKED_MB = 200
# These limits are for a Word file, a web page or a mail, with all that it holds.
MARKUP_MB = 50
TAGS_AND_ATTRIBUTES = 2_000_000
HTML_TAGS = 500_000
STYLE_SHEET_MB = 3
TABLE_CELLS = 2_000_000
CHARACTERS = 20_000_000
MAIL_PARTS = 2000
MAIL_HEADER_KB = 64
MAIL_CONTENT_HEADER_KB = 8  # These are parsed again and again.
NESTING = 50
PAGES = 2000
PAGE_CHARACTERS = 200_000
MEGAPIXELS = 120
OCR_MEGAPIXELS = 16  # A larger picture is read at about this size.
PICTURE_SIDE = 4000  # In pixels, for a page that is shown.
MEMORY_MB = 1024  # For each process that reads.
PAGE_CPU_SECONDS = 120

ocr_threads = 1  # The worker sets it for each file: its share of the cores.


def check(found: int, limit: int, fact: str) -> None:
    """`fact` ends in a {} for the amount, and its unit."""
    if found > limit:
        subject, _, unit = fact.rpartition("{}")
        raise InvalidRequest(f"{subject}{found:,}{unit}, and the limit is {limit:,}{unit}.")


def start_page() -> None:
    """Start a page's CPU timer. Only a worker may: the signal ends its process, even in a library's endless loop."""
    signal.setitimer(signal.ITIMER_PROF, PAGE_CPU_SECONDS)
