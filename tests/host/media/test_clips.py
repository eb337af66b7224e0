import json

import numpy as np
import pytest

from stereofg.media import Recording
from stereofg.media.clips import ClipFolder


def film(folder, activity, margin=0.3, min_duration=0.2, start=0, **rules):
    """Ten frames a second, each as bright as its number, and active where `activity` has a #."""
    with ClipFolder(folder, 10, margin, min_duration, **rules) as clips:
        for index, mark in enumerate(activity, start):
            clips.write(index, index / 10, np.full((16, 16), 5 * index, np.uint8), active=mark == "#")
    return [json.loads(line) for line in (folder / "clips.jsonl").read_text().splitlines()]


def frames_of(path):
    return [round(frame.image.mean() / 5) for frame in Recording(path)]


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("activity", "margin", "stretches"),
    [
        (".....##..#......", 0.3, [(2, 12)]),
        ("##.....##", 0.3, [(0, 4), (4, 8)]),
        ("....#.....##....", 0.3, [(7, 14)]),
        ("..###.##", 0, [(2, 4), (6, 7)]),
        ("....", 0.3, []),
    ],
    ids=["a pause", "both ends", "too short", "no margin", "nothing"],
)
def test_each_stretch_has_its_margins(tmp_path, in_place, activity, margin, stretches):
    listed = film(tmp_path, activity, margin, in_place=in_place)
    assert [(clip["frame"], clip["last_frame"]) for clip in listed] == stretches
    assert sorted(path.name for path in tmp_path.iterdir()) == [*(clip["file"] for clip in listed), "clips.jsonl"]
    for clip, (first, last) in zip(listed, stretches, strict=True):
        assert frames_of(tmp_path / clip["file"]) == list(range(first, last + 1))
        times = first, last, activity.index("#", first), activity.rindex("#", 0, last + 1)
        assert [10 * clip[key] for key in ("start", "end", "active_from", "active_until")] == pytest.approx(times)


def test_a_restart_adds_clips_and_overwrite_removes_them_even_if_it_finds_none(tmp_path):
    film(tmp_path, "##..", in_place=True)
    with ClipFolder(tmp_path, 10, 1, 1, in_place=True) as clips:
        assert clips.next_index() == 4
    assert len(film(tmp_path, "##", start=4, in_place=True)) == 2
    assert film(tmp_path, "..", overwrite=True) == []
    assert [path.name for path in tmp_path.iterdir()] == ["clips.jsonl"]


def test_an_interrupt_keeps_the_clip_in_hand(tmp_path):
    with pytest.raises(KeyboardInterrupt), ClipFolder(tmp_path, 10, 1, 0) as clips:
        clips.write(0, 0, np.zeros((16, 16), np.uint8), active=True)
        raise KeyboardInterrupt
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clip000000-000000.mp4", "clips.jsonl"]
