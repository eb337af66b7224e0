"""One track through time: its Kalman filter, and what it has come to look like."""

import math
from typing import Any

from stereofg._jit.compiling import inlined, kernel
from stereofg.parameters.arrays import Array
from stereofg.tracking.records import BANDS, ENDED, HIDDEN, LOST, TENTATIVE, VISIBLE, apart

LONGEST_LOST = 4.0  # seconds

_ACCELERATION = 0.7  # its spectral density, in square metres a cubed second: people turn within a second
_FIRST_SPEED = 1.2  # metres a second
_BRAKING = 0.3  # seconds in which a lost track's velocity fades
_PLACE_NOISE = 0.05  # metres, for someone in full view
_GLIMPSE_NOISE = 2.0  # times their spread, for someone of whom nearly nothing shows
_GLIMPSE_TIME = 0.08  # seconds for which that error stays the same
_PERSON_AREA = 0.6  # square metres
_LEAST_SPREAD = 0.11  # metres
_LEAST_AREA = 0.025  # square metres that count as a sighting: a head
_LOOKS_MEMORY, _AREA_MEMORY = 1.0, 5.0  # seconds
_GRACE = 0.3  # seconds for which a track may be missed in plain view
_LONGEST_HIDDEN = 2.0  # and behind something
_SAME_PLACE, _LONGEST_DOUBLED = 0.18, 0.4  # metres and seconds: two people cannot stand in one place
_INSTANT = 1e-6  # seconds, so that 0 always means this very frame


@kernel
def predict(tracks: Array, elapsed: float) -> None:
    for track in tracks:
        track.age += elapsed
        track.unseen += max(elapsed, _INSTANT)
        track.unmatched += max(elapsed, _INSTANT)
        noise = _ACCELERATION * track.metre**2 * elapsed
        for axis in range(2):
            if track.status == LOST:
                track.velocity[axis] *= math.exp(-elapsed / _BRAKING)
            track.place[axis] += elapsed * track.velocity[axis]
            covariance = track.covariance[axis]
            covariance[0] += elapsed * (2 * covariance[1] + elapsed * covariance[2]) + noise * elapsed**2 / 3
            covariance[1] += elapsed * covariance[2] + noise * elapsed / 2
            covariance[2] += noise


@kernel
def start(tracks: Array, count: int, clusters: Array, owners: Array, metre: float) -> int:
    """Give each cluster without an owner a blank track after the first `count`. A `metre` of 0 comes from its size."""
    for label in range(len(clusters)):
        if owners[label] >= 0 or count == len(tracks):
            continue
        track, cluster = tracks[count], clusters[label]
        track.metre = metre if metre else math.sqrt(cluster.area / _PERSON_AREA)
        track.unseen = _INSTANT
        for axis in range(2):
            track.place[axis] = cluster.place[axis]
            track.covariance[axis, 0] = cluster.spread[axis] + (_LEAST_SPREAD * track.metre) ** 2
            track.covariance[axis, 2] = (_FIRST_SPEED * track.metre) ** 2
        _learn_looks(track, cluster, 1.0)
        owners[label] = count
        count += 1
    return count


@kernel
def correct(tracks: Array, sightings: Array, elapsed: float, metre: float) -> None:
    """Take in what each track's points show."""
    for index in range(len(tracks)):
        track, sighting = tracks[index], sightings[index]
        if sighting.area < _LEAST_AREA * track.metre**2:
            continue
        track.area = max(sighting.area, track.area * math.exp(-elapsed / _AREA_MEMORY))
        track.metre = metre if metre else math.sqrt(track.area / _PERSON_AREA)
        track.sightings += 1
        track.unseen = 0
        shown = sighting.area / track.area
        for axis in range(2):
            _correct_axis(track, axis, sighting.place[axis], shown, elapsed)
        for side in range(4):
            track.box[side] = sighting.box[side]
        rate = max(shown**2 * (1 - math.exp(-elapsed / _LOOKS_MEMORY)), shown / track.sightings)
        if track.unmatched == 0:
            _learn_looks(track, sighting, rate)


@inlined
def _correct_axis(track: Any, axis: int, place: float, shown: float, elapsed: float) -> None:
    """The less of someone shows, the further its middle may be from theirs."""
    covariance = track.covariance[axis]
    repeats = max(_GLIMPSE_TIME / max(elapsed, _INSTANT), 1)
    noise = (_PLACE_NOISE * track.metre) ** 2 + repeats * (_GLIMPSE_NOISE * (1 - shown)) ** 2 * track.spread[axis]
    place_gain, velocity_gain = covariance[0] / (covariance[0] + noise), covariance[1] / (covariance[0] + noise)
    innovation = place - track.place[axis]
    track.place[axis] += place_gain * innovation
    track.velocity[axis] += velocity_gain * innovation
    covariance[2] -= velocity_gain * covariance[1]
    covariance[1] *= 1 - place_gain
    covariance[0] *= 1 - place_gain


@inlined
def _learn_looks(track: Any, sighting: Any, rate: float) -> None:
    track.top = max(track.top + rate * (sighting.top - track.top), track.stature)
    for axis in range(2):
        spread = max(sighting.spread[axis], (_LEAST_SPREAD * track.metre) ** 2)
        track.spread[axis] += rate * (spread - track.spread[axis])
    for band in range(BANDS):
        added = rate * sighting.band_area[band]
        if added > 0:
            track.band_area[band] += added - rate * track.band_area[band]
            share = added / track.band_area[band]
            track.color_variance[band] += share * (sighting.color_variance[band] - track.color_variance[band])
            for channel in range(3):
                track.color[band, channel] += share * (sighting.color[band, channel] - track.color[band, channel])


@kernel
def review(tracks: Array, elapsed: float, on_floor: bool) -> int:
    """Settle what has become of each track, and count those that have ended."""
    ended = 0
    for track in tracks:
        track.doubled = max(track.doubled + (elapsed if on_floor and _is_doubled(track, tracks) else -elapsed), 0)
        if track.status in (TENTATIVE, ENDED):
            track.status = ENDED if track.unseen > 0 else track.status
        elif track.unseen == 0:
            track.status = LOST if track.doubled > _LONGEST_DOUBLED else VISIBLE
        elif track.status != LOST and track.unseen < (_LONGEST_HIDDEN if track.covered else _GRACE):
            track.status = HIDDEN
        else:
            track.status = LOST if track.unseen < LONGEST_LOST else ENDED
        ended += track.status == ENDED
    return ended


@inlined
def _is_doubled(track: Any, tracks: Array) -> bool:
    """Whether a track lives on the points of another, in that one's very place."""
    doubled = False
    if track.unseen == 0 and track.unmatched > 0:
        for other in tracks:
            doubled |= other.status == VISIBLE and other.unmatched == 0 and apart(track, other) < _SAME_PLACE
    return doubled
