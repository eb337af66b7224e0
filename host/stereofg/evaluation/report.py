"""Counts gathered into metrics and ranks, for each sequence, each category and the whole."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from stereofg.evaluation.metrics import METRICS, Counts, Metrics, average_ranks, mean_metrics

Scores = Mapping[str, Mapping[str, Any]]  # by method

HEADER = ("Sequence", "Method", "Recall", "Specificity", "FPR", "FNR", "PBC", "Precision", "F-measure", "Rank")


def summarise(counts: Mapping[str, Mapping[str, Counts]]) -> dict[str, Any]:
    """From counts by CATEGORY/SEQUENCE and method: a category is the mean of its sequences, the whole of those."""
    sequences = {
        name: _ranked({method: own.metrics() | asdict(own) for method, own in methods.items()})
        for name, methods in counts.items()
    }
    members: dict[str, list[Scores]] = {}
    for name, scores in sequences.items():
        members.setdefault(_category(name), []).append(scores)
    categories = {category: _mean(parts) for category, parts in members.items()}
    return {"sequences": sequences, "categories": categories, "overall": _mean(list(categories.values()))}


def table_rows(summary: Mapping[str, Any]) -> Iterator[list[str]]:
    """Rows under HEADER. A mean of one sequence or of one category is left out."""
    for category, mean in summary["categories"].items():
        members = {name: scores for name, scores in summary["sequences"].items() if _category(name) == category}
        for name, scores in members.items():
            yield from _rows(name, scores)
        if len(members) > 1:
            yield from _rows(f"{category} (mean)", mean)
    if len(summary["categories"]) > 1:
        yield from _rows("overall", summary["overall"])


def _category(sequence: str) -> str:
    return sequence.partition("/")[0]


def _mean(parts: list[Scores]) -> Scores:
    methods = parts[0] if parts else ()
    return _ranked({method: mean_metrics(dict(part[method]) for part in parts) for method in methods})


def _ranked(methods: Mapping[str, Metrics]) -> Scores:
    return {method: methods[method] | {"rank": rank} for method, rank in average_ranks(methods).items()}


def _rows(name: str, scores: Scores) -> Iterator[list[str]]:
    for method, own in scores.items():
        yield [name, method, *(_figure(own[metric], 4) for metric in METRICS), _figure(own["rank"], 2)]


def _figure(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"
