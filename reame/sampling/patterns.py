"""Regular expressions as llguidance can follow them, and the string formats that it does not know."""

import re

# llguidance checks its fuel only between steps, and one step costs the square of a run of optional pieces.
MAX_OPERATORS = 2000
MAX_SHORTEST_MATCH = 65_536

_CLASS = r"\[\^?\]?(?:\\.|[^\]\\])*(?:\]|\\?\Z)"
_PIECE = re.compile(
    _CLASS + r"|\\[pP]\{[\w=]*\}|\\k<\w+>|\\.|\(\?<?[=!]|\(\?P?<\w+>|\(\?[a-z]*:|\{\d+(?:,\d*)?\}|.", re.DOTALL
)
_LOOK_AROUND = ("(?=", "(?!", "(?<=", "(?<!")
_BACK_REFERENCE = re.compile(r"\\[1-9]|\\k<\w+>")

_HEX = "[0-9a-fA-F]"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"(?:{_OCTET}\.){{3}}{_OCTET}"
_GROUP = _HEX + "{1,4}"


def _groups(count: int) -> str:
    """Up to so many groups of an IPv6 address."""
    return f"(?:{_GROUP}(?::{_GROUP}){{0,{count - 1}}})?" if count else ""


def _ipv4_network(bits: int) -> str:
    """A network's address has zeros past its prefix."""
    kept = [min(8, max(0, bits - 8 * octet)) for octet in range(4)]
    octets = [_OCTET if n == 8 else f"(?:{'|'.join(map(str, range(0, 256, 256 >> n)))})" for n in kept]
    return r"\.".join(octets) + f"/{bits}"


def _ipv6_network(groups: int) -> str:
    """So many groups, then zeros, and a prefix that covers those groups."""
    return f"{':'.join([_GROUP] * groups)}::/(?:{'|'.join(map(str, range(16 * groups, 129)))})"


_IPV6 = "|".join(
    [f"(?:{_GROUP}:){{7}}{_GROUP}", *(f"{':'.join([_GROUP] * before)}::{_groups(7 - before)}" for before in range(8))]
)
_INTERFACES = f"{_IPV4}/(?:3[0-2]|[12]?[0-9])", f"(?:{_IPV6})/(?:12[0-8]|1[01][0-9]|[1-9]?[0-9])"
_NETWORKS = "|".join(map(_ipv4_network, range(33))), "|".join(map(_ipv6_network, range(8)))
_EMAIL = r"[\w+-]+(?:\.[\w+-]+)*@(?:[A-Za-z0-9](?:-?[A-Za-z0-9]){0,30}\.){1,5}[a-z]{2,24}"
_BASE64 = "(?:{0}{{4}})*(?:{0}{{2}}==|{0}{{3}}=)?"

BUILT_IN_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri")
HTTP_URL_LENGTH = 2083  # All that tells Pydantic's HttpUrl from any other URI.
# By Pydantic's names.
FORMATS = {
    **{f"uuid{n}": f"{_HEX}{{8}}-{_HEX}{{4}}-{n}{_HEX}{{3}}-[89abAB]{_HEX}{{3}}-{_HEX}{{12}}" for n in range(1, 9)},
    "base64": _BASE64.format("[A-Za-z0-9+/]"),
    "base64url": _BASE64.format("[A-Za-z0-9_-]"),
    "email": r".*@.*\.[A-Za-z]{2,}",  # The built-in format lets a host do without a dot, and validators do not.
    "http-url": "https?://[A-Za-z0-9].*",
    "multi-host-uri": "[a-z][a-z0-9+]*://[!#-~]+",
    "fraction": r"-?[0-9]+(?:\.[0-9]+|/[1-9][0-9]*)?",
    "name-email": f"[A-Za-z][A-Za-z ]{{0,63}} <{_EMAIL}>",
    "ipvanyaddress": f"{_IPV4}|{_IPV6}",
    **dict(zip(("ipv4interface", "ipv6interface"), _INTERFACES, strict=True)),
    "ipvanyinterface": "|".join(_INTERFACES),
    **dict(zip(("ipv4network", "ipv6network"), _NETWORKS, strict=True)),
    "ipvanynetwork": "|".join(_NETWORKS),
}
# llguidance takes no format for an object's keys.
KEY_FORMATS = {
    "uuid": f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
    "date": "[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])",
    "email": _EMAIL,
    "ipv4": _IPV4,
    "ipv6": _IPV6,
}

