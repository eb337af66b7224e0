"""The records that the tracker's kernels share.

Places are on a plane: in metres on the floor for a plan view, or in working pixels for one camera.
"""

import math
from typing import Any

import numpy as np

from stereofg._jit.compiling import inlined

BANDS = 8  # slices by height, each with its own color
BAND_HEIGHT = 0.25  # metres
STATURE_BINS = 300  # of a centimetre each
MOST_CLUSTERS = 128
MOST_TRACKS = 192

# A track is tentative until it has been seen for a while. It is hidden while something covers its place. It is lost
# once its place is seen to be empty, or is out of sight; someone who then appears nearby may take its identity.
TENTATIVE, VISIBLE, HIDDEN, LOST, ENDED = range(5)


def record(**fields: object) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


# One sample of foreground.
POINT = record(
    x="f4",
    y="f4",
    height="f4",  # metres
    area="f4",  # square metres, facing the camera
    color=("f4", 3),  # see `sampling.store_pixel`
    band="i2",
    col="i2",  # in the working frame
    row="i2",
    label="i2",  # its cluster, and later its track
)

# A summary of the points that have one label.
SIGHTING = record(
    area="f4",
    weight="f4",
    place=("f4", 2),
    spread=("f4", 2),  # the variance of the points' places
    top="f4",  # the height of the highest point
    top_pixel=("i4", 2),
    box=("f4", 4),  # left, top, right and bottom, in input pixels
    band_area=("f4", BANDS),
    color=("f4", (BANDS, 3)),
    color_variance=("f4", BANDS),
)

TRACK = record(
    id="i8",  # 0 while tentative
    status="i4",
    sightings="i4",
    age="f4",  # seconds
    unseen="f4",  # seconds since the last sighting
    unmatched="f4",  # and since it last owned a cluster
    doubled="f4",  # seconds for which it has stood in the very place of another
    from_above="f4",  # 0 if the camera sees it from the side, and 1 from straight above
    covered="?",  # whether there is foreground at its place in the picture
    # A Kalman filter of constant velocity for each axis.
    place=("f4", 2),
    velocity=("f4", 2),
    covariance=("f4", (2, 3)),  # place with place, place with velocity, and velocity with velocity
    # What it usually looks like.
    metre="f4",  # in units of the plane
    area="f4",
    spread=("f4", 2),
    top="f4",
    band_area=("f4", BANDS),
    color=("f4", (BANDS, 3)),
    color_variance=("f4", BANDS),
    statures=("f4", STATURE_BINS),  # a histogram
    stature="f4",  # its median, or 0
    drop="f4",  # for one camera, working pixels from its place down to its foot
    # In input pixels.
    box=("f4", 4),
    foot=("f4", 2),
    first_foot=("f4", 2),
    foot_steps=("f4", (2, 2)),  # how far the foot moves for a metre along each axis
)


@inlined
def apart(one: Any, other: Any) -> float:
    return math.hypot(one.place[0] - other.place[0], one.place[1] - other.place[1])
