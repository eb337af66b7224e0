"""Scoring a tracker against the true people of a generated scene, with the measures of the MOT challenge."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from math import dist
from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from stereofg.parameters.arrays import Doubles
from stereofg.scenes.footage import Person, Shot
from stereofg.scenes.stage import Scene
from stereofg.tracking import Track, TrackerState

_LEAST_OVERLAP = 0.5  # intersection over union, for a track to be on a person
_IN_SIGHT = 0.12  # square metres that must show of someone for them to be missed: a head and a shoulder
_SAME_PLACE = 0.5  # metres within which a track is on someone who does not show enough
_SAME_TIME = 0.5  # seconds between a true crossing and its count


class Seen(NamedTuple):
    """A true person, and how they show in one frame."""

    person: Person
    box: tuple[int, int, int, int]  # around what is visible
    in_sight: bool


@dataclass
class TrackScores:
    """Counts, which can be added over scenes."""

    people: int = 0  # summed over the frames, like the next two
    tracks: int = 0
    identified: int = 0  # tracks that are on the one person whom their identity is best matched with
    switches: int = 0
    crossings: int = 0
    counted: int = 0
    false_crossings: int = 0
    place_errors: list[float] = field(default_factory=list)  # metres, for each frame of each person
    stature_errors: list[float] = field(default_factory=list)  # metres, for each person when last seen

    @property
    def idf1(self) -> float:
        return 2 * self.identified / max(1, self.people + self.tracks)

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))


def people_seen(scene: Scene, shot: Shot) -> list[Seen]:
    assert shot.identities is not None
    areas = np.bincount(
        shot.identities.ravel(), (scene.rig.baseline / shot.disparity.ravel()) ** 2, len(scene.actors) + 1
    )
    return [
        Seen(person, cv2.boundingRect((shot.identities == person.id).view(np.uint8)), areas[person.id] >= _IN_SIGHT)
        for person in shot.people
    ]


def score_tracks(scene: Scene, frames: Iterable[tuple[Sequence[Seen], TrackerState]]) -> TrackScores:
    """`frames` has an entry for each of the scene's frames. Those before `scene.scored_from` are left out."""
    scores = TrackScores()
    together: Counter[tuple[int, int]] = Counter()
    partners: dict[int, int] = {}
    statures: dict[int, float] = {}
    counts = []
    for index, (truth, state) in enumerate(frames):
        counts += [(index / scene.fps, crossing.direction) for crossing in state.crossings]
        if index < scene.scored_from:
            continue
        people, tracks = [seen for seen in truth if seen.in_sight], state.tracks
        overlaps = _overlaps(people, tracks)
        together.update((people[row].person.id, tracks[col].id) for row, col in np.argwhere(overlaps >= _LEAST_OVERLAP))
        pairs = _paired(overlaps, [partners.get(seen.person.id) for seen in people], tracks)
        for row, col in pairs:
            person, track = people[row].person, tracks[col]
            scores.switches += partners.get(person.id, track.id) != track.id
            partners[person.id] = track.id
            if track.position is not None:
                scores.place_errors.append(dist(track.position, person.position))
            if track.stature is not None:
                statures[person.id] = track.stature - person.stature
        unpaired = [track for col, track in enumerate(tracks) if not (overlaps[:, col] >= _LEAST_OVERLAP).any()]
        scores.people += len(people)
        scores.tracks += len(tracks) - _excused(unpaired, [seen for seen in truth if not seen.in_sight])
    scores.identified = _best_total(together)
    scores.stature_errors = list(statures.values())
    _score_crossings(scene, counts, scores)
    return scores


def _overlaps(people: Sequence[Seen], tracks: Sequence[Track]) -> Doubles:
    ours = np.reshape([seen.box for seen in people], (-1, 1, 4))
    theirs = np.reshape([(track.x, track.y, track.width, track.height) for track in tracks], (1, -1, 4))
    ends = np.minimum(ours[..., :2] + ours[..., 2:], theirs[..., :2] + theirs[..., 2:])
    common = np.maximum(ends - np.maximum(ours[..., :2], theirs[..., :2]), 0).prod(axis=2)
    return common / np.maximum(ours[..., 2:].prod(axis=2) + theirs[..., 2:].prod(axis=2) - common, 1)


def _paired(overlaps: Doubles, partners: list[int | None], tracks: Sequence[Track]) -> list[tuple[int, int]]:
    """Each person keeps the track that they had, for as long as it is on them."""
    kept = np.reshape([partner == track.id for partner in partners for track in tracks], overlaps.shape)
    gains = np.where(overlaps >= _LEAST_OVERLAP, overlaps + kept, 0)
    return [(row, col) for row, col in zip(*linear_sum_assignment(-gains), strict=True) if gains[row, col]]


def _excused(tracks: Sequence[Track], hidden: Sequence[Seen]) -> int:
    """How many of these tracks are each on one of the people who show too little to be scored."""
    near = [
        [t.position is not None and dist(t.position, s.person.position) < _SAME_PLACE for t in tracks] for s in hidden
    ]
    on = np.reshape(near, (len(hidden), len(tracks))).astype(bool) | (_overlaps(hidden, tracks) >= _LEAST_OVERLAP)
    return int(on[linear_sum_assignment(on, maximize=True)].sum())


def _best_total(together: Counter[tuple[int, int]]) -> int:
    table = np.zeros(np.max([(0, 0), *together], axis=0) + 1, int)
    for pair, count in together.items():
        table[pair] = count
    return int(table[linear_sum_assignment(table, maximize=True)].sum())


def _score_crossings(scene: Scene, counts: list[tuple[float, int]], scores: TrackScores) -> None:
    """A count is right if it has a true crossing to itself, in the same direction and at nearly the same time."""
    starts, ends, _, directions = np.reshape(scene.passages(), (-1, 4)).T
    times, ways = np.reshape(counts, (-1, 2)).T
    gaps = np.maximum(np.maximum(starts[:, None] - times, times - ends[:, None]), 0)
    fits = (gaps <= _SAME_TIME) & (directions[:, None] == ways)
    rows, cols = linear_sum_assignment(np.where(fits, gaps, 1000 * _SAME_TIME))
    hits = fits[rows, cols]
    # Whoever crosses in the last moments may be counted after the end.
    true, found = ((scene.settled <= each) & (each < scene.seconds - _SAME_TIME) for each in (ends, times))
    scores.crossings, scores.counted = int(true.sum()), int(true[rows[hits]].sum())
    scores.false_crossings = int(found.sum() - found[cols[hits]].sum())
