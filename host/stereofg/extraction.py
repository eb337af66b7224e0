"""The feature stage as plain functions of arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereofg.backends.interface import Reply, Request
from stereofg.backends.selection import open_backend
from stereofg.images import Image, Levels, check_image, check_right, to_grey
from stereofg.parameters import SimilarityParameters, StereoParameters


class Features(NamedTuple):
    disparity: NDArray[np.float32]
    descriptors: NDArray[np.uint8]


def disparity(
    left: Image,
    right: Image,
    disparities: int = StereoParameters.disparities,
    aggregation: str = StereoParameters.aggregation,
    backend: str = "cpu",
) -> NDArray[np.float32]:
    """Census stereo on a rectified pair: (rows, cols) disparities of the left view in pixels, NaN where unknown."""
    stereo = StereoParameters(disparities=disparities, aggregation=aggregation)
    return smoothed_disparity(_run(backend, left, right, stereo, None), stereo)


def self_similarity(image: Image, stride: int = 1, backend: str = "cpu", *, bits: int = 8) -> NDArray[np.uint8]:
    """Local self-similarity at every `stride`-th pixel: (rows, cols, 80) bytes, each 255 times a bin.

    With `bits=4` a byte keeps only its top half.
    """
    return _descriptors(_run(backend, image, None, None, SimilarityParameters(stride=stride, bits=bits)))


def features(
    left: Image,
    right: Image,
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


def smoothed_disparity(reply: Reply, stereo: StereoParameters) -> NDArray[np.float32]:
    from stereofg.backends.smoothing import smooth

    assert reply.disparity is not None
    return smooth(reply.disparity, stereo)


def _descriptors(reply: Reply) -> NDArray[np.uint8]:
    assert reply.descriptors is not None
    return reply.descriptors


def _run(
    name: str, left: Any, right: Any, stereo: StereoParameters | None, similarity: SimilarityParameters | None
) -> Reply:
    views = [check_image(left, "the left view" if stereo else "the image")]
    if stereo:
        views.append(check_right(right, views[0]))
    if views[0].dtype == np.uint16:
        views = list(map(Levels.of(views[0]).apply, views))
    request = Request(to_grey(views[0]), to_grey(views[1]) if stereo else None, stereo, similarity)
    with open_backend(name, request) as backend:
        return backend.run(request)
