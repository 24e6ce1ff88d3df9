"""Read a mail: its body and its main headers, then each attachment from a new page."""

import base64
import email
import email.policy
import mimetypes
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from reame.documents import limits
from reame.documents.formats import kinds
from reame.documents.formats.source import MissingLibrary, Source
from reame.errors import InvalidRequest

HEADERS = ("From", "To", "Cc", "Date", "Subject")
_MAILS = ("message/rfc822", "message/global")
_SIGNATURES = ("application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature")
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")


def pages_of(source: Source) -> list[str]:
    message = email.message_from_bytes(source.data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=email.policy.default)
    if not any(name in message for name in (*HEADERS, "Content-Type")):
        raise ValueError("it has no headers")
    return _pages(message, source)


def _pages(message: Any, source: Source) -> list[str]:
    if message.get_content_type() in _ENCRYPTED:
        raise InvalidRequest(f"{source.name} is encrypted. Save it again from a mail program that can open it.")
    if any("Boundary" in type(defect).__name__ for defect in message.defects):
        raise ValueError("it is cut short, or its parts are not marked")
    headers = "".join(line for name in HEADERS for line in _header_lines(message, name))
    body = _body(message, source)
    # Headers that come first are taken for the top of the letter, with its sender and its date.
    pages = [f"{body.rstrip()}\n\n{headers}"]
    for part in _attachments(message, with_pictures=not body.strip()):
        name = part.get_filename() or "unnamed" + (mimetypes.guess_extension(part.get_content_type()) or "")
        first, *rest = _attachment(part, name, source) or [""]
        pages += [f"Attachment: {name}\n{first}", *rest]
        limits.check(len(pages), limits.PAGES, f"{source.name} has at least {{}} pages")
    return pages


def _header_lines(message: Any, name: str) -> Iterator[str]:
    """Python's parser raises errors of many kinds on a malformed address, and then it stands as it was written."""
    for value in (value for key, value in message.raw_items() if key.lower() == name.lower()):
        with suppress(Exception):
            value = message.policy.header_fetch_parse(name, value)
        yield f"{name}: {value}\n"


def _is_body(part: Any) -> bool:
    return part.get_content_type() in ("text/plain", "text/html") and not (part.is_attachment() or part.get_filename())


def _parts(part: Any) -> list[Any]:
    return list(part.iter_parts()) if part.get_content_maintype() == "multipart" else []


def _body(part: Any, source: Source) -> str:
    if _is_body(part):
        text = _file(part, source.name, source).plain_text()
        if part.get_content_subtype() == "plain":
            return text
        from reame.documents.formats import web_page

        return web_page.text_of(text, source.name)
    texts = [text for each in _parts(part) if (text := _body(each, source).strip())]
    if texts and part.get_content_subtype() == "alternative":
        # The plain version comes first, but may only say that the mail is in HTML.
        return next(text for text in texts if 2 * len(text) > max(map(len, texts)))
    return "\n\n".join(texts)


def _attachments(part: Any, with_pictures: bool, related: bool = False) -> Iterator[Any]:
    """What a body in HTML refers to is logos and styles, unless the body has no words."""
    if part.get_content_maintype() == "multipart":
        for each in _parts(part):
            yield from _attachments(each, with_pictures, part.get_content_subtype() == "related")
    elif not _is_body(part) and part.get_content_type() not in _SIGNATURES:
        decoration = related and not part.is_attachment() and part.get_content_maintype() != "application"
        if not decoration or (with_pictures and part.get_content_maintype() == "image"):
            yield part


def _file(part: Any, name: str, source: Source) -> Source:
    data = part.get_payload(decode=True) or b""
    return Source(data, name, source.encoding, source.omissions, part.get_content_charset(""))


def _attachment(part: Any, name: str, source: Source) -> list[str]:
    """One that cannot be read does not cost the rest of the mail."""
    try:
        if part.get_content_type() in _MAILS:
            inner = part.get_payload(0)
            # The standard forbids this for a mail within a mail, so Python leaves it encoded. Some programs do it.
            if part.get("Content-Transfer-Encoding", "").lower() == "base64" and not inner.keys():
                return pages_of(Source(base64.b64decode(inner.get_payload()), name, source.encoding, source.omissions))
            return _pages(inner, source)
        if part.get_content_maintype() == "message":  # Such as the report on a mail that did not arrive.
            return ["".join(map(str, part.get_payload()))]
        return kinds.pages_of(_file(part, name, source))
    except MissingLibrary:
        raise
    except (InvalidRequest, ValueError) as error:
        source.omissions.append(str(error))
        return ["(It could not be read.)"]
