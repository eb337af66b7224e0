"""The feature stage as plain functions of arrays."""

from typing import Any, NamedTuple

from stereofg.backends.interface import Reply, Request
from stereofg.backends.selection import open_backend
from stereofg.frames import check_image, check_right, grey_bytes
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg.parameters.arrays import Array, Bytes, Floats


class Features(NamedTuple):
    disparity: Floats
    descriptors: Bytes


def disparity(
    left: Array,
    right: Array,
    disparities: int = StereoParameters.disparities,
    aggregation: str = StereoParameters.aggregation,
    backend: str = "cpu",
) -> Floats:
    """Census stereo on a rectified pair: (rows, cols) disparities of the left view in pixels, NaN where unknown."""
    stereo = StereoParameters(disparities=disparities, aggregation=aggregation)
    return smoothed_disparity(_run(backend, left, right, stereo, None), stereo)


def self_similarity(image: Array, stride: int = 1, backend: str = "cpu", *, bits: int = 8) -> Bytes:
    """Local self-similarity at every `stride`-th pixel: (rows, cols, 80) bytes, each 255 times a bin.

    With `bits=4` a byte keeps only its top half.
    """
    return _descriptors(_run(backend, image, None, None, SimilarityParameters(stride=stride, bits=bits)))


def features(
    left: Array,
    right: Array,
    stride: int = 4,
    bits: int = 8,
    backend: str = "cpu",
    *,
    disparities: int = StereoParameters.disparities,
    aggregation: str = StereoParameters.aggregation,
) -> Features:
    """What `disparity` and `self_similarity` (of the left view) give, from one upload."""
    stereo = StereoParameters(disparities=disparities, aggregation=aggregation)
    reply = _run(backend, left, right, stereo, SimilarityParameters(stride=stride, bits=bits))
    return Features(smoothed_disparity(reply, stereo), _descriptors(reply))


def smoothed_disparity(reply: Reply, stereo: StereoParameters) -> Floats:
    from stereofg.backends.smoothing import smooth

    assert reply.disparity is not None
    return smooth(reply.disparity, stereo)


def _descriptors(reply: Reply) -> Bytes:
    assert reply.descriptors is not None
    return reply.descriptors


def _run(
    name: str, left: Any, right: Any, stereo: StereoParameters | None, similarity: SimilarityParameters | None
) -> Reply:
    views = [check_image(left, "the left view" if stereo else "the image")]
    if stereo:
        views.append(check_right(right, views[0]))
    greys = grey_bytes(*views)
    request = Request(greys[0], greys[1] if stereo else None, stereo, similarity)
    with open_backend(name, request) as backend:
        return backend.run(request)
