"""The segmenter behind the calls of OpenCV's MOG2 and KNN background subtractors."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from stereofg.errors import InputError
from stereofg.models.fused.settings import FusedSettings
from stereofg.parameters.arrays import Array, Bytes
from stereofg.parameters.limits import check_number
from stereofg.result import FOREGROUND, SHADOW
from stereofg.segmenter import Segmenter

# OpenCV's defaults, by the names in its files. A value keeps the type of its default.
_DEFAULTS: dict[str, float] = {
    "history": 500,
    "varThreshold": 16.0,
    "dist2Threshold": 400.0,
    "detectShadows": False,  # true in OpenCV
    "shadowValue": SHADOW,
    "shadowThreshold": 0.5,
    "nmixtures": 5,
    "backgroundRatio": 0.9,
    "varThresholdGen": 9.0,
    "varInit": 15.0,
    "varMin": 4.0,
    "varMax": 75.0,
    "complexityReductionThreshold": 0.05,
    "nsamples": 7,
    "nKNN": 2,
}
_THRESHOLDS = ("varThreshold", "dist2Threshold")  # both are squared distances
_THRESHOLD_RANGE = 1, 50  # of the fused method's `threshold`
_LEAST_KNN_THRESHOLD = 150  # programs give MOG2 up to about 100, and KNN from about 200


def _accessors(name: str) -> tuple[Callable[[Any], Any], Callable[[Any, float], None]]:
    return lambda self: self._values[name], lambda self, value: self._set(name, value)


class BackgroundSubtractor:
    """Drops in for `cv2.createBackgroundSubtractorMOG2` and `cv2.createBackgroundSubtractorKNN`.

    The second argument by position is MOG2's `varThreshold`, or from 150 up KNN's `dist2Threshold`. Shadows are
    labelled only with `detectShadows=True`. Other `options` are those of `Segmenter`.
    """

    def __init__(
        self, history: int = 500, distance: float | None = None, /, detectShadows: bool = False, **options: Any
    ) -> None:
        given = {"history": history, "detectShadows": options.pop("shadows", detectShadows)}
        if distance is not None:
            is_knn = check_number("varThreshold", distance, 0, math.inf) >= _LEAST_KNN_THRESHOLD
            given[_THRESHOLDS[is_knn]] = distance
        given |= {name: options.pop(name) for name in ("history", *_THRESHOLDS) if name in options}
        self.segmenter = Segmenter(**options)
        self._values = dict(_DEFAULTS)
        for name, value in given.items():
            self._set(name, value)

    getHistory, setHistory = _accessors("history")
    getVarThreshold, setVarThreshold = _accessors("varThreshold")
    getDist2Threshold, setDist2Threshold = _accessors("dist2Threshold")
    getDetectShadows, setDetectShadows = _accessors("detectShadows")
    getShadowValue, setShadowValue = _accessors("shadowValue")
    getShadowThreshold, setShadowThreshold = _accessors("shadowThreshold")
    getNMixtures, setNMixtures = _accessors("nmixtures")
    getBackgroundRatio, setBackgroundRatio = _accessors("backgroundRatio")
    getVarThresholdGen, setVarThresholdGen = _accessors("varThresholdGen")
    getVarInit, setVarInit = _accessors("varInit")
    getVarMin, setVarMin = _accessors("varMin")
    getVarMax, setVarMax = _accessors("varMax")
    getComplexityReductionThreshold, setComplexityReductionThreshold = _accessors("complexityReductionThreshold")
    getNSamples, setNSamples = _accessors("nsamples")
    getkNNSamples, setkNNSamples = _accessors("nKNN")

    def apply(
        self, image: Any, fgmask: Any = None, learningRate: float = -1, *, knownForegroundMask: Any = None
    ) -> Any:
        """The mask of `image`, also written into `fgmask` if that is of its size and type. A `UMat` gives a `UMat`.

        A `learningRate` of 0 leaves the model as it is, and 1 starts it anew from this frame. Any other leaves the
        pace to the model, which sets its own at each pixel.
        """
        rate = check_number("learningRate", learningRate, -math.inf, math.inf)
        frame, known = _array(image), _array(knownForegroundMask)
        if isinstance(frame, np.ndarray) and frame.dtype.kind == "f":
            frame = np.clip(np.nan_to_num(frame), 0, 255).round().astype(np.uint8)
        if known is not None and np.shape(known) != np.shape(frame)[:2]:
            raise InputError(f"knownForegroundMask has shape {np.shape(known)}, but the image {np.shape(frame)[:2]}")
        if rate >= 1 or not self._suits_model(frame):
            Segmenter.from_config(self.segmenter.config).check(frame)  # a bad frame must not cost the model
            self.clear()
        mask = self._mask(frame, learn=rate != 0)
        if self._values["shadowValue"] != SHADOW:
            mask = np.where(mask == SHADOW, np.uint8(self._values["shadowValue"]), mask)
        if known is not None:
            mask = np.where(known, np.uint8(FOREGROUND), mask)
        return _delivered(mask, fgmask, as_umat=isinstance(image, cv2.UMat))

    def getBackgroundImage(self, backgroundImage: Any = None) -> Any:
        image = self.segmenter.background_image
        return None if image is None else _delivered(image, backgroundImage, as_umat=False)

    def clear(self) -> None:
        """Forget the background."""
        self.segmenter.relearn()

    def empty(self) -> bool:
        return False

    def getDefaultName(self) -> str:
        return "BackgroundSubtractor_stereofg"

    def save(self, filename: str) -> None:
        """Write the parameters, as OpenCV does. `segmenter.save` writes the model."""
        storage = cv2.FileStorage(str(filename), cv2.FILE_STORAGE_WRITE)
        if not storage.isOpened():
            raise InputError(f"cannot write {filename}")
        self.write(storage, self.getDefaultName())
        storage.release()

    def write(self, fs: Any, name: str = "") -> None:
        if name:
            fs.startWriteStruct(name, cv2.FileNode_MAP)
        for key, value in self._values.items():
            fs.write(key, int(value) if isinstance(value, bool) else value)
        if name:
            fs.endWriteStruct()

    def read(self, fn: Any) -> None:
        """Take the parameters from a `cv2.FileNode` that this class, MOG2 or KNN wrote."""
        for name in _DEFAULTS:
            if not (node := fn.getNode(name)).empty() and node.real() != self._values[name]:
                self._set(name, node.real())

    def _set(self, name: str, value: Any) -> None:
        kind, segmenter = type(_DEFAULTS[name]), self.segmenter
        most = 255 if name == "shadowValue" else 2**31
        value = bool(value) if kind is bool else kind(check_number(name, value, 0, most))
        if name == "detectShadows":
            segmenter.config = replace(segmenter.config, shadows=bool(value))
        if name in _THRESHOLDS and isinstance(segmenter.config.settings, FusedSettings):
            threshold = FusedSettings.threshold * math.sqrt(value / _DEFAULTS[name])
            _retune(segmenter, float(np.clip(threshold, *_THRESHOLD_RANGE)))
        self._values[name] = value

    def _suits_model(self, frame: Array) -> bool:
        """OpenCV starts again when the frames change their size or type."""
        try:
            self.segmenter.check(frame)
        except InputError:
            return False
        return True

    def _mask(self, frame: Array, *, learn: bool) -> Bytes:
        segmenter, was_frozen = self.segmenter, self.segmenter.frozen
        # As in OpenCV, the first frame is learned whatever the rate.
        segmenter.frozen = was_frozen or (not learn and segmenter.geometry is not None)
        try:
            return segmenter.process(frame).mask
        finally:
            segmenter.frozen = was_frozen


def _retune(segmenter: Segmenter, threshold: float) -> None:
    """Change the threshold, and keep what has been learned."""
    settings = replace(segmenter.config.settings, threshold=threshold)
    if model := segmenter.learned.model:
        model.settings = settings
    segmenter.config = replace(segmenter.config, settings=settings)


def _array(image: Any) -> Any:
    return image.get() if isinstance(image, cv2.UMat) else image


def _delivered(picture: Bytes, target: Any, *, as_umat: bool) -> Any:
    """As OpenCV returns an output: in the caller's own array or `UMat`, if it can be."""
    if isinstance(target, cv2.UMat):
        return cv2.copyTo(picture, None, target)
    if isinstance(target, np.ndarray) and (target.shape, target.dtype) == (picture.shape, picture.dtype):
        target[...] = picture
        return target
    return cv2.UMat(picture) if as_umat else picture
