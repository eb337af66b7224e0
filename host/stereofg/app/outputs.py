"""All the outputs of a run, as one context manager."""

import json
import logging
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from stereofg.app.activity import Activity, ClipRules
from stereofg.app.counting import Counting, Tally, annotated
from stereofg.app.loop import Item
from stereofg.errors import InputError
from stereofg.media import Display, JsonLines, MaskFolder, VideoWriter, disparity_picture, write_image
from stereofg.media.clips import ClipFolder
from stereofg.media.drafts import claiming
from stereofg.media.foreground import cloud_ply, cutout_png
from stereofg.media.frame_folder import FrameFolder
from stereofg.media.outputs import Output, check_file, check_outputs, destination
from stereofg.media.stills import PICTURE_SUFFIXES
from stereofg.parameters.arrays import Bytes
from stereofg.result import Result
from stereofg.segmenter import Segmenter

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Output)

_NO_METRES = "`points` needs metres: two views with a `calibration` that gives them, or depth with `intrinsics`"


@dataclass(frozen=True)
class OutputPaths:
    masks: Path | None = None
    overlay: Path | None = None
    json: Path | None = None
    cues: Path | None = None
    cutouts: Path | None = None
    points: Path | None = None
    clips: Path | None = None
    background: Path | None = None
    background_range: Path | None = None
    save_model: Path | None = None


def result_record(result: Result, index: int) -> dict[str, Any]:
    """A frame's JSON line."""
    return {
        "frame": index,
        "timestamp": round(result.timestamp, 6),
        "blobs": _rounded([asdict(blob) for blob in result.blobs]),
        "events": list(result.events),
    }


def _rounded(value: Any) -> Any:
    """To millimetres, or thousandths of a pixel."""
    if isinstance(value, dict):
        return {name: _rounded(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_rounded, value))
    return round(value, 3) if isinstance(value, float) else value


def check_output_paths(paths: OutputPaths, inputs: Iterable[Path], model: Path | None) -> None:
    """Refuse outputs that cannot be written or would harm an input. Only `save_model` may replace `model`."""
    outputs = {f"`{name}`": path for name, path in asdict(paths).items()}
    check_outputs(outputs, inputs)
    check_outputs(outputs | {"`save_model`": None}, [model] if model else [])
    for path in filter(None, (paths.background, paths.background_range)):
        check_file(path, PICTURE_SUFFIXES)
    if paths.save_model:
        check_file(paths.save_model)


