"""What the driver needs of a link."""

from abc import ABC, abstractmethod

from stereofg.errors import DeviceError


class NoDevice(DeviceError):
    """Nothing is attached to this kind of link, which is no news to `backend="auto"`."""


class LinkFault(DeviceError):
    """Bytes were lost, damaged or late. Starting afresh may mend it."""


class Transport(ABC):
    """A byte pipe to one device.

    It may lose or damage bytes, and lose, repeat or reorder whole packets. When the link itself fails, it raises
    `DeviceError`.
    """

    name: str  # the back end's name, such as "usb"
    capacity: int = 3  # requests in flight
    patience: float = 1.0  # seconds without progress after which the link counts as stalled

    @property
    def resends(self) -> int:
        """How often the link has mended a loss by itself."""
        return 0

    @abstractmethod
    def write(self, data: bytes) -> None:
        """Queue whole packets for the device, without waiting. The caller leaves `data` unchanged from here on."""

    def write_burst(self, data: bytes) -> None:
        """As `write`, for a request that the device can take as fast as the link sends it."""
        self.write(data)

    @abstractmethod
    def read(self) -> bytes:
        """Keep writing what is queued until something arrives, and return it.

        Returns nothing once no byte has moved either way for `patience` seconds.
        """

    @abstractmethod
    def restart(self) -> None:
        """After a fault, drop what is queued and make the link ready for a fresh start."""

    @abstractmethod
    def close(self) -> None:
        """Release the link. This never raises, and may be called twice."""
