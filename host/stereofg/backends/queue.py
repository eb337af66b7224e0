"""Requests in flight on a back end that is opened when it is first needed."""

from collections import deque
from dataclasses import dataclass

from stereofg.backends.interface import Backend, Reply, Request
from stereofg.backends.selection import check_backend, open_backend
from stereofg.errors import DeviceError


@dataclass
class Ticket:
    outcome: Reply | DeviceError | None = None


class RequestQueue:
    """Pairs each reply with its request, even when a caller walks away from one or asks out of turn."""

    def __init__(self, name: str) -> None:
        check_backend(name)
        self._asked = name
        self._backend: Backend | None = None
        self._work: object = None
        self._in_flight: deque[Ticket] = deque()

    @property
    def name(self) -> str:
        return self._backend.name if self._backend else self._asked

    @property
    def capacity(self) -> int:
        return self._backend.capacity if self._backend else 1

    def submit(self, request: Request, sample: Request) -> Ticket:
        """Start on `request`, on a back end that can also do all of `sample`."""
        if request.stereo is None and request.similarity is None:
            return Ticket(Reply(None, None))
        work = sample.left.shape, sample.stereo, sample.similarity
        if self._backend is None or work != self._work:
            while self._in_flight:
                self._collect()
            self.close()
            self._backend, self._work = open_backend(self._asked, sample), work
        while len(self._in_flight) >= self._backend.capacity:
            self._collect()
        self._backend.submit(request)
        self._in_flight.append(Ticket())
        return self._in_flight[-1]

    def redeem(self, ticket: Ticket) -> Reply:
        while ticket.outcome is None:
            self._collect()
        if isinstance(ticket.outcome, DeviceError):
            raise ticket.outcome
        return ticket.outcome

    def close(self) -> None:
        while self._in_flight:
            self._in_flight.pop().outcome = DeviceError("the back end was closed with this frame in flight")
        if self._backend is not None:
            self._backend.close()
            self._backend = None

    def _collect(self) -> None:
        assert self._backend is not None
        try:
            self._in_flight[0].outcome = self._backend.collect()
        except DeviceError as error:
            self._in_flight[0].outcome = error
        except BaseException:
            self.close()  # after Ctrl-C, nobody knows whether the back end still holds the request
            raise
        self._in_flight.popleft()
