"""What actionlint, in `make lint-workflows`, cannot see."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

from stereofg_boards.boards import board_names

WORKFLOW = Path(__file__).parents[1] / ".github/workflows/ci.yml"


def test_a_release_builds_every_board(tmp_path):
    (step,) = (
        step for step in yaml.safe_load(WORKFLOW.read_text())["jobs"]["test"]["steps"] if step.get("id") == "boards"
    )
    script = step["run"].replace(".venv/bin/python", f'"{sys.executable}"')
    subprocess.run(["bash", "-ec", script], env=os.environ | {"GITHUB_OUTPUT": str(tmp_path / "output")}, check=True)
    assert json.loads((tmp_path / "output").read_text().removeprefix("names=")) == board_names() != []
