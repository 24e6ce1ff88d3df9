"""Tiny random-weight GGUF files, so that tests can run architectures whose real models are too large.

Token ids 0 to 255 are the bytes themselves. A few merged pairs and the ChatML control tokens follow.
"""

from contextlib import closing
from pathlib import Path

import gguf
import numpy as np

FAMILIES = ("qwen2", "olmoe", "qwen35", "gemma3")
TRAINED_CONTEXT = 4096
SLIDING_WINDOW = 32
HEAD_SIZE = 64
HEADS = 4
WIDTH = HEADS * HEAD_SIZE
FEED_FORWARD = 256
LAYERS = 4
# Attention scores get about this deviation. At 1 a long context averages out, and one far token counts for nothing.
ATTENTION_SHARPNESS = 2.0

MERGES = ("t h", "h e", "i n", "e r", "a n", "r e", "o n", "a t", "e n", "th e", "Ġ t", "Ġ a", "Ġ the")
CONTROL_TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
VOCABULARY_SIZE = 256 + len(MERGES) + len(CONTROL_TOKENS)
CHAT_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def write_tiny_model(family, path, seed=0):
    """Writes a model of one of FAMILIES to `path`. The same seed gives the same bytes."""
    add_layers = {"qwen2": _qwen2, "olmoe": _olmoe, "qwen35": _qwen35, "gemma3": _gemma3}[family]
    with closing(_RandomModel(path, family, seed)) as model:
        model.add_name(f"tiny-{family}")
        model.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
        model.add_context_length(TRAINED_CONTEXT)
        model.add_block_count(LAYERS)
        model.add_embedding_length(WIDTH)
        model.add_feed_forward_length(FEED_FORWARD)
        model.add_head_count(HEADS)
        model.add_key_length(HEAD_SIZE)
        model.add_value_length(HEAD_SIZE)
        model.add_layer_norm_rms_eps(1e-6)
        model.add_rope_freq_base(10000.0)
        _add_vocabulary(model)
        _add_embeddings(model)
        add_layers(model)
        model.write_header_to_file()
        model.write_kv_data_to_file()
        model.write_tensors_to_file()
    return Path(path)


class _RandomModel(gguf.GGUFWriter):
    def __init__(self, path, family, seed):
        super().__init__(path, family)
        self.family = family
        self.rng = np.random.default_rng(seed)

    def random(self, *shape, gain=1.0):
        """Weights whose product with a vector of unit deviation has the deviation `gain`."""
        return self.rng.standard_normal(shape, dtype=np.float32) * np.float32(gain / np.sqrt(shape[-1]))

    def add_q8(self, name, values):
        q8 = gguf.GGMLQuantizationType.Q8_0
        self.add_tensor(f"{name}.weight", gguf.quantize(values, q8), raw_dtype=q8)

    def add_matrix(self, name, *shape, gain=1.0):
        self.add_q8(name, self.random(*shape, gain=gain))

    def add_norm(self, name, size=WIDTH, gain=1.0):
        self.add_tensor(f"{name}.weight", (gain * self.rng.uniform(0.9, 1.1, size)).astype(np.float32))


def _add_vocabulary(model):
    # Byte-level BPE spells the bytes that do not print with the code points from 256 up.
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    stand_ins = iter(range(256, 512))
    normal = [chr(byte if byte in printable else next(stand_ins)) for byte in range(256)]
    normal += [merge.replace(" ", "") for merge in MERGES]
    tokens = [*normal, *CONTROL_TOKENS]
    model.add_tokenizer_model("gpt2")
    model.add_tokenizer_pre("qwen2")
    model.add_token_list(tokens)
    model.add_token_types([gguf.TokenType.NORMAL] * len(normal) + [gguf.TokenType.CONTROL] * len(CONTROL_TOKENS))
    model.add_token_merges(list(MERGES))
    model.add_bos_token_id(tokens.index("<|endoftext|>"))
    model.add_eos_token_id(tokens.index("<|im_end|>"))
    model.add_add_bos_token(False)
    model.add_chat_template(CHAT_TEMPLATE)


def _add_embeddings(model):
    # Gemma multiplies its embeddings by the root of the width itself.
    model.add_matrix("token_embd", VOCABULARY_SIZE, WIDTH, gain=1.0 if model.family == "gemma3" else np.sqrt(WIDTH))
    model.add_norm("output_norm")
    output = model.random(VOCABULARY_SIZE, WIDTH, gain=2.0)
    # Control tokens get a logit of zero, so a greedy reply runs to its token limit.
    output[-len(CONTROL_TOKENS) :] = 0
    model.add_q8("output", output)


