"""Census stereo in plain NumPy: the definition that the CPU kernels and the gateware match bit for bit.

Costs are indexed (row, column, disparity). Left pixel x at disparity d meets right pixel x - d.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stereofg.parameters.arrays import Bytes
from stereofg.parameters.stereo import (
    CENSUS_OFFSETS,
    CENSUS_RADIUS,
    GRADIENT_CAP,
    PATHS,
    SUBPIXEL_BITS,
    UNKNOWN,
    WORST_COST,
    StereoParameters,
)


def match(left: Bytes, right: Bytes, parameters: StereoParameters) -> NDArray[np.uint16]:
    """Disparity of each left pixel, (rows, cols), with SUBPIXEL_BITS of fraction, or UNKNOWN."""
    costs = window_sum(hamming_costs(census(left), census(right), parameters.disparities), parameters)
    if parameters.aggregation == "sgm":
        costs = semi_global(costs, left, parameters)
    texture = window_sum(gradient(left), parameters)
    return np.stack([choose(*row, parameters) for row in zip(costs, texture, strict=True)])


def shifted(array: NDArray, offset: int, axis: int) -> NDArray:
    """What lies `offset` further along `axis`. Borders replicate."""
    return array.take(np.arange(array.shape[axis]) + offset, axis, mode="clip")


def census(image: Bytes) -> Bytes:
    brighter = [shifted(shifted(image, dy, 0), dx, 1) > image for dy, dx in CENSUS_OFFSETS]
    return np.packbits(brighter, axis=0, bitorder="little")[0]


def gradient(image: Bytes) -> Bytes:
    """Capped contrast between the census window's leftmost and rightmost pixel."""
    step = shifted(image, CENSUS_RADIUS, 1).astype(np.int16) - shifted(image, -CENSUS_RADIUS, 1)
    return np.minimum(abs(step), GRADIENT_CAP).astype(np.uint8)


def hamming_costs(left_codes: Bytes, right_codes: Bytes, disparities: int) -> Bytes:
    """Left of the right view's first column, codes are 0."""
    padded = np.pad(right_codes, ((0, 0), (disparities - 1, 0)))
    candidates = sliding_window_view(padded, disparities, axis=1)[..., ::-1]
    return np.bitwise_count(left_codes[..., None] ^ candidates)


def clipped_sum(values: NDArray, size: int, axis: int) -> NDArray[np.uint16]:
    """Sum of the `size` values around each along `axis`, as far as the frame has them."""
    padded = np.pad(values, [(size // 2 * (each == axis),) * 2 for each in range(values.ndim)])
    return sliding_window_view(padded, size, axis).sum(axis=-1, dtype=np.uint16)


def window_sum(values: Bytes, parameters: StereoParameters) -> Bytes:
    """Sum down the window's columns, scale, sum across them, saturate."""
    columns = clipped_sum(values, parameters.window, 0) >> parameters.column_shift
    return np.minimum(clipped_sum(columns, parameters.window, 1), WORST_COST).astype(np.uint8)


def semi_global(costs: Bytes, left: Bytes, parameters: StereoParameters) -> Bytes:
    """The saturating sum of the path costs."""
    total = np.zeros(costs.shape, np.uint16)
    for dy, dx in PATHS:
        if dy:
            total += downward_path(costs, left, dx, parameters)
        else:  # along the rows is down the columns of the transposed frame
            total += downward_path(costs.swapaxes(0, 1), left.T, 0, parameters).swapaxes(0, 1)
    return np.minimum(total, WORST_COST).astype(np.uint8)


def downward_path(costs: Bytes, left: Bytes, dx: int, parameters: StereoParameters) -> Bytes:
    """Path costs where the predecessor of (y, x) is (y - 1, x + dx). Without one, a path starts at the pixel's cost."""
    rows, cols = left.shape
    x = np.arange(max(0, -dx), cols - max(0, dx))
    path = costs.copy()
    for y in range(1, rows):
        edge = abs(left[y, x].astype(np.int16) - left[y - 1, x + dx])[:, None] > parameters.edge
        step = np.where(edge, parameters.edge_step_penalty, parameters.step_penalty)
        jump = np.where(edge, parameters.edge_jump_penalty, parameters.jump_penalty)
        excess = path[y - 1, x + dx] - path[y - 1, x + dx].min(axis=1, keepdims=True)
        neighbour = np.minimum(shifted(excess, -1, 1), shifted(excess, 1, 1))
        path[y, x] = costs[y, x] + np.minimum(np.minimum(excess, neighbour + step), jump)
    return path


def choose(row_costs: Bytes, texture: Bytes, parameters: StereoParameters) -> NDArray[np.uint16]:
    """One row's disparities, from its (cols, disparities) costs. Every tie takes the lower disparity."""
    cols, disparities = row_costs.shape
    x = np.arange(cols)
    last = np.minimum(x, disparities - 1)  # the search ends at the right view's edge
    costs = np.where(np.arange(disparities) <= last[:, None], row_costs, WORST_COST).astype(np.int32)

    winner = costs.argmin(axis=1)
    cost = costs[x, winner]
    # A window that the frame's right edge clips is too cheap to compete in the right view, and is not checked by it.
    clipped = x >= cols - parameters.window // 2
    seen_from_right = right_winners(np.where(clipped[:, None], WORST_COST, costs))[x - winner]
    known = (
        (rival_cost(costs, winner) - cost >= parameters.uniqueness)
        & (cost <= parameters.max_cost)
        & (texture >= parameters.texture)
        & (clipped | (abs(seen_from_right - winner) <= parameters.tolerance))
    )
    fraction = subpixel(costs[x, np.maximum(winner - 1, 0)], cost, costs[x, np.minimum(winner + 1, last)])
    fraction[(winner == 0) | (winner == last)] = 0
    return np.where(known, (winner << SUBPIXEL_BITS) + fraction, UNKNOWN).astype(np.uint16)


def rival_cost(costs: NDArray, winner: NDArray) -> NDArray:
    """The runner-up of the winner's parity, or the best of the other parity if that is lower and no neighbour.

    One pass that keeps the two lowest costs of the even and of the odd disparities finds it.
    """
    distance = abs(np.arange(costs.shape[1]) - winner[:, None])
    same = np.where((distance % 2 == 0) & (distance > 0), costs, WORST_COST).min(axis=1)
    other = np.where(distance % 2 == 1, costs, WORST_COST)
    is_neighbour = abs(other.argmin(axis=1) - winner) == 1
    return np.minimum(same, np.where(is_neighbour, WORST_COST, other.min(axis=1)))


def right_winners(costs: NDArray) -> NDArray:
    """The best disparity of each right pixel, from the same costs."""
    cols, disparities = costs.shape
    padded = np.pad(costs, ((0, disparities), (0, 0)), constant_values=WORST_COST)
    d = np.arange(disparities)
    return padded[np.arange(cols)[:, None] + d, d].argmin(axis=1)


def subpixel(below: NDArray, cost: NDArray, above: NDArray) -> NDArray:
    """Offset of the tip of the symmetric V through three costs, rounded, in -8..8 sixteenths of a pixel."""
    slope = np.maximum(np.maximum(below, above) - cost, 1)
    steps = 2**SUBPIXEL_BITS
    quotient = np.minimum(abs(below - above) * steps // slope, steps - 1)  # one restoring step a bit
    return np.sign(below - above) * ((quotient + 1) >> 1)
