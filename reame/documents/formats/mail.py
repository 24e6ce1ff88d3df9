"""Read a mail: its body and its main headers, then each attachment from a new page."""

import base64
import email
import email.policy
import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from email.message import EmailMessage
from typing import Any
from urllib.parse import unquote

from reame.documents import limits
from reame.documents.formats import markup
from reame.documents.formats.source import MissingLibrary, Source
from reame.errors import InvalidRequest

HEADERS = ("From", "To", "Cc", "Date", "Subject")
UNREAD = "(It could not be read.)"
_MAILS = ("message/rfc822", "message/global")
_SIGNATURES = ("application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature")
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")


def pages_of(source: Source) -> list[str]:
    message = _parsed(source)
    if not any(name in message for name in (*HEADERS, "Content-Type")):
        raise ValueError("it has no headers")
    return _Mail(message, source).pages()


def _parsed(source: Source) -> Any:
    class LimitedMessage(EmailMessage):
        """The parser's time grows with the square of a header's length, and of the parts' depth."""

        depth = 0

        def attach(self, payload: Any) -> None:
            payload.depth = self.depth + 1
            limits.check(payload.depth, limits.NESTING, f"{source.name} has a part within {{}} others")
            source.spend(1, "parts", limits.MAIL_PARTS)
            super().attach(payload)

        def set_raw(self, name: str, value: str) -> None:
            limit = limits.MAIL_CONTENT_HEADER_KB if name.lower().startswith("content-") else limits.MAIL_HEADER_KB
            limits.check(len(value) >> 10, limit, f"{source.name} has a header of {{}} kB")
            super().set_raw(name, value)

    data = source.data.removeprefix(b"\xef\xbb\xbf").lstrip()
    return email.message_from_bytes(data, LimitedMessage, policy=email.policy.default)


