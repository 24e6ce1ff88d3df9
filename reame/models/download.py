"""Resumable, verified downloads from the Hugging Face hub.

`hf_hub_download` throws its partial file away when it is interrupted, and compares no hash. So we keep
the file ourselves and call the two functions beneath it, which bring tokens, mirrors, retries and the bar.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import HfApi, constants, get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, OfflineModeIsEnabled
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers, httpx  # type: ignore[attr-defined]

from reame.errors import ReameError

SHA256_DIGITS = 64


@dataclass(frozen=True)
class RemoteFile:
    repository: str
    name: str
    commit: str
    size: int
    # The sha256 of a large file, or the git blob id of a small one.
    digest: str


def list_files(repository: str) -> list[str]:
    with _explained(repository, "the list of files"):
        return HfApi().list_repo_files(repository)


def describe(repository: str, name: str, revision: str | None = None) -> RemoteFile:
    """Asks the hub for a file's size and hash, without downloading it."""
    with _explained(repository, name):
        metadata = get_hf_file_metadata(hf_hub_url(repository, name, revision=revision))
    if metadata.commit_hash is None or metadata.size is None or metadata.etag is None:
        raise ReameError(
            f"{constants.ENDPOINT} gave no size and hash for {name}, so a download could not be verified. "
            "Check HF_ENDPOINT and any proxy."
        )
    return RemoteFile(repository, name, metadata.commit_hash, metadata.size, metadata.etag)


def download(remote: RemoteFile, target: Path) -> None:
    """Completes `target`, going on from what it already holds. If this returns, the file is the hub's."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        if target.stat().st_size < remote.size:
            _append_rest(remote, target)
        if _is_intact(remote, target):
            return
        # What we had kept was damaged, or came from an older revision.
        target.unlink()
    _append_rest(remote, target)
    if not _is_intact(remote, target):
        target.unlink()
        raise ReameError(
            f"{remote.name} arrived damaged: it does not match the size and hash that {remote.repository} states. "
            "It was deleted; run the command again."
        )


def _append_rest(remote: RemoteFile, target: Path) -> None:
    url = hf_hub_url(remote.repository, remote.name, revision=remote.commit)
    with target.open("ab") as file, _explained(remote.repository, remote.name):
        http_get(url, file, resume_size=file.tell(), headers=build_hf_headers(), displayed_filename=remote.name)


def _is_intact(remote: RemoteFile, path: Path) -> bool:
    if path.stat().st_size != remote.size:
        return False
    digest = hashlib.sha256() if len(remote.digest) == SHA256_DIGITS else hashlib.sha1(b"blob %d\0" % remote.size)
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest() == remote.digest


@contextmanager
def _explained(repository: str, name: str) -> Iterator[None]:
    failed = f"Cannot download {name} from {repository}"
    try:
        yield
    except HFValidationError as error:
        raise ReameError(f"{failed}: {error}") from error
    except OfflineModeIsEnabled as error:
        raise ReameError(f"{failed}: HF_HUB_OFFLINE is set. Unset it, or give the path of a GGUF file.") from error
    except HfHubHTTPError as error:
        status = error.response.status_code
        if status in (401, 403):
            # The hub answers 401 for a repository that does not exist, too.
            advice = "Access was refused: check the name, HF_TOKEN and any proxy, or give the path of a GGUF file."
        elif status == 404:
            advice = "It is not there: check the name, choose another model, or give the path of a GGUF file."
        else:
            advice = "Try again later."
        raise ReameError(f"{failed}: {constants.ENDPOINT} answered HTTP {status}. {advice}") from error
    except httpx.HTTPError as error:
        raise ReameError(
            f"{failed}: the connection to {constants.ENDPOINT} failed ({error}). "
            "Check the network and run the command again: the download resumes where it stopped."
        ) from error
