"""A run with no end. Controls, saves and reports happen between its frames."""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import takewhile
from math import inf
from pathlib import Path
from typing import Any

from stereofg.app.conform import Conformer
from stereofg.app.counting import Counting
from stereofg.app.loop import Source, run
from stereofg.app.outputs import OutputPaths, Outputs, may_replace
from stereofg.app.preview.panel import Panel
from stereofg.app.signals import handling_stop_signals
from stereofg.errors import DeviceError, InputError
from stereofg.frames import Frame, size_text
from stereofg.live.inputs import Arrival, Input
from stereofg.media.outputs import tagged
from stereofg.result import Result
from stereofg.segmenter import Segmenter

log = logging.getLogger(__name__)

_REPORT_SECONDS = 3600
_INSIST_SECONDS = 2  # a supervisor may signal the process and then its group, and that is one request


class LiveRun:
    """Runs until its input ends, `duration` seconds of frames have passed, or `stop` is called.

    The `output_options` are those of `Outputs`.
    """

    def __init__(
        self,
        source: Input,
        segmenter: Segmenter,
        paths: OutputPaths,
        *,
        fps: float = 30.0,
        save_every: float = 300.0,
        duration: float = inf,
        counting: Counting | None = None,
        **output_options: Any,
    ) -> None:
        self.panel = Panel(source, segmenter, paths.save_model, counting)
        self._source, self._segmenter, self._paths = source, segmenter, paths
        self._save_every, self._duration = save_every, duration
        self._stopped = inf
        self._open_outputs = partial(Outputs, paths, segmenter, fps, in_place=True, counting=counting, **output_options)
        self._has_places = bool(counting and (counting.lines or counting.zones))
        self._events: list[str] = []
        self._conform = Conformer()
        self._epoch = time.time() - time.monotonic()  # from the monotonic clock to that of the frames

    def run(self) -> None:
        try:
            with self._open_outputs() as outputs:
                run(self._segmenter, Source(self._arrivals(outputs)), [partial(self._publish, outputs)])
            if self._conform.refusal and not self.panel.frames:
                raise self._conform.refusal
        except BaseException as error:
            # Only the messages of these are known to hold no password.
            told = isinstance(error, InputError | DeviceError | OSError)
            self.panel.end("failed", str(error) if told else type(error).__name__)
            raise
        else:
            self.panel.end("finished" if self._stopped == inf else "stopped")
        finally:
            self._report()

    def stop(self) -> None:
        """End the run after the frame in hand. Any thread may call this."""
        self._stopped = min(self._stopped, time.monotonic())

    def stopping_on_signals(self) -> AbstractContextManager[None]:
        """The first signal lets the frame finish, so that the model is whole. A later one interrupts it."""

        def handle(*_: object) -> None:
            if time.monotonic() - self._stopped > _INSIST_SECONDS:
                raise KeyboardInterrupt
            self.stop()

        return handling_stop_signals(handle)

    def _arrivals(self, outputs: Outputs) -> Iterator[Arrival]:
        """The frames, with all that has to go on whether or not any come."""
        if first_index := outputs.next_index():
            log.info("Adding to the earlier outputs, from frame %d", first_index)
            self._announce("restarted")
        started = saved = reported = inf
        for arrival in takewhile(lambda _: self._stopped == inf, self._source.arrivals()):
            self._take_events()
            while self.panel.requests:
                self._control(self.panel.requests.popleft())
            if arrival and (frame := self._fitting(arrival.frame)):
                self._epoch = (frame.timestamp or 0) - arrival.captured
                yield replace(arrival, frame=frame, index=first_index + outputs.count)
                self._events = []
            elif self._events and outputs.count:
                outputs.write_events(self._epoch + time.monotonic(), self._events)
                self._events = []

            now = time.monotonic()
            if arrival and started == inf:
                started = saved = reported = now  # the first frame may have had to wait for a compiler
            if now - started >= self._duration:
                return
            if self._paths.save_model and now - saved >= self._save_every:
                if may_replace(self._segmenter, self._paths.save_model):
                    self._save(self._paths.save_model)
                saved = time.monotonic()
            if now - reported >= _REPORT_SECONDS:
                self._report()
                reported = now

    def _fitting(self, frame: Frame) -> Frame | None:
        """The frame as the model can take it, or None if it is to be passed over."""
        if self._source.recorded:
            return frame
        source, was_refusing = self._segmenter.source, self._conform.refusal
        fitting, refusal = self._conform(frame, source.format if source else None), self._conform.refusal
        self.panel.misfit = str(refusal) if refusal else None
        if refusal and not was_refusing:
            self._announce("format_changed")
        if refusal and self._conform.has_lasted() and not self._start_anew(frame) and not self.panel.frames:
            raise refusal
        return fitting

    def _start_anew(self, frame: Frame) -> bool:
        """Learn a camera's new format, if that can be done without losing anything or misplacing any setting."""
        segmenter, path = self._segmenter, self._paths.save_model
        is_wrong_model = not self.panel.frames and path is None  # the user has named one of another camera
        has_pixel_settings = segmenter.config.rig.intrinsics or self._has_places
        if segmenter.source is None or segmenter.frozen or is_wrong_model or has_pixel_settings:
            return False
        try:
            Segmenter.from_config(segmenter.config).check(frame)
        except InputError:  # it does not suit the ignore mask or the calibration
            return False
        if path and segmenter.trained:
            if not self._save(aside := tagged(path, size_text(segmenter.source.format.shape))):
                return False
            log.warning("Kept the model of the earlier frames in %s", aside)
        log.warning("Learning the background anew, from frames of %s", size_text(frame.image.shape))
        self._control("relearn")
        return True

    def _publish(self, outputs: Outputs, arrival: Arrival, result: Result) -> None:
        delay, skew = time.monotonic() - arrival.captured, arrival.skew and round(arrival.skew, 4)
        outputs.write(arrival, result, self._events, delay=round(delay, 4), dropped=self._source.dropped, skew=skew)
        self.panel.show(arrival, result, delay)

    def _take_events(self) -> None:
        while self._source.events:
            self._announce(self._source.events.popleft())

    def _announce(self, event: str) -> None:
        self._events.append(event)
        self.panel.note(event)

    def _control(self, control: str) -> None:
        if self.panel.refusal(control):  # a control that was asked for just before has changed matters
            self.panel.note(f"{control}_refused")
        elif control == "save":
            assert self._paths.save_model
            self._save(self._paths.save_model)
        elif control == "relearn":
            self._segmenter.relearn()
            self._announce("relearning")
        else:
            self._segmenter.frozen = control == "freeze"
            self._announce("frozen" if self._segmenter.frozen else "unfrozen")

    def _save(self, path: Path) -> bool:
        failure = None
        try:
            self._segmenter.save(path)
        except OSError as error:  # the old file is whole, and masks matter more than a checkpoint
            failure = error.strerror or str(error)
            log.warning("Cannot save %s: %s", path, failure)
        self.panel.note_save(path, failure)
        self._announce("save_failed" if failure else "saved")
        return not failure

    def _report(self) -> None:
        figures = self.panel.figures()
        if figures["fps"]:
            skew = "" if figures["skew_ms"] is None else ", skew {skew_ms:.1f} ms"
            text = "{frames} frames, {dropped} dropped; lately {fps:.1f} frames/s, delay {delay_ms:.0f} ms" + skew
            log.info(text.format(**figures))
