"""The shortcut's promise, on made-up rows whose model is known. The learner is the real one."""

import numpy as np
import pytest

from reame.learning import agreement, codec
from reame.learning.classifier import Predictions, train
from reame.learning.features import train_on_best
from reame.learning.routing import ALL_ROWS, NO_ROWS, Comparison, compare
from reame.learning.set_shortcut import Features, SetShortcut
from reame.learning.stream_shortcut import StreamShortcut
from reame.learning.training_set import NO_ANSWER, TrainingSet

TARGET = 0.95
DRIFT_CAUGHT_WITHIN = 2000  # Rows, when the classifier is wrong on 40% of them. The docs state this.


class World:
    """Each label is a cloud of unit vectors. The model follows the clouds, but for its own whims."""

    def __init__(self, seed, shares=(0.4, 0.35, 0.25), dimensions=12, spread=0.3, whims=0.02):
        self.rng = np.random.default_rng(seed)
        self.names = np.eye(len(shares), dimensions, dtype=np.float32)
        self._shares, self._spread, self._whims = shares, spread, whims

    def draw(self, count):
        labels = self.rng.choice(len(self._shares), count, p=self._shares)
        vectors = self.names[labels] + self.rng.normal(0, self._spread, (count, self.names.shape[1]))
        whims = self.rng.choice(len(self._shares), count, p=self._shares)
        answers = np.where(self.rng.random(count) < self._whims, whims, labels)
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32), answers


class Rows:
    def __init__(self, vectors, answers):
        self._vectors, self.answers = vectors, answers
        self.output, self.asked = np.full(len(answers), -1), 0

    def keys(self, rows):
        return rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)

    def embed(self, rows):
        return self._vectors[rows]

    def ask(self, rows):
        self.asked += len(rows)
        yield self._give(rows, self.answers[rows])
        return self.answers[rows]

    def take(self, rows, predictions):
        return self._give(rows, predictions.labels)

    def _give(self, rows, labels):
        assert (self.output[rows] == -1).all(), "each row is answered once"
        self.output[rows] = labels

    def report(self, tested):
        self.tested = tested


def run_set(world, vectors, answers, seed, training=None):
    rows = Rows(vectors, answers)
    training = TrainingSet(world.names) if training is None else training
    list(SetShortcut(rows, np.arange(len(answers), dtype=np.int32), TARGET, Features(rows.embed, training), seed).run())
    assert (rows.output >= 0).all()
    return rows


@pytest.mark.parametrize("is_sorted", [False, True])
def test_the_promise_holds_however_the_rows_are_sorted(is_sorted):
    kept, shares = 0, []
    for seed in range(8 * is_sorted, 8 * is_sorted + 8):
        world = World(seed, spread=0.4, whims=0.05)
        vectors, answers = world.draw(6000)
        order = np.argsort(answers) if is_sorted else np.arange(len(answers))
        rows = run_set(world, vectors[order], answers[order], seed)
        kept += (rows.output == rows.answers).mean() >= TARGET
        shares.append(rows.asked / len(answers))
    assert kept == 8
    assert np.mean(shares) < 0.6


def test_it_fails_when_the_threshold_is_set_on_training_rows():
    def holds(seed, on_training_rows):
        world = World(seed, dimensions=200, spread=0.4, whims=0.1)
        seen, fresh, later = (world.draw(count) for count in (300, 300, 2000))
        classifier = train(*seen, world.names).classifier
        vectors, answers = seen if on_training_rows else fresh
        rule = agreement.choose_rule(classifier.predict(vectors), answers, 1 - TARGET, 0.05, np.zeros(3)).rule
        predictions = classifier.predict(later[0])
        return (rule.takes(predictions) & (predictions.labels != later[1])).mean() <= 1 - TARGET

    assert sum(holds(seed, True) for seed in range(10)) <= 2
    assert sum(holds(seed, False) for seed in range(10)) >= 9


def test_a_rare_label_that_the_classifier_cannot_see_survives():
    for seed in range(5):
        world = World(seed, (0.5, 0.47, 0.03), spread=0.1, whims=0)
        vectors, answers = world.draw(6000)
        vectors[answers == 2] = world.draw(6000)[0][answers == 2]
        rows = run_set(world, vectors, answers, seed)
        assert (rows.output[answers == 2] == 2).mean() >= 0.5


def test_a_new_set_is_tested_afresh():
    world = World(0, spread=0.15, whims=0)
    training = TrainingSet(world.names)
    assert run_set(world, *world.draw(4000), 0, training).asked < 1500
    vectors, answers = world.draw(4000)
    rows = run_set(world, vectors, (answers + 1) % 3, 1, training)
    assert (rows.output == rows.answers).mean() >= TARGET


def test_too_few_rows_all_go_to_the_model():
    world = World(0)
    rows = run_set(world, *world.draw(310), 0)
    assert rows.asked >= 303 and (rows.output == rows.answers).mean() >= TARGET


@pytest.mark.parametrize(("spread", "layer_spread", "reads"), [(2, 0.1, "all"), (2, 2, "some"), (0.1, 0.1, "none")])
def test_the_shortcut_reads_the_layer_only_where_that_spares_the_model(spread, layer_spread, reads):
    world = World(0, spread=spread, whims=0)
    vectors, answers = world.draw(3000)
    layer = (world.names[answers] + world.rng.normal(0, layer_spread, vectors.shape)).astype(np.float32)
    rows, read = Rows(vectors, answers), set()

    def both(some):
        read.update(some.tolist())
        return np.hstack([vectors[some], layer[some]])

    plain = Features(rows.embed, TrainingSet(world.names))
    layered = Features(both, TrainingSet(world.names, None, layer.shape[1]))
    list(SetShortcut(rows, np.arange(3000, dtype=np.int32), TARGET, plain, 0, lambda: layered).run())
    assert len(read) == {"all": 3000, "some": 300, "none": 0}[reads]
    assert (rows.output == answers).mean() >= TARGET
    assert (rows.asked < 1200) == (reads != "some")


