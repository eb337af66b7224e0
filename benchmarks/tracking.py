"""Measure the tracker: on generated scenes beside ByteTrack, on two real recordings, and in time.

    pip install trackers
    python benchmarks/tracking.py --seeds 100 101 102 --data DATA --out sheets

Without the `trackers` package, ByteTrack's columns are empty. Without `--data`, the recordings are left out.
"""

import argparse
import time
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import stereofg
from stereofg import Frame, Result, Segmenter, Track, Tracker
from stereofg.cli.console import print_table
from stereofg.media import Recording, write_image
from stereofg.scenes import Scene, scene
from stereofg.scenes.scoring import TrackScores, people_seen, score_tracks
from stereofg.tracking import TrackerState

SCENES = ("door-overhead", "crowd-overhead", "door-oblique", "crowd-oblique", "crowd")
FIT_FRAMES = 60  # as in `stereofg segment`
LEAST_BLOB = 100  # pixels; ByteTrack is spared the specks that the tracker also leaves out
CLASSROOM_INTRINSICS = 534.3, 534.7, 309.6, 243.1
SHEET_SIDE = 5  # frames


def bytetrack(fps: float) -> Callable[[Result], TrackerState]:
    """ByteTrack with its default settings, on the blobs of each result."""
    from supervision import Detections
    from trackers import ByteTrackTracker

    tracker = ByteTrackTracker(frame_rate=fps)

    def update(result: Result) -> TrackerState:
        blobs = [blob for blob in result.blobs if blob.area >= LEAST_BLOB]
        boxes = np.reshape([(blob.x, blob.y, blob.x + blob.width, blob.y + blob.height) for blob in blobs], (-1, 4))
        found = tracker.update(Detections(xyxy=boxes.astype(float), confidence=np.ones(len(boxes))))
        tracks = [
            Track(int(identity) + 1, left, top, right - left, bottom - top, None, None)
            for identity, (left, top, right, bottom) in zip(
                found.tracker_id, found.xyxy.astype(int).tolist(), strict=True
            )
            if identity >= 0
        ]
        return TrackerState(tracks, [], {})

    return update


def scores_of(footage: Scene, with_peer: bool) -> list[TrackScores]:
    """Ours, and then ByteTrack's."""
    segmenter = Segmenter(backend="cpu", calibration=footage.calibration).fit_frames(footage.sample(FIT_FRAMES))
    trackers = [Tracker(lines={"gate": footage.line}).update, *([bytetrack(footage.fps)] if with_peer else [])]
    truths, states = [], []
    for shot in footage:
        result = segmenter.process(shot.image, shot.right, timestamp=shot.timestamp)
        truths.append(people_seen(footage, shot))
        states.append([update(result) for update in trackers])
    return [score_tracks(footage, zip(truths, each, strict=True)) for each in zip(*states, strict=True)]


def generated(seeds: list[int], fps: float) -> None:
    with_peer = find_spec("trackers") is not None
    ours, theirs = ({name: TrackScores() for name in (*SCENES, "all")} for _ in range(2))
    for name in SCENES:
        for seed in seeds:
            for totals, scores in zip(
                (ours, theirs), scores_of(scene(name, seed=seed, fps=fps), with_peer), strict=False
            ):
                totals[name] += scores
                totals["all"] += scores
    print(f"Generated scenes at 320x240 and {fps:g} frames/s, seeds {seeds}")
    print_table(
        ("Scene", "Crossings", "Counted", "False", "IDF1", "ByteTrack", "Switches", "ByteTrack"),
        (
            (name, one.crossings, one.counted, one.false_crossings, f"{one.idf1:.3f}", peer[0], one.switches, peer[1])
            for name, one in ours.items()
            for peer in [(f"{theirs[name].idf1:.3f}", theirs[name].switches) if with_peer else ("", "")]
        ),
    )
    print_table(
        ("Scene", "Stature error, cm", "Within 3 cm", "Place error, cm", "Within 10 cm"),
        ((name, *errors(one.stature_errors, 0.03), *errors(one.place_errors, 0.1)) for name, one in ours.items()),
    )


def errors(metres: list[float], bound: float) -> tuple[str, str]:
    """The mean, and the share within the bound."""
    return f"{100 * np.mean(np.abs(metres)):.1f}", f"{np.mean(np.abs(metres) <= bound):.0%}"


