"""Load the language model, and assemble a running engine around it: its pool, the stores and the controller."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from reame import host
from reame.cache import keys
from reame.cache.folder import CacheFolder
from reame.cache.weights import PackedWeights
from reame.config import Config
from reame.drafting.controller import CALIBRATION_VERSION, Controller
from reame.drafting.costs import StepCosts
from reame.drafting.model import DraftModel
from reame.engine import sizing
from reame.engine.engine import Engine
from reame.engine.stores import Identity, Stores
from reame.errors import ReameError
from reame.ffi.context import Context
from reame.ffi.model import Model
from reame.fleet.remote import ModelFacts, Remote
from reame.models.store import resolve
from reame.text.template import ChatTemplate
from reame.text.vocab import Vocab

log = logging.getLogger(__name__)

GUESSED_BYTES_PER_SECOND = 20e9
# Models of one family differ by this many padding tokens at most.
VOCABULARY_PADDING = 512


@dataclass
class LoadedModel:
    engine: Engine
    kernels: str
    template: ChatTemplate | None
    trained_context: int | None = None
    model: Model | None = None  # For contexts that share its weights.


@contextmanager
def loading(config: Config, find: Callable[[], Path], folder: CacheFolder, users: int) -> Iterator[LoadedModel]:
    """`find` gives the model's file. `users` is how many full contexts the pool should hold, memory permitting."""
    threads, memory = config.model.threads or host.thread_count(), host.available_memory()
    with ExitStack() as stack:
        # First, so that a bad address is reported at once, and the connection is made while the model loads.
        remote = stack.enter_context(closing(Remote(config.arca, folder))) if config.arca.remote else None

        def load(path: Path) -> Model:
            store = PackedWeights(folder, path) if folder.max_bytes and config.cache.weights else None
            loaded = Model(path, threads=threads, use_kernels=config.model.kernels, store=store)
            return stack.enter_context(closing(loaded))

        model = load(find())
        template = _template(config, model)
        small = load(resolve(config.speculative.draft_model_path or "")) if config.speculative.uses_model else None
        if small:
            _check_draft_model(model, small)
        both = [model, small] if small else [model]
        needs = sizing.Appetite(
            sum(each.weight_bytes for each in both),
            sum(each.kv_values_per_token for each in both),
            model.state_bytes_per_sequence,
            model.trained_context,
            config.speculative.enabled and model.rolls_back,
        )
        wishes = config.model.context_length, config.memory.kv_cache_type, config.server.parallel
        sizes = sizing.choose(needs, memory, *wishes, users, host.mappable_memory())
        if warning := sizing.warning(sizes, needs, config.model.context_length):
            log.warning(warning)

        def context(of: Model, slots: int) -> Context:
            made = Context(
                of, cells=sizes.cells, slots=slots, threads=threads, kv_type=sizes.kv_type, rollback=sizes.rollback
            )
            return stack.enter_context(closing(made))

        backend = context(model, sizes.slots)
        drafts = config.speculative.enabled and (backend.rollback > 0 or not model.recurrent)
        draft_model = DraftModel(context(small, sizes.parallel + 2), model.vocab.size) if small else None
        costs = StepCosts(model.active_weight_bytes / GUESSED_BYTES_PER_SECOND + 5e-4)
        stores = _stores(config, folder, model, sizes, threads, drafts, remote, costs)
        if remote:
            _announce(remote, stores)
        engine = Engine(
            backend,
            model.vocab,
            parallel=sizes.parallel,
            context_limit=min(sizes.cells, model.trained_context),
            costs=costs,
            controller=Controller(model.vocab, costs, draft_model) if drafts else None,
            stores=stores,
        )
        stack.enter_context(closing(engine)).start()
        drafting: str = config.speculative.mode if drafts else "off"
        if config.speculative.enabled and not drafts:
            drafting = "off (no rollback)"
        log.info(
            "%s: %d threads, context %d (%s), kernels %s, drafting %s",
            *(model.path.stem, threads, sizes.cells, sizes.kv_type, model.kernels, drafting),
        )
        yield LoadedModel(engine, model.kernels, template, model.trained_context, model)


def _template(config: Config, model: Model) -> ChatTemplate | None:
    source = (
        Path(config.model.chat_template).read_text("utf-8") if config.model.chat_template else model.chat_template()
    )
    vocab = model.vocab
    bos, eos = (
        "" if token is None else vocab.piece(token).decode(errors="replace") for token in (vocab.bos, vocab.eos)
    )
    return ChatTemplate(source, bos, eos, config.model.template_date) if source else None


def _check_draft_model(target: Model, draft: Model) -> None:
    for model in (target, draft):
        if model.recurrent:
            raise ReameError(
                f"{model.path.name} is recurrent, so it does not go with a draft model. Set speculative.mode to lookup."
            )
    if problem := vocabulary_mismatch(target.vocab, draft.vocab):
        raise ReameError(f"{draft.path.name} cannot draft for {target.path.name}: {problem}.")


def vocabulary_mismatch(target: Vocab, draft: Vocab) -> str | None:
    if abs(target.size - draft.size) > VOCABULARY_PADDING:
        return f"their vocabularies have {draft.size} and {target.size} tokens"
    pairs = enumerate(zip(draft.all_pieces(), target.all_pieces(), strict=False))
    differing = next(((token, pair) for token, pair in pairs if pair[0] != pair[1]), None)
    return differing and f"their vocabularies differ, first at token {differing[0]} {differing[1]}"


def _announce(remote: Remote, stores: Stores) -> None:
    remote.link.wait_for_first_contact()
    parts = {"KV blocks": stores.blocks, "answers": stores.answers, "the archive": stores.archive}
    shared = ", ".join([*(name for name, store in parts.items() if store), "saved sessions"])
    off = ", ".join(name for name, store in parts.items() if not store)
    log.info("sharing through Redis at %s: %s%s", remote.link.name, shared, off and f" (off on this node: {off})")


def _stores(
    config: Config,
    folder: CacheFolder,
    model: Model,
    sizes: sizing.Sizes,
    threads: int,
    drafts: bool,
    remote: Remote | None,
    costs: StepCosts,
) -> Stores:
    if not folder.max_bytes:
        return Stores(remote=remote)
    content = keys.model_digest(model.path, folder).hex()
    # LongRoPE picks its frequencies by the context's size. Neither the CPU nor our kernels are in the key.
    long_rope = sizes.cells > model.number("rope.scaling.original_context_length", sizes.cells)
    root = keys.digest("state", content, sizes.kv_type, long_rope, keys.STATE_LAYOUT)
    speed = content, sizes.kv_type, threads, model.kernels, host.cpu_name()
    calibration = keys.digest("calibration", CALIBRATION_VERSION, *speed)
    vocabulary = _vocabulary_digest(model, content, folder) if drafts else None
    identity = Identity(root, vocabulary, calibration, model.window, model.recurrent)
    if not remote:
        return Stores.open(config, folder, identity)
    # Twice the estimates at f16, and room for the state's own bookkeeping.
    bounds = 4 * model.kv_values_per_token + 64, 2 * model.state_bytes_per_sequence + (16 << 20)
    return Stores.open_shared(config, folder, identity, remote, ModelFacts(model.vocab.size, *bounds, costs.seconds))


def _vocabulary_digest(model: Model, content: str, folder: CacheFolder) -> bytes:
    name = keys.digest("vocabulary", content)
    if not (digest := keys.read_note(folder, name)):
        digest = keys.digest([piece.hex() for piece in model.vocab.all_pieces()])
        keys.write_note(folder, name, digest)
    return digest
