"""The foreground alone, as the content of a file."""

import cv2
import numpy as np

from stereofg.media.pixels import with_channels
from stereofg.parameters.arrays import Bytes, Floats


def cutout_png(image: Bytes, alpha: Bytes) -> bytes:
    """An RGBA picture. What is wholly transparent is black, so that no background travels hidden in the file."""
    cutout = np.dstack([with_channels(image, color=True), alpha])
    return cv2.imencode(".png", cv2.copyTo(cutout, alpha))[1].tobytes()


def cloud_ply(points: Floats, colors: Bytes) -> bytes:
    """A binary PLY of (n, 3) points with their RGB colors."""
    from trimesh import PointCloud  # only here: it is slow to load

    return PointCloud(points, colors).export(file_type="ply")