def _add_attention(model, block, kv_heads, query_width=WIDTH, query_norm_size=None):
    model.add_matrix(f"{block}.attn_q", query_width, WIDTH, gain=ATTENTION_SHARPNESS)
    model.add_matrix(f"{block}.attn_k", kv_heads * HEAD_SIZE, WIDTH)
    model.add_matrix(f"{block}.attn_v", kv_heads * HEAD_SIZE, WIDTH)
    model.add_matrix(f"{block}.attn_output", WIDTH, WIDTH)
    if query_norm_size:
        model.add_norm(f"{block}.attn_q_norm", query_norm_size, gain=ATTENTION_SHARPNESS)
        model.add_norm(f"{block}.attn_k_norm", query_norm_size)


def _add_feed_forward(model, block):
    model.add_matrix(f"{block}.ffn_gate", FEED_FORWARD, WIDTH)
    model.add_matrix(f"{block}.ffn_up", FEED_FORWARD, WIDTH)
    model.add_matrix(f"{block}.ffn_down", WIDTH, FEED_FORWARD, gain=0.5)


def _blocks(model, *norms):
    for layer in range(LAYERS):
        for norm in norms:
            model.add_norm(f"blk.{layer}.{norm}")
        yield f"blk.{layer}"


def _qwen2(model):
    """Grouped queries, with biases on Q, K and V."""
    kv_heads = 2
    model.add_head_count_kv(kv_heads)
    for block in _blocks(model, "attn_norm", "ffn_norm"):
        _add_attention(model, block, kv_heads)
        for name, heads in (("q", HEADS), ("k", kv_heads), ("v", kv_heads)):
            model.add_tensor(f"{block}.attn_{name}.bias", model.random(heads * HEAD_SIZE))
        _add_feed_forward(model, block)


def _olmoe(model):
    """Two of four experts for each token, and no grouped queries."""
    experts = 4
    model.add_head_count_kv(HEADS)
    model.add_expert_count(experts)
    model.add_expert_used_count(2)
    for block in _blocks(model, "attn_norm", "ffn_norm"):
        _add_attention(model, block, HEADS, query_norm_size=WIDTH)
        model.add_tensor(f"{block}.ffn_gate_inp.weight", model.random(experts, WIDTH, gain=3.0))
        model.add_matrix(f"{block}.ffn_gate_exps", experts, FEED_FORWARD, WIDTH)
        model.add_matrix(f"{block}.ffn_up_exps", experts, FEED_FORWARD, WIDTH)
        model.add_matrix(f"{block}.ffn_down_exps", experts, WIDTH, FEED_FORWARD, gain=0.5)


def _gemma3(model):
    """Sliding-window and global layers in turn."""
    kv_heads = 1
    model.add_head_count_kv(kv_heads)
    model.add_sliding_window(SLIDING_WINDOW)
    model.add_sliding_window_pattern(2)
    for block in _blocks(model, "attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"):
        _add_attention(model, block, kv_heads, query_norm_size=HEAD_SIZE)
        _add_feed_forward(model, block)


def _qwen35(model):
    """Recurrent (gated delta net) and attention layers in turn."""
    kv_heads, key_heads, convolution = 2, 2, 4
    model.add_head_count_kv(kv_heads)
    model.add_full_attention_interval(2)
    model.add_rope_dimension_count(HEAD_SIZE // 4)
    model.add_rope_dimension_sections([3, 3, 2, 0])
    model.add_ssm_conv_kernel(convolution)
    model.add_ssm_inner_size(WIDTH)
    model.add_ssm_state_size(HEAD_SIZE)
    model.add_ssm_time_step_rank(HEADS)
    model.add_ssm_group_count(key_heads)
    channels = 2 * key_heads * HEAD_SIZE + WIDTH
    for layer, block in enumerate(_blocks(model, "attn_norm", "post_attention_norm")):
        _add_feed_forward(model, block)
        if layer % 2:
            # Each query head carries its own output gate.
            _add_attention(model, block, kv_heads, query_width=2 * WIDTH, query_norm_size=HEAD_SIZE)
            continue
        model.add_matrix(f"{block}.attn_qkv", channels, WIDTH)
        model.add_matrix(f"{block}.attn_gate", WIDTH, WIDTH)
        model.add_matrix(f"{block}.ssm_alpha", HEADS, WIDTH)
        model.add_matrix(f"{block}.ssm_beta", HEADS, WIDTH)
        model.add_matrix(f"{block}.ssm_out", WIDTH, WIDTH, gain=0.5)
        model.add_norm(f"{block}.ssm_norm", HEAD_SIZE)
        model.add_tensor(f"{block}.ssm_conv1d.weight", model.random(channels, convolution))
        model.add_tensor(f"{block}.ssm_dt.bias", np.zeros(HEADS, np.float32))
        # Decay rates from ten tokens to a thousand, so a wrong state shows in the logits long afterwards.
        model.add_tensor(f"{block}.ssm_a", -np.geomspace(0.1, 0.001, HEADS, dtype=np.float32))
