"""One client of the soak. All that it sends carries its own code, which no other client may ever receive."""

import http.client
import json
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

CHAT = "/v1/chat/completions"
PATIENCE_SECONDS = 300
SESSION_TURNS = 3
THINGS = ("lamp", "kettle", "chair", "rug", "clock", "mirror", "blanket", "radio", "vase", "ladder", "bicycle")
# Shared between clients, so that their sequences share cells and blocks.
SYSTEM_PROMPTS = [
    f"You work at the help desk of a {shop} shop. Answer briefly, and begin with the customer's ticket code. "
    + " ".join(f"A {thing} is delivered within {days} days." for days, thing in enumerate(THINGS, 2))
    for shop in ("furniture", "hardware", "charity")
]


@dataclass(eq=False)
class Life:
    """One server process, from its start to its end."""

    port: int
    killed: bool = False


class Fault(Exception):
    """Its arguments are the name of a check, and what broke it."""


@contextmanager
def exchange(port: int, method: str, path: str, body: Any = None) -> Iterator[http.client.HTTPResponse]:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)) as connection:
        connection.request(method, path, body and json.dumps(body))
        with connection.getresponse() as response:
            if response.status != 200:
                raise Fault("5xx" if response.status >= 500 else "refused", f"{response.status} {response.read()!r}")
            yield response


