# Builds the wheels and keeps them as the run's artifacts. It publishes nothing. pyproject.toml has the settings.
name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install 'cibuildwheel>=3,<4'
      - run: cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
      - name: Answer a question from the wheel
        shell: bash
        run: |
          pip install dist/*.whl
          reame run smollm2-135m "What is the capital of France?" </dev/null | grep Paris