class _Mail:
    def __init__(self, message: Any, source: Source) -> None:
        self._message, self._source = message, source
        self._by_address: dict[str, Any] = {}
        for part, _ in _files(message):
            if identity := part.get("Content-ID"):
                self._by_address["cid:" + identity.strip("<> ").lower()] = part
            if location := part.get("Content-Location"):
                self._by_address[unquote("".join(location.split())).lower()] = part
        self._html = ""  # That of the bodies which were read, in lower case.
        self._shown: set[int] = set()  # The parts that a body has shown, by `id`.

    def pages(self) -> list[str]:
        message, source = self._message, self._source
        if message.get_content_type() in _ENCRYPTED:
            raise InvalidRequest(f"{source.name} is encrypted. Save it again from a mail program that can open it.")
        if any("Boundary" in type(defect).__name__ for defect in message.defects):
            raise ValueError("it is cut short, or its parts are not marked")
        headers = "".join(line for name in HEADERS for line in _header_lines(message, name))
        body = self._body(message).rstrip(" \r\n")
        # Headers that come first are taken for the top of the letter, with its sender and its date.
        pages = [f"{body}\n\n{headers}"]
        for part, is_related in _files(message):
            if id(part) in self._shown:
                continue
            name = part.get_filename() or "unnamed" + (mimetypes.guess_extension(part.get_content_type()) or "")
            if attached := self._attachment(part, name, is_related):
                pages += [f"Attachment: {name}\n{attached[0]}", *attached[1:]]
            limits.check(len(pages), limits.PAGES, f"{source.name} has at least {{}} pages")
        return pages

    def _body(self, part: Any) -> str:
        if _is_body(part):
            text = self._file(part, self._source.name).plain_text()
            if part.get_content_subtype() == "plain":
                return markup.counted(markup.with_ticks(_unwrapped(text, part)), self._source)
            from reame.documents.formats import web_page

            self._html += text.lower()
            return web_page.text_of(text, self._source, self._included)
        if part.get_content_subtype() == "alternative":
            # A mail program shows the HTML. The plain version may say less, or only that the mail is in HTML.
            richest_first = sorted(_parts(part), key=lambda each: each.get_content_type() == "text/plain")
            return next((text for each in richest_first if (text := self._body(each)).strip()), "")
        return "\n\n".join(text.strip(" \r\n") for each in _parts(part) if (text := self._body(each)).strip())

    def _included(self, address: str) -> bytes | None:
        address = unquote(address).lower()
        part = self._by_address.get(address)
        if part is None and address:  # A saved page names its files from its own folder.
            part = next((each for known, each in self._by_address.items() if known.endswith("/" + address)), None)
        if part is None:
            return None
        self._shown.add(id(part))
        data: bytes | None = part.get_payload(decode=True)
        return data

    def _file(self, part: Any, name: str) -> Source:
        return self._source.part(part.get_payload(decode=True) or b"", name, part.get_content_charset(""))

    def _attachment(self, part: Any, name: str, is_related: bool) -> list[str]:
        """An attachment's pages, or none if it only decorates the body. An unreadable one does not fail the mail."""
        kind = part.get_content_maintype()
        if kind == "message":
            try:
                return self._inner_mail(part, name)
            except MissingLibrary:
                raise
            except (InvalidRequest, ValueError) as error:
                markup.omit(str(error) if isinstance(error, InvalidRequest) else f"{name}: {error}.", self._source)
                return [UNREAD]
        if not part.is_attachment() and kind != "application":
            identity = part.get("Content-ID", "").strip("<> ").lower()
            # The body names it, and did not show it: it is hidden, an icon or a background.
            if (identity and f"cid:{identity}" in self._html) or (is_related and "Content-Location" in part):
                return []
            if kind == "image" and (is_related or identity):
                text = markup.picture_text(part.get_payload(decode=True) or b"", name, self._source)
                return [text] if text else []
            if is_related:
                return []
        return markup.embedded_pages(self._file(part, name)) or [UNREAD]

    def _inner_mail(self, part: Any, name: str) -> list[str]:
        if part.get_content_type() not in _MAILS:  # Such as the report on a mail that did not arrive.
            return ["".join(map(str, part.get_payload()))]
        inner = part.get_payload(0)
        # The standard forbids this for a mail within a mail, so Python leaves it encoded. Some programs do it.
        if part.get("Content-Transfer-Encoding", "").lower() == "base64" and not inner.keys():
            return pages_of(self._source.part(base64.b64decode(inner.get_payload()), name))
        return _Mail(inner, self._source.part(b"", name)).pages()


def _header_lines(message: Any, name: str) -> Iterator[str]:
    """A line for each header of this name. One that Python's parser fails on, in any way, stays as it was written."""
    for value in (value for key, value in message.raw_items() if key.lower() == name.lower()):
        with suppress(Exception):
            value = message.policy.header_fetch_parse(name, value)
        yield f"{name}: {' '.join(value.split())}\n"


def _is_body(part: Any) -> bool:
    return part.get_content_type() in ("text/plain", "text/html") and not (part.is_attachment() or part.get_filename())


def _parts(part: Any) -> list[Any]:
    return list(part.iter_parts()) if part.get_content_maintype() == "multipart" else []


def _files(part: Any, is_related: bool = False) -> Iterator[tuple[Any, bool]]:
    """Each part that is no body and no signature, and whether it is sent as belonging to a body."""
    if part.get_content_maintype() == "multipart":
        for each in _parts(part):
            yield from _files(each, part.get_content_subtype() == "related")
    elif not _is_body(part) and part.get_content_type() not in _SIGNATURES:
        yield part, is_related


def _unwrapped(text: str, part: Any) -> str:
    """Join the lines of `format=flowed` text, in which a line that ends in a space goes on in the next."""
    if str(part.get_param("format", "")).lower() != "flowed":
        return text
    joint = "" if str(part.get_param("delsp")).lower() == "yes" else " "
    return re.sub(r"(?m)(?<!^--) \r?\n(?=[^>\r\n])", joint, text)
