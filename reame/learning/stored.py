"""What a job has learnt, as plain arrays in numpy's .npz format. Nothing is pickled."""

import io
from typing import Any

import numpy as np

from reame.arrays import Logits
from reame.learning.agreement import Rule
from reame.learning.classifier import Classifier
from reame.learning.familiarity import Familiarity
from reame.learning.routing import Comparison, Routing
from reame.learning.stream_shortcut import StreamState
from reame.learning.training_set import Answers

# Part of each record's name, so that a release never reads another's layout.
VERSION = 1


def _dump(**arrays: Any) -> bytes:
    file = io.BytesIO()
    np.savez(file, version=VERSION, **arrays)
    return file.getvalue()


def _load(data: bytes) -> dict[str, Any]:
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        return dict(arrays)


def dump_bias(offsets: Logits) -> bytes:
    return _dump(offsets=offsets)


def load_bias(data: bytes) -> Logits:
    offsets: Logits = _load(data)["offsets"]
    return offsets


def dump_routing(routing: Routing) -> bytes:
    figures = {name: getattr(routing, name) for name in Routing._fields[2:]}
    return _dump(**routing.classifier._asdict(), **routing.comparison._asdict(), **figures)


def load_routing(data: bytes) -> Routing:
    """A record of the first edition lacks the fields that have defaults."""
    arrays = _load(data)

    def present(names: tuple[str, ...]) -> dict[str, Any]:
        return {name: arrays[name].item() for name in names if name in arrays}

    classifier = Classifier(arrays["weights"], arrays["biases"])
    return Routing(classifier, Comparison(**present(Comparison._fields)), **present(Routing._fields))


def dump_familiarity(familiarity: Familiarity) -> bytes:
    return _dump(**familiarity._asdict() | {"examples": familiarity.examples.astype(np.float16)})


def load_familiarity(data: bytes) -> Familiarity:
    arrays = _load(data)
    return Familiarity(arrays["examples"].astype(np.float32), arrays["chance"].item(), arrays["usual"].item())


def dump_answers(answers: Answers) -> bytes:
    return _dump(**answers._asdict())


def load_answers(data: bytes) -> Answers:
    arrays = _load(data)
    return Answers(arrays["keys"], arrays["vectors"], arrays["labels"], arrays["seen"].item())


def dump_stream(state: StreamState) -> bytes:
    classifier = state.classifier._asdict() if state.classifier else {}
    rule = state.rule._asdict() if state.rule else {}
    counters = {"train_at": state.train_at, "round_number": state.round_number, "drift_evidence": state.drift_evidence}
    return _dump(**classifier, **rule, **counters, sample=np.array(state.sample, np.float64))


def load_stream(data: bytes) -> StreamState:
    arrays = _load(data)
    return StreamState(
        arrays["train_at"].item(),
        arrays["round_number"].item(),
        Classifier(arrays["weights"], arrays["biases"]) if "weights" in arrays else None,
        Rule(arrays["threshold"].item(), arrays["labels"]) if "threshold" in arrays else None,
        [(int(label), confidence, int(answer)) for label, confidence, answer in arrays["sample"].tolist()],
        arrays["drift_evidence"].item(),
    )
