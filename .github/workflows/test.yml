name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.14"]
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      # The builds in lib/ are stamped with the CPU, so a runner with another one makes its own.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.reame/lib
            ~/.reame/models
            ~/.cache/huggingface
          key: reame-${{ hashFiles('reame/ffi/pin.json', 'reame/ffi/CMakeLists.txt') }}
      - run: sudo tests/install_tools.sh
      # Ubuntu 24.04 denies Chromium the user namespaces that its sandbox needs.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: make test
