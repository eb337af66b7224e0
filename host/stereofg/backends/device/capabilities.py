"""What a build of the device can do, and whether that covers a request."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, Self, TypeVar, cast

import numpy as np

from stereofg.backends.device.protocol import CAPABILITIES
from stereofg.backends.golden.similarity import describe
from stereofg.backends.golden.stereo import match
from stereofg.backends.interface import Request
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg.parameters.stereo import AGGREGATIONS, WORST_COST

_REBUILD = "run `stereofg flash` again"

P = TypeVar("P", bound=StereoParameters | SimilarityParameters)


@dataclass(frozen=True)
class Capabilities:
    """The fields of `protocol.CAPABILITIES`, which every reply carries."""

    stereo_fingerprint: int
    similarity_fingerprint: int
    max_width: int
    disparities: int
    aggregation: int
    word_bits: int
    lanes: int
    disparity_bits: int

    @classmethod
    def of(cls, trailer: Mapping[str, int]) -> Self:
        return cls(**{name: trailer[name] for name in CAPABILITIES})

    def shortfall(self, request: Request) -> str | None:
        """Why this build cannot give the golden model's answer to `request`, with the remedy; None if it can."""
        width = request.left.shape[1]
        if width > self.max_width:
            return (
                f"the frame is too large for the build ({width} pixels wide, over {self.max_width}):"
                f" scale it down, or {_REBUILD} with --max-width {width}"
            )
        if request.stereo and (reason := self._stereo_shortfall(request.stereo)):
            return reason
        if request.similarity and not self.similarity_fingerprint:
            return f"the build has no self-similarity correlator: {_REBUILD} with --lanes above 0"
        if request.similarity and self.similarity_fingerprint != fingerprint(request.similarity):
            return f"the build's self-similarity arithmetic is not the host's: {_REBUILD}"
        return None

    def _stereo_shortfall(self, stereo: StereoParameters) -> str | None:
        if not self.stereo_fingerprint:
            return f"the build has no stereo core: {_REBUILD} with --disparities {stereo.disparities}"
        if stereo.disparities > self.disparities:
            return (
                f"the build searches {self.disparities} disparities, not {stereo.disparities}:"
                f" ask for fewer, or {_REBUILD} with --disparities {stereo.disparities}"
            )
        if AGGREGATIONS.index(stereo.aggregation) != self.aggregation:
            return (
                f"the build has no {stereo.aggregation} aggregation: {_REBUILD} with --aggregation {stereo.aggregation}"
            )
        if self.stereo_fingerprint != fingerprint(stereo):
            return f"the build's stereo arithmetic is not the host's: {_REBUILD}"
        return None


def build_time_part(parameters: P) -> P:
    """`parameters` with every field that a request can set at its default."""
    fixed = {name: value for name, value in vars(parameters).items() if name not in parameters.RUN_TIME_BITS}
    return cast(P, type(parameters)(**fixed))


@lru_cache(maxsize=64)
def fingerprint(parameters: StereoParameters | SimilarityParameters) -> int:
    """32 bits, never zero, that stand for all that a core's build fixes."""
    return _fingerprint(build_time_part(parameters))


@cache
def _fingerprint(parameters: StereoParameters | SimilarityParameters) -> int:
    # The golden model's answer on a fixed frame also catches a release whose tables or rounding differ.
    rows, cols = np.indices((12, 40))
    left = ((cols * cols * 7 + rows * cols * 13 + rows * 29) % 97 * (1 + cols // 20)).astype(np.uint8)
    right = np.roll(left, -3, axis=1) // 2 + np.roll(left, -4, axis=1) // 2
    # The probe's settings are its own, so that a new default does not make every flashed board stale.
    settings: dict[str, Any] = dict.fromkeys(parameters.RUN_TIME_BITS, 3)
    answer: np.ndarray
    if isinstance(parameters, StereoParameters):
        settings.update(disparities=16, max_cost=WORST_COST)
        parameters = replace(parameters, **settings)
        answer = match(left, right, parameters)
    else:
        parameters = replace(parameters, stride=2, bits=8)
        answer = describe(left, parameters)
    fields = sorted((name, str(value)) for name, value in vars(parameters).items())
    return zlib.crc32(answer.astype("<u2").tobytes() + repr((fields, parameters.RUN_TIME_BITS)).encode()) or 1
