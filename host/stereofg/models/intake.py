"""Frames in flight: from a user's frame, through the rig and the back end, to a model's observation."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stereofg.backends.features import smoothed_disparity
from stereofg.backends.interface import Request
from stereofg.backends.queue import RequestQueue, Ticket
from stereofg.frames import Frame, FrameFormat, to_grey
from stereofg.models.interface import BackgroundModel, Observation
from stereofg.parameters.arrays import Array, Bytes, Floats
from stereofg.rig.options import RigOptions
from stereofg.rig.setup import RigSetup

# Disparity times metres of the rig that a depth map is taken to come from. Inverse depth has the near-constant
# noise of most range sensors, and at this scale a pixel means about what it does in stereo: 14 cm at 3 m.
_NOMINAL_RIG = 64.0


class Source(NamedTuple):
    """What the frames so far have shown of the camera that they come from."""

    format: FrameFormat
    rig: RigSetup
    learned: int = 0  # frames; a fit counts as the whole of the training


@dataclass(frozen=True)
class Job:
    """A frame in flight. It carries all that it would change, so that a failure on the way changes nothing."""

    frame: Frame
    source: Source  # as it will be after this frame
    left: Bytes  # the left input, from which outlines are refined
    image: Bytes  # at the working size
    grey: Bytes
    ticket: Ticket


class Intake:
    """Prepares frames for one method, and has a back end work out their features."""

    def __init__(self, backend: str, rig: RigOptions, method: type[BackgroundModel], settings: Any) -> None:
        self.queue = RequestQueue(backend)
        self._rig, self._method, self._settings = rig, method, settings
        self._similarity = method.similarity(settings)
        # Once it has seen a block this large freed, glibc keeps the memory of each frame's temporary arrays. Until then
        # it hands that back after every frame, and faulting it in again takes a quarter of the time.
        np.empty(30 << 20, np.uint8)

    def source_after(self, frame: Frame, before: Source | None, *, learn: bool, fitting: bool = False) -> Source:
        """The source once it has given a checked frame, which is refused if it does not belong or the rig is wrong."""
        if before is None:
            frames = FrameFormat.of(frame)
            before = Source(frames, RigSetup.start(self._rig, frames))
        follow_levels = learn and (fitting or self._method.adapts or before.learned < self._settings.training_frames)
        frames = before.format.after(frame, follow_levels=follow_levels)
        rig = before.rig.after(frame, adjust=learn, go_on=fitting)
        # Another reading of the calibration is another working frame, in which the model starts again.
        learned = before.learned if rig.reading == before.rig.reading else 0
        return Source(frames if learn else before.format, rig, learned + learn)

    def submit(self, frame: Frame, source: Source, *, learn: bool, fitting: bool = False) -> Job:
        """Start on a frame. `source` is what `source_after` gave for it."""
        frames, rig = source.format, source.rig

        def working(image: Array, view: str) -> Bytes:
            # A copy, since a source may reuse its buffer while this frame is in flight.
            return frames.to_bytes(rig.geometry.to_working(image, view)).copy()

        image = working(frame.image, "left")
        grey = to_grey(image)
        request = sample = Request(grey, similarity=self._similarity)
        if frame.right is not None and (self._method.uses_range or not fitting):
            request = sample = Request(grey, to_grey(working(frame.right, "right")), rig.stereo, self._similarity)
        if learn and (source.learned - 1) % self._method.descriptor_interval(self._settings):
            request = replace(sample, similarity=None)
        left = image if rig.geometry.left_as_given or fitting else frames.to_bytes(frame.image).copy()
        return Job(frame, source, left, image, grey, self.queue.submit(request, sample))

    def ahead(self, frames: Iterable[Any], submit: Callable[[Any, Job | None], Job]) -> Iterator[Job]:
        """Keep the back end busy. `submit` gets each frame and the job that is still in flight before it, if any.

        An error comes after the frames that preceded it.
        """
        jobs: deque[Job] = deque()
        try:
            for frame in frames:
                jobs.append(submit(frame, jobs[-1] if jobs else None))
                while len(jobs) >= self.queue.capacity:
                    yield jobs.popleft()
        except Exception:
            yield from jobs
            raise
        yield from jobs

    def observe(self, job: Job, time: float) -> Observation:
        """Wait for the features of a frame."""
        reply, rig, depth = self.queue.redeem(job.ticket), job.source.rig, job.frame.depth
        disparity = None
        if reply.disparity is not None:
            disparity = smoothed_disparity(reply, rig.stereo)
        elif depth is not None:
            disparity = through_nominal_rig(rig.geometry.values_to_working(depth))
        return Observation(np.atleast_3d(job.image), job.grey, disparity, reply.descriptors, time, depth is None)


def through_nominal_rig(values: Floats) -> Floats:
    """Metres as disparities, or disparities as metres."""
    return np.divide(_NOMINAL_RIG, np.maximum(values, 0.01), dtype=np.float32)
