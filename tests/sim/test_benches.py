import pytest

from stereofg_sim.benches import all_benches


@pytest.mark.parametrize(
    "bench", [pytest.param(bench, id=bench.name, marks=[pytest.mark.full] * bench.full) for bench in all_benches()]
)
def test_bench(bench):
    assert bench.run() > 0
