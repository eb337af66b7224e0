"""All the tracks of one view, and the steps that a frame takes them through."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from stereofg.parameters.arrays import Array
from stereofg.result import WorkingFrame
from stereofg.tracking import association, filtering
from stereofg.tracking.identities import confirm
from stereofg.tracking.records import ENDED, MOST_CLUSTERS, MOST_TRACKS, TRACK
from stereofg.tracking.sampling import Sampler
from stereofg.tracking.viewpoint import View


class Roster:
    """The tracks fill the first slots of an array, and the rest are kept blank."""

    def __init__(self, view: View, sampler: Sampler) -> None:
        self.view, self._sampler = view, sampler
        self._slots, self._count = np.zeros(MOST_TRACKS, TRACK), 0
        self._rivals = np.zeros(MOST_TRACKS, association.RIVAL)
        self._lists = np.zeros((MOST_CLUSTERS, MOST_TRACKS + 1), np.int16)
        self._has_run = False

    @property
    def tracks(self) -> Array:
        return self._slots[: self._count]

    def update(self, working: WorkingFrame, elapsed: float, identities: int) -> int:
        """Takes and returns the number of identities that have been given out."""
        points, count = self.view.clusters(working)
        if not count and not self._count and self._has_run:
            return identities
        self._has_run = True  # so that kernels load at the first frame, and not when the first person comes
        filtering.predict(self.tracks, elapsed)
        clusters = self._sampler.summarised(points, count)
        owners = self._owners(clusters)
        self._count = filtering.start(self._slots, self._count, clusters, owners, self.view.metre)
        tracks = self.tracks
        association.share_points(points, clusters, owners, tracks, self._rivals, self._lists)
        sightings = self._sampler.summarised(points, len(tracks))
        filtering.correct(tracks, sightings, elapsed, self.view.metre)
        self.view.place(tracks, sightings, working)
        identities = confirm(tracks, identities, working.image.shape[2] == 1)
        if filtering.review(tracks, elapsed, self.view.floor is not None):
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
