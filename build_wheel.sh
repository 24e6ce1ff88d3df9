#!/usr/bin/env bash
# Build a wheel that holds the libraries, for every CPU of one architecture.
# usage: ./build_wheel.sh FOLDER [MACHINE]    (aarch64 on an x86-64 Linux cross-compiles)
# PYTHON must have Reame's `wheel` extra. `make wheel` sees to that.
set -euo pipefail
mkdir -p -- "${1:?usage: ./build_wheel.sh FOLDER [MACHINE]}"
folder=$(realpath -- "$1")
machine=${2:-$(uname -m)}
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$(dirname -- "$(realpath -- "$0")")"

export REAME_BUNDLE=$work/bundle
"$python" -m reame.ffi.bundle "$REAME_BUNDLE" "$machine"
if [ "$(uname -s)" = Darwin ]; then
  "$python" -m build --quiet --outdir "$work"
  mv "$work"/*.whl "$folder"
else
  # By way of the source package, so that nothing left over in the checkout gets in.
  _PYTHON_HOST_PLATFORM=linux-$machine "$python" -m build --quiet --outdir "$work"
  # auditwheel adds OpenMP's runtime, and tags the wheel with the oldest glibc that it runs on.
  [ "$machine" = "$(uname -m)" ] || export AUDITWHEEL_LD_LIBRARY_PATH=/usr/$machine-linux-gnu/lib
  PATH=$(dirname -- "$python"):$PATH "$python" -m auditwheel repair --wheel-dir "$folder" "$work"/*.whl
fi
