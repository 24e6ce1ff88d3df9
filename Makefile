# `make run` ends in an answer, and `make test` runs every check. Both do all of their own set-up.
PYTHON ?= python3
VENV ?= .venv
MODEL ?= smollm2-360m
PROMPT ?= In one sentence, what is the capital of France?
MACHINE ?= $(shell uname -m)
OLDEST_PYTHON ?= python3.10
NEWEST_PYTHON ?= python3.14
BIN := $(VENV)/bin
PYTEST := PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m pytest -p tests.markers

.PHONY: run install wheel test test-clients test-install test-versions

run: install
	$(BIN)/reame run $(MODEL) "$(PROMPT)" </dev/null

install: $(VENV)/installed

# `make wheel MACHINE=aarch64` cross-compiles.
wheel: $(VENV)/installed-for-wheels
	rm -f dist/reame-*.whl
	PYTHON=$(BIN)/python ./build_wheel.sh dist $(MACHINE)

test: $(VENV)/installed-for-tests
	tests/install_tools.sh
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	git ls-files '*.h' '*.cpp' | xargs $(BIN)/clang-format --dry-run -Werror
	if command -v shellcheck >/dev/null; then git ls-files '*.sh' .ci/run | xargs shellcheck; fi
	@# On Python 3.10, the stubs of numpy and Falcon reject correct code.
	if $(BIN)/python -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then $(BIN)/mypy; else echo 'mypy is skipped on 3.10'; fi
	$(BIN)/lint-imports
	PYTHON=$(BIN)/python ./build_llama.sh
	$(PYTEST) -m "not model" --numprocesses 2 --dist loadfile
	$(PYTEST) -m model

# Real clients bring many packages, so they get an environment of their own.
test-clients: .venv-clients/installed tests/clients/node/node_modules
	PATH="$(abspath .venv-clients/bin):$$PATH" .venv-clients/bin/pytest tests/clients

# The wheels and a git URL, each installed in a new environment outside the checkout. The ARM64 wheel runs under qemu.
test-install: $(VENV)/installed-for-tests $(VENV)/installed-for-wheels
	tests/install_tools.sh
	$(BIN)/pytest tests/install

# The quick tests on the oldest Python with the lowest versions that setup.cfg allows, and on the newest with the highest.
test-versions: install
	tests/install_tools.sh
	$(BIN)/pip install --quiet uv
	UV=$(BIN)/uv tests/try_versions.sh $(OLDEST_PYTHON) lowest-direct
	UV=$(BIN)/uv tests/try_versions.sh $(NEWEST_PYTHON) highest

$(VENV)/installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[documents,tables]'
	touch $@

$(VENV)/installed-for-tests: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[documents,fleet,tables,test]'
	touch $@

$(VENV)/installed-for-wheels: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[wheel]'
	touch $@

.venv-clients/installed: setup.cfg tests/clients/requirements.txt
	$(PYTHON) -m venv .venv-clients
	.venv-clients/bin/pip install --quiet --editable '.[documents]' pytest --requirement tests/clients/requirements.txt
	.venv-clients/bin/pip install --quiet --upgrade --no-warn-conflicts --target .venv-clients/old-pydantic 'pydantic[email]==2.4.2'
	touch $@

tests/clients/node/node_modules: tests/clients/node/package.json
	npm install --prefix $(@D) --no-package-lock --legacy-peer-deps --no-audit --no-fund --silent
	touch $@
