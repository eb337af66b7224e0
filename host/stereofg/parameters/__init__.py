"""The frozen objects from which the golden model, the CPU kernels and the gateware all take their arithmetic."""

from stereofg.parameters.similarity import SimilarityParameters
from stereofg.parameters.stereo import StereoParameters

__all__ = ["SimilarityParameters", "StereoParameters"]
