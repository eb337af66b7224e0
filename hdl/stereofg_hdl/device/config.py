"""What a build of the device fixes."""

from dataclasses import dataclass

from stereofg.backends.device.capabilities import Capabilities, fingerprint
from stereofg.backends.device.protocol import TAG_BYTES, WORD_BITS
from stereofg.errors import InputError
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg.parameters.limits import MAX_SIDE, check_choice, check_integer
from stereofg.parameters.stereo import AGGREGATIONS, SUBPIXEL_BITS


@dataclass(frozen=True, kw_only=True)
class DeviceConfig:
    """A pipeline whose parameters are None is left out. `stereo.disparities` is the most that a request may ask."""

    stereo: StereoParameters | None = None
    similarity: SimilarityParameters | None = None
    max_width: int = 640
    lanes: int = 4  # of the correlator
    multipliers: int = 156  # the most that the correlator takes; an ECP5-85F has so many
    queued_pixels: int = 0  # that may wait for the correlator, so that the next upload can start before it is done
    word_bits: int = 32
    packed: bool = True  # send only the bits of a disparity that can be set, which the host must then unpack

    def __post_init__(self) -> None:
        if not self.stereo and not self.similarity:
            raise InputError("a device needs a pipeline: give it stereo, self-similarity or both")
        check_integer("max_width", self.max_width, 1, MAX_SIDE)
        check_integer("queued_pixels", self.queued_pixels, 0, MAX_SIDE**2)
        check_choice("word width", self.word_bits, WORD_BITS)

    @property
    def inner_bits(self) -> int:
        """The word width inside the device: the link's, or a tag's if the link is narrower."""
        return max(self.word_bits, 8 * TAG_BYTES)

    @property
    def disparity_bits(self) -> int:
        """No disparity has all of these bits set, which leaves that value for the unknown ones."""
        if not self.stereo or not self.packed:
            return 16
        return max((self.stereo.disparities - 1).bit_length() + SUBPIXEL_BITS, 8)

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            stereo_fingerprint=fingerprint(self.stereo) if self.stereo else 0,
            similarity_fingerprint=fingerprint(self.similarity) if self.similarity else 0,
            max_width=self.max_width,
            disparities=self.stereo.disparities if self.stereo else 0,
            aggregation=AGGREGATIONS.index(self.stereo.aggregation) if self.stereo else 0,
            word_bits=self.word_bits,
            lanes=self.lanes if self.similarity else 0,
            disparity_bits=self.disparity_bits,
        )
