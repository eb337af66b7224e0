"""From masks to people: the floor, tracks, lines and zones, and point clouds."""

from stereofg.tracking.cloud import foreground_cloud
from stereofg.tracking.counting import Crossing
from stereofg.tracking.floor import Floor
from stereofg.tracking.tracker import Track, Tracker, TrackerState

__all__ = ["Crossing", "Floor", "Track", "Tracker", "TrackerState", "foreground_cloud"]
