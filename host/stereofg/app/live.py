"""A run with no end. Controls, saves and reports happen between its frames."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import dropwhile, takewhile
from math import inf

from stereofg.app.loop import Source, run
from stereofg.app.outputs import OutputPaths, Outputs
from stereofg.app.preview.panel import Panel
from stereofg.live.inputs import Arrival, Input
from stereofg.result import Result
from stereofg.segmenter import Segmenter

log = logging.getLogger(__name__)

_REPORT_SECONDS = 3600
_INSIST_SECONDS = 2  # a supervisor may signal the process and then its group, and that is one request
_DIGITS = 10  # of a mask's name: ten years at 30 frames/s


class LiveRun:
    """Runs until its input ends, `duration` seconds of frames have passed, or `stop` is called."""

    def __init__(
        self,
        source: Input,
        segmenter: Segmenter,
        paths: OutputPaths,
        *,
        fps: float = 30.0,
        save_every: float = 300.0,
        duration: float = inf,
    ) -> None:
        self.panel = Panel(source, segmenter, can_save=paths.save_model is not None)
        self._source, self._segmenter, self._paths = source, segmenter, paths
        self._fps, self._save_every, self._duration = fps, save_every, duration
        self._stopped = inf
        self._events: list[str] = []

    def run(self) -> None:
        with Outputs(self._paths, self._segmenter, self._fps, digits=_DIGITS, in_place=True) as outputs:
            try:
                run(self._segmenter, Source(self._arrivals(outputs)), [partial(self._publish, outputs)])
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

    def _arrivals(self, outputs: Outputs) -> Iterator[Arrival]:
        """The frames, with all that has to go on whether or not any come."""
        arrivals = takewhile(lambda _: self._stopped == inf, self._source.arrivals())
        for count, arrival in enumerate(dropwhile(lambda arrival: arrival is None, arrivals)):
            self._take_events()
            while self.panel.requests:
                self._control(self.panel.requests.popleft())
            if arrival:
                self._arrival = replace(arrival, index=outputs.count)
                yield self._arrival
            elif self._events:
                outputs.write_record({"frame": None, "timestamp": self._clock(), "blobs": [], "events": self._events})
            self._events = []

            now = time.monotonic()
            if not count:
                started = saved = reported = now  # the first frame may have had to wait for a compiler
            if now - started >= self._duration:
                return
            if self._paths.save_model and now - saved >= self._save_every:
                self._save()
                saved = time.monotonic()
            if now - reported >= _REPORT_SECONDS:
                self._report()
                reported = now

    def _publish(self, outputs: Outputs, arrival: Arrival, result: Result) -> None:
        delay, skew = time.monotonic() - arrival.captured, arrival.skew and round(arrival.skew, 4)
        outputs.write(arrival, result, self._events, delay=round(delay, 4), dropped=self._source.dropped, skew=skew)
        self.panel.show(arrival, result, delay)

    def _clock(self) -> float:
        """The present, in the time of the frames."""
        return round((self._arrival.frame.timestamp or 0) + time.monotonic() - self._arrival.captured, 6)

    def _take_events(self) -> None:
        while self._source.events:
            self._announce(self._source.events.popleft())

    def _announce(self, event: str, detail: str = "") -> None:
        self._events.append(event)
        self.panel.note(event.replace("_", " ") + detail)

    def _control(self, control: str) -> None:
        if control == "save":
            self._save()
        elif control == "relearn":
            self._segmenter.relearn()
            self._announce("relearning")
        else:
            self._segmenter.frozen = control == "freeze"
            self._announce("frozen" if self._segmenter.frozen else "unfrozen")

    def _save(self) -> None:
        assert self._paths.save_model
        try:
            self._segmenter.save(self._paths.save_model)
        except OSError as error:  # the old file is whole, and masks matter more than a checkpoint
            log.warning("Cannot save %s: %s", self._paths.save_model, error.strerror)
            self._announce("save_failed", f" ({error.strerror})")
        else:
            self._announce("saved")

    def _report(self) -> None:
        figures = self.panel.figures()
        if figures["fps"]:
            skew = "" if figures["skew_ms"] is None else ", skew {skew_ms:.1f} ms"
            text = "{frames} frames, {dropped} dropped; lately {fps:.1f} frames/s, delay {delay_ms:.0f} ms" + skew
            log.info(text.format(**figures))
