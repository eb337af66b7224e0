from concurrent.futures import ThreadPoolExecutor

import pytest

from stereofg_hdl.cache import cached_build


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STEREOFG_CACHE", str(tmp_path))


def test_each_content_is_built_once():
    built = []
    with ThreadPoolExecutor(4) as pool:
        folders = list(pool.map(lambda content: cached_build("kind", content, built.append), "aaba"))
    assert sorted(built) == sorted(set(folders))
    assert len(built) == 2


def test_a_failed_build_is_begun_again():
    def fail(folder):
        (folder / "half").touch()
        raise RuntimeError("out of memory")

    with pytest.raises(RuntimeError):
        cached_build("kind", "a", fail)
    folder = cached_build("kind", "a", lambda folder: (folder / "whole").touch())
    assert (folder / "whole").exists()
    assert not (folder / "half").exists()
