"""The check's tasks. They are so easy that a chat model of 135M parameters gets them, and a damaged one does not."""

from typing import NamedTuple

from reame.service.events import Json


class Task(NamedTuple):
    name: str
    body: Json
    expected: list[str]  # The answer holds each of these.


def _sentence(name: str, question: str, begun: str, expected: str) -> Task:
    """The answer is begun for the model, since small ones refuse harmless questions now and then."""
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": begun}]
    return Task(name, {"messages": messages, "continue_final_message": True, "max_tokens": 16}, [expected])


def _record(name: str, request: str, /, **fields: str | int) -> Task:
    properties = {key: {"type": "string" if isinstance(value, str) else "integer"} for key, value in fields.items()}
    schema = {"type": "object", "properties": properties, "required": list(fields)}
    shape = {"type": "json_schema", "json_schema": {"schema": schema}}
    body = {"messages": [{"role": "user", "content": request}], "response_format": shape, "max_tokens": 40}
    return Task(name, body, [*map(str, fields.values())])


# Damage to attention shows only over some distance, and later questions about this text reuse its cache.
_DEPOT = """\
The Harwell parcel depot opened in 1987, in a former brickworks beside the canal. Its manager is Odile Ferrant, who \
began there as a driver. The depot has two halls. The north hall takes in parcels from the night trains, and the south \
hall loads the vans that leave each morning.

Work starts before dawn. A belt carries every parcel past a scanner, which reads its label and sends it down one of \
many chutes. Parcels that the scanner cannot read go to a table by the window, where two clerks look up the address by \
hand. Anything that is wet, torn or crushed is photographed and packed again, and its sender gets a letter.

The depot's cat is called Biscuit. She sleeps on the warm lid of the label printer, and the drivers bring her fish on \
Fridays. In winter the yard is salted twice a day, because the ramp to the loading bay freezes quickly. In summer the \
big doors stay open, and swallows nest under the roof.

Customers may collect their parcels at the counter, which is open on weekdays and on Saturday mornings. They must show \
the card that the driver left. A parcel that nobody collects is kept for three weeks, and goes back to its sender. \
The busiest month is December, when students are hired to help and the canteen stays open all night.
"""

TASKS = (
    _sentence("a capital", "What is the capital of Italy?", "The capital of Italy is", "Rome"),
    _sentence("a planet", "Which is the largest planet?", "The largest planet is", "Jupiter"),
    _sentence("an author", "Who wrote Romeo and Juliet?", "It was written by", "Shakespeare"),
    _sentence("a day", "Name the days of the week.", "Monday, Tuesday,", "Wednesday"),
    _sentence("a number to copy", "Order 58213 came late. Which order came late?", "It was order", "58213"),
    _record("a person as JSON", "Marta is 52 years old. Give her name and age.", name="Marta", age=52),
    _record("a shop as JSON", "The shop in Lisbon opened in 1964. Give its city and year.", city="Lisbon", year=1964),
    _record("a dog as JSON", "The dog Rufus weighs 23 kg. Give his name and weight.", name="Rufus", weight=23),
    _sentence("a year in a text", f"{_DEPOT}\nIn which year did the depot open?", "It opened in", "1987"),
    _sentence("a name in a text", f"{_DEPOT}\nWho is the depot's manager?", "Its manager is", "Odile Ferrant"),
    _sentence("a cat in a text", f"{_DEPOT}\nWhat is the cat's name?", "The cat is called", "Biscuit"),
    _sentence("a month in a text", f"{_DEPOT}\nWhich is the busiest month?", "The busiest month is", "December"),
)