# For a value that no grammar has held. A time may lack its zone, as it does in many examples.
_TIME = r"(?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?(?:[Zz]|[+-][0-9]{2}:?[0-9]{2})?"
VALUE_FORMATS = {
    **FORMATS,
    **{name: KEY_FORMATS[name] for name in ("uuid", "ipv4")},
    "date-time": f"{KEY_FORMATS['date']}[Tt ]{_TIME}",
    "time": _TIME,
    "duration": "P[0-9T][0-9.YMWDTHS]+",
    "email": r"[^@\s]+@[^@\s]+\.\w{2,}",
    "hostname": r"[\w-]+(?:\.[\w-]+)*",
    "uri": r"[A-Za-z][A-Za-z0-9+.-]*:\S+",
}


def check_size(pattern: str) -> None:
    pieces = _PIECE.findall(pattern)
    operators = sum(piece[0] in "?*({" for piece in pieces) + pattern.lower().count(r"\p")
    if operators > MAX_OPERATORS:
        raise ValueError(f"the pattern has more than {MAX_OPERATORS} groups and quantifiers")
    lengths, last = [0], 0  # Of each open group, and of the piece that a count would repeat.
    for piece in pieces:
        if piece[0] == "(":
            lengths.append(0)
        elif piece[0] == "{" and len(piece) > 1:
            lengths[-1] += last * max(0, int(piece[1:-1].partition(",")[0][:12]) - 1)
        elif piece == "|":
            lengths[-1] = 0
        else:
            last = lengths.pop() if piece == ")" and len(lengths) > 1 else 1
            lengths[-1] += last
        if lengths[-1] > MAX_SHORTEST_MATCH:
            raise ValueError(f"the pattern asks for more than {MAX_SHORTEST_MATCH} characters")


def without_look_around(pattern: str) -> list[str]:
    """Patterns that every match of this one also matches. Just `[pattern]` if it needs no loosening."""
    pieces = _PIECE.findall(pattern)
    kept: list[str] = []
    conditions: list[str] = []
    at = 0
    while at < len(pieces):
        piece = pieces[at]
        if piece in _LOOK_AROUND:
            end = _end_of_group(pieces, at)
            if kept == ["^"]:
                conditions += _at_start(piece, pieces[at + 1 : end])
            at = end
        elif piece not in (r"\b", r"\B"):
            kept.append(".*" if _BACK_REFERENCE.fullmatch(piece) else piece)
        at += 1
    # A condition on one alternative does not bind the others.
    return ["".join(kept), *([] if _has_alternatives(kept) else conditions)]


def _end_of_group(pieces: list[str], start: int) -> int:
    depth = 0
    for at in range(start, len(pieces)):
        depth += (pieces[at][0] == "(") - (pieces[at] == ")")
        if not depth:
            return at
    raise ValueError("the pattern has a group that is never closed")


def _has_alternatives(pieces: list[str]) -> bool:
    depth = 0
    for piece in pieces:
        depth += (piece[0] == "(") - (piece == ")")
        if piece == "|" and not depth:
            return True
    return False


def _at_start(kind: str, inside: list[str]) -> list[str]:
    """A look-ahead at the start of the text, as a pattern of its own, where there is one."""
    inside = inside[1:] if inside[:1] == ["^"] else inside
    if any(piece in _LOOK_AROUND or piece in (r"\b", r"\B") or _BACK_REFERENCE.fullmatch(piece) for piece in inside):
        return []
    if kind == "(?=" and not _has_alternatives(inside):
        return ["^" + "".join(inside)]
    other = _any_other(inside[0]) if kind == "(?!" and inside else None
    if other and len(inside) == 1:
        return [f"^{other}|^$"]
    return [other] if other and inside[1:] == ["*", "$"] else []


def _any_other(piece: str) -> str | None:
    """The characters that a class or a literal does not match."""
    if piece.startswith("[") and len(piece) > 2:
        return f"[{piece[2:]}" if piece[1] == "^" else f"[^{piece[1:]}"
    return f"[^{piece}]" if piece[0] not in ".$(){|[]" else None
