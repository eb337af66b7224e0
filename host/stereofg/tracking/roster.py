"""All the tracks of one view: their births, their identities and their ends."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from stereofg._jit.compiling import inlined, kernel
from stereofg.parameters.arrays import Array
from stereofg.result import WorkingFrame
from stereofg.tracking import association, filtering
from stereofg.tracking.association import color_cost
from stereofg.tracking.picture_view import PictureView
from stereofg.tracking.plan_view import PlanView
from stereofg.tracking.records import ENDED, HIDDEN, LOST, MOST_CLUSTERS, MOST_TRACKS, TENTATIVE, TRACK, VISIBLE
from stereofg.tracking.sampling import Sampler

_PROBATION = 0.09  # seconds for which something new must be seen
_LEAST_AREA = 0.1  # square metres that it must show: more than an arm
_LEAST_TOP = 0.5  # metres that it must reach
_RETURN_COST = 5.0  # below which it is someone who was lost
_RETURN_PLACE, _RETURN_SPEED = 0.25, 0.5  # metres, and metres a second, by which such a one may be off
_MISSING, _PATIENCE, _RETURN_COLOR = 0.2, 0.6, 2.0
_STATURE_NOISE = 0.04  # metres


class Roster:
    def __init__(self, view: PlanView | PictureView, sampler: Sampler) -> None:
        self.view, self._sampler = view, sampler
        self._slots, self._count = np.zeros(MOST_TRACKS, TRACK), 0
        self._rivals = np.zeros(MOST_TRACKS, association.RIVAL)
        self._lists = np.zeros((MOST_CLUSTERS, MOST_TRACKS + 1), np.int16)

    @property
    def tracks(self) -> Array:
        return self._slots[: self._count]

    def update(self, working: WorkingFrame, elapsed: float, identities: int) -> int:
        """Takes and returns the number of identities that have been given out."""
        points, count = self.view.clusters(working)
        if not count and not self._count:
            return identities
        filtering.predict(self.tracks, elapsed)
        clusters = self._sampler.summarised(points, count)
        owners = self._owners(clusters)
        self._count = filtering.start(self._slots, self._count, clusters, owners, self.view.metre)
        tracks = self.tracks
        association.share_points(points, clusters, owners, tracks, self._rivals, self._lists)
        sightings = self._sampler.summarised(points, len(tracks))
        filtering.correct(tracks, sightings, elapsed, self.view.metre)
        self.view.place(tracks, sightings, working)
        identities = _confirm(tracks, identities)
        if filtering.review(tracks):
            self._drop_ended()
        return identities

    def _owners(self, clusters: Array) -> Array:
        """The track of each cluster, or -1."""
        costs, owners = np.empty((self._count, len(clusters))), np.full(len(clusters), -1)
        association.match_costs(self.tracks, clusters, costs)
        rows, cols = linear_sum_assignment(costs)
        owners[cols] = np.where(costs[rows, cols] < 0, rows, -1)
        return owners

    def _drop_ended(self) -> None:
        rows = self._slots.view(np.uint8).reshape(MOST_TRACKS, -1)  # records are slow to copy field by field
        kept = rows[: self._count][self.tracks["status"] != ENDED]
        rows[: len(kept)], rows[len(kept) : self._count] = kept, 0
        self._count = len(kept)


@kernel
def _confirm(tracks: Array, identities: int) -> int:
    """Give an identity to each tentative track that has earned one, and return how many have now been given out."""
    for track in tracks:
        lasting = track.status == TENTATIVE and track.unseen == 0 and track.age >= _PROBATION
        if not lasting or track.area < _LEAST_AREA * track.metre**2 or track.top < _LEAST_TOP:
            continue
        best, least, may_be_known = 0, np.inf, False
        for index in range(len(tracks)):
            old = tracks[index]
            if old.status != TENTATIVE and old.status != ENDED and old.unmatched > _MISSING:
                reach = (_RETURN_PLACE + _RETURN_SPEED * old.unmatched) * old.metre
                distance = ((track.place[0] - old.place[0]) ** 2 + (track.place[1] - old.place[1]) ** 2) / reach**2
                may_be_known |= distance < 4 and track.area < old.area / 2
                cost = distance / 2 + _looks_cost(old, track)
                if cost < least:
                    best, least = index, cost
        if least < _RETURN_COST:
            old = tracks[best]
            track.id, track.status, old.status = old.id, VISIBLE, ENDED
            track.area = max(track.area, old.area)
            for place in range(len(track.statures)):
                track.statures[place] += old.statures[place]
        elif not may_be_known or track.age > _PATIENCE:
            identities += 1
            track.id, track.status = identities, VISIBLE
    return identities


@inlined
def _looks_cost(old: Any, new: Any) -> float:
    cost = _RETURN_COLOR * color_cost(old, new)
    if old.stature > 0 and new.stature > 0:
        cost += min(((new.stature - old.stature) / _STATURE_NOISE) ** 2 / 2, 2.0)
    return cost
