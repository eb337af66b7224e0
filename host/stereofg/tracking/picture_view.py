"""The foreground as blobs in the picture, for when there is no floor. Each is taken to be the size of a person."""

import cv2
import numpy as np

from stereofg._jit.compiling import kernel
from stereofg.parameters.arrays import Array, Bytes, Floats
from stereofg.result import WorkingFrame
from stereofg.tracking.records import MOST_CLUSTERS
from stereofg.tracking.sampling import Sampler, is_set, store_foot, store_pixel

_STATURE = 1.75  # metres that a blob's height stands for
_LEAST_SAMPLES = 5
_GAP = np.ones((3, 1), np.uint8)  # a body often breaks at the neck or the belt


class PictureView:
    """Finds clusters of points in the picture itself."""

    metre: float = 0.0  # each track has its own, from its size
    floor = None

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._usable = sampler.usable[sampler.grid].astype(np.uint8)

    def clusters(self, working: WorkingFrame) -> tuple[Array, int]:
        """The foreground's points, labelled by cluster, and how many clusters there are."""
        sampler, mask = self._sampler, working.mask[self._sampler.grid] & self._usable
        if not mask.any():
            return sampler.points[:0], 0
        _, labels, stats, _ = cv2.connectedComponentsWithStats(cv2.dilate(mask, _GAP))
        largest = 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:MOST_CLUSTERS]
        undilated = stats[largest, cv2.CC_STAT_AREA] - 2 * stats[largest, cv2.CC_STAT_WIDTH]
        kept = largest[undilated >= _LEAST_SAMPLES]
        clusters = np.full(len(stats), -1)
        clusters[kept] = np.arange(len(kept))
        count = _gather(mask, labels, stats, clusters, working.image, sampler.step, sampler.points)
        return sampler.points[:count], len(kept)

    def place(self, tracks: Array, sightings: Array, working: WorkingFrame) -> None:
        _find_in_picture(tracks, working.mask, self._sampler.to_input, self._sampler.scale)


@kernel
def _gather(mask: Bytes, labels: Array, stats: Array, clusters: Array, image: Bytes, step: int, points: Array) -> int:
    count = 0
    for row in range(mask.shape[0]):
        for col in range(mask.shape[1]):
            label = labels[row, col]
            if mask[row, col] and clusters[label] >= 0:
                point, top, height = points[count], stats[label, cv2.CC_STAT_TOP], stats[label, cv2.CC_STAT_HEIGHT]
                point.x, point.y = col * step + step // 2, row * step + step // 2
                point.height, point.area = _STATURE * (top + height - row - 0.5) / height, step * step
                point.label = clusters[label]
                store_pixel(point, image, int(point.y), int(point.x))
                count += 1
    return count


@kernel
def _find_in_picture(tracks: Array, mask: Bytes, to_input: Floats, scale: float) -> None:
    for track in tracks:
        if track.unseen == 0:
            drop = scale * track.box[3] - 1 - track.place[1]
            track.drop += (drop - track.drop) / min(track.sightings, 8)
        store_foot(track, track.place[0], track.place[1] + track.drop, to_input)
        track.foot_steps[0, 0] = track.foot_steps[1, 1] = track.metre / scale
        track.covered = is_set(mask, track.place[0], track.place[1])
