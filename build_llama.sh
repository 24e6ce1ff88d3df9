#!/usr/bin/env bash
# Build libllama for this CPU, unless a current build exists, and print its folder.
# usage: ./build_llama.sh [SOURCE_ARCHIVE]    (a local copy of the pinned archive, for offline machines)
set -euo pipefail
if [ $# -gt 0 ]; then
  REAME_LLAMA_SOURCE=$(realpath -- "$1")
  export REAME_LLAMA_SOURCE
fi
checkout=$(dirname -- "$(realpath -- "$0")")
if [ -z "${PYTHON:-}" ]; then
  make --silent -C "$checkout" install >&2
  PYTHON=$checkout/.venv/bin/python
fi
exec "$PYTHON" -m reame.ffi
