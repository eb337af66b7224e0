"""All the outputs of a run, as one context manager."""

import json
import logging
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from stereofg.app.loop import Item
from stereofg.errors import InputError
from stereofg.media import Display, JsonLines, MaskFolder, VideoWriter, disparity_picture, overlay, write_image
from stereofg.media.drafts import claiming
from stereofg.media.outputs import Output, check_file, check_outputs, destination
from stereofg.media.stills import PICTURE_SUFFIXES
from stereofg.result import Result
from stereofg.segmenter import Segmenter

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Output)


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

    def __init__(self, paths: OutputPaths, segmenter: Segmenter, fps: float, **rules: Any) -> None:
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
            self._video = self._open(VideoWriter, paths.overlay, fps=fps, **rules)
            self._lines = self._open(JsonLines, None if self._to_terminal else paths.json, **rules)
            self._stack = self._stack.pop_all()
        self._stack.push(self._finish)

    def next_index(self) -> int:
        """The number that follows those of all the frames that earlier runs wrote to these outputs."""
        return max((output.next_index() for output in self._growing), default=0)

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
            self._lines.write(record)
        elif self._to_terminal:
            print(json.dumps(record), flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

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
