"""The live loop: one frame at a time, from the input to the outputs. Controls and saves happen between frames."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, takewhile
from math import inf
from typing import Any

from stereofg.choices import OutputChoices
from stereofg.images import Frame
from stereofg.live.inputs import Arrival, Input
from stereofg.live.panel import Panel
from stereofg.run import Sinks, Startup, result_record
from stereofg.segmenter import Segmenter

log = logging.getLogger(__name__)

_REPORT_SECONDS = 3600
_INSIST_SECONDS = 2  # a supervisor may signal the process and then its group, and that is one request
_DIGITS = 10  # of a mask's name: ten years at 30 frames/s


class LiveLoop:
    """Runs until its input ends, `duration` seconds of frames have passed, or `stop` is called."""

    def __init__(
        self,
        source: Input,
        startup: Startup,
        outputs: OutputChoices,
        *,
        fps: float = 30.0,
        save_every: float = 300.0,
        duration: float = inf,
    ) -> None:
        self.panel = Panel(source, can_save=outputs.save_model is not None)
        self._source, self._startup, self._outputs = source, startup, outputs
        self._fps, self._save_every, self._duration = fps, save_every, duration
        self._stopped = inf
        self._events: list[str] = []

    def run(self) -> None:
        arrivals = takewhile(lambda _: self._stopped == inf, self._source.arrivals())
        first = next(filter(None, arrivals), None)
        if first is None:
            return
        with (
            self._startup.segmenter([first.frame], self._fps) as segmenter,
            Sinks(self._outputs, segmenter, self._fps, digits=_DIGITS, in_place=True) as sinks,
        ):
            try:
                frames = self._frames(chain([first], arrivals), segmenter, sinks)
                for frame in self._startup.watch(frames, segmenter):
                    self._segment(frame, segmenter, sinks)
            finally:
                self._report()

    def stop(self) -> None:
        """End the run after the frame in hand. Any thread may call this."""
        self._stopped = min(self._stopped, time.monotonic())

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """The first signal lets the frame finish, so that the model is whole. A later one interrupts it."""

        def handle(*_: object) -> None:
            if time.monotonic() - self._stopped > _INSIST_SECONDS:
                raise KeyboardInterrupt
            self.stop()

        numbers = [signal.SIGINT, signal.SIGTERM]
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            numbers.append(signal.SIGHUP)
        previous = {number: signal.signal(number, handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _frames(self, arrivals: Iterator[Arrival | None], segmenter: Segmenter, sinks: Sinks) -> Iterator[Frame]:
        """The frames, with all that has to go on whether or not any come."""
        for count, arrival in enumerate(arrivals):
            self._take_events()
            while self.panel.requests:
                self._control(self.panel.requests.popleft(), segmenter)
            if arrival:
                self._arrival = arrival
                yield arrival.frame
            elif self._events:
                sinks.write_record({"frame": None, "timestamp": self._clock(), "blobs": [], "events": self._events})
            self._events = []

            now = time.monotonic()
            if not count:
                started = saved = reported = now  # the first frame may have had to wait for a compiler
            if now - started >= self._duration:
                return
            if self._outputs.save_model and now - saved >= self._save_every:
                self._save(segmenter)
                saved = time.monotonic()
            if now - reported >= _REPORT_SECONDS:
                self._report()
                reported = now

    def _segment(self, frame: Frame, segmenter: Segmenter, sinks: Sinks) -> None:
        # `process` and not `stream`: a frame in flight would add to the delay.
        result = segmenter.process(frame.image, frame.right, frame.depth, frame.timestamp)
        delay, skew = time.monotonic() - self._arrival.captured, self._arrival.skew
        record: dict[str, Any] | None = None
        if self._outputs.json:
            record = result_record(result, sinks.count)
            record["events"] += self._events
            record |= {"delay": round(delay, 4), "dropped": self._source.dropped, "skew": skew and round(skew, 4)}
        sinks.write(sinks.count, frame, result, record)
        if result.lighting_event:
            self.panel.note("lighting")
        self.panel.show(segmenter, self._arrival, result, delay)

    def _clock(self) -> float:
        """The present, in the time of the frames."""
        return round((self._arrival.frame.timestamp or 0) + time.monotonic() - self._arrival.captured, 6)

    def _take_events(self) -> None:
        while self._source.events:
            self._announce(self._source.events.popleft())

    def _announce(self, event: str, detail: str = "") -> None:
        self._events.append(event)
        self.panel.note(event.replace("_", " ") + detail)

    def _control(self, control: str, segmenter: Segmenter) -> None:
        if control == "save":
            self._save(segmenter)
        elif control == "relearn":
            segmenter.relearn()
            self._announce("relearning")
        else:
            segmenter.frozen = control == "freeze"
            self._announce("frozen" if segmenter.frozen else "unfrozen")

    def _save(self, segmenter: Segmenter) -> None:
        assert self._outputs.save_model
        try:
            segmenter.save(self._outputs.save_model)
        except OSError as error:  # the old file is whole, and masks matter more than a checkpoint
            log.warning("Cannot save %s: %s", self._outputs.save_model, error.strerror)
            self._announce("save_failed", f" ({error.strerror})")
        else:
            self._announce("saved")

    def _report(self) -> None:
        figures = self.panel.figures()
        if figures["fps"]:
            skew = "" if figures["skew_ms"] is None else ", skew {skew_ms:.1f} ms"
            text = "{frames} frames, {dropped} dropped; lately {fps:.1f} frames/s, delay {delay_ms:.0f} ms" + skew
            log.info(text.format(**figures))
