"""The local self-similarity descriptor in NumPy: the definition that the kernels and the gateware match bit for bit."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from stereofg.parameters.arrays import Bytes
from stereofg.parameters.similarity import (
    BIN_OFFSETS,
    EXPONENTIAL,
    MARGIN,
    NEIGHBOURS,
    NOISE_FLOOR,
    PATCH,
    REACH,
    SCALE_NUMERATOR,
    SCALE_SHIFT,
    Offset,
    SimilarityParameters,
)

_EXPONENTIAL = np.array(EXPONENTIAL, np.uint8)


def describe(image: Bytes, parameters: SimilarityParameters) -> Bytes:
    """Descriptors of a (rows, cols) image, as (ceil(rows / stride), ceil(cols / stride), 80) bytes."""
    padded = np.pad(image, MARGIN, mode="edge").astype(np.int32)

    def ssd(offset: Offset) -> NDArray[np.int32]:
        return patch_ssd(padded, offset, parameters.stride)

    noise = np.maximum(NOISE_FLOOR, reduce(np.maximum, map(ssd, NEIGHBOURS)))
    bins = [normalise(reduce(np.minimum, map(ssd, offsets)), noise) for offsets in BIN_OFFSETS]
    return np.stack(bins, axis=-1) & np.uint8(parameters.bin_mask)


def patch_ssd(padded: NDArray[np.int32], offset: Offset, stride: int) -> NDArray[np.int32]:
    """Sum of squared differences between each sampled pixel's patch and the patch at `offset` from it."""
    rows, cols = (side - 2 * MARGIN for side in padded.shape)

    def shifted(x: int, y: int) -> NDArray[np.int32]:
        return padded[REACH + y :, REACH + x :][: rows + PATCH - 1, : cols + PATCH - 1]

    squares = (shifted(0, 0) - shifted(*offset)) ** 2
    columns = reduce(np.add, (squares[y : y + rows : stride] for y in range(PATCH)))
    return reduce(np.add, (columns[:, x : x + cols : stride] for x in range(PATCH)))


def normalise(ssd: NDArray[np.int32], noise: NDArray[np.int32]) -> Bytes:
    """255 exp(-ssd / noise), to within 2."""
    scale = SCALE_NUMERATOR // noise
    index = ssd.astype(np.int64) * scale >> SCALE_SHIFT
    return _EXPONENTIAL[np.minimum(index, len(_EXPONENTIAL) - 1)]
