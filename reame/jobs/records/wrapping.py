"""Join the lines of a wrapped value. A small model that copies a value ends it where the text's line ends."""


def unwrapped(text: str) -> str:
    """A line goes on from one with a colon or a final comma, unless it has a key or cells of its own.

    Other breaks stay: in a letterhead, they alone part the name from the address.
    """
    paragraphs: list[list[str]] = []
    for line in text.split("\n"):
        last = paragraphs[-1] if paragraphs else [""]
        is_bare = line.strip() and not any(mark in line for mark in ":\t\f")
        if is_bare and (":" in last[0] or last[-1].endswith(",")):
            last.append(line)
        else:
            paragraphs.append([line])
    return "\n".join(map(" ".join, paragraphs))
