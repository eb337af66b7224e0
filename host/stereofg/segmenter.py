"""The segmenter: frames in, masks out."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields, replace
from itertools import chain
from typing import Any, Self

import numpy as np

from stereofg import storage
from stereofg.backends.interface import Request
from stereofg.backends.queue import RequestQueue, Ticket
from stereofg.clock import Clock
from stereofg.errors import InputError
from stereofg.extraction import smoothed_disparity
from stereofg.images import Frame, Image, Levels, size_text, to_grey
from stereofg.intake import Camera, checked, through_nominal_rig, zipped
from stereofg.models import DEFAULT_METHOD, model_class
from stereofg.models.interface import BackgroundModel, Bytes, Observation, Range
from stereofg.parameters import StereoParameters
from stereofg.parameters.limits import MAX_SIDE, check_choice, check_integer, check_number
from stereofg.result import Result, input_depth, input_disparity
from stereofg.rig import Calibration, Geometry, load_calibration


@dataclass(frozen=True)
class _Job:
    """A frame in flight. It carries all that it would change, so that a failure on the way changes nothing."""

    camera: Camera
    geometry: Geometry
    image: Bytes
    grey: Bytes
    depth: Range | None
    timestamp: float | None
    number: int  # of frames learned before it
    ticket: Ticket


class Segmenter:
    """Tells foreground from background in the frames of one fixed camera or stereo rig.

    Args:
        method: "fused", "range-color" or "lss".
        backend: where features are computed: "auto", "cpu", "golden", "sim", "usb", "serial:PORT" or "pcie".
        disparities: how far stereo searches, in pixels of the working size.
        fps: the rate of frames that come without a timestamp.
        aggregation: "box" or "sgm".
        calibration: a `Calibration`, or the path of one. It rectifies the views and gives depth in metres.
        working_width: wider frames are shrunk to this inside. Results keep the input's size.
        vertical_offset: input pixels by which the right view is still off after rectifying.
        ignore: an array of the frame's size. Where it is not 0, the mask always is.
        shadows: label cast shadows 127 instead of 0.
        settings: the method's own, such as `hold` or `training_frames`.
    """

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        backend: str = "auto",
        disparities: int = StereoParameters.disparities,
        fps: float = 30,
        *,
        aggregation: str = StereoParameters.aggregation,
        calibration: Calibration | str | os.PathLike[str] | None = None,
        working_width: int | None = None,
        vertical_offset: float = 0.0,
        ignore: Image | None = None,
        shadows: bool = False,
        **settings: Any,
    ) -> None:
        self._class = model_class(method)
        for name in settings:
            check_choice(f"setting of {method}", name, [field.name for field in fields(self._class.Settings)])
        self.method = method
        self.settings = self._class.Settings(**settings)
        self.stereo = StereoParameters(disparities=disparities, aggregation=aggregation)
        self.similarity = self._class.similarity(self.settings)
        self.fps = check_number("fps", fps, 1e-6, 1e6)
        self.shadows = bool(shadows)
        self.frozen = False
        self.geometry: Geometry | None = None
        if not isinstance(calibration, Calibration | str | os.PathLike | None):
            raise InputError(f"calibration must be a path or from load_calibration, not {type(calibration).__name__}")
        self.calibration = load_calibration(calibration) if isinstance(calibration, str | os.PathLike) else calibration
        self.working_width = (
            None if working_width is None else check_integer("working_width", working_width, 1, MAX_SIDE)
        )
        self._queue = RequestQueue(backend)
        self._camera: Camera | None = None
        self._model: BackgroundModel | None = None
        self._clock = Clock()
        self._learned = 0
        self.ignore = ignore
        self.vertical_offset = vertical_offset

    @property
    def backend(self) -> str:
        """The back end in use, or the one asked for until a frame has opened it."""
        return self._queue.name

    @property
    def vertical_offset(self) -> float:
        return self._vertical_offset

    @vertical_offset.setter
    def vertical_offset(self, pixels: float) -> None:
        self._vertical_offset = check_number("vertical_offset", pixels, -MAX_SIDE, MAX_SIDE)
        self.geometry = self._new_geometry(self._camera) if self._camera else None

    @property
    def ignore(self) -> Image | None:
        return self._ignore

    @ignore.setter
    def ignore(self, mask: Image | None) -> None:
        if mask is not None:
            if not isinstance(mask, np.ndarray) or mask.ndim not in (2, 3):
                raise InputError("ignore must be an array of the frame's size, not 0 where foreground is ignored")
            mask = np.asarray(np.atleast_3d(mask)[..., :3].any(axis=2))
            if self._camera:
                _check_ignore(mask, self._camera)
        self._ignore = mask

    def fit(
        self,
        images: Iterable[Image],
        right: Iterable[Image] | None = None,
        depth: Iterable[Image] | None = None,
        timestamps: Iterable[float] | None = None,
    ) -> Self:
        """Replace the model by one learned from a recording, in which people may be in every frame."""
        return self.fit_frames(zipped(images, right=right, depth=depth, timestamp=timestamps))

    def fit_frames(self, frames: Iterable[Any]) -> Self:
        """`fit` on items such as `stream` takes."""
        if self.frozen:
            raise InputError("the model is frozen: set `frozen = False` before fitting")
        jobs = self._jobs(frames, fitting=True)
        job = next(jobs, None)
        if job is None:
            raise InputError("there are no frames to fit on")
        model = self._new_model(job.camera, job.geometry)
        last = deque([job], maxlen=1)

        def observations(jobs: Iterable[_Job]) -> Iterator[Observation]:
            for index, job in enumerate(jobs):
                last.append(job)
                yield self._observe(job, index / self.fps if job.timestamp is None else job.timestamp)

        model.fit(observations(chain([job], jobs)))
        self._model, self._camera, self.geometry = model, last[0].camera, job.geometry
        self._learned = 0
        return self

    def process(
        self, image: Image, right: Image | None = None, depth: Image | None = None, timestamp: float | None = None
    ) -> Result:
        """Segment one frame and, unless `frozen`, learn from it."""
        return self._finish(self._submit(Frame(image, right, depth, timestamp), None))

    def stream(self, frames: Iterable[Any]) -> Iterator[Result]:
        """What `process` gives for each image, (left, right) pair or `Frame`, with several in flight on a board."""
        return map(self._finish, self._jobs(frames))

    def check(self, frame: Any) -> None:
        """Raise the `InputError` that an item of a stream would, and change nothing."""
        frame = checked(frame)
        if self._camera:
            self._camera.after(frame, relevel=False)

    def relearn(self) -> None:
        """Forget the background and learn it anew from the next frame on."""
        self._model, self._learned, self.frozen = None, 0, False

    @property
    def background_image(self) -> Bytes | None:
        """The background as 8-bit BGR or grey; None before the first frame."""
        if self._model is None or self.geometry is None:
            return None
        image = self._model.background()[0]
        return self.geometry.image_to_input(np.array(image[..., 0] if image.shape[2] == 1 else image, order="C"))

    @property
    def background_disparity(self) -> Range | None:
        """The background's disparity in pixels, NaN where unknown; None if no frame had a right view."""
        if self._model is None or self.geometry is None or self._range_source != "stereo":
            return None
        return input_disparity(self._model.background()[1].copy(), self.geometry)

    @property
    def background_depth(self) -> Range | None:
        """The background's depth in metres, NaN where unknown; None without depth maps or a calibrated pair."""
        if self._model is None or self.geometry is None or self._range_source is None:
            return None
        disparity = self._model.background()[1]
        if self._range_source == "stereo":
            return input_depth(disparity, self.geometry)
        return self.geometry.values_to_input(through_nominal_rig(disparity))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model and every parameter, atomically."""
        header = {
            "method": self.method,
            "settings": asdict(self.settings),
            "stereo": asdict(self.stereo),
            "similarity": self.similarity and asdict(self.similarity),
            "calibration": self.calibration and self.calibration.to_dict(),
            "options": {name: getattr(self, name) for name in ("fps", "shadows", "working_width", "vertical_offset")},
            "camera": self._camera and asdict(self._camera),
            "has_model": self._model is not None,
            "learned": self._learned,
            "frozen": self.frozen,
            "clock": self._clock.saved(frozen=self.frozen),
        }
        arrays = storage.stored(self._model.state, "model.") if self._model else {}
        storage.write_model(path, header, arrays if self._ignore is None else arrays | {"ignore": self._ignore})

    @classmethod
    def load(cls, path: str | os.PathLike[str], backend: str = "auto") -> Self:
        """A segmenter that goes on exactly as the saved one would have."""
        queue = RequestQueue(backend)
        with storage.reading_model(path) as (header, arrays):
            self = cls(
                header["method"],
                calibration=header["calibration"] and Calibration.from_dict(header["calibration"]),
                ignore=arrays.get("ignore"),
                **header["options"],
                **header["settings"],
            )
            self.stereo = StereoParameters(**header["stereo"])
            self.similarity = self.similarity and type(self.similarity)(**header["similarity"])
            self.frozen, self._learned, self._clock = header["frozen"], header["learned"], Clock(**header["clock"])
            if saved := header["camera"]:
                self._camera = Camera(**saved | {"levels": saved["levels"] and Levels(**saved["levels"])})
                self.geometry = self._new_geometry(self._camera)
                if header["has_model"]:
                    self._model = self._new_model(self._camera, self.geometry)
                    storage.restore(self._model.state, arrays, "model.")
        self._queue = queue
        return self

    def close(self) -> None:
        """Release the back end. The next frame opens it again."""
        self._queue.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _range_source(self) -> str | None:
        return self._camera.range_source if self._camera else None

    def _new_geometry(self, camera: Camera) -> Geometry:
        if self._ignore is not None:
            _check_ignore(self._ignore, camera)
        return Geometry(
            (camera.rows, camera.cols),
            calibration=self.calibration,
            working_width=self.working_width,
            vertical_offset=self.vertical_offset,
        )

    def _new_model(self, camera: Camera, geometry: Geometry) -> BackgroundModel:
        # Once it has seen a block this large freed, glibc keeps the memory of each frame's temporary arrays. Until then
        # it hands that back after every frame, and faulting it in again takes a quarter of the time.
        np.empty(30 << 20, np.uint8)
        return self._class(self.settings, geometry.shape, camera.channels)

    def _jobs(self, frames: Iterable[Any], *, fitting: bool = False) -> Iterator[_Job]:
        """Submit frames ahead of their use. An error comes after the frames that preceded it."""
        jobs: deque[_Job] = deque()
        job = None
        try:
            for frame in frames:
                job = self._submit(frame, job if jobs or fitting else None, fitting=fitting)
                jobs.append(job)
                while len(jobs) >= self._queue.capacity:
                    yield jobs.popleft()
        except Exception:
            yield from jobs
            raise
        yield from jobs

    def _submit(self, item: Any, after: _Job | None, *, fitting: bool = False) -> _Job:
        """Start on a frame that follows the job `after`, or else all that this segmenter has finished."""
        frame = checked(item)
        camera, geometry, number = (None, None, 0) if fitting else (self._camera, self.geometry, self._learned)
        if after:
            camera, geometry, number = after.camera, geometry or after.geometry, after.number + 1
        if camera is None or geometry is None:
            camera = Camera.of(frame)
            geometry = self._new_geometry(camera)
        else:
            moved = camera.after(frame, relevel=self._class.adapts and not fitting)
            camera = camera if self.frozen else moved

        def working(image: Image, view: str) -> Bytes:
            # A copy, since a source may reuse its buffer while this frame is in flight.
            return camera.to_bytes(geometry.to_working(image, view)).copy()

        image = working(frame.image, "left")
        grey = to_grey(image)
        request = sample = Request(grey, similarity=self.similarity)
        if frame.right is not None and (self._class.uses_range or not fitting):
            request = sample = Request(grey, to_grey(working(frame.right, "right")), self.stereo, self.similarity)
        if number % self._class.descriptor_interval(self.settings) and not self.frozen:
            request = replace(sample, similarity=None)
        ticket = self._queue.submit(request, sample)
        return _Job(camera, geometry, image, grey, frame.depth, frame.timestamp, number, ticket)

    def _observe(self, job: _Job, time: float) -> Observation:
        reply = self._queue.redeem(job.ticket)
        disparity = None
        if reply.disparity is not None:
            disparity = smoothed_disparity(reply, self.stereo)
        elif job.depth is not None:
            disparity = through_nominal_rig(job.geometry.values_to_working(job.depth))
        return Observation(np.atleast_3d(job.image), job.grey, disparity, reply.descriptors, time, job.depth is None)

    def _finish(self, job: _Job) -> Result:
        learn = not self.frozen
        clock = self._clock.after(job.timestamp, self.fps, learn=learn)
        seen = self._observe(job, clock.learning_time)
        model = self._model or self._new_model(job.camera, job.geometry)
        old, new = self._camera and self._camera.levels, job.camera.levels
        relevelled = self._model is not None and old != new
        if old and new and relevelled and model.adapts:
            model.relevel(old.step / new.step, (old.offset - new.offset) / new.step, seen)
        decision = model.process(seen, learn=learn)
        self._model, self._camera, self.geometry = model, job.camera, self.geometry or job.geometry
        self._clock = clock
        self._learned += learn
        return Result(
            decision,
            job.geometry,
            disparity=seen.disparity if job.depth is None else None,
            depth=job.depth,
            ignore=self._ignore,
            shadows=self.shadows,
            index=clock.frames - 1,
            timestamp=clock.timestamp,
            lighting_event=decision.lighting or relevelled,
        )


def _check_ignore(mask: Image, camera: Camera) -> None:
    if mask.shape != (camera.rows, camera.cols):
        raise InputError(f"the ignore mask is {size_text(mask.shape)} but the frames are {camera.cols}x{camera.rows}")
