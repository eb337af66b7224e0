"""When a tentative track becomes someone, and whether that is someone who was missing."""

import math
from typing import Any

from stereofg._jit.compiling import inlined, kernel
from stereofg.parameters.arrays import Array
from stereofg.tracking.association import color_cost
from stereofg.tracking.records import ENDED, TENTATIVE, VISIBLE, apart

# What a new track needs.
_PROBATION = 0.09  # seconds in sight
_LEAST_AREA = 0.1  # square metres: more than an arm. From straight above, half of that is a head and shoulders
_LEAST_TOP = 0.5  # metres
_LARGEST_PART, _BULKY = 0.22, 1.3  # square metres: less than half a person, and more than any
_ARMS_REACH = 0.6  # metres

# Taking it for someone who was missing. Costs are as in `association`.
_MISSING = 0.2  # seconds without a cluster
_RETURN_PLACE, _RETURN_SPEED = 0.25, 0.5  # metres, and metres a second, by which they may be off
_MOST_RETURN_COST = 5.0
_ABSENCE_COST, _GREY_ABSENCE_COST = 1.0, 4.0  # of a second or more: in grey, most strangers look alike
_COLOR_WEIGHT = 2.0
_STATURE_NOISE, _WORST_STATURE = 0.04, 2.0  # metres, and the most that it may cost
_PATIENCE = 0.3  # seconds to wait for a better look, while little shows of it and someone is missing nearby


@kernel
def confirm(tracks: Array, identities: int, grey: bool) -> int:
    """Give an identity to each tentative track that has earned one, and return how many there have now been."""
    for track in tracks:
        lasting = track.status == TENTATIVE and track.unseen == 0 and track.age >= _PROBATION
        least_area = _LEAST_AREA * (1 - track.from_above / 2) * track.metre**2
        if not lasting or track.area < least_area or track.top < _LEAST_TOP:
            continue
        best, may_be_known = _likest_missing(track, tracks, _GREY_ABSENCE_COST if grey else _ABSENCE_COST)
        if best >= 0:
            old = tracks[best]
            track.id, track.status, old.status = old.id, VISIBLE, ENDED
            track.area, track.stature = max(track.area, old.area), track.stature if track.stature else old.stature
        elif (track.age > _PATIENCE or not may_be_known) and not _may_be_a_part(track, tracks):
            identities += 1
            track.id, track.status = identities, VISIBLE
    return identities


@inlined
def _likest_missing(track: Any, tracks: Array, absence_cost: float) -> tuple[int, bool]:
    """The index of the missing track that this one continues, or -1; and whether a better look may yet find one."""
    best, least, may_be_known = -1, _MOST_RETURN_COST, False
    for index in range(len(tracks)):
        old = tracks[index]
        if old.status == TENTATIVE or old.status == ENDED or old.unmatched < _MISSING:
            continue
        deviations = apart(track, old) / ((_RETURN_PLACE + _RETURN_SPEED * old.unmatched) * old.metre)
        may_be_known |= deviations < 2 and track.area < old.area / 2
        cost = deviations**2 / 2 + _COLOR_WEIGHT * color_cost(old, track) + absence_cost * min(old.unmatched, 1)
        if old.stature > 0 and track.stature > 0:
            cost += min(((track.stature - old.stature) / _STATURE_NOISE) ** 2 / 2, _WORST_STATURE)
        if cost < least:
            best, least = index, cost
    return best, may_be_known


@inlined
def _may_be_a_part(track: Any, tracks: Array) -> bool:
    """Whether a small track is beside a bulky object, or shows no head and is within arm's reach of someone."""
    part = False
    for other in tracks:
        if other.status <= VISIBLE and other.area > _BULKY * other.metre**2:
            part |= apart(track, other) < math.sqrt(other.area)
        elif other.status == VISIBLE and track.stature == 0:
            part |= apart(track, other) < _ARMS_REACH * track.metre
    return part and track.area < _LARGEST_PART * track.metre**2
