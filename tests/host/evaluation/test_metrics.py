import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from stereofg.evaluation.metrics import METRICS, Counts, average_ranks, mean_metrics, outcomes
from stereofg.evaluation.report import summarise, table_rows


@given(
    arrays(np.uint8, (5, 7), elements=st.sampled_from([0, 127, 255])),
    arrays(np.uint8, (5, 7), elements=st.sampled_from([0, 50, 85, 170, 255])),
)
def test_shadows_are_background_and_two_labels_are_not_scored(mask, truth):
    marked, empty = mask == 255, np.isin(truth, (0, 50))
    assert Counts.of(outcomes(mask, truth)) == Counts(
        tp=(marked & (truth == 255)).sum(),
        fp=(marked & empty).sum(),
        fn=(~marked & (truth == 255)).sum(),
        tn=(~marked & empty).sum(),
        frames=1,
    )


def test_the_seven_metrics():
    assert Counts(tp=30, fn=10, fp=20, tn=140).metrics() == pytest.approx(
        {
            "recall": 0.75,
            "specificity": 0.875,
            "fpr": 0.125,
            "fnr": 0.25,
            "pbc": 15,
            "precision": 0.6,
            "f_measure": 2 / 3,
        }
    )


def test_missing_everything_scores_zero_but_an_empty_scene_has_no_score():
    missed, empty = Counts(fn=5, tn=5).metrics(), Counts(tn=10).metrics()
    assert [missed[name] for name in ("recall", "precision", "f_measure")] == [0, 0, 0]
    assert [empty[name] for name in ("recall", "precision", "f_measure")] == [None, None, None]
    assert mean_metrics([Counts(tp=1, fn=1).metrics(), empty])["recall"] == 0.5


def test_ranks_know_which_way_is_better_and_equals_share_places():
    perfect, poor = Counts(tp=10, tn=10).metrics(), Counts(tp=5, fn=5, fp=5, tn=5).metrics()
    assert average_ranks({"poor": poor, "perfect": perfect, "twin": poor}) == {"perfect": 1, "poor": 2.5, "twin": 2.5}
    eager, shy = Counts(tp=10, fp=2, tn=8).metrics(), Counts(tp=5, fn=5, tn=10).metrics()
    assert average_ranks({"eager": eager, "shy": shy}) == pytest.approx({"eager": 10 / 7, "shy": 11 / 7})
    assert average_ranks({"blind": dict.fromkeys(METRICS)}) == {"blind": None}


def test_a_category_is_the_mean_of_its_sequences_and_the_whole_of_its_categories():
    counts = {"a/large": Counts(tp=1000), "b/only": Counts(tp=1, fn=3), "a/small": Counts(tp=1, fn=1)}
    summary = summarise({name: {"m": own} for name, own in counts.items()})
    assert summary["categories"]["a"]["m"]["recall"] == 0.75
    assert summary["overall"]["m"]["recall"] == 0.5
    assert [row[:4] for row in table_rows(summary)] == [
        ["a/large", "m", "1.0000", "-"],
        ["a/small", "m", "0.5000", "-"],
        ["a (mean)", "m", "0.7500", "-"],
        ["b/only", "m", "0.2500", "-"],
        ["overall", "m", "0.5000", "-"],
    ]
