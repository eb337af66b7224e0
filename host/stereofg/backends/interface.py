"""What every back end takes, returns and offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg.parameters.arrays import Bytes


@dataclass(frozen=True)
class Request:
    """One frame, as contiguous (rows, cols) bytes, and the work to do on it. `right` comes with `stereo`."""

    left: Bytes
    right: Bytes | None = None
    stereo: StereoParameters | None = None
    similarity: SimilarityParameters | None = None


@dataclass(frozen=True)
class Reply:
    """The answer to one request, with None for what was not asked."""

    disparity: NDArray[np.uint16] | None  # (rows, cols), with SUBPIXEL_BITS of fraction, or UNKNOWN
    descriptors: Bytes | None  # (ceil(rows / stride), ceil(cols / stride), 80); 4-bit bins are `& 0xF0`


class Backend(ABC):
    """Answers requests in order. Up to `capacity` of them may be submitted and not yet collected."""

    name: str
    capacity: int = 1

    @abstractmethod
    def submit(self, request: Request) -> None:
        """Start on a request. Its arrays must not change until it is collected."""

    @abstractmethod
    def collect(self) -> Reply:
        """Wait for the oldest request. If this raises `DeviceError`, that request is spent and the rest stand."""

    @abstractmethod
    def close(self) -> None:
        """Drop what is in flight and release the device."""

    def run(self, request: Request) -> Reply:
        self.submit(request)
        return self.collect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
