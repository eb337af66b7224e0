"""What is compared with what."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

from stereofg.benchmark import commands, peers, work
from stereofg.benchmark.clip import Clip
from stereofg.benchmark.commands import Segmenting
from stereofg.benchmark.work import Job
from stereofg.parameters.stereo import AGGREGATIONS

Prepare = Callable[[Clip], Job]

_IN_MEMORY = "the API, in memory"


class Peer(NamedTuple):
    name: str
    work: Prepare


class Case(NamedTuple):
    feature: str
    interface: str  # "API" or "CLI"
    name: str
    work: Prepare
    peers: list[Peer]
    every_size: bool = True  # or only the one nearest 320x240


def all_cases() -> list[Case]:
    return [*_feature_cases(), *_method_cases(), *_file_cases(), *_command_cases()]


def _feature_cases() -> Iterator[Case]:
    for aggregation in AGGREGATIONS:
        for disparities in (64, 128):
            given: dict[str, Any] = {"aggregation": aggregation, "disparities": disparities}
            rivals = [
                Peer(peers.MATCHER_NAMES[aggregation] + note, partial(work.opencv_disparity, **given, padded=padded))
                for note, padded in (("", False), (", all columns", True))
            ]
            name = f"{aggregation} stereo, {disparities} disparities"
            yield Case(aggregation, "API", name, partial(work.disparity, **given), rivals)
    for stride in (1, 4):
        plain = Peer("plain OpenCV, dense", work.plain_descriptors)
        yield Case(
            "descriptors", "API", f"descriptors, stride {stride}", partial(work.descriptors, stride=stride), [plain]
        )


def _method_cases() -> Iterator[Case]:
    def case(feature: str, name: str, method: str, views: int, *rivals: Peer) -> Case:
        return Case(feature, "API", name, partial(work.frames, method=method, views=views), list(rivals))

    with_range = Peer("StereoSGBM, then MOG2 twice", partial(work.peer_frames, start=peers.sgbm_then_mog2, views=2))
    knn = Peer("KNN", partial(work.peer_frames, start=peers.knn, views=1))
    mog2 = Peer("MOG2", partial(work.peer_frames, start=peers.mog2, views=1))
    subsense = Peer("SuBSENSE", partial(work.peer_frames, start=peers.subsense, views=1))
    yield case("fused", "fused, stereo", "fused", 2, with_range)
    yield case("mono", "fused, one camera", "fused", 1, knn, mog2, *([subsense] if find_spec("pybgs") else []))
    yield case("range-color", "range-color, stereo", "range-color", 2, with_range)
    yield case("lss", "lss, one camera", "lss", 1, knn)
    yield Case("fit", "API", "fit fused, stereo", work.fit, [Peer(with_range.name, work.opencv_fit)])


def _file_cases() -> Iterator[Case]:
    for feature, name, ours, peer_name, theirs in (
        ("save", "save a model", work.save, "numpy.savez", work.numpy_save),
        ("load", "load a model", work.load, "numpy.load", work.numpy_load),
        ("rectify", "rectify a pair", work.rectify, "cv2.remap", work.opencv_rectify),
        ("read", "read H.264", work.read, "cv2.VideoCapture", work.opencv_read),
        ("write", "write PNG masks", work.write_masks, "cv2.imwrite", work.opencv_write_masks),
        ("write", "write H.264", work.write_video, "cv2.VideoWriter, MPEG-4", work.opencv_write_video),
    ):
        yield Case(feature, "API", name, ours, [Peer(peer_name, theirs)])


def _command_cases() -> Iterator[Case]:
    for name in AGGREGATIONS:
        command, in_memory = (
            partial(prepare, aggregation=name) for prepare in (commands.disparity_command, commands.disparity_in_memory)
        )
        yield Case(name, "CLI", f"disparity --aggregation {name}", command, [Peer(_IN_MEMORY, in_memory)])
    for feature, name, task in (
        ("fused", "segment --right", Segmenting(share=1)),
        ("mono", "segment", Segmenting(views=1, share=1)),
        ("range-color", "segment --right --method range-color", Segmenting("range-color")),
        ("lss", "segment --method lss", Segmenting("lss", views=1)),
        ("fit", "segment --right --fit", Segmenting(extra="fit")),
        ("save", "segment --right --save-model", Segmenting(extra="save")),
        ("load", "segment --right --model", Segmenting(extra="load")),
        ("rectify", "segment --right --calibration", Segmenting(extra="rectify")),
        ("write", "segment --right --overlay", Segmenting(extra="write")),
    ):
        yield Case(feature, "CLI", name, task.command, [Peer(_IN_MEMORY, task.in_memory)], every_size=not task.extra)
    for name, start in ("--help", commands.show_help), ("the first mask", commands.first_mask):
        yield Case("start-up", "CLI", name, start, [Peer("import cv2", commands.import_opencv)], every_size=False)
