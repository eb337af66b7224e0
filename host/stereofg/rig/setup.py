"""Settling what the user left open about the rig: how to read its calibration, the working size and the search."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from stereofg.errors import InputError
from stereofg.frames import Frame, FrameFormat, check_frame
from stereofg.parameters import StereoParameters
from stereofg.rig.check import Alignment, RigCheck
from stereofg.rig.geometry import Geometry
from stereofg.rig.options import RigOptions
from stereofg.rig.readings import Reading

log = logging.getLogger(__name__)

CHECKED_FRAMES = 5  # from across a recording, where only the rig is of interest

_STEREO_PIXELS = 320 * 240  # matching costs pixels times disparities, and both grow with the frame
_WORTH_SHRINKING = 1.75  # times as many pixels
_MOST_SINGLE_PIXELS = 960 * 576  # one camera keeps all of standard-definition video, and half of each side of 1080p
_LEAST_OFFSET = 0.5  # input pixels; less is within the error of a good calibration
_LEAST_WORKING_OFFSET = 0.15  # working pixels; the matcher does not notice less
_HEADROOM = 1.15  # times the disparity of the nearest surface that was matched
_MOST_CHOSEN_DISPARITIES = 256  # beyond it, a smaller working size is the better remedy
_NOTABLY_REVERSED = 0.1  # the share of matches with a negative disparity that is more than chance
_TIE = 1.15  # times the least misfit, within which the frames do not rule a reading out
_LONGEST_WAIT = 256  # frames between two tries of a check that has found nothing to match


def working_width_for(rows: int, cols: int, *, stereo: bool) -> int:
    """A pair is shrunk to about as many pixels as 320x240; one camera by a whole factor, to at most 960x576."""
    if not stereo:
        return max(1, cols // math.ceil(math.sqrt(rows * cols / _MOST_SINGLE_PIXELS)))
    if rows * cols <= _WORTH_SHRINKING * _STEREO_PIXELS:
        return cols
    return 16 * max(1, round(math.sqrt(_STEREO_PIXELS * cols / rows) / 16))


@dataclass(frozen=True)
class RigSetup:
    """The reading of the calibration, the working frame and the search, as the frames so far have settled them.

    The views are checked at the first frame, and then ever more rarely until a frame can tell.
    """

    options: RigOptions
    geometry: Geometry
    stereo: StereoParameters
    reading: Reading = Reading()  # noqa: RUF009 - frozen
    doubts: tuple[str, ...] = ()  # keys of `DOUBTS`; with any, there are no metres
    check: RigCheck | None = None  # while it waits for a frame that can tell
    waited: int = 0  # pairs since the check began
    settled: bool = False  # the reading, the offset and the search stay as they are, whatever a check finds
    alignment: Alignment | None = None  # what the check has measured

    @classmethod
    def start(
        cls, options: RigOptions, frames: FrameFormat, reading: Reading | None = None, doubts: tuple[str, ...] = ()
    ) -> Self:
        """Before the first frame. A `reading` and its `doubts` are what earlier frames have settled."""
        width = options.working_width or working_width_for(*frames.shape, stereo=frames.range_source == "stereo")
        if reading is None and (readings := options.readings(frames.shape)):
            reading, *rivals = readings.all()
            # Without a check, a file that describes raw views is taken at its word.
            rivals = [rival for rival in rivals if options.check or rival.rectified == reading.rectified]
            doubts = readings.doubts(reading, rivals)
        reading = reading or Reading()
        geometry = options.geometry(frames.shape, width, options.vertical_offset or 0.0, reading, doubts)
        check = RigCheck.of(frames.shape) if options.check else None
        return cls(options, geometry, options.stereo(), reading, doubts, check)

    @classmethod
    def of_sample(cls, options: RigOptions, frames: Iterable[Frame]) -> Self:
        """The setup after a check of each of a few pairs."""
        setup = None
        for frame in map(check_frame, frames):
            setup = (setup or cls.start(options, FrameFormat.of(frame)))._measured(frame, adjust=True)
        if setup is None:
            raise InputError("the input gave no frame")
        return setup

    def after(self, frame: Frame, *, adjust: bool = True, go_on: bool = False) -> Self:
        """The setup once a checked frame has come. Swapped or unrectified views raise `InputError`.

        With `go_on` the check does not end at its first verdict, so that later frames may show something nearer.
        """
        if self.check is None or frame.right is None:
            return self
        count = self.waited + 1
        due = count.bit_count() == 1 or count % _LONGEST_WAIT == 0
        setup = replace(self._measured(frame, adjust=adjust) if due else self, waited=count)
        return setup if go_on else setup.concluded()

    def concluded(self) -> Self:
        """End the check, if a frame has told."""
        return replace(self, check=None, settled=True) if self.alignment else self

    def _measured(self, frame: Frame, *, adjust: bool) -> Self:
        if self.check is None or frame.right is None:
            return self
        check = self.check.after(frame.image, frame.right)
        if not check.matches:
            return self
        adjust &= not self.settled
        reading, doubts, alignment = self._judged(check, may_change=adjust and self.alignment is None)
        if reading != self.reading or (self.alignment is None and reading.size not in (None, frame.image.shape[1::-1])):
            log.info("The frames fit best if %s", reading)
        if alignment.reversed > _NOTABLY_REVERSED:
            self._warn("Part of the scene has negative disparity, and gets no range: the cameras need a `calibration`")
        geometry = self.geometry
        offset = self._offset(alignment, adjust and self.options.vertical_offset is None)
        if (offset, reading, doubts) != (geometry.vertical_offset, self.reading, self.doubts):
            geometry = self.options.geometry(geometry.input_shape, geometry.shape[1], offset, reading, doubts)
        setup = replace(self, geometry=geometry, reading=reading, doubts=doubts, check=check)
        stereo = setup._widened(alignment, adjust and self.options.disparities is None)
        return replace(setup, stereo=stereo, alignment=alignment)

    def _judged(self, check: RigCheck, *, may_change: bool) -> tuple[Reading, tuple[str, ...], Alignment]:
        """The reading to go on with, the doubts that remain, and its alignment. An unusable rig raises `InputError`."""
        readings = self.options.readings(self.geometry.input_shape)
        open_readings = readings.all() if readings and not self.settled else [self.reading]
        modes = {reading: readings.mode(reading) if readings else None for reading in open_readings}
        correction = self.options.vertical_offset or (self.geometry.vertical_offset * self.settled)
        given = {reading: check.alignment(mode) for reading, mode in modes.items()}
        misfits = {
            reading: replace(alignment, vertical_offset=alignment.vertical_offset - correction).misfit
            * (readings.handicap(reading) if readings else 1)
            for reading, alignment in given.items()
        }
        # Raw views may fit better as they are than through a stale calibration, and still be far from rectified.
        eligible = [reading for reading in modes if not reading.rectified or check.looks_rectified()] or open_readings
        best = min(eligible, key=misfits.__getitem__)
        swapped = min((check.alignment(mode, swapped=True) for mode in modes.values()), key=lambda one: one.misfit)
        check.refuse_faults(given[best], swapped, correction, self._remedy)
        reading = best if may_change else self.reading
        if readings is None or self.settled:
            return reading, self.doubts, given[reading]
        rivals = [rival for rival, misfit in misfits.items() if misfit < _TIE * misfits[best]]
        # Drift may favour the wrong reading of raw views by its offset, but not by its scatter.
        rivals += [
            rival for rival in modes if not rival.rectified and _TIE * given[rival].scatter < given[best].scatter
        ]
        return reading, readings.doubts(reading, rivals), given[reading]

    @property
    def _remedy(self) -> str:
        """For views that do not line up."""
        if self.geometry.rectifies:
            return "check that the calibration is this rig's"
        if self.reading.rectified and self.options.rectified:
            return "leave out `rectified` if they are raw"
        return "pass the rig's `calibration`, which `stereofg calibrate` makes"

    def _offset(self, alignment: Alignment, adjust: bool) -> float:
        """The vertical offset to correct from now on."""
        measured, corrected = round(alignment.vertical_offset, 1), self.geometry.vertical_offset
        if abs(measured - corrected) < max(_LEAST_OFFSET, _LEAST_WORKING_OFFSET / self.geometry.scale):
            return corrected
        if not adjust:
            self._warn(f"The views have a vertical offset of {measured:.1f} px, but {corrected:.1f} is set")
            return corrected
        log.info("Correcting a vertical offset of %.1f px between the views", measured)
        return measured

    def _widened(self, alignment: Alignment, adjust: bool) -> StereoParameters:
        nearest, searched = alignment.nearest * self.geometry.scale, self.stereo.disparities
        if nearest <= searched - 1:
            return self.stereo
        needed = 16 * math.ceil(_HEADROOM * nearest / 16)
        finding = f"The scene is nearer than {searched} disparities reach"
        if adjust and needed <= _MOST_CHOSEN_DISPARITIES:
            log.info("%s: searching %d", finding, needed)
            return replace(self.stereo, disparities=needed)
        self._warn(f"{finding}: pass `disparities={needed}`, or a smaller `working_width`")
        return self.stereo

    def _warn(self, text: str) -> None:
        if self.alignment is None:  # later verdicts would only repeat it
            log.warning("%s", text)
