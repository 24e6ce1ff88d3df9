#!/usr/bin/env bash
# Run the quick tests in a new environment, from the checkout's top folder.
# usage: tests/try_versions.sh PYTHON highest|lowest-direct [PYTEST_OPTION...]
set -euo pipefail
python=${1:?usage: tests/try_versions.sh PYTHON highest|lowest-direct [PYTEST_OPTION...]}
resolution=${2:?give highest or lowest-direct}
shift 2
venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT
"${UV:-uv}" venv --quiet --python "$python" "$venv"
"${UV:-uv}" pip install --quiet --python "$venv" --resolution "$resolution" --editable '.[documents,fleet,tables,test]'
PATH=$venv/bin:$PATH python -m pytest -p tests.markers -m "not model and not program" "$@"
