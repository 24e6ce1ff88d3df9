"""A GGUF model in memory, and the facts about it that sizing and caching need."""

import ctypes
import threading
from pathlib import Path

from reame import host
from reame.errors import ReameError
from reame.ffi import kernels, library, split_files
from reame.ffi.vocabulary import Vocabulary

# The first model to load also loads the libraries and attaches our kernels, which two threads must not do at once.
_loading = threading.Lock()


class Model:
    def __init__(
        self,
        path: Path,
        *,
        threads: int = 1,
        use_kernels: bool = True,
        pageable: bool = False,
        vocab_only: bool = False,
        store: kernels.WeightStore | None = None,
    ) -> None:
        """`pageable` keeps the weights a mapped file, which the system can drop from memory and read again."""
        self.path = path
        self._store = store  # It holds the weights' mapping.
        with _loading:
            self._llama = llama = library.load()
            params = llama.llama_model_default_params()
            params.n_gpu_layers = 0
            params.vocab_only = vocab_only
            self.handle, self.choice = kernels.load_model(
                path, params, threads=threads, use_kernels=use_kernels, pageable=pageable, store=store
            )
        self.kernels = self.choice.description
        if not self.handle:
            reason = library.last_errors()
            if (left := host.mappable_with_files()) < split_files.total_size(path):
                reason = f"`ulimit -v` leaves only {int(left) >> 20} MB for it. Raise that, or use a smaller model."
            raise ReameError(f"Could not load {path} as a GGUF model: {reason}")
        self.vocab = Vocabulary(llama.llama_model_get_vocab(self.handle))
        self.architecture = self.metadata("general.architecture") or ""
        self.trained_context: int = llama.llama_model_n_ctx_train(self.handle)
        self.layers: int = llama.llama_model_n_layer(self.handle)
        self.width: int = llama.llama_model_n_embd(self.handle)
        self.weight_bytes: int = llama.llama_model_size(self.handle)
        self.window: int = llama.llama_model_n_swa(self.handle)
        self.recurrent: bool = llama.llama_model_is_recurrent(self.handle) or llama.llama_model_is_hybrid(self.handle)

    def metadata(self, key: str) -> str | None:
        read = self._llama.llama_model_meta_val_str
        length = read(self.handle, key.encode(), ctypes.create_string_buffer(1), 1)
        if length < 0:
            return None
        buffer = ctypes.create_string_buffer(length + 1)
        read(self.handle, key.encode(), buffer, len(buffer))
        return buffer.value.decode(errors="replace")

    def number(self, key: str, default: int = 0) -> int:
        """A whole number from the architecture's own metadata, such as `expert_count`."""
        value = self.metadata(f"{self.architecture}.{key}")
        return int(value) if value and value.isdigit() else default

    def flag(self, key: str, default: bool) -> bool:
        value = self.metadata(key)
        return default if value is None else value == "true"

    def chat_template(self) -> str | None:
        template: bytes | None = self._llama.llama_model_chat_template(self.handle, None)
        return template.decode(errors="replace") if template else None

    @property
    def generates_text(self) -> bool:
        causal = self.flag(f"{self.architecture}.attention.causal", True)
        return causal and not self._llama.llama_model_has_encoder(self.handle)

    @property
    def active_weight_bytes(self) -> int:
        """Roughly what one token reads. A mixture of experts uses only some of its experts."""
        return self.weight_bytes * self.number("expert_used_count", 1) // max(1, self.number("expert_count", 1))

    @property
    def kv_values_per_token(self) -> int:
        """How many numbers a token adds to the pool. An upper bound where layers differ."""
        llama, handle = self._llama, self.handle
        if llama.llama_model_is_recurrent(handle):
            return 0
        heads = llama.llama_model_n_head(handle) or self.number("attention.head_count", 1)
        head_size = self.width // heads
        width = self.number("attention.key_length", head_size) + self.number("attention.value_length", head_size)
        kv_heads = llama.llama_model_n_head_kv(handle) or self.number("attention.head_count_kv", heads)
        layers = self.layers // self.number("full_attention_interval", 1)
        return int(layers * kv_heads * width)

    @property
    def rolls_back(self) -> bool:
        """Whether libllama can keep earlier recurrent states. Memory is planned before a context can be asked."""
        return self.architecture in ("qwen35", "qwen35moe", "lfm2", "lfm2moe")

    @property
    def state_bytes_per_sequence(self) -> int:
        """The recurrent state that each sequence slot holds, whatever its length. Where layers differ, a bound."""
        inner, state = self.number("ssm.inner_size"), self.number("ssm.state_size")
        channels = inner + 2 * self.number("ssm.group_count") * state
        values = inner * state + (self.number("ssm.conv_kernel", 1) - 1) * channels
        # RWKV's state and LFM2's convolution are described by keys of their own.
        values += self.number("embedding_length") * (self.number("wkv.head_size") + self.number("shortconv.l_cache"))
        layers = self.layers
        if interval := self.number("full_attention_interval"):
            layers -= layers // interval
        return int(4 * layers * values)

    def close(self) -> None:
        """Free the weights. Close every context first."""
        if self.handle:
            self._llama.llama_model_free(self.handle)
            self.handle = self._store = None
