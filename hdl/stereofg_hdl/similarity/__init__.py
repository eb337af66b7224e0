"""The self-similarity correlator. docs/gateware.md shows how its blocks fit together."""

from stereofg_hdl.similarity.core import SimilarityCore

__all__ = ["SimilarityCore"]
