"""What a frame is: its checks, its bit depth and its time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Self

import cv2
import numpy as np

from stereofg.errors import InputError
from stereofg.parameters.arrays import Array, Bytes, Floats
from stereofg.parameters.limits import check_choice, check_flag, check_frame_size, check_integer, check_number

_LATEST_TIME = 1e15  # seconds; beyond it a float no longer tells one frame from the next
_LARGEST_COUNT = 2**16 - 1
_FARTHEST_SCENE = 100  # metres; as millimetres, it is nearer than any depth camera sees


@dataclass(frozen=True)
class Frame:
    """An image, with a right view or a depth map (integer millimetres or float metres), and its time in seconds."""

    image: Array
    right: Array | None = None
    depth: Array | None = None
    timestamp: float | None = None


def check_frame(item: object, depth_unit: float | None = None) -> Frame:
    """An image, a (left, right) pair or a `Frame` as a frame of checked images, with depth in metres."""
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
        None if frame.depth is None else depth_in_metres(frame.depth, image, depth_unit),
        None if frame.timestamp is None else check_number("timestamp", frame.timestamp, -_LATEST_TIME, _LATEST_TIME),
    )


def zip_frames(images: Iterable[Any], **others: Iterable[Any] | None) -> Iterator[Any]:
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


def size_text(shape: tuple[int, ...]) -> str:
    return f"{shape[1]}x{shape[0]}"


def check_image(image: object, name: str = "the image") -> Array:
    """Return `image` as (rows, cols) grey or (rows, cols, 3) BGR, of uint8 or uint16, or say why it is neither."""
    if image is None:
        raise InputError(f"{name} is None: check that the file or camera was read")
    if not isinstance(image, np.ndarray):
        raise InputError(f"{name} must be a NumPy array, not {type(image).__name__}")
    if image.dtype.kind != "u" or image.itemsize > 2:
        raise InputError(f"{name} must be uint8 or uint16, not {image.dtype}: scale and convert it")
    if image.ndim != 2 and (image.ndim != 3 or image.shape[2] not in (1, 3, 4)):
        raise InputError(f"{name} must be grey (rows, cols) or BGR (rows, cols, 3), not of shape {image.shape}")
    check_frame_size(*image.shape[:2])
    if image.ndim == 3:
        image = image[..., 0] if image.shape[2] == 1 else image[..., :3]
    return np.ascontiguousarray(image, image.dtype.newbyteorder("="))


def check_right(right: object, left: Array) -> Array:
    view = check_image(right, "the right view")
    if view.shape[:2] != left.shape[:2]:
        raise InputError(
            f"the views differ in size: left is {size_text(left.shape)} and right is {size_text(view.shape)}"
        )
    if view.dtype != left.dtype:
        raise InputError(f"the views differ in bit depth: left is {left.dtype} and right is {view.dtype}")
    return view


def depth_in_metres(depth: object, image: Array, unit: float | None = None) -> Floats:
    """A depth map as metres, with NaN for unknown. Without a `unit`, integers are millimetres and floats metres."""
    if not isinstance(depth, np.ndarray) or depth.dtype.kind not in "uif" or depth.itemsize == 1:
        given = depth.dtype if isinstance(depth, np.ndarray) else type(depth).__name__
        raise InputError(f"depth must be an array of 16-bit millimetres or float metres, not {given}")
    if depth.shape not in (image.shape[:2], (*image.shape[:2], 1)):
        raise InputError(f"depth has shape {depth.shape} but the image is {image.shape[:2]}: register it to the image")
    metres = depth.reshape(image.shape[:2]).astype(np.float32, order="C")
    if unit or depth.dtype.kind != "f":
        metres /= 1 / unit if unit else 1000
    metres[~((metres > 0) & (metres < np.inf))] = np.nan
    if unit is None and depth.dtype.kind == "f" and np.fmin.reduce(metres, axis=None) > _FARTHEST_SCENE:
        raise InputError(
            f"float depth counts metres, but nothing in this map is nearer than {_FARTHEST_SCENE}:"
            " for millimetres, pass `depth_unit=0.001`"
        )
    return metres


def to_grey(image: Bytes) -> Bytes:
    """Integer BT.601 luma."""
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def grey_bytes(*views: Array) -> list[Bytes]:
    """The checked views of one frame as 8-bit grey. 16-bit views all get the levels of the first."""
    if views[0].dtype == np.uint16:
        views = tuple(map(Levels.of(views[0]).apply, views))
    return [to_grey(view) for view in views]


@dataclass(frozen=True)
class Levels:
    """The map from 16-bit counts to bytes: round((count - offset) / step), clipped. Both views share it."""

    offset: int
    step: int

    def __post_init__(self) -> None:
        check_integer("the offset of the levels", self.offset, 0, _LARGEST_COUNT)
        check_integer("the step of the levels", self.step, 1, _LARGEST_COUNT)

    @classmethod
    def of(cls, image: Array) -> Self:
        """Levels that spread `image` over the bytes and leave room for what is brighter or darker."""
        low, high = _extent(image)
        span = high - low
        if high < 256 or low < span:
            # Light, with its zero in reach: keep that zero, since gain and shadows act as ratios.
            return cls(0, 1 if high < 256 else min(257, -(-high * 5 // (4 * 255))))
        step = max(1, round(span / 160))
        return cls(max(0, (low + high) // 2 - 112 * step), step)

    def following(self, image: Array) -> Self:
        """These levels, so that nothing flickers, until the scene leaves them or fills under an eighth of them."""
        own = self.of(image)
        low, high = np.quantile(_sample(image), (0.3, 0.9))  # a lamp or a warm body may be clipped; the scene may not
        within = self.offset <= low and high <= self.offset + 255 * self.step
        return self if within and self.step <= 8 * own.step else own

    def apply(self, image: Array) -> Bytes:
        counts = np.maximum(image, self.offset).astype(np.uint32)
        counts -= np.uint32(self.offset)
        counts += self.step // 2
        counts //= self.step
        return np.minimum(counts, 255).astype(np.uint8)


def _sample(image: Array) -> Array:
    skip = max(1, min(image.shape[:2]) // 48)
    return image[::skip, ::skip]


def _extent(image: Array) -> tuple[int, int]:
    """The darkest and the brightest count, but for dead and hot pixels."""
    low, high = np.quantile(_sample(image), (0.002, 0.998))
    return int(low), int(high)


@dataclass(frozen=True)
class FrameFormat:
    """What the frames of one model have in common."""

    rows: int
    cols: int
    channels: int
    levels: Levels | None  # None for 8-bit frames
    range_source: str | None  # "stereo" or "depth", once a frame has brought one

    def __post_init__(self) -> None:
        check_frame_size(*(check_integer("a side of the frame", side, 0, 2**31) for side in self.shape))
        check_choice("number of channels", check_integer("channels", self.channels, 1, 3), (1, 3))
        check_choice("source of range", self.range_source, ("stereo", "depth", None))

    @classmethod
    def of(cls, frame: Frame) -> Self:
        image = frame.image
        levels = Levels.of(image) if image.dtype == np.uint16 else None
        return cls(image.shape[0], image.shape[1], 1 if image.ndim == 2 else 3, levels, _range_source(frame))

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.cols

    def after(self, frame: Frame, *, follow_levels: bool) -> Self:
        """The format once `frame` has come, which is refused if it is from another camera."""
        image, source = frame.image, _range_source(frame)
        if image.shape[:2] != self.shape:
            raise InputError(
                f"the frame size is {size_text(image.shape)} but the model's is {size_text(self.shape)}:"
                " resize the frames or start a new model"
            )
        # A grey model can use a color frame, as OpenCV makes of any grey video; a color model cannot use a grey one.
        grey = image.ndim == 2 or self.channels == 1
        given, held = _kind(grey, image.dtype == np.uint8), _kind(self.channels == 1, self.levels is None)
        if given != held:
            raise InputError(f"the frame is {given} but the model is {held}: convert the frames or start a new model")
        if source and self.range_source not in (None, source):
            raise InputError(
                f"the frame has range from {source} but the model from {self.range_source}: start a new one"
            )
        levels = self.levels.following(image) if self.levels and follow_levels else self.levels
        source = source or self.range_source
        if (levels, source) == (self.levels, self.range_source):
            return self
        return replace(self, levels=levels, range_source=source)

    def to_bytes(self, image: Array) -> Bytes:
        image = self.levels.apply(image) if self.levels else image
        return to_grey(image) if self.channels == 1 else image


def _range_source(frame: Frame) -> str | None:
    return "stereo" if frame.right is not None else "depth" if frame.depth is not None else None


def _kind(grey: bool, eight_bit: bool) -> str:
    return f"{8 if eight_bit else 16}-bit {'grey' if grey else 'colour'}"


@dataclass(frozen=True)
class Clock:
    """A segmenter's two times: that of its frames, and the time for which its model has been learning."""

    frames: int = 0
    timestamp: float = 0.0  # of the last frame
    learning_time: float = 0.0
    running: bool = False  # whether the last frame was learned, so that the time since it counts

    def __post_init__(self) -> None:
        check_integer("the number of frames", self.frames, 0, 2**63)
        for time in self.timestamp, self.learning_time:
            check_number("the time", time, -np.inf, np.inf)
        check_flag("running", self.running)

    def after(self, timestamp: float | None, fps: float, *, learn: bool) -> "Clock":
        if timestamp is None:
            timestamp = self.timestamp + 1 / fps if self.frames else 0.0
        elapsed = max(timestamp - self.timestamp, 0.0) if learn and self.running else 0.0
        return Clock(self.frames + 1, timestamp, self.learning_time + elapsed, learn)
