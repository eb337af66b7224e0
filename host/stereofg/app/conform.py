"""Making a camera's frames like those that its model has, when the camera changes its mode."""

import logging
import time
from dataclasses import replace

import cv2

from stereofg.errors import InputError
from stereofg.frames import Frame, FrameFormat, check_frame, size_text
from stereofg.media.pixels import with_channels
from stereofg.parameters.arrays import Array

log = logging.getLogger(__name__)

_SAME_ASPECT = 0.02  # leaves room for sizes that were rounded, or padded for a codec
_LASTING_SECONDS = 5.0  # of frames that do not fit, after which they are no passing fault


class Conformer:
    """Conforms a source's frames one by one, and keeps track of those that cannot be."""

    def __init__(self) -> None:
        self.refusal: InputError | None = None  # why the last frame was passed over
        self._since = 0.0
        self._scaled_from: tuple[int, ...] | None = None

    def __call__(self, frame: Frame, usual: FrameFormat | None) -> Frame | None:
        try:
            fitting = conformed(frame, usual)
        except InputError as error:
            if self.refusal is None:
                log.warning("Passing over frames: %s", error)
                self._since = time.monotonic()
            self.refusal = error
            return None
        self.refusal, shape = None, frame.image.shape[:2]
        if shape not in (fitting.image.shape[:2], self._scaled_from):
            log.warning("Scaling frames of %s to the model's %s", size_text(shape), size_text(fitting.image.shape))
            self._scaled_from = shape
        return fitting

    def has_lasted(self) -> bool:
        """Whether no frame has fitted for a while. The while starts again each time that this is true."""
        if lasting := self.refusal is not None and time.monotonic() - self._since > _LASTING_SECONDS:
            self._since = time.monotonic()
        return lasting


def conformed(frame: Frame, usual: FrameFormat | None) -> Frame:
    """The frame in color if the model is, and at the model's size. Another shape or bit depth raises `InputError`."""
    if usual is None:
        check_frame(frame)
        return frame
    right = None if frame.right is None else _conformed_view(frame.right, usual)
    return replace(frame, image=_conformed_view(frame.image, usual), right=right)


def _conformed_view(image: Array, usual: FrameFormat) -> Array:
    (rows, cols), bits, usual_bits = image.shape[:2], 8 * image.itemsize, 16 if usual.levels else 8
    if bits != usual_bits or abs(cols * usual.rows - rows * usual.cols) > _SAME_ASPECT * rows * usual.cols:
        raise InputError(
            f"the frames are {size_text(image.shape)} at {bits} bits, but the model's are"
            f" {size_text(usual.shape)} at {usual_bits}: set the camera back, or learn anew"
        )
    if (rows, cols) != usual.shape:
        method = cv2.INTER_AREA if cols > usual.cols else cv2.INTER_LINEAR
        image = cv2.resize(image, (usual.cols, usual.rows), interpolation=method)
    return with_channels(image, color=True) if usual.channels == 3 else image
