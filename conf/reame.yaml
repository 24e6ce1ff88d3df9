# reame --config conf/reame.yaml --serve
# Paths are relative to this file. A key that is left out has the value shown in its comment.
version: 1

model:
  # A name from `reame list`, or a GGUF file. This one is a small download for a first try.
  # For real work we recommend qwen2.5-1.5b.
  path: smollm2-360m
  # context_length: auto    # The tokens that all users share. auto fits it to free memory.
  # threads: auto           # auto is the least of physical cores, affinity and cgroup quota.
  # kernels: true           # false runs llama.cpp's own kernels.
  # chat_template:          # A Jinja file to use instead of the model's own template.
  # template_date:          # The date that a chat template prints, as YYYY-MM-DD.
  # schema_in_prompt: true  # Show a request's JSON Schema to the model.
  # continue_assistant: false  # Continue a final assistant message, in place of starting a new turn.

embeddings:
  # model: minilm           # A name from `reame list`, or an embedding GGUF. It loads on first need.

memory:
  kv_cache_type: auto       # auto | f16 | q8_0 | q4_0

speculative:
  enabled: true
  mode: lookup              # lookup needs no second model; model adds draft_model_path.
  # draft_model_path:       # For example smollm2-135m, to draft for smollm2-1.7b.

cache:
  # directory:              # The default is cache/ in REAME_HOME. It holds users' text.
  max_size_mb: 4096         # 0 caches nothing.
  # blocks: true            # Prompts, as KV blocks.
  # answers: true           # Whole answers to deterministic requests.
  # archive: true           # Past answers, to draft from.
  # weights: true           # Keep the packed weights, so that a start does no packing.
  # warm: []                # Files to read ahead at start-up.

data:
  # directory:              # Saved sessions and added examples. The default is data/ in REAME_HOME, or in cache.directory.

server:
  host: 127.0.0.1
  port: 8080
  # api_key:                # Or set REAME_API_KEY.
  # api_keys: {}            # More keys, as {NAME: KEY}. Each name has its own cache and sessions.
  # allow_keyless: false    # true lets a server with no key listen beyond loopback, and serve other local users.
  # allowed_hosts: []       # Host names that clients may use, beside localhost and IP addresses.
  parallel: 8               # Sequences that run at once.
  # queue: 128              # Requests that may wait. Beyond that comes a 429.
  # cors_origins: []        # Web origins that may call the server.
  # keepalive_seconds: 10   # Comments in a silent stream. 0 turns them off.
  # shutdown_seconds: 20    # How long SIGTERM waits for running requests.
  # session_idle_seconds: 86400
  # saved_sessions_mb: 1024 # For each API key.

jobs:
  # dir:                    # A folder of job files, each served under its name. See docs/jobs.md.
  # examples_mb: 16         # For each API key: the examples that it may add to those jobs.

arca:
  # remote:                 # redis://host:port shares the cache with other nodes. See docs/fleet.md.
  # namespace: default
  # expire_seconds: 604800
  # timeout_ms: 250
  # autosave: false
