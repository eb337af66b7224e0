"""Each pixel's observations as a mixture of spherical Gaussians, fitted in one pass and in bounded memory.

A pixel has a fixed number of slots, kept as a space-saving summary (Metwally, Agrawal and El Abbadi, 2005): a sample
that fits no mode takes the slot of lowest rank and inherits that rank. With n slots, a mode that holds more than
1/n of the samples is therefore never lost, in whatever order they come.
"""

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg.parameters.arrays import Floats

# The fields of a slot. SCATTER is the sum of squared distances from the mean, which fills the rest of the slot.
RANK, COUNT, SCATTER, MEAN = range(4)


def empty_modes(shape: tuple[int, int], slots: int, dimensions: int) -> Floats:
    return np.zeros((*shape, slots, MEAN + dimensions), np.float32)


@kernel
def add_samples(modes: Floats, samples: Floats, radius: float, start: int, stop: int) -> None:
    """Add rows `start` to `stop` of `samples` (rows, cols, dimensions), but for those whose last value is NaN."""
    slots, dimensions = modes.shape[2], modes.shape[3] - MEAN
    for y in range(start, stop):
        for x in range(modes.shape[1]):
            if np.isnan(samples[y, x, dimensions - 1]):
                continue
            nearest, least, lowest = -1, radius * radius, 0
            for slot in range(slots):
                if modes[y, x, slot, RANK] < modes[y, x, lowest, RANK]:
                    lowest = slot
                if modes[y, x, slot, COUNT] == 0:
                    break
                distance = 0.0
                for i in range(dimensions):
                    distance += (samples[y, x, i] - modes[y, x, slot, MEAN + i]) ** 2
                if distance < least:
                    nearest, least = slot, distance
            if nearest < 0:
                nearest = lowest
                modes[y, x, nearest, COUNT] = modes[y, x, nearest, SCATTER] = 0
            count = modes[y, x, nearest, COUNT] + 1
            modes[y, x, nearest, RANK] += 1
            modes[y, x, nearest, COUNT] = count
            modes[y, x, nearest, SCATTER] += least * (count - 1) / count
            for i in range(dimensions):
                modes[y, x, nearest, MEAN + i] += (samples[y, x, i] - modes[y, x, nearest, MEAN + i]) / count


@inlined
def _merge(modes: Floats, radius: float) -> None:
    """Join one pixel's modes that have ended up within `radius`: early samples can split a single process."""
    for a in range(len(modes)):
        for b in range(a + 1, len(modes)):
            first, second = modes[a, COUNT], modes[b, COUNT]
            if first == 0 or second == 0:
                continue
            distance = 0.0
            for i in range(MEAN, modes.shape[1]):
                distance += (modes[a, i] - modes[b, i]) ** 2
            if distance < radius * radius:
                share = second / (first + second)
                for i in range(MEAN, modes.shape[1]):
                    modes[a, i] += share * (modes[b, i] - modes[a, i])
                modes[a, SCATTER] += modes[b, SCATTER] + distance * first * share
                modes[a, COUNT], modes[b, COUNT] = first + second, 0


def choose_modes(modes: Floats, radius: float, least_count: float, slack: float) -> Floats:
    """Each pixel's mode with the lowest last value, among those of `least_count` samples; zeros if it has none.

    Modes within `slack` of that value tie, and the largest of them wins: with infinite slack, the largest of all.
    """
    chosen = np.zeros_like(modes[:, :, 0])
    _choose(modes, radius, least_count, slack, np.empty_like(modes[0, 0]), chosen)
    return chosen


@kernel
def _choose(modes: Floats, radius: float, least_count: float, slack: float, pixel: Floats, chosen: Floats) -> None:
    rows, cols, slots, fields = modes.shape
    for y in range(rows):
        for x in range(cols):
            for slot in range(slots):
                for i in range(fields):
                    pixel[slot, i] = modes[y, x, slot, i]
            _merge(pixel, radius)
            lowest = np.inf
            for slot in range(slots):
                if pixel[slot, COUNT] >= least_count:
                    lowest = min(lowest, pixel[slot, -1])
            for slot in range(slots):
                count = pixel[slot, COUNT]
                if count >= least_count and count > chosen[y, x, COUNT] and pixel[slot, -1] <= lowest + slack:
                    for i in range(fields):
                        chosen[y, x, i] = pixel[slot, i]
