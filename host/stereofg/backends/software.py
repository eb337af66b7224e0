"""The two back ends that run on the host: `golden` and `cpu`."""

from collections import deque
from importlib import import_module

from stereofg.backends.interface import Backend, Reply, Request


class SoftwareBackend(Backend):
    """Computes a request when it is collected, with the functions of the subpackage `name`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._pending: deque[Request] = deque()

    def submit(self, request: Request) -> None:
        self._pending.append(request)

    def collect(self) -> Reply:
        request = self._pending.popleft()
        disparity = descriptors = None
        if request.stereo is not None:
            stereo = import_module(f"stereofg.backends.{self.name}.stereo")
            disparity = stereo.match(request.left, request.right, request.stereo)
        if request.similarity is not None:
            similarity = import_module(f"stereofg.backends.{self.name}.similarity")
            descriptors = similarity.describe(request.left, request.similarity)
        return Reply(disparity, descriptors)

    def close(self) -> None:
        self._pending.clear()
