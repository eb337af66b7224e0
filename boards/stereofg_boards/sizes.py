"""The sizes and the clocks of the cores, which every board chooses."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg_hdl.device import DeviceConfig


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """No disparities leave the stereo core out, and no lanes the correlator."""

    mhz: float  # of the stereo core, and of the correlator unless it has its own
    correlator_mhz: float | None = None
    lanes: int  # of the correlator
    disparities: int = 64
    aggregation: str = "box"
    max_width: int = 640
    multipliers: int = DeviceConfig.multipliers
    queued_pixels: int = 0  # that may wait for the correlator
    for_sgm: Mapping[str, Any] = field(default_factory=dict)  # other values of these, which leave room for `sgm`

    def changed(self, **changes: Any) -> Self:
        """A copy with `changes`, and with what follows from them for the fields that they leave out."""
        base = replace(self, **self.for_sgm) if changes.get("aggregation") == "sgm" else self
        if "mhz" in changes and base.correlator_mhz:
            base = replace(base, correlator_mhz=min(base.correlator_mhz, changes["mhz"]))
        return replace(base, **changes)

    @property
    def core_clocks(self) -> dict[str, float]:
        """The frequency in MHz of each core that there is."""
        stereo = {"stereo": self.mhz} if self.disparities else {}
        return stereo | ({"similarity": self.correlator_mhz or self.mhz} if self.lanes else {})

    def device_config(self, *, word_bits: int, packed: bool) -> DeviceConfig:
        stereo = self.disparities and StereoParameters(disparities=self.disparities, aggregation=self.aggregation)
        return DeviceConfig(
            stereo=stereo or None,
            similarity=SimilarityParameters() if self.lanes else None,
            max_width=self.max_width,
            lanes=self.lanes,
            multipliers=self.multipliers,
            queued_pixels=self.queued_pixels,
            word_bits=word_bits,
            packed=packed,
        )
