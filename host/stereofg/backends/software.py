"""The two back ends that run on the host: `golden` and `cpu`."""

from collections import deque
from concurrent.futures import Future
from importlib import import_module

from stereofg._jit.threads import in_background, thread_count
from stereofg.backends.interface import Backend, Reply, Request


class SoftwareBackend(Backend):
    """Computes requests with the functions of the subpackage `name`.

    A lone request is computed when it is collected. One that waits behind it is then started on another thread, so
    that it overlaps with whatever the caller does with the reply.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.capacity = min(thread_count(), 2)
        self._pending: deque[Request | Future[Reply]] = deque()

    def submit(self, request: Request) -> None:
        self._pending.append(request)

    def collect(self) -> Reply:
        oldest = self._pending.popleft()
        reply = self._answer(oldest) if isinstance(oldest, Request) else oldest.result()
        if self._pending and isinstance(self._pending[0], Request):
            self._pending[0] = in_background(self._answer, self._pending[0])
        return reply

    def close(self) -> None:
        self._pending.clear()

    def _answer(self, request: Request) -> Reply:
        disparity = descriptors = None
        if request.stereo is not None:
            stereo = import_module(f"stereofg.backends.{self.name}.stereo")
            disparity = stereo.match(request.left, request.right, request.stereo)
        if request.similarity is not None:
            similarity = import_module(f"stereofg.backends.{self.name}.similarity")
            descriptors = similarity.describe(request.left, request.similarity)
        return Reply(disparity, descriptors)
