"""A board, with the CPU behind it."""

import logging
from collections import deque

from stereofg.backends.interface import Backend, Reply, Request
from stereofg.backends.software import SoftwareBackend
from stereofg.errors import DeviceError

log = logging.getLogger(__name__)


class FailoverBackend(Backend):
    """Uses `board` until it fails, then computes every unanswered request, and all later ones, in software."""

    def __init__(self, board: Backend) -> None:
        self.name, self.capacity = board.name, board.capacity
        self._board: Backend | None = board
        self._software = SoftwareBackend("cpu")
        self._unanswered: deque[Request] = deque()

    def submit(self, request: Request) -> None:
        self._unanswered.append(request)
        if self._board:
            try:
                self._board.submit(request)
            except DeviceError as error:
                self._give_up(error)

    def collect(self) -> Reply:
        request = self._unanswered.popleft()
        if self._board:
            try:
                return self._board.collect()
            except DeviceError as error:
                self._give_up(error)
        return self._software.run(request)

    def close(self) -> None:
        self._unanswered.clear()
        if self._board:
            self._board.close()
            self._board = None

    def _give_up(self, error: DeviceError) -> None:
        log.warning("The board has failed, and the run goes on with the cpu back end. %s", error)
        if self._board:
            self._board.close()
        self._board, self.name = None, self._software.name
