from functools import cache

import pytest

from stereofg.scenes import scene


@pytest.fixture(scope="session")
def footage():
    """A generated scene and its shots, by name. The fit has seen none of this seed."""

    @cache
    def made(name):
        staged = scene(name, seed=11, size=(240, 180), fps=15)
        return staged, list(staged)

    return made
