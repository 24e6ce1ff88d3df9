"""Survey a workbook's sheets, with one module for each format.

Calamine reads the values. It tells nothing else of a sheet, and takes memory for every cell up to the last in use. So a
survey comes first, which costs only as much as the cells in use.
"""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from reame.errors import InvalidRequest
from reame.tables import limits
from reame.tables.readers.sheets import ods, xls, xlsb, xlsx
from reame.tables.readers.sheets.survey import Survey

_MEDIA = ("xl/media/", "xl/embeddings/", "xl/pivotCache/", "Pictures/")


def surveyor_of(path: Path) -> Callable[[str], Survey]:
    """A function from a sheet's name to its survey. Either call refuses what is over a limit."""
    if not zipfile.is_zipfile(path) or xls.is_compound_file(path):
        return _looked_up(path, xls.survey_sheets(path))
    try:
        with zipfile.ZipFile(path) as package:
            read = (entry for entry in package.infolist() if not entry.filename.startswith(_MEDIA))
            sizes = {entry.filename: entry.file_size for entry in read}
            limits.check_workbook(path, sum(sizes.values()))
            if "content.xml" in sizes:
                return _looked_up(path, ods.survey_sheets(path, package))
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise InvalidRequest(f"Could not read {path} as a workbook: {error}.") from error
    return partial(_survey_part, path, xlsb.fill if "xl/workbook.bin" in sizes else xlsx.fill)


def _looked_up(path: Path, surveys: dict[str, Survey]) -> Callable[[str], Survey]:
    """Calamine loads all the sheets of these formats at once, so each of them must be within the limits."""
    for survey in surveys.values():
        survey.check_size()
    limits.check_workbook(path, sum(survey.unpacked for survey in surveys.values()))
    return lambda name: surveys.get(name) or Survey(path, name, failure="the sheet was not found")


def _survey_part(path: Path, fill: Callable[[zipfile.ZipFile, Survey], None], name: str) -> Survey:
    survey = Survey(path, name)
    with zipfile.ZipFile(path) as package, survey.noting_failure():
        fill(package, survey)
    survey.check_size()
    return survey
