"""The segmenter: frames in, masks out."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import Any, NamedTuple, Self

import numpy as np

from stereofg.config import Config
from stereofg.errors import InputError
from stereofg.frames import Frame, check_frame, size_text, zip_frames
from stereofg.models import DEFAULT_METHOD, model_class
from stereofg.models.intake import Intake, Job, Source, through_nominal_rig
from stereofg.models.interface import LIGHTING, BackgroundModel, Observation
from stereofg.models.storage import Learned, reading_model, write_model
from stereofg.parameters import StereoParameters
from stereofg.parameters.arrays import Array, Bytes, Floats
from stereofg.result import Result, WorkingFrame, input_depth, input_disparity
from stereofg.rig import Calibration, Geometry
from stereofg.rig.readings import DOUBTS

log = logging.getLogger(__name__)

_SNAPSHOT_INTERVAL = 32  # frames between two copies of the background's range, which changes slowly


class _Snapshot(NamedTuple):
    """What results carry of the model. They may be kept, while the model itself goes on changing."""

    model: BackgroundModel | None = None
    disparity: Floats | None = None
    age: int = 0  # frames for which this model has been trained


class Segmenter:
    """Tells foreground from background in the frames of one fixed camera or stereo rig.

    Args:
        method: "fused", "range-color" or "lss".
        backend: where features are computed: "auto", "cpu", "golden", "sim", or a board.
        disparities: how far stereo searches, in pixels of the working size. The default is 64, or more if need be.
        fps: the rate of frames that come without a timestamp.
        aggregation: "box" or "sgm".
        calibration: a `Calibration`, or the path of one. It rectifies the views and gives depth in metres.
        working_width: wider frames are shrunk to this inside. The default suits the frames. Results keep their size.
        vertical_offset: input pixels by which the right view is too low after rectifying. The default is measured.
        check: refuse views that are swapped or not rectified, and measure the offset and the search that they need.
        rectified: whether the views are rectified already, though `calibration` describes the raw ones.
        intrinsics: (fx, fy, cx, cy) in pixels, of frames that come with depth maps or are rectified already.
        depth_unit: the metres in one unit of a depth map. The default is 0.001 for integers and 1 for floats.
        ignore: an array of the frame's size. Pixels that are nonzero in it are always background.
        shadows: label cast shadows 127 instead of 0.
        settings: the method's own, such as `hold` or `training_frames`.
    """

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        backend: str = Config.backend,
        disparities: int | None = None,
        fps: float = Config.fps,
        *,
        aggregation: str = StereoParameters.aggregation,
        calibration: Calibration | str | os.PathLike[str] | None = None,
        working_width: int | None = None,
        vertical_offset: float | None = None,
        check: bool = True,
        rectified: bool | None = None,
        intrinsics: Sequence[float] | None = None,
        depth_unit: float | None = None,
        ignore: Array | None = None,
        shadows: bool = False,
        **settings: Any,
    ) -> None:
        config = Config.of(
            method,
            backend=backend,
            disparities=disparities,
            fps=fps,
            aggregation=aggregation,
            calibration=calibration,
            working_width=working_width,
            vertical_offset=vertical_offset,
            check=check,
            rectified=rectified,
            intrinsics=intrinsics,
            depth_unit=depth_unit,
            ignore=ignore,
            shadows=bool(shadows),
            **settings,
        )
        self._start(config, Learned())

    @classmethod
    def from_config(cls, config: Config, learned: Learned | None = None) -> Self:
        self = cls.__new__(cls)
        self._start(config, learned or Learned())
        return self

    @classmethod
    def load(cls, path: str | os.PathLike[str], backend: str = Config.backend, *, check: bool | None = None) -> Self:
        """A segmenter that goes on exactly as the saved one would have. `check` overrules the saved option."""
        with reading_model(path) as file:
            config = Config.of(**file.options() | ({} if check is None else {"check": bool(check)}))
            learned = file.learned(config.rig, config.settings)
        return cls.from_config(replace(config, backend=backend), learned)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model and every parameter, atomically."""
        write_model(path, self.config.options(), self.learned)

    def _start(self, config: Config, learned: Learned) -> None:
        self.config, self.learned = config, learned
        self._intake = Intake(config.backend, config.rig, model_class(config.method), config.settings)
        self._snapshot = _Snapshot()
        self._doubts_told: tuple[str, ...] = ()

    @property
    def backend(self) -> str:
        """The back end in use, or the one asked for until a frame has opened it."""
        return self._intake.queue.name

    @property
    def frozen(self) -> bool:
        """While this is true, nothing is learned."""
        return self.learned.frozen

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        self.learned.frozen = bool(frozen)

    @property
    def trained(self) -> bool:
        """Whether there is a background to compare frames with: not before the first frame, nor during training."""
        return self.learned.model is not None and self.learned.model.trained

    @property
    def source(self) -> Source | None:
        """The frames' format and what has been settled about the rig; None before the first frame."""
        return self.learned.source

    @property
    def geometry(self) -> Geometry | None:
        return self.source.rig.geometry if self.source else None

    def fit(
        self,
        images: Iterable[Array],
        right: Iterable[Array] | None = None,
        depth: Iterable[Array] | None = None,
        timestamps: Iterable[float] | None = None,
    ) -> Self:
        """Replace the model by one learned from a recording, in which people may be in every frame."""
        return self.fit_frames(zip_frames(images, right=right, depth=depth, timestamp=timestamps))

    def fit_frames(self, frames: Iterable[Any]) -> Self:
        """`fit` on items such as `stream` takes."""
        if self.frozen:
            raise InputError("the model is frozen: set `frozen = False` before fitting")
        latest: Source | None = None

        def submit(frame: Any, _: Job | None) -> Job:
            nonlocal latest
            job = self._submit(frame, latest, fitting=True)
            latest = job.source
            return job

        def worth(fitted: tuple[int, Source, BackgroundModel]) -> tuple[bool, int]:
            count, source, _ = fitted
            return latest is not None and source.rig.reading == latest.rig.reading, count

        # Frames are comparable only while the 16-bit levels and the reading of the calibration stay. The longest such
        # stretch under the last reading makes the model.
        jobs = self._intake.ahead(frames, submit)
        best = None
        for _, stretch in groupby(jobs, lambda job: (job.source.format.levels, job.source.rig.reading)):
            best = max(filter(None, (best, self._fitted(stretch))), key=worth)
        if best is None:
            raise InputError("there are no frames to fit on")
        _, source, self.learned.model = best
        self.learned.source = Source(source.format, source.rig.concluded(), self.config.settings.training_frames)
        self._tell_doubts(source)
        return self

    def process(
        self, image: Array, right: Array | None = None, depth: Array | None = None, timestamp: float | None = None
    ) -> Result:
        """Segment one frame and, unless `frozen`, learn from it."""
        return self._finish(self._submit(Frame(image, right, depth, timestamp), self.source))

    def stream(self, frames: Iterable[Any]) -> Iterator[Result]:
        """What `process` gives for each image, (left, right) pair or `Frame`, with several in flight on a board."""

        def submit(frame: Any, before: Job | None) -> Job:
            return self._submit(frame, before.source if before else self.source)

        return map(self._finish, self._intake.ahead(frames, submit))

    def check(self, frame: Any) -> None:
        """Raise the `InputError` that an item of a stream would, and change nothing."""
        checked = check_frame(frame, self.config.rig.depth_unit)
        self._check_ignore(self._intake.source_after(checked, self.source, learn=False))

    def relearn(self) -> None:
        """Forget the background and the camera, and learn them anew from the next frame on."""
        self.learned = Learned(clock=self.learned.clock)

    @property
    def background_image(self) -> Bytes | None:
        """The background as 8-bit BGR or grey; None before the first frame."""
        if self.learned.model is None or self.geometry is None:
            return None
        image = self.learned.model.background()[0]
        return self.geometry.image_to_input(np.array(image[..., 0] if image.shape[2] == 1 else image, order="C"))

    @property
    def background_disparity(self) -> Floats | None:
        """The background's disparity in pixels, NaN where unknown; None if no frame had a right view."""
        source, model = self.source, self.learned.model
        if source is None or model is None or source.format.range_source != "stereo":
            return None
        return input_disparity(model.background()[1].copy(), source.rig.geometry)

    @property
    def background_depth(self) -> Floats | None:
        """The background's depth in metres, NaN where unknown; None without depth maps or a calibrated pair."""
        source, model = self.source, self.learned.model
        if source is None or model is None or source.format.range_source is None:
            return None
        if source.format.range_source == "stereo":
            return input_depth(model.background()[1], source.rig.geometry)
        return source.rig.geometry.values_to_input(through_nominal_rig(model.background()[1]))

    def close(self) -> None:
        """Release the back end. The next frame opens it again."""
        self._intake.queue.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _submit(self, item: Any, before: Source | None, *, fitting: bool = False) -> Job:
        frame = check_frame(item, self.config.rig.depth_unit)
        source = self._intake.source_after(frame, before, learn=not self.frozen, fitting=fitting)
        self._check_ignore(source)
        return self._intake.submit(frame, source, learn=not self.frozen, fitting=fitting)

    def _check_ignore(self, source: Source) -> None:
        mask, shape = self.config.ignore, source.format.shape
        if mask is not None and mask.shape != shape:
            raise InputError(f"the ignore mask is {size_text(mask.shape)} but the frames are {size_text(shape)}")

    def _new_model(self, source: Source) -> BackgroundModel:
        return model_class(self.config.method)(self.config.settings, source.rig.geometry.shape, source.format.channels)

    def _fitted(self, jobs: Iterator[Job]) -> tuple[int, Source, BackgroundModel]:
        """How many frames there were, the source after them, and their model."""
        first = last = next(jobs)

        def observations() -> Iterator[Observation]:
            nonlocal last
            for last in chain([first], jobs):
                yield self._intake.observe(last, 0.0)

        model = self._new_model(first.source)
        model.fit(observations())
        return last.source.learned - first.source.learned + 1, last.source, model

    def _finish(self, job: Job) -> Result:
        before, source, learn = self.learned, job.source, not self.frozen
        clock = before.clock.after(job.frame.timestamp, self.config.fps, learn=learn)
        seen = self._intake.observe(job, clock.learning_time)
        if before.source and before.source.rig.reading != source.rig.reading:
            before = replace(before, model=None)
        model, events = before.model or self._new_model(source), []
        old, new = before.source and before.source.format.levels, source.format.levels
        if before.model and old and new and old != new:
            model.relevel(old.step / new.step, (old.offset - new.offset) / new.step, seen)
            events.append(LIGHTING)
        decision = model.process(seen, learn=learn)
        self.learned = Learned(source, model, clock, before.frozen)
        self._tell_doubts(source)
        working = WorkingFrame(
            source.rig.geometry,
            decision.mask,
            seen.image,
            seen.disparity,
            self._background_snapshot(model) if source.format.range_source else None,
            from_stereo=source.format.range_source != "depth",
        )
        return Result(
            decision,
            working,
            image=job.left,
            depth=job.frame.depth,
            ignore=self.config.ignore,
            shadows=self.config.shadows,
            index=clock.frames - 1,
            timestamp=clock.timestamp,
            events=tuple(dict.fromkeys([*events, *decision.events])),
        )

    def _tell_doubts(self, source: Source) -> None:
        doubts = source.rig.doubts if source.format.range_source == "stereo" else ()
        if doubts and doubts != self._doubts_told:
            causes = "; ".join(DOUBTS[name] for name in doubts)
            log.warning("This model gives masks but no metres, since %s", causes)
        elif self._doubts_told and not doubts:
            log.info("The frames have settled the calibration: there are metres from now on")
        self._doubts_told = doubts

    def _background_snapshot(self, model: BackgroundModel) -> Floats | None:
        """A recent copy of the background's disparity. A young model is copied more often."""
        if not model.trained:
            return None
        _, disparity, age = self._snapshot if self._snapshot.model is model else _Snapshot()
        if age % _SNAPSHOT_INTERVAL == 0 or age.bit_count() == 1:
            disparity = model.background()[1].copy()
        self._snapshot = _Snapshot(model, disparity, age + 1)
        return disparity
