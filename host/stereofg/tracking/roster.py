"""All the tracks of one view: their births, their identities and their ends."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment

from stereofg._jit.compiling import kernel
from stereofg.parameters.arrays import Array
from stereofg.result import WorkingFrame
from stereofg.tracking import association, filtering
from stereofg.tracking.association import color_cost
from stereofg.tracking.picture_view import PictureView
from stereofg.tracking.plan_view import PlanView
from stereofg.tracking.records import ENDED, HIDDEN, LOST, MOST_CLUSTERS, MOST_TRACKS, TENTATIVE, TRACK, VISIBLE
from stereofg.tracking.sampling import Sampler

_PROBATION = 0.15  # seconds for which something new must be seen
_LEAST_AREA = 0.1  # square metres that it must show: more than an arm
_LEAST_TOP = 0.5  # metres that it must reach
_RETURN_COST = 5.0  # below which it is someone who was lost
_RETURN_PLACE, _RETURN_SPEED = 0.25, 0.5  # metres, and metres a second, by which such a one may be off
_STATURE_NOISE = 0.04  # metres


class Roster:
    def __init__(self, view: PlanView | PictureView, sampler: Sampler, new_identity: Callable[[], int]) -> None:
        self.view, self._sampler, self._new_identity = view, sampler, new_identity
        self._slots, self._count = np.zeros(MOST_TRACKS, TRACK), 0
        self._rivals = np.zeros(MOST_TRACKS, association.RIVAL)
        self._lists = np.zeros((MOST_CLUSTERS, MOST_TRACKS + 1), np.int16)

    @property
    def tracks(self) -> Array:
        return self._slots[: self._count]

    def update(self, working: WorkingFrame, elapsed: float) -> None:
        points, count = self.view.clusters(working)
        if not count and not self._count:
            return
        filtering.predict(self.tracks, elapsed)
        clusters = self._sampler.summarised(points, count)
        owners = self._owners(clusters)
        self._count = filtering.start(self._slots, self._count, clusters, owners, self.view.metre)
        tracks = self.tracks
        association.share_points(points, clusters, owners, tracks, self._rivals, self._lists)
        sightings = self._sampler.summarised(points, len(tracks))
        filtering.correct(tracks, sightings, elapsed, self.view.metre)
        self.view.place(tracks, sightings, working)
        while (index := _next_to_confirm(tracks)) >= 0:
            self._confirm(index)
        if filtering.review(tracks):
            self._drop_ended()

    def _owners(self, clusters: Array) -> Array:
        """The track of each cluster, or -1."""
        costs, owners = np.empty((self._count, len(clusters))), np.full(len(clusters), -1)
        association.match_costs(self.tracks, clusters, costs)
        rows, cols = linear_sum_assignment(costs)
        owners[cols] = np.where(costs[rows, cols] < 0, rows, -1)
        return owners

    def _confirm(self, index: int) -> None:
        tracks, before = self.tracks, _returning(self.tracks, index)
        tracks["status"][index] = VISIBLE
        if before < 0:
            tracks["id"][index] = self._new_identity()
        else:
            tracks["id"][index], tracks["status"][before] = tracks["id"][before], ENDED
            tracks["statures"][index] += tracks["statures"][before]

    def _drop_ended(self) -> None:
        rows = self._slots.view(np.uint8).reshape(MOST_TRACKS, -1)  # records are slow to copy field by field
        kept = rows[: self._count][self.tracks["status"] != ENDED]
        rows[: len(kept)], rows[len(kept) : self._count] = kept, 0
        self._count = len(kept)


@kernel
def _next_to_confirm(tracks: Array) -> int:
    for index in range(len(tracks)):
        track = tracks[index]
        lasting = track.status == TENTATIVE and track.unseen == 0 and track.age >= _PROBATION
        if lasting and track.area >= _LEAST_AREA * track.metre**2 and track.top >= _LEAST_TOP:
            return index
    return -1


@kernel
def _returning(tracks: Array, index: int) -> int:
    """The missing track that a new one is most like, or -1."""
    new, best, least = tracks[index], -1, _RETURN_COST
    for other in range(len(tracks)):
        old = tracks[other]
        if (old.status != LOST and old.status != HIDDEN) or old.unseen == 0:
            continue
        reach = (_RETURN_PLACE + _RETURN_SPEED * old.unseen) * old.metre
        cost = 2 * color_cost(old, new)
        cost += ((new.place[0] - old.place[0]) ** 2 + (new.place[1] - old.place[1]) ** 2) / reach**2 / 2
        if old.stature > 0 and new.stature > 0:
            cost += min(((new.stature - old.stature) / _STATURE_NOISE) ** 2 / 2, 2.0)
        if cost < least:
            best, least = other, cost
    return best