class Outputs:
    """Call `write` for each frame. The background pictures and the model are written when the block ends.

    The `rules` are those of `stereofg.media.outputs.Output`.
    """

    def __init__(
        self,
        paths: OutputPaths,
        segmenter: Segmenter,
        fps: float,
        *,
        counting: Counting | None = None,
        clip_rules: ClipRules | None = None,
        **rules: Any,
    ) -> None:
        clip_rules, rig = clip_rules or ClipRules(), segmenter.config.rig
        if paths.points and not (rig.calibration or rig.intrinsics):
            raise InputError(_NO_METRES)
        self._counting = counting
        self._is_active = Activity(clip_rules.min_area, counting.zones.values() if counting else ())
        self.count = 0
        self._paths, self._segmenter, self._in_place = paths, segmenter, rules.get("in_place", False)
        self._display = Display()
        self._to_terminal = str(paths.json) == "-"
        self._growing: list[Output] = []
        with ExitStack() as self._stack:
            for path in filter(None, (paths.save_model, paths.background, paths.background_range)):
                self._stack.enter_context(claiming(path.resolve()))
            self._masks = self._open(MaskFolder, paths.masks, **rules)
            self._cues = self._open(MaskFolder, paths.cues, prefix="cue", grouped=True, **rules)
            self._cutouts = self._open(FrameFolder, paths.cutouts, prefix="cutout", suffix=".png", **rules)
            self._points = self._open(FrameFolder, paths.points, prefix="points", suffix=".ply", **rules)
            timing = {"fps": fps, "margin": clip_rules.margin, "min_duration": clip_rules.min_duration}
            self._clips = self._open(ClipFolder, paths.clips, **timing, **rules)
            self._video = self._open(VideoWriter, paths.overlay, fps=fps, **rules)
            self._lines = self._open(JsonLines, None if self._to_terminal else paths.json, **rules)
            self._stack = self._stack.pop_all()
        self._stack.push(self._finish)

    def next_index(self) -> int:
        """The number that follows those of all the frames that earlier runs wrote to these outputs."""
        return max((output.next_index() for output in self._growing), default=0)

    def write(self, item: Item, result: Result, events: Iterable[str] = (), **fields: object) -> None:
        """The source's own `events` and `fields` are added to the JSON line."""
        index, tally = item.index, self._counting.update(result) if self._counting else None
        if self._masks:
            self._masks.write(index, result.mask)
        if self._cues:
            for name, picture in result.cues.items():
                self._cues.write(index, picture, name)
        if self._video or self._cutouts or self._points or self._clips:
            self._write_pictures(index, self._display(item.frame.image), result, tally)
        if self._paths.json:
            record = result_record(result, index) | (_rounded(asdict(tally.state)) if tally else {})
            self._write_record(record | {"events": [*record["events"], *events]} | fields)
        self.count += 1

    def write_events(self, timestamp: float, events: list[str]) -> None:
        """A JSON line for what happens while no frames come, if any lines are wanted."""
        record: dict[str, Any] = {"frame": None, "timestamp": round(timestamp, 6), "blobs": [], "events": events}
        if self._counting:
            record |= {"tracks": [], "crossings": [], "zones": {name: [] for name in self._counting.zones}}
        self._write_record(record)

    def _write_pictures(self, index: int, image: Bytes, result: Result, tally: Tally | None) -> None:
        if self._video:
            self._video.draw(lambda: annotated(image, result.mask, self._counting, tally), result.timestamp)
        if self._cutouts:
            self._cutouts.add(index, lambda: cutout_png(image, result.alpha))
        if self._points:
            from stereofg.tracking import foreground_cloud  # only here: it is slow to load

            if cloud := foreground_cloud(result, image):
                self._points.add(index, partial(cloud_ply, *cloud))
        if self._clips:
            self._clips.write(index, result.timestamp, image, active=self._is_active(result))

    def _write_record(self, record: dict[str, Any]) -> None:
        if self._lines:
            self._lines.write(record)
        elif self._to_terminal:
            print(json.dumps(record), flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)
        if self._clips and self.count:
            log.info("Wrote %d clips of activity to %s", self._clips.clips, self._paths.clips)
        if self._points and self.count and not self._points.count and error[0] is None:
            raise InputError(_NO_METRES)

    def _open(self, kind: Callable[..., T], path: Path | None, **options: Any) -> T | None:
        if path is None:
            return None
        output = kind(path, **options)
        self._stack.enter_context(output)
        self._growing.append(output)
        return output

    def _finish(self, error: type[BaseException] | None, *_: object) -> None:
        """Everything that can fail for want of space comes before any folder or video takes its place."""
        # A live run's model is as good after an error as before. An interrupt may have come in the middle of a frame.
        failed = error is KeyboardInterrupt or (error is not None and not self._in_place)
        try:
            for output in self._growing:
                output.flush()
        except (InputError, OSError):
            failed = failed or not self._in_place
            raise
        finally:
            if self.count:
                self._write_model(failed)
                self._write_background(failed)

    def _write_model(self, failed: bool) -> None:
        path = self._paths.save_model
        if path is None:
            return
        if not may_replace(self._segmenter, path):
            log.warning("Nothing has been learned yet, so %s is left as it was", path)
            return
        self._segmenter.save(place := destination(path, failed))
        if failed:
            log.warning("Kept the model so far in %s", place)

    def _write_background(self, failed: bool) -> None:
        paths, segmenter = self._paths, self._segmenter
        if paths.background and (image := segmenter.background_image) is not None:
            write_image(destination(paths.background, failed), image)
        if paths.background_range:
            nearness = segmenter.background_disparity
            if nearness is None and (depth := segmenter.background_depth) is not None:
                nearness = np.reciprocal(depth)
            if nearness is not None:
                write_image(destination(paths.background_range, failed), disparity_picture(nearness))


def may_replace(segmenter: Segmenter, path: Path) -> bool:
    """Whether a model may be saved there. One that is still training replaces only another that is."""
    if segmenter.trained:
        return True
    if segmenter.source is None:
        return False
    try:
        return not path.exists() or not path.stat().st_size or not Segmenter.load(path).trained
    except InputError:  # it may be a newer version's
        return False