class Stream:
    def __init__(self, world, seed):
        self.world, self.drifts, self.rows = world, [], 0
        self.shortcut = StreamShortcut(TARGET, TrainingSet(world.names), self, seed=seed)

    def in_background(self, work):
        work()

    def tested(self, tested):
        pass

    def drifted(self):
        self.drifts.append(self.rows)

    def feed(self, count, relabel=lambda answers: answers):
        """The share of the rows that the classifier took."""
        vectors, answers = self.world.draw(count)
        taken = 0
        for vector, answer in zip(vectors[:, None], relabel(answers), strict=True):
            self.rows += 1
            if (verdict := self.shortcut.consult(vector)).taken:
                taken += 1
            else:
                self.shortcut.record(verdict, int(self.world.rng.integers(1 << 62)), vector, answer)
        return taken / count


def test_a_stream_notices_drift_and_learns_again():
    def changed(answers):
        return np.array([0, 2, 1])[answers]

    for seed in range(3):
        stream = Stream(World(seed, (0.6, 0.2, 0.2), spread=0.15, whims=0.01), seed)
        assert stream.feed(800) == 0
        assert stream.feed(3000) > 0.9 and not stream.drifts
        stream.feed(DRIFT_CAUGHT_WITHIN, changed)
        assert len(stream.drifts) == 1
        stream.feed(800, changed)
        assert stream.feed(200, changed) > 0.9


def test_a_streams_state_is_stored_as_plain_arrays():
    stream = Stream(World(0), 0)
    for count in 100, 400, 500:
        stream.feed(count)
        state = stream.shortcut.state
        again = codec.load(codec.dump(state), type(state))
        assert (again.train_at, again.sample, again.rule is None) == (state.train_at, state.sample, state.rule is None)
    assert again.rule.threshold == state.rule.threshold
    assert (again.classifier.weights == state.classifier.weights).all()


def test_confidence_is_calibrated():
    world = World(0, [0.1] * 10, dimensions=48, spread=0.3)
    classifier = train(*world.draw(300), world.names).classifier
    vectors, answers = world.draw(20000)
    labels, confidence = classifier.predict(vectors)
    assert (labels == answers)[abs(confidence - 0.9) < 0.03].mean() == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    ("classifier_right", "model_right", "low", "high"),
    [
        (lambda sure: np.arange(100) % 4 > 0, lambda sure: sure < 0, ALL_ROWS, ALL_ROWS),
        (lambda sure: sure > 0.02, lambda sure: sure > 0.02, ALL_ROWS, ALL_ROWS),
        # A tie gives the model the rows that the classifier often gets wrong.
        (lambda sure: sure > 0.3, lambda sure: sure > 0.3, 0.25, 0.3),
        (lambda sure: sure > 0.95, lambda sure: sure >= 0, NO_ROWS, NO_ROWS),
        (lambda sure: sure > 0.5, lambda sure: sure < 0.7, 0.45, 0.55),
    ],
)
def test_examples_decide_who_answers(classifier_right, model_right, low, high):
    sure, truth = np.linspace(0, 1, 100, dtype=np.float32), np.ones(100, np.intp)
    held_out = Predictions(classifier_right(sure).astype(np.intp), sure)
    found = compare(held_out, truth, np.arange(100), lambda rows: model_right(sure[rows]).astype(np.intp), 2)
    assert low <= found.threshold <= high


def test_an_example_that_the_model_fails_on_counts_for_neither():
    sure, truth = np.linspace(0, 1, 100, dtype=np.float32), np.ones(100, np.intp)
    held_out = Predictions(np.arange(100) // 2 % 2, sure)
    found = compare(held_out, truth, np.arange(100), lambda rows: np.where(rows % 2, NO_ANSWER, 1), 2)
    assert found == Comparison(NO_ROWS, 50, 50, 25, votes=False)


def test_in_a_vote_the_model_counts_for_as_much_as_it_has_shown():
    logits = np.array([1.5, 0, 0], np.float32)
    assert Comparison(NO_ROWS, 100, 90, 90, True).vote(logits, 1, 0.9)[0] == 1
    assert Comparison(NO_ROWS, 100, 40, 40, True).vote(logits, 1, 0.9)[0] == 0
    agreed, disputed = (Comparison(NO_ROWS, 100, 70, 70, True).vote(logits, label, 0.7)[1] for label in (0, 1))
    assert agreed > 0.9 > 0.5 > disputed


@pytest.mark.parametrize(
    ("spread", "layer_spread", "read", "width"), [(2, 0.3, 700, 24), (1, 9, 600, 12), (0.2, 0, 0, 12)]
)
def test_examples_choose_the_layer_only_where_it_is_needed_and_better(spread, layer_spread, read, width):
    world = World(0, spread=spread, whims=0)
    vectors, truth = world.draw(700)
    # As in a real layer, the columns differ widely.
    noise, scales = world.rng.normal(0, layer_spread, vectors.shape), np.geomspace(0.01, 1, vectors.shape[1])
    layer, asked = ((world.names[truth] + noise + 5) * scales).astype(np.float32), []
    trained = train_on_best(
        vectors, truth, world.names, np.arange(700), lambda rows: asked.extend(rows) or layer[rows]
    )[0]
    assert (len(asked), trained.classifier.weights.shape[1]) == (read, width)
    accuracy = (trained.classifier.predict(np.hstack([vectors, layer])[:, :width]).labels == truth).mean()
    assert accuracy == pytest.approx((trained.held_out.labels == truth).mean(), abs=0.04)
