"""The command line's work, and the same work through the API on frames in memory."""

import subprocess
import sys
from collections.abc import Sequence
from typing import NamedTuple

import stereofg
from stereofg import cli
from stereofg._jit.threads import thread_count
from stereofg.benchmark.clip import EMPTY, Clip
from stereofg.benchmark.work import BATCH, Job, drain, new_segmenter, saved_segmenter


def _inputs(clip: Clip, views: int) -> list[object]:
    return [clip.path("left.mp4"), *(["--right", clip.path("right.mp4")] if views == 2 else [])]


def _command(clip: Clip, words: Sequence[object], count: int) -> Job:
    """A command in this process: start-up and the rig's check are timed on their own."""
    engine = ["--backend", "cpu", "--threads", thread_count(), "--no-check", "--overwrite", "--frames", f":{count}"]
    return Job(lambda: cli.main([str(word) for word in (*words, *engine)], standalone_mode=False), count)


def disparity_command(clip: Clip, aggregation: str) -> Job:
    words = ["disparity", *_inputs(clip, 2), "--aggregation", aggregation, "--output", clip.path("maps")]
    return _command(clip, words, BATCH)


def disparity_in_memory(clip: Clip, aggregation: str) -> Job:
    return Job(lambda: drain(stereofg.disparity(*pair, 64, aggregation) for pair in clip.pairs(BATCH)), BATCH)


class Segmenting(NamedTuple):
    """One task, as the `segment` command on files and as the API on frames in memory."""

    method: str = "fused"
    views: int = 2
    share: int = 4  # the clip is cut to one part in so many
    extra: str | None = None  # the feature that the task adds: "fit", "save", "load", "rectify" or "write"

    def _count(self, clip: Clip) -> int:
        return max(clip.length // self.share, BATCH)

    def command(self, clip: Clip) -> Job:
        if self.extra == "load":
            saved_segmenter(clip)
        options: dict[str | None, list[object]] = {
            "save": ["--save-model", clip.path("saved.npz")],
            "load": ["--model", clip.path("model.npz")],
            "rectify": ["--calibration", clip.path("rig.yml")],
            "write": ["--overlay", clip.path("overlay.mp4")],
        }
        method = [] if self.method == "fused" else ["--method", self.method, "--training-frames", EMPTY]
        fitting = ["--fit-frames", EMPTY] if self.extra == "fit" else ["--no-fit"]
        words = ["segment", *_inputs(clip, self.views), "--masks", clip.path("masks"), *method, *fitting]
        return _command(clip, [*words, *options.get(self.extra, [])], self._count(clip))

    def in_memory(self, clip: Clip) -> Job:
        def run() -> None:
            if self.extra == "load":
                segmenter = stereofg.Segmenter.load(clip.path("model.npz"), "cpu")
            else:
                segmenter = new_segmenter(
                    self.method, calibration=clip.path("rig.yml") if self.extra == "rectify" else None
                )
            if self.extra == "fit":
                segmenter.fit_frames(clip.pairs(EMPTY))
            pairs = clip.pairs(self._count(clip))
            drain(result.mask for result in segmenter.stream(pair if self.views == 2 else pair[0] for pair in pairs))
            if self.extra == "save":
                segmenter.save(clip.path("saved.npz"))

        return Job(run, self._count(clip))


def _new_process(*words: object) -> Job:
    command = [sys.executable, *map(str, words)]
    return Job(lambda: subprocess.run(command, check=True, capture_output=True))


def show_help(_: Clip) -> Job:
    return _new_process("-m", "stereofg", "--help")


def first_mask(clip: Clip) -> Job:
    words = "segment", *_inputs(clip, 2), "--masks", clip.path("masks"), "--frames", ":1", "--backend", "cpu"
    return _new_process("-m", "stereofg", *words)


def import_opencv(_: Clip) -> Job:
    return _new_process("-c", "import cv2")
