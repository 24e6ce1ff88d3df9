"""What a race measures, and the file that keeps it."""

from pathlib import Path

import msgspec

from reame.errors import ReameError

VERSION = 1


class Reply(msgspec.Struct):
    seconds: float
    text: str
    tokens_written: int
    hit: bool  # It holds one of the request's expected strings.


class Run(msgspec.Struct):
    """One command line on one job. Several runs share a name if a server was entered with several sets of flags."""

    name: str
    command: str
    seconds: float = 0.0
    replies: list[Reply] = []
    peak_mb: int = 0
    error: str = ""


class Result(msgspec.Struct):
    """One row of the table."""

    label: str
    job: str
    clients: int
    requests: int
    host: str
    runs: list[Run]

    def best_runs(self) -> dict[str, Run]:
        """Each server's fastest run that did not fail, by name."""
        best: dict[str, Run] = {}
        for run in self.runs:
            if not run.error and (run.name not in best or run.seconds < best[run.name].seconds):
                best[run.name] = run
        return best


class _File(msgspec.Struct):
    version: int
    results: list[Result]


def save(path: Path, results: list[Result]) -> None:
    unfinished = path.with_name(f".{path.name}.partial")
    unfinished.write_bytes(msgspec.json.encode(_File(VERSION, results)))
    unfinished.replace(path)


def load(path: Path) -> list[Result]:
    try:
        file = msgspec.json.decode(path.read_bytes(), type=_File)
    except msgspec.DecodeError as error:
        raise ReameError(f"{path} does not hold a race's results: {error}") from error
    if file.version != VERSION:
        raise ReameError(f"{path} has version {file.version} of the results' format, and this reads {VERSION}.")
    return file.results
