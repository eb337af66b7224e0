"""A frame against the model, summed up in a grid of several hundred blocks."""

from typing import NamedTuple

import numpy as np

from stereofg._jit.pixelwise import f, kernel
from stereofg.parameters.arrays import Bytes, Floats

DARK, BRIGHT = 6, 250  # grey levels beyond which a pixel is clipped
_SUMS = 14


class Blocks(NamedTuple):
    """Each array is (down, across), and speaks of the pixels that are clipped in neither picture."""

    usable: Floats  # 1 where there are enough of them
    correlation: Floats
    frame_variance: Floats
    model_variance: Floats
    residual: Floats  # the variance of luma that the block's own gain leaves
    frame: Floats  # (3, down, across): mean colors
    model: Floats
    frame_clipped: float  # shares of the whole picture
    model_clipped: float

    @classmethod
    def of(cls, planes: Bytes, model: Floats, grey: Bytes, background: Bytes) -> "Blocks":
        """From a frame and the model, both as (3, rows, cols) and as luma."""
        rows, cols = grey.shape
        side = max(8, min(rows, cols) // 24)
        table = np.zeros((11, max(1, rows // side), max(1, cols // side)), f)
        clipped = _tabulate(planes, model, grey, background, np.empty((_SUMS, cols), f), np.empty(_SUMS), table)
        return cls._make([*table[:5], table[5:8], table[8:], *clipped])

    def cast(self) -> tuple[float, float, float]:
        """The model's mean color, over its mean luma."""
        color = self.model.sum(axis=(1, 2)) + 1
        return tuple(color / f(color @ (0.114, 0.587, 0.299)))

    def steady(self) -> int:
        """How many blocks are as bright as they were."""
        now, then = self.frame.sum(axis=0), self.model.sum(axis=0)
        return int(np.count_nonzero(np.abs(now - then) < 0.03 * then))

    def frame_is_blind(self) -> bool:
        """Whether the frame is mostly black or burnt out, as with the lights off, and nothing is as it was."""
        return self.frame_clipped > 0.75 and self.model_clipped < 0.6 and self.steady() < 0.02 * self.usable.size

    def model_is_blind(self, *, age: int) -> bool:
        """Whether the model was taken from such frames, as while a camera starts, and this frame is another sight."""
        if age > 20:
            return self.model_clipped > 0.85 and self.frame_clipped < 0.1
        usable = int(self.usable.sum())
        changing = age <= 3 and usable > 0.02 * self.usable.size and self.steady() < 0.7 * usable
        return self.model_clipped > 0.75 and (changing or self.frame_clipped < self.model_clipped - 0.3)


@kernel
def _tabulate(
    planes: Bytes, model: Floats, grey: Bytes, background: Bytes, columns: Floats, sums: Floats, table: Floats
) -> tuple[float, float]:
    rows, cols = grey.shape
    down, across = table.shape[1:]
    frame_clipped = model_clipped = seen = 0.0
    for row in range(down):
        for index in range(_SUMS):
            for x in range(cols):
                columns[index, x] = 0
        lines = range(row * rows // down, (row + 1) * rows // down, 1 + rows // down // 5)
        for y in lines:
            for x in range(cols):
                now, then = f(grey[y, x]), f(background[y, x])
                frame_ok = f(1) if (now > f(DARK)) & (now < f(BRIGHT)) else f(0)
                model_ok = f(1) if (then > f(DARK)) & (then < f(BRIGHT)) else f(0)
                ok = frame_ok * model_ok
                columns[0, x] += ok
                columns[1, x] += ok * now
                columns[2, x] += ok * then
                columns[3, x] += ok * now * now
                columns[4, x] += ok * then * then
                columns[5, x] += ok * now * then
                columns[6, x] += frame_ok
                columns[7, x] += model_ok
                for channel in range(3):
                    value, mode = f(planes[channel, y, x]), model[channel, y, x]
                    clipped = max(value, mode) >= f(BRIGHT)
                    columns[8 + channel, x] += ok * (now if clipped else value)
                    columns[11 + channel, x] += ok * (then if clipped else mode)
        for col in range(across):
            start, stop = col * cols // across, (col + 1) * cols // across
            for index in range(_SUMS):
                sums[index] = 0
            for x in range(start, stop):
                for index in range(_SUMS):
                    sums[index] += columns[index, x]
            count, size = sums[0], len(lines) * (stop - start)
            seen += size
            frame_clipped += size - sums[6]
            model_clipped += size - sums[7]
            if count < max(8, 0.4 * size):
                continue
            now, then = sums[1] / count, sums[2] / count
            frame_variance = max(sums[3] / count - now * now, 0.01)
            model_variance = max(sums[4] / count - then * then, 0.01)
            covariance, gain = sums[5] / count - now * then, now / then
            table[0, row, col] = 1
            table[1, row, col] = covariance / np.sqrt(frame_variance * model_variance)
            table[2, row, col] = frame_variance
            table[3, row, col] = model_variance
            table[4, row, col] = frame_variance - 2 * gain * covariance + gain * gain * model_variance
            for index in range(6):
                table[5 + index, row, col] = sums[8 + index] / count
    return frame_clipped / seen, model_clipped / seen