def overhead_clip(data: Path) -> tuple[Recording, Segmenter]:
    folder = data / "stereo-video/overhead-people"
    recording = Recording(folder / "left.mp4", folder / "right.mp4")
    segmenter = Segmenter(backend="cpu", calibration=folder / "calib.json")
    return recording, segmenter.fit_frames(recording.sample(FIT_FRAMES))


def door(data: Path) -> None:
    recording, segmenter = overhead_clip(data)
    tracker, crossings = Tracker(lines={"door": ((640, 0), (640, 800))}), []
    statures: dict[int, float | None] = {}
    for result in segmenter.stream(recording):
        state = tracker.update(result)
        crossings += [(result.index, crossing) for crossing in state.crossings]
        statures |= {track.id: track.stature for track in state.tracks}
    print("The overhead clip: one person makes the first and third crossings, and another the second and fourth")
    rows = ((index, crossing.id, crossing.direction, statures[crossing.id]) for index, crossing in crossings)
    print_table(("Frame", "Identity", "Direction", "Stature, m"), rows)


def classroom(data: Path, out: Path) -> None:
    """Nothing labels its people, so this writes every frame with its tracks, to be looked at."""
    recording = Recording(data / "rgbd/classroom/input", depth=data / "rgbd/classroom/depth", fps=4)
    segmenter = Segmenter(backend="cpu", intrinsics=CLASSROOM_INTRINSICS).fit_frames(recording.sample(FIT_FRAMES))
    tracker, tiles = Tracker(), []
    for frame, result in zip(recording, segmenter.stream(recording), strict=True):
        picture = frame.image.copy()
        for track in tracker.update(result).tracks:
            color = cv2.applyColorMap(np.array([[track.id * 67 % 256]], np.uint8), cv2.COLORMAP_HSV)[0, 0].tolist()
            cv2.rectangle(picture, (track.x, track.y, track.width, track.height), color, 4)
            cv2.putText(picture, str(track.id), (track.x + 6, track.y + 40), cv2.FONT_HERSHEY_SIMPLEX, 1.4, color, 4)
        tiles.append(cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % SHEET_SIDE**2)
    for number, sheet in enumerate(np.reshape(tiles, (-1, SHEET_SIDE, SHEET_SIDE, *tiles[0].shape))):
        write_image(out / f"classroom-{number}.png", np.vstack([np.hstack(list(row)) for row in sheet]))
    print(f"The classroom: {tracker.seen} identities, drawn in {out}")


def timed(name: str, segmenter: Segmenter, frames: Iterable[Frame]) -> tuple[Any, ...]:
    """The mean CPU time of each stage, run in turn as in a real loop. The tracker's includes finding the floor."""
    rows, cols = segmenter.geometry.input_shape if segmenter.geometry else (0, 0)
    tracker, times = Tracker(lines={"middle": ((cols / 2, 0), (cols / 2, rows))}), []
    for frame in frames:
        start = time.thread_time()
        result = segmenter.process(frame.image, frame.right, timestamp=frame.timestamp)
        between = time.thread_time()
        tracker.update(result)
        times.append((between - start, time.thread_time() - between))
    masks, tracks = 1e3 * np.mean(times, axis=0)
    return name, f"{cols}x{rows}", f"{masks:.2f}", f"{tracks:.2f}", f"{tracks / masks:.1%}"


def speed(data: Path | None) -> None:
    rows = []
    for name in "walking", "walking", "door-overhead", "crowd-oblique", "crowd":  # the first loads the kernels
        footage = scene(name)
        segmenter = Segmenter(backend="cpu", calibration=footage.calibration).fit_frames(footage.sample(FIT_FRAMES))
        rows.append(timed(name, segmenter, list(footage.frames())))
    if data:
        recording, segmenter = overhead_clip(data)
        rows.append(timed("the overhead clip", segmenter, list(recording)))
    print("CPU time for each stereo frame, on one thread")
    print_table(("Input", "Size", "Segmenter, ms", "Tracker, ms", "Added"), rows[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="*", default=[100, 101, 102], help="of the generated scenes")
    parser.add_argument("--fps", type=float, default=30, help="of the generated scenes")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--out", type=Path, default=Path("sheets"), help="for the classroom's pictures")
    arguments = parser.parse_args()
    stereofg.set_threads(1)
    cv2.setNumThreads(1)
    if arguments.seeds:
        generated(arguments.seeds, arguments.fps)
    if arguments.data:
        door(arguments.data)
        classroom(arguments.data, arguments.out)
    speed(arguments.data)


if __name__ == "__main__":
    main()
