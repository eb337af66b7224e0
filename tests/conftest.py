import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

DATA = Path(os.environ.get("STEREOFG_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets (docs/accuracy.md gives its layout). A test that needs it skips without it."""
    if not DATA.is_dir():
        pytest.skip(f"no data sets in {DATA}: set STEREOFG_DATA")
    return DATA
