"""What a user installs works away from the checkout."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

CHECKOUT = Path(__file__).parents[1]


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_plain_install_runs_the_demo(source, tmp_path):
    venv.create(tmp_path / "env", with_pip=True, symlinks=sys.platform != "win32")
    python, pip, stereofg = (tmp_path / "env" / "bin" / name for name in ("python", "pip", "stereofg"))
    if source == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", "dist", CHECKOUT, cwd=tmp_path)
        (requirement,) = (tmp_path / "dist").glob("stereofg-*.whl")
    else:
        requirement = f"git+{CHECKOUT.as_uri()}"
    run(pip, "install", "--no-compile", requirement, cwd=tmp_path)
    if subprocess.run([python, "-c", "import cv2"], capture_output=True).returncode:  # a server, with no libGL
        run(pip, "uninstall", "--yes", "opencv-python", cwd=tmp_path)
        run(pip, "install", "opencv-python-headless", cwd=tmp_path)

    package = Path(run(python, "-c", "import stereofg; print(stereofg.__path__[0])", cwd=tmp_path).strip())
    assert package.is_relative_to(tmp_path)
    assert not list(package.parent.glob("amaranth*"))
    assert (package.parent / "stereofg_sim" / "shim.cpp").is_file()
    assert (package.parent / "stereofg_sim" / "benches" / "stereo.py").is_file()

    run(stereofg, "demo", cwd=tmp_path)
    (video,) = (tmp_path / "demo").glob("*.mp4")
    assert video.stat().st_size > 10_000
