"""Which cluster is which track, and whose each point is. Costs are negative logarithms of likelihoods."""

import math
from typing import Any

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg.parameters.arrays import Array, Doubles
from stereofg.tracking.records import BANDS, LOST, TENTATIVE, record

_STRANGER_COST = 9.0  # of taking a cluster for someone new
_TENTATIVE_COST = 1.5  # so that a known track goes first
_CLUSTER_NOISE = 0.12  # metres by which a cluster may be off its person, who is often partly hidden

_WORST_COLOR = 8.0  # of one band
_FULL_BAND = 0.05  # square metres from which a band's color is known
_UNKNOWN_COLOR, _UNKNOWN_BANDS = 2.0, 0.5  # the cost where there is nothing to compare, and how much that weighs
_ALIKE = 1.5  # the cost below which two tracks cannot be told apart
_STATURE_NOISE = 0.08  # metres
_TALLER_COST, _SHORTER_COST = 3.0, 1.0  # someone looks shorter whenever their head is hidden

_REACH = 3.0  # standard deviations from a cluster within which a track competes for its points
_UNMATCHED_COST = 1.0  # of a point, for a track that has no cluster
_WORST_POINT_COLOR = 5.0
_PART = 0.25  # of an owner's area; a track that is never larger is a part of it, such as a bag

# What `share_points` works out once for each track.
RIVAL = record(place=("f4", 2), precision=("f4", 2), costs=("f4", BANDS), color_precision=("f4", BANDS))


@inlined
def color_cost(track: Any, sighting: Any) -> float:
    """The mean over the heights at which both have been seen."""
    total, weights = 0.0, 0.0
    for band in range(BANDS):
        weight = min(min(track.band_area[band], sighting.band_area[band]) / (_FULL_BAND * track.metre**2), 1)
        if weight > 0:
            distance = 0.0
            for channel in range(3):
                distance += (track.color[band, channel] - sighting.color[band, channel]) ** 2
            total += weight * min(distance / 2, _WORST_COLOR)
            weights += weight
    return (total + _UNKNOWN_COLOR * _UNKNOWN_BANDS) / (weights + _UNKNOWN_BANDS)


@inlined
def _match_cost(track: Any, sighting: Any) -> float:
    # Light changes from place to place, so the wrong color alone must not rule out a track that is in the right place.
    cost = _WORST_COLOR * math.log1p(color_cost(track, sighting) / _WORST_COLOR)
    cost += _TENTATIVE_COST * (track.status == TENTATIVE)
    least = (_CLUSTER_NOISE * track.metre) ** 2
    for axis in range(2):
        variance = track.covariance[axis, 0] + least + sighting.spread[axis] / 4
        cost += ((sighting.place[axis] - track.place[axis]) ** 2 / variance + math.log(variance / least)) / 2
    if track.stature > 0:
        excess = (sighting.top - track.stature) / _STATURE_NOISE
        cost += min(excess**2 / 2, _TALLER_COST if excess > 0 else _SHORTER_COST)
    return cost


@kernel
def match_costs(tracks: Array, clusters: Array, costs: Doubles) -> None:
    """What each pairing saves against a stranger, as a negative number, or else 0."""
    for row in range(len(tracks)):
        for col in range(len(clusters)):
            track = tracks[row]
            costs[row, col] = 0 if track.status >= LOST else min(_match_cost(track, clusters[col]) - _STRANGER_COST, 0)


@kernel
def share_points(points: Array, clusters: Array, owners: Array, tracks: Array, rivals: Array, lists: Array) -> None:
    """Relabel the points by track. Each goes to its cluster's owner, or to a track nearby that explains it better.

    So people who have merged on the floor, or in the picture, are still told apart by their colors and their heights.
    A row of `lists` is for one cluster: the number of tracks that compete for it, and then their indices.
    """
    for index in range(len(tracks)):
        _prepare(rivals[index], tracks[index], clusters, owners, index)
    for label in range(len(clusters)):
        count = 0
        for index in range(len(tracks)):
            track = tracks[index]
            competes = owners[label] >= 0 and _competes(track, tracks[owners[label]])
            if index == owners[label] or (competes and _within_reach(rivals[index], clusters[label])):
                count += 1
                lists[label, count] = index
        lists[label, 0] = count
    for point in points:
        if point.label < 0:
            continue
        label, least = point.label, np.float32(np.inf)
        point.label = owners[label]
        if lists[label, 0] > 1:
            for entry in range(1, lists[label, 0] + 1):
                index = lists[label, entry]
                cost = _point_cost(point, rivals[index], tracks[index])
                if cost < least:
                    point.label, least = index, cost


@inlined
def _competes(track: Any, owner: Any) -> bool:
    """A track without a cluster takes points only from one that differs from it, or two would share one body."""
    if track.unmatched == 0 or track.status >= LOST:
        return track.status < LOST
    if owner.status == TENTATIVE and track.status != TENTATIVE:
        return True
    return track.area > _PART * owner.area and color_cost(track, owner) > _ALIKE


@inlined
def _prepare(rival: Any, track: Any, clusters: Array, owners: Array, index: int) -> None:
    owned = -1
    for label in range(len(clusters)):
        owned = label if owners[label] == index else owned
    if owned >= 0:
        track.unmatched = 0
    cost = _TENTATIVE_COST * (track.status == TENTATIVE) + _UNMATCHED_COST * (owned < 0)
    for axis in range(2):
        place, variance = track.place[axis], track.covariance[axis, 0]
        if owned >= 0:
            gain = variance / (variance + (_CLUSTER_NOISE * track.metre) ** 2)
            place, variance = place + gain * (clusters[owned].place[axis] - place), (1 - gain) * variance
        variance += track.spread[axis]
        rival.place[axis], rival.precision[axis] = place, 0.5 / variance
        cost += math.log(variance) / 2
    for band in range(BANDS):
        known = track.band_area[band] > 0
        variance = track.color_variance[band] + 1
        rival.color_precision[band] = 0.5 / variance if known else 0
        rival.costs[band] = cost + (1.5 * math.log(variance) if known else _WORST_POINT_COLOR)


@inlined
def _within_reach(rival: Any, cluster: Any) -> bool:
    distance = 0.0
    for axis in range(2):
        variance = 0.5 / rival.precision[axis] + cluster.spread[axis]
        distance += (rival.place[axis] - cluster.place[axis]) ** 2 / variance
    return distance < _REACH**2


@inlined
def _point_cost(point: Any, rival: Any, track: Any) -> float:
    band, distance = point.band, np.float32(0)
    for channel in range(3):
        distance += (point.color[channel] - track.color[band, channel]) ** 2
    return (
        rival.costs[band]
        + min(distance * rival.color_precision[band], np.float32(_WORST_POINT_COLOR))
        + (point.x - rival.place[0]) ** 2 * rival.precision[0]
        + (point.y - rival.place[1]) ** 2 * rival.precision[1]
        + np.float32(_TALLER_COST) * (point.height > track.top + np.float32(_STATURE_NOISE))
    )
