"""Routes for many people, who come close enough to touch but never walk through each other."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import dist

import numpy as np
from numpy.random import Generator

from stereofg.parameters.arrays import Doubles
from stereofg.scenes.actors import Route

Stop = tuple[float, ...]  # (x, z), or (x, z, seconds to wait there)

_CLOSEST = 0.5  # metres between two people's middles
_SPEEDS = 0.8, 1.6  # metres a second
_STEP = 0.1  # seconds
_ATTEMPTS = 40


class Crowd:
    """Collects routes. People set off from `start` on, and the scene ends at `seconds`."""

    def __init__(self, rng: Generator, start: float, seconds: float) -> None:
        self.routes: list[Route] = []
        self._rng, self._start = rng, start
        self._times = np.arange(0, seconds, _STEP)
        self._places: list[Doubles] = []

    def add(self, paths: Callable[[], Sequence[Sequence[Stop]]]) -> None:
        """Add people who set off together, one on each of `paths()`, at a time at which they are in nobody's way."""
        for _ in range(_ATTEMPTS):
            speed = self._rng.uniform(*_SPEEDS)
            walks = [_waypoints(path, speed) for path in paths()]
            latest = self._times[-1] - max(walk[-1, 0] for walk in walks)
            start = self._rng.uniform(self._start, max(self._start, latest))
            routes = [Route([(start + time, x, z) for time, x, z in walk.tolist()]) for walk in walks]
            places = list(map(self._while_walking, routes))
            if not any((np.hypot(*(ours - theirs)) < _CLOSEST).any() for ours in places for theirs in self._places):
                self.routes += routes
                self._places += places
                return

    def _while_walking(self, route: Route) -> Doubles:
        """Before and after its walk a figure waits out of sight, where it is in nobody's way."""
        walking = (route.waypoints[0][0] <= self._times) & (self._times <= route.waypoints[-1][0])
        return np.where(walking, route.at(self._times)[:2], np.nan)


def _waypoints(path: Sequence[Stop], speed: float) -> Doubles:
    waypoints = [(0.0, *path[0][:2])]
    for before, (x, z, *wait) in pairwise(path):
        arrival = waypoints[-1][0] + dist(before[:2], (x, z)) / speed
        waypoints += [(arrival + seconds, x, z) for seconds in (0, *wait)]
    return np.array(waypoints)
