"""From a user's frame to a back end's request and a model's observation."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stereofg.errors import InputError
from stereofg.images import Frame, Image, Levels, check_image, check_right, depth_in_metres, size_text, to_grey
from stereofg.parameters.limits import check_number

# Disparity times metres of the rig that a depth map is taken to come from. Inverse depth has the near-constant
# noise of most range sensors, and at this scale a pixel means about what it does in stereo: 14 cm at 3 m.
_NOMINAL_RIG = 64.0


@dataclass(frozen=True)
class Camera:
    """What the frames of one model have in common."""

    rows: int
    cols: int
    channels: int
    levels: Levels | None  # None for 8-bit frames
    range_source: str | None  # "stereo" or "depth", once a frame has brought one

    @classmethod
    def of(cls, frame: Frame) -> "Camera":
        image = frame.image
        levels = Levels.of(image) if image.dtype == np.uint16 else None
        return cls(image.shape[0], image.shape[1], 1 if image.ndim == 2 else 3, levels, _range_source(frame))

    def after(self, frame: Frame, *, relevel: bool) -> "Camera":
        """This camera once it has given `frame`, which is refused if it is from another."""
        image, source = frame.image, _range_source(frame)
        if image.shape[:2] != (self.rows, self.cols):
            raise InputError(
                f"the frame size is {size_text(image.shape)} but the model's is {self.cols}x{self.rows}:"
                " resize the frames or start a new model"
            )
        # A grey model can use a colour frame, as OpenCV makes of any grey video; a colour model cannot use a grey one.
        grey = image.ndim == 2 or self.channels == 1
        given, held = _kind(grey, image.dtype == np.uint8), _kind(self.channels == 1, self.levels is None)
        if given != held:
            raise InputError(f"the frame is {given} but the model is {held}: convert the frames or start a new model")
        if source and self.range_source not in (None, source):
            raise InputError(
                f"the frame has range from {source} but the model from {self.range_source}: start a new one"
            )
        levels = self.levels
        # Levels taken from a black opening frame say nothing about the scene, so any model may drop them.
        if levels and (relevel or levels == Levels(0, 1)) and not levels.suit(image):
            levels = Levels.of(image)
        return replace(self, levels=levels, range_source=source or self.range_source)

    def to_bytes(self, image: Image) -> Image:
        image = self.levels.apply(image) if self.levels else image
        return to_grey(image) if self.channels == 1 else image


def through_nominal_rig(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Metres as disparities, or disparities as metres."""
    return np.divide(_NOMINAL_RIG, np.maximum(values, 0.01), dtype=np.float32)


def checked(item: object) -> Frame:
    """An item of a stream as a frame of checked images, with depth in metres."""
    if isinstance(item, tuple | list):
        if len(item) != 2:
            raise InputError(f"a frame is an image, a (left, right) pair or a stereofg.Frame, not {len(item)} things")
        item = Frame(*item)
    frame: Any = item if isinstance(item, Frame) else Frame(item)  # type: ignore[arg-type]
    if frame.right is not None and frame.depth is not None:
        raise InputError("give a right view or a depth map, not both")
    image = check_image(frame.image)
    return Frame(
        image,
        None if frame.right is None else check_right(frame.right, image),
        None if frame.depth is None else depth_in_metres(frame.depth, image),
        None if frame.timestamp is None else check_number("timestamp", frame.timestamp, -1e15, 1e15),
    )


def zipped(images: Iterable[Any], **others: Iterable[Any] | None) -> Iterator[Any]:
    """Frames from parallel sequences, which `others` names by `Frame`'s fields."""
    if isinstance(images, np.ndarray) and (images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4)):
        raise InputError("fit takes a sequence of images, not one image: pass [image]")
    given = {name: values for name, values in others.items() if values is not None}
    if not given:
        yield from images
        return
    end = object()
    for index, row in enumerate(zip_longest(images, *given.values(), fillvalue=end)):
        if short := [name for name, value in zip(("image", *given), row, strict=True) if value is end]:
            raise InputError(f"the sequences differ in length: {short[0]} ends after {index} frames")
        yield Frame(row[0], **dict(zip(given, row[1:], strict=True)))


def _range_source(frame: Frame) -> str | None:
    return "stereo" if frame.right is not None else "depth" if frame.depth is not None else None


def _kind(grey: bool, eight_bit: bool) -> str:
    return f"{8 if eight_bit else 16}-bit {'grey' if grey else 'colour'}"
