"""How one user's lists differ from what the rules would find. With no examples, the defaults hold."""

from typing import Literal

from msgspec import Struct, field


class Conventions(Struct, frozen=True):
    # Which lines below a row continue its text: those after a full line, all or none.
    wrapping: Literal["by width", "all", "none"] = "by width"
    discounts_are_items: bool = True
    free_lines_are_items: bool = True
    # Whether a code that starts a description is a part of it, when no field asks for codes.
    keeps_codes: bool = True
    # Whether such as "SKU: K-7" is a part of a description.
    keeps_labelled_codes: bool = False
    # Whether a description goes on after a colon.
    keeps_details: bool = True
    # Whether a quantity that is not printed is 1, though it may be null.
    assumes_one: bool = False
    # Whether one field for money paid in and out has the sign that the balance moves by, the other or none.
    sign: Literal["of balance", "opposite", "none"] = "of balance"
    # For each field, the headings under which its values stood.
    headings: dict[str, list[str]] = field(default_factory=dict)
    # What each word of a line adds to the log of its odds of being an item.
    word_odds: dict[str, float] = field(default_factory=dict)
    # The share of lists that are wholly right, by whether they add up. Measured on receipts and invoices.
    confidences: dict[str, float] = field(default_factory=lambda: {"true": 0.8, "false": 0.4, "none": 0.6})