class Client:
    def __init__(self, code: str, all_codes: list[str], lives: list[Life]) -> None:
        self.counts: Counter[str] = Counter()
        self.faults: list[Fault] = []
        self.lives_served: set[int] = set()
        self._code = code
        self._foreign = [other for other in all_codes if other != code]
        self._lives = lives
        self._life = lives[-1]
        self._random = random.Random(code)
        self._session: str | None = None
        self._saved: list[Any] = []  # What the server has said is on disk, and in which of its lives.
        self._saved_in = self._life

    def run(self, stop: threading.Event) -> None:
        kinds = [self.whole, self.stream, self.completion, self.schema, self.session, self.disconnect]
        while not stop.is_set():
            self._life, kind = self._lives[-1], self._random.choice(kinds)
            if self._life.killed:
                stop.wait(0.1)
                continue
            try:
                kind()
                self.counts[kind.__name__] += 1
                self.lives_served.add(self._lives.index(self._life))
            except (OSError, http.client.HTTPException) as error:
                if self._life.killed:
                    self.counts["cut off by the kill"] += 1
                else:
                    self._note(Fault("dropped", f"{kind.__name__}: {error!r}"), stop)
            except Fault as fault:
                self._note(fault, stop)

    def _note(self, fault: Fault, stop: threading.Event) -> None:
        self.faults.append(fault)
        stop.wait(1)  # A broken server would otherwise be asked in a tight loop.

    def whole(self) -> None:
        reply = self._call(CHAT, self._chat(n=self._random.choice([1, 1, 2])))
        for choice in reply["choices"]:
            self._inspect(choice["message"]["content"])

    def stream(self) -> None:
        with exchange(self._life.port, "POST", CHAT, self._chat(stream=True)) as response:
            self._inspect("".join(_pieces(response)))

    def completion(self) -> None:
        """A pattern that even a small model continues with the code, so that another's KV would show."""
        lines = "".join(f"The {thing} belongs to ticket {self._code}.\n" for thing in self._random.sample(THINGS, 3))
        prompt = f"{self._random.choice(SYSTEM_PROMPTS)}\n{lines}The {self._random.choice(THINGS)} belongs to"
        reply = self._call("/v1/completions", {"prompt": prompt, "max_tokens": 16, "temperature": 0})
        self._inspect(reply["choices"][0]["text"])

    def schema(self) -> None:
        fields = {
            "ticket": {"const": self._code},
            "item": {"enum": THINGS},
            "note": {"type": "string", "maxLength": 24},
        }
        schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
        form = {"type": "json_schema", "json_schema": {"schema": schema}}
        text = self._call(CHAT, self._chat(response_format=form, max_tokens=256))["choices"][0]["message"]["content"]
        self._inspect(text, forced=True)
        try:
            answer = json.loads(text)
            valid = list(answer) == list(fields) and answer["ticket"] == self._code and answer["item"] in THINGS
        except (ValueError, TypeError):
            valid = False
        if not valid:
            raise Fault("schema", text)

    def session(self) -> None:
        """One more turn, from the history that was last saved."""
        if self._session:
            path, self._session = self._session, None
            history = self._call(f"{path}/load", {})["messages"]
            # A save that the kill cut off may or may not have added a turn.
            if history[: len(self._saved)] != self._saved:
                raise Fault("session", f"saved {self._saved}, and loaded {history}")
            self.counts["sessions loaded after the kill"] += self._saved_in is not self._life
            if len(history) > 2 * SESSION_TURNS:
                self._call(path, None, "DELETE")
                return
            self._session = path
        else:
            created = self._call("/v1/sessions", {"messages": self._chat()["messages"][:1]})
            path, history = f"/v1/sessions/{created['id']}", created["messages"]
        body = self._chat(session_id=path.rpartition("/")[2])
        question = body["messages"][-1]
        answer = self._call(CHAT, {**body, "messages": [question]})["choices"][0]["message"]["content"]
        self._inspect(answer)
        saved = self._call(f"{path}/save", {})["messages"]
        if [turn["content"] for turn in saved] != [*(turn["content"] for turn in [*history, question]), answer or ""]:
            raise Fault("session", f"after {history}, {question} and {answer!r}, it holds {saved}")
        self._session, self._saved, self._saved_in = path, saved, self._life

    def disconnect(self) -> None:
        """Hang up on a stream after a few pieces, or on any request while it waits or is being read."""
        body = self._chat(max_tokens=400, stream=self._random.random() < 0.7)
        if body["stream"] and self._random.random() < 0.7:
            with exchange(self._life.port, "POST", CHAT, body) as response:
                pieces = zip(range(self._random.randint(2, 12)), _pieces(response), strict=False)
                self._inspect("".join(piece for _, piece in pieces))
        else:
            with closing(http.client.HTTPConnection("127.0.0.1", self._life.port, timeout=PATIENCE_SECONDS)) as link:
                link.request("POST", CHAT, json.dumps(body))
                time.sleep(self._random.uniform(0, 2))

    def _chat(self, **fields: Any) -> dict[str, Any]:
        choose = self._random
        order = ", ".join(f"{choose.randint(1, 99)} of the {thing}" for thing in choose.sample(THINGS, 5))
        details = f" I ordered {order}." if choose.random() < 0.8 else ""  # The rest repeat, for stored answers.
        messages = [
            {"role": "system", "content": choose.choice(SYSTEM_PROMPTS)},
            {"role": "user", "content": f"My ticket code is {self._code}.{details} What is my ticket code?"},
        ]
        return {"messages": messages, "temperature": choose.choice([0, 0.8]), "max_tokens": 32, **fields}

    def _call(self, path: str, body: Any, method: str = "POST") -> Any:
        with exchange(self._life.port, method, path, body or None) as response:
            return json.loads(response.read())

    def _inspect(self, text: str | None, forced: bool = False) -> None:
        if any(code in (text or "") for code in self._foreign):
            raise Fault("foreign", f"{self._code} received {text!r}")
        if not forced:
            self.counts["free texts"] += 1
            self.counts["free texts with the client's own code"] += self._code in (text or "")


def _pieces(response: http.client.HTTPResponse) -> Iterator[str]:
    for line in response:
        if line == b"data: [DONE]\n":
            return
        if line.startswith(b"data: ") and line.endswith(b"\n"):
            event = json.loads(line.removeprefix(b"data: "))
            if "error" in event:
                raise Fault("5xx", f"in a stream: {event}")
            yield event["choices"][0]["delta"].get("content") or ""
    raise ConnectionError("the stream ended without [DONE]")
