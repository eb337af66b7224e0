"""The work that is timed. Each function takes a clip, does what is not timed, and returns the rest as a job."""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice, starmap
from typing import Any, NamedTuple

import cv2
import numpy as np

import stereofg
from stereofg._jit.threads import thread_count
from stereofg.benchmark import peers
from stereofg.benchmark.clip import EMPTY, Clip
from stereofg.benchmark.plain_similarity import plain_minima
from stereofg.frames import to_grey
from stereofg.media import MaskFolder, Recording, VideoWriter
from stereofg.parameters.arrays import Bytes
from stereofg.rig import Calibration, Geometry

BATCH = 16  # frames, where a job must open and close something
_SETTLING = 36  # frames with people that a method sees before it is timed


class Job(NamedTuple):
    run: Callable[[], object]
    frames: int = 1  # that one call covers


def drain(items: Iterable[object]) -> None:
    deque(items, maxlen=0)


def _greys(clip: Clip) -> list[Bytes]:
    return [to_grey(view) for view in next(islice(clip.pairs(), EMPTY, None))]


def disparity(clip: Clip, aggregation: str, disparities: int) -> Job:
    left, right = _greys(clip)
    return Job(lambda: stereofg.disparity(left, right, disparities, aggregation))


def opencv_disparity(clip: Clip, aggregation: str, disparities: int, padded: bool) -> Job:
    match, views = peers.matcher(aggregation, disparities, padded=padded), _greys(clip)
    return Job(lambda: match(*views))


def descriptors(clip: Clip, stride: int) -> Job:
    left, _ = _greys(clip)
    return Job(lambda: stereofg.self_similarity(left, stride))


def plain_descriptors(clip: Clip) -> Job:
    left, _ = _greys(clip)
    return Job(lambda: plain_minima(left))


def new_segmenter(method: str, **options: Any) -> "stereofg.Segmenter":
    training: dict[str, Any] = {} if method == "fused" else {"training_frames": EMPTY}
    return stereofg.Segmenter(method, "cpu", check=False, **training, **options)


def peer_frames(clip: Clip, start: Callable[[], Callable[..., object]], views: int) -> Job:
    """One frame after another, through whatever `start` returns."""
    process, pairs = start(), clip.pairs()
    drain(process(*pair[:views]) for pair in islice(pairs, EMPTY + _SETTLING))
    return Job(lambda: process(*next(pairs)[:views]))


def frames(clip: Clip, method: str, views: int) -> Job:
    segmenter = new_segmenter(method)
    return peer_frames(clip, lambda: lambda *images: segmenter.process(*images).mask, views)


def fit(clip: Clip) -> Job:
    return Job(lambda: new_segmenter("fused").fit_frames(clip.pairs(BATCH)), BATCH)


def opencv_fit(clip: Clip) -> Job:
    return Job(lambda: drain(starmap(peers.sgbm_then_mog2(), clip.pairs(BATCH))), BATCH)


def saved_segmenter(clip: Clip) -> "stereofg.Segmenter":
    segmenter = new_segmenter("fused").fit_frames(clip.pairs(EMPTY))
    segmenter.save(clip.path("model.npz"))
    return segmenter


def save(clip: Clip) -> Job:
    segmenter = saved_segmenter(clip)
    return Job(lambda: segmenter.save(clip.path("model.npz")))


def numpy_save(clip: Clip) -> Job:
    arrays = dict(np.load(clip.path("model.npz")))
    return Job(lambda: np.savez(clip.path("plain.npz"), **arrays))


def load(clip: Clip) -> Job:
    saved_segmenter(clip)
    return Job(lambda: stereofg.Segmenter.load(clip.path("model.npz"), "cpu"))


def numpy_load(clip: Clip) -> Job:
    return Job(lambda: dict(np.load(clip.path("model.npz"))))


def rectify(clip: Clip) -> Job:
    left, right = next(clip.pairs())
    geometry = Geometry(clip.size[::-1], calibration=Calibration((clip.mode,)))
    job = Job(lambda: (geometry.to_working(left, "left"), geometry.to_working(right, "right")))
    job.run()  # builds the maps
    return job


def opencv_rectify(clip: Clip) -> Job:
    camera, views = clip.mode.left, next(clip.pairs())
    maps = cv2.initUndistortRectifyMap(camera.matrix, camera.distortion, None, camera.matrix, clip.size, cv2.CV_16SC2)
    return Job(lambda: [cv2.remap(view, *maps, cv2.INTER_LINEAR) for view in views])


def read(clip: Clip) -> Job:
    return Job(lambda: drain(Recording(clip.path("left.mp4"), color=True)), clip.length)


def opencv_read(clip: Clip) -> Job:
    def run() -> None:
        capture = cv2.VideoCapture(clip.path("left.mp4"), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, thread_count()])
        if sum(capture.read()[0] for _ in range(clip.length)) < clip.length:
            raise stereofg.InputError("this build of OpenCV cannot read H.264: leave out the feature `read`")

    return Job(run, clip.length)


def write_masks(clip: Clip) -> Job:
    mask = np.load(clip.path("mask.npy"))

    def run() -> None:
        with MaskFolder(clip.path("written")) as folder:
            for index in range(clip.length):
                folder.write(index, mask)

    return Job(run, clip.length)


def opencv_write_masks(clip: Clip) -> Job:
    mask = np.load(clip.path("mask.npy"))
    return Job(lambda: [cv2.imwrite(clip.path(f"{index}.png"), mask) for index in range(clip.length)], clip.length)


def write_video(clip: Clip) -> Job:
    def run() -> None:
        with VideoWriter(clip.path("written.mp4")) as video:
            for left, _ in clip.pairs(BATCH):
                video.write(left)

    return Job(run, BATCH)


def opencv_write_video(clip: Clip) -> Job:
    def run() -> None:
        video = cv2.VideoWriter(clip.path("plain.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 30, clip.size)
        for left, _ in clip.pairs(BATCH):
            video.write(left)
        video.release()

    return Job(run, BATCH)
