"""All the outputs of a run, as one context manager."""

import json
import logging
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from stereofg.app.loop import Item
from stereofg.errors import InputError
from stereofg.media import Display, LineWriter, MaskFolder, VideoWriter, disparity_picture, overlay, write_image
from stereofg.media.outputs import check_file, check_outputs, destination
from stereofg.media.stills import PICTURE_SUFFIXES
from stereofg.result import Result
from stereofg.segmenter import Segmenter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OutputPaths:
    masks: Path | None = None
    overlay: Path | None = None
    json: Path | None = None
    cues: Path | None = None
    background: Path | None = None
    background_range: Path | None = None
    save_model: Path | None = None


def result_record(result: Result, index: int) -> dict[str, Any]:
    """A frame's JSON line."""
    return {
        "frame": index,
        "timestamp": round(result.timestamp, 6),
        "blobs": [asdict(blob) | {"distance": blob.distance and round(blob.distance, 3)} for blob in result.blobs],
        "events": list(result.events),
    }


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

    With `in_place`, for a run with no end, files replace the earlier ones from the first frame on.
    """

    def __init__(
        self, paths: OutputPaths, segmenter: Segmenter, fps: float, *, digits: int = 6, in_place: bool = False
    ) -> None:
        self.count = 0
        self._paths, self._segmenter, self._in_place = paths, segmenter, in_place
        self._display = Display()
        self._to_terminal = str(paths.json) == "-"
        self._masks = self._cues = self._video = self._lines = None
        with ExitStack() as stack:
            if paths.masks:
                self._masks = stack.enter_context(MaskFolder(paths.masks, digits=digits, in_place=in_place))
            if paths.cues:
                cues = MaskFolder(paths.cues, kind="cue", prefix="cue", digits=digits, grouped=True, in_place=in_place)
                self._cues = stack.enter_context(cues)
            if paths.overlay:
                self._video = stack.enter_context(VideoWriter(paths.overlay, fps, in_place=in_place))
            if paths.json and not self._to_terminal:
                self._lines = stack.enter_context(LineWriter(paths.json, in_place=in_place))
            self._stack = stack.pop_all()
        self._stack.push(self._finish)

    def write(self, item: Item, result: Result, events: Iterable[str] = (), **fields: object) -> None:
        """The source's own `events` and `fields` are added to the JSON line."""
        index, frame = item.index, item.frame
        if self._masks:
            self._masks.write(index, result.mask)
        if self._cues:
            for name, picture in result.cues.items():
                self._cues.write(index, picture, name)
        if self._video:
            self._video.draw(lambda: overlay(self._display(frame.image), result.mask), result.timestamp)
        if self._paths.json:
            record = result_record(result, index)
            self.write_record(record | {"events": [*record["events"], *events]} | fields)
        self.count += 1

    def write_record(self, record: dict[str, Any]) -> None:
        """A JSON line, if any are wanted."""
        if self._lines:
            self._lines.write(json.dumps(record))
        elif self._to_terminal:
            print(json.dumps(record), flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def _finish(self, error: object, *_: object) -> None:
        """Everything that can fail for want of space comes before any folder or video takes its place."""
        failed = error is not None and not self._in_place
        try:
            for output in filter(None, (self._masks, self._cues, self._video, self._lines)):
                output.flush()
        except (InputError, OSError):
            failed = not self._in_place
            raise
        finally:
            if self.count:
                self._write_model(failed)

    def _write_model(self, failed: bool) -> None:
        paths, segmenter = self._paths, self._segmenter
        if paths.save_model:
            segmenter.save(path := destination(paths.save_model, failed))
            if failed:
                log.warning("Kept the model so far in %s", path)
        if paths.background and (image := segmenter.background_image) is not None:
            write_image(destination(paths.background, failed), image)
        if paths.background_range:
            nearness = segmenter.background_disparity
            if nearness is None and (depth := segmenter.background_depth) is not None:
                nearness = np.reciprocal(depth)
            if nearness is not None:
                write_image(destination(paths.background_range, failed), disparity_picture(nearness))
