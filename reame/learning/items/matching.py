"""Gives each field a column: by its heading's likeness to the field's name and description, by role and by type."""

import re
from collections.abc import Sequence
from functools import lru_cache

from rapidfuzz.fuzz import ratio

from reame.learning.items.conventions import Conventions
from reame.learning.items.glossary import MONEY_ROLES, NUMBER_ROLES, Role, includes_tax, plain_words, role_of
from reame.learning.items.lines import Cell
from reame.learning.items.table import Column, Row, Table
from reame.learning.items.values import choice_of
from reame.schema.field import Field

LEAST_SCORE, SAMPLE_ROWS = 0.25, 30
_STOP_WORD = re.compile("the|an?|of|in|on|for|to|if|is|was|as|or|and|its?|s|per|this|that")
# A field may take the column of a related role, if it finds none of its own.
_RELATED = {
    (Role.TAX_RATE, Role.TAX),
    (Role.TAX, Role.TAX_RATE),
    (Role.CODE, Role.POSITION),
    (Role.POSITION, Role.CODE),
}


def field_role(field: Field) -> Role | None:
    """The field's role, by its name or else its description. A description settles what "amount" and "price" mean."""
    if field.kind == "date":
        return Role.DATE
    named, described = role_of(field.name), role_of(field.description or "")
    if re.match(r"how many|(?:the )?number of", field.description or "", re.IGNORECASE):
        described = Role.QUANTITY
    if named in (Role.AMOUNT, Role.PRICE) and len(plain_words(field.name).split()) == 1:
        if described == Role.QUANTITY and field.description and "price" not in field.description:
            return described
        if (named, described) == (Role.PRICE, Role.AMOUNT):
            return described
    if field.kind == "number":
        if named == Role.UNIT:
            return Role.QUANTITY
        return next((role for role in (named, described) if role in (*NUMBER_ROLES, Role.POSITION, Role.CODE)), None)
    if named is None and described != Role.DESCRIPTION and described != Role.CODE:
        return None
    return named or described


@lru_cache(maxsize=8192)
def likeness(heading: str, name: str, description: str) -> float:
    """1 if the heading is the field's name, and less if it shares words with the name or the description."""
    words, own = _stems(heading), _stems(name)
    if not words or not own:
        return 0
    if ratio("".join(words), "".join(own)) >= 85:
        return 1
    shared = sum(any(_is_alike(word, other) for other in own) for word in words)
    described = sum(any(_is_alike(word, other) for other in _stems(description)) for word in words)
    return max(0.8 * shared / max(len(words), len(own)), 0.45 * described / len(words))


def _stems(text: str) -> list[str]:
    words = plain_words(text).split()
    return [word.removesuffix("s") for word in words if not _STOP_WORD.fullmatch(word)] or words


def _is_alike(first: str, second: str) -> bool:
    shorter, longer = sorted((first, second), key=len)
    return first == second or (len(shorter) >= 3 and longer.startswith(shorter)) or ratio(first, second) >= 85


class Matcher:
    def __init__(self, fields: Sequence[Field], conventions: Conventions) -> None:
        self.fields = fields
        self.roles = {field.name: field_role(field) for field in fields}
        self._learnt = conventions.headings

    def is_heading(self, text: str) -> bool:
        return role_of(text) is not None or any(self._by_words(field, text) >= 0.4 for field in self.fields)

    def columns(self, table: Table, rows: list[Row]) -> dict[str, tuple[int, float]]:
        """Each field's column and how well it fits, from the best pair down. A field that has none is left out."""
        pairs = []
        for at, column in enumerate(table.columns):
            cells = table.cells_of(at, rows)[:SAMPLE_ROWS]
            for order, field in enumerate(self.fields):
                if _holds(field, cells):
                    # Among equals, the fields take the columns in their own order.
                    pairs.append((self._score(field, column, cells, table), -order, -at))
        chosen: dict[str, tuple[int, float]] = {}
        for score, order, at in sorted(pairs, reverse=True):
            name = self.fields[-order].name
            if score >= LEAST_SCORE and name not in chosen and all(column != -at for column, _ in chosen.values()):
                chosen[name] = (-at, score)
        return chosen

    def _by_words(self, field: Field, heading: str) -> float:
        if plain_words(heading) in self._learnt.get(field.name, ()):
            return 4
        return likeness(heading, field.name, field.description or "")

    def _score(self, field: Field, column: Column, cells: list[Cell], table: Table) -> float:
        role, headed = self.roles[field.name], role_of(column.heading)
        by_words = self._by_words(field, column.heading)
        if role and (column.role or headed) and role not in (column.role, headed) and by_words < 1:
            by_words = 0  # "Unit price" is not like "unit", nor "Tax amount" like "amount".
        score = 1.2 * by_words
        if role is None:
            return max(score, self._by_type(field, column, table))
        if role == Role.TAX and "amount" in field.name.lower() and any(cell.is_percentage for cell in cells):
            return 0
        score += 1.0 * (role == column.role) + 0.4 * (role == headed)
        if role in (column.role, headed):
            wanted = includes_tax(f"{field.name} {field.description or ''}")
            shown = includes_tax(column.heading)
            if wanted is not None and shown is not None:
                score += 0.8 if wanted == shown else -0.8
            elif role == column.role and role in (Role.AMOUNT, Role.DESCRIPTION):
                score += 0.8  # The arithmetic, or the amount of text, chose it among several such.
        elif (role, column.role) in _RELATED or self._stands_in(field, role, column):
            score += 0.3
        elif column.role is None and headed is None and role not in (Role.DATE, Role.DESCRIPTION, *NUMBER_ROLES):
            score = max(score, 0.0 if column.heading else 0.26)
        return score

    def _stands_in(self, field: Field, role: Role, column: Column) -> bool:
        """Whether a column of another role may fill the field.

        A receipt's one figure is the item's "price". A column with no known role may hold a needed number.
        """
        if role == Role.PRICE and column.role == Role.AMOUNT:
            return Role.AMOUNT not in self.roles.values() and len(plain_words(field.name).split()) == 1
        is_needed = not field.nullable and role in (Role.QUANTITY, Role.CODE, Role.DESCRIPTION)
        return is_needed and column.role is None and role_of(column.heading) is None

    def _by_type(self, field: Field, column: Column, table: Table) -> float:
        """Score by type alone how well a column suits a field that the glossary does not know."""
        asked = set(self.roles.values())
        if field.kind == "choice":
            return 0.6
        if column.role is None and (not column.heading or not field.nullable):
            return 0.3
        if column.role in asked or (field.nullable and asked != {None}):
            return 0
        if field.kind == "text":
            return 0.4 if column.role == Role.DESCRIPTION else 0
        if column.role == Role.AMOUNT and not field.is_integer and not asked & {*MONEY_ROLES, Role.PRICE}:
            return 0.35 if field.nullable else 0.4
        return 0.3 if column.role == Role.QUANTITY and asked == {None} else 0


def _holds(field: Field, cells: list[Cell]) -> bool:
    """Whether most of the cells are of the field's type."""
    if field.kind == "number":
        fitting = sum(cell.figure is not None for cell in cells)
    elif field.kind == "date":
        fitting = sum(cell.date is not None for cell in cells)
    elif field.kind == "choice":
        fitting = sum(choice_of(field, cell.text) is not None for cell in cells)
    else:
        fitting = len(cells) if field.kind == "text" else 0
    return fitting > len(cells) / 2
