"""The foreground alone, as the content of a file."""

from stereofg.parameters.arrays import Bytes, Floats


def cloud_ply(points: Floats, colors: Bytes) -> bytes:
    """A binary PLY of (n, 3) points with their RGB colors."""
    from trimesh import PointCloud  # only here: it is slow to load

    return PointCloud(points, colors).export(file_type="ply")
