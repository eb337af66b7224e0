# Runs the tests on every change. When a release is published, it also builds each board's bitstream and attaches it.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  release:
    types: [published]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    outputs:
      boards: ${{ steps.boards.outputs.names }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - name: Keep the compiled Yosys
        uses: actions/cache@v4
        with:
          path: ~/.cache/YoWASP
          key: yowasp-${{ runner.arch }}-${{ hashFiles('pyproject.toml') }}
      - run: make test
      - name: List the boards
        id: boards
        run: |
          .venv/bin/python >> "$GITHUB_OUTPUT" <<'END'
          import json
          from stereofg_boards.boards import board_names
          print(f"names={json.dumps(board_names())}")
          END

  bitstream:
    if: github.event_name == 'release'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        board: ${{ fromJSON(needs.test.outputs.boards) }}
    env:
      BOARD: ${{ matrix.board }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: make venv
      - name: Place and route, which fails if a clock misses timing
        run: |
          .venv/bin/stereofg build --board "$BOARD" --out build
          mkdir assets
          cp build/top.bit "assets/stereofg-$BOARD.bit"
          cp build/report.json "assets/stereofg-$BOARD-report.json"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.board }}
          path: assets

  # The one job that may write to the repository runs none of the project's code or dependencies.
  attach:
    if: ${{ !cancelled() && github.event_name == 'release' && needs.bitstream.result != 'skipped' }}
    needs: bitstream
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: assets
          merge-multiple: true
      - run: gh release upload --clobber "$TAG" assets/*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          TAG: ${{ github.event.release.tag_name }}
