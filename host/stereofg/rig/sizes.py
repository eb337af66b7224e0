"""What a principal point says about the frame size at which it was calibrated: it lies near the picture's centre."""

import math

from stereofg.errors import InputError

Size = tuple[int, int]  # (width, height)
Point = tuple[float, float]

SAME_ASPECT = 0.02  # leaves room for sizes that were rounded, or padded for a codec

# Distances from the centre are logarithms of ratios, so 0.09 is about 9%.
_CENTRED = 0.09  # averaged over both axes and both cameras, real calibrations are off by about 0.04
_FURTHEST_OFF_CENTRE = 0.13
_LOPSIDED = 0.22  # between the two axes; more means another aspect ratio
_VIDEO_MODES = (
    *((width, width * 3 // 4) for width in (160, 320, 640, 800, 1024, 1280, 1440, 1600, 2048, 2592, 3264)),
    *((width, width * 9 // 16) for width in (320, 640, 960, 1280, 1600, 1920, 2560, 3840)),
    *((width, width * 5 // 8) for width in (640, 1280, 1920)),
    (752, 480),
    (1280, 1024),
)


def aspect_gap(one: Size, other: Size) -> float:
    return abs(math.log(one[0] * other[1] / (one[1] * other[0])))


def off_centre(point: Point, size: Size) -> float:
    """By how much a picture with its centre at `point` would be larger or smaller than `size`."""
    return abs(sum(_ratios(point, size))) / 2


def width_first(point: Point, size: Size) -> Size:
    """A size that a script may have written as NumPy's (rows, cols), put in order."""
    as_given, exchanged = (sum(map(abs, _ratios(point, sides))) for sides in (size, size[::-1]))
    return size[::-1] if as_given > max(_LOPSIDED, 2 * exchanged) else size


def possible_sizes(point: Point, frames: Size) -> list[Size]:
    """The sizes that a calibration which names none may have, the likeliest first."""
    across, down = _ratios(point, frames)
    if abs(across - down) > _LOPSIDED and max(abs(across), abs(down)) > _LOPSIDED:
        raise InputError(
            f"the calibration names no frame size, and its principal point ({point[0]:.0f}, {point[1]:.0f})"
            f" does not suit {frames[0]}x{frames[1]} frames: pass `load_calibration(size=)`"
        )
    if off_centre(point, frames) < _CENTRED:
        return [frames]
    scale = math.exp((across + down) / 2)
    implied = math.ceil(frames[0] * scale), math.ceil(frames[1] * scale)
    others = [size for size in usual_sizes(frames) if off_centre(point, size) < _FURTHEST_OFF_CENTRE] or [implied]
    return sorted({frames, *others}, key=lambda size: (off_centre(point, size), size))


def nearest_video_mode(point: Point) -> Size:
    return min(_VIDEO_MODES, key=lambda size: sum(map(abs, _ratios(point, size))))


def usual_sizes(frames: Size) -> list[Size]:
    """The video modes and the simple multiples that have the aspect ratio of `frames`."""
    multiples = [(math.ceil(frames[0] * factor), math.ceil(frames[1] * factor)) for factor in (0.25, 0.5, 1, 2, 4)]
    return [size for size in (*_VIDEO_MODES, *multiples) if aspect_gap(size, frames) < SAME_ASPECT]


def _ratios(point: Point, size: Size) -> list[float]:
    return [math.log(max(2 * place, 1) / side) for place, side in zip(point, size, strict=True)]
