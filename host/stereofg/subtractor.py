"""The segmenter behind OpenCV's `BackgroundSubtractor` calls."""

from typing import Any

from stereofg.parameters.arrays import Array, Bytes
from stereofg.parameters.limits import check_number
from stereofg.segmenter import Segmenter


class BackgroundSubtractor:
    """Drops in for `cv2.createBackgroundSubtractorMOG2()`. Other `options` are those of `Segmenter`.

    Shadows are labelled 127 only with `detectShadows=True`.
    """

    def __init__(self, *, detectShadows: bool = False, **options: Any) -> None:
        self.segmenter = Segmenter(shadows=options.pop("shadows", detectShadows), **options)

    def apply(self, image: Array, fgmask: Bytes | None = None, learningRate: float = -1) -> Bytes:
        """The mask of `image`, also written into `fgmask` if that is an array of its size and type.

        A `learningRate` of 0 leaves the model as it is, and 1 starts it anew from this frame. Any other leaves the
        pace to the model, which sets its own at each pixel.
        """
        rate = check_number("learningRate", learningRate, float("-inf"), float("inf"))
        segmenter = self.segmenter
        if rate >= 1:
            segmenter.check(image)  # a bad frame must not cost the model
            segmenter.relearn()
        was_frozen = segmenter.frozen
        # As in OpenCV, the first frame is learned whatever the rate.
        segmenter.frozen = was_frozen or (rate == 0 and segmenter.geometry is not None)
        try:
            mask = segmenter.process(image).mask
        finally:
            segmenter.frozen = was_frozen
        if fgmask is None or (fgmask.shape, fgmask.dtype) != (mask.shape, mask.dtype):
            return mask
        fgmask[...] = mask
        return fgmask

    def getBackgroundImage(self) -> Bytes | None:
        return self.segmenter.background_image
