"""Settings of the fused method. Evidence is in units where a pixel that matches its background gives -1."""

from dataclasses import dataclass, fields

from stereofg.errors import InputError
from stereofg.parameters.limits import check_number

LONGEST_HOLD = 20 * 86400  # the per-pixel clocks count milliseconds in 31 bits


@dataclass(frozen=True, kw_only=True)
class FusedSettings:
    hold: float = 600.0  # seconds after which a parked object becomes background
    use_range: bool = True
    use_colour: bool = True
    use_shape: bool = True

    threshold: float = 3.5  # standard deviations at which colour is neutral
    slope: float = 0.5
    most: float = 3.0
    luma_floor: float = 3.0
    chroma_floor: float = 2.0
    relative: float = 0.02
    jitter: float = 0.15
    memory: float = 150.0
    shadow_low: float = 0.3
    shadow_tint: float = 0.05
    shadow_bias: float = -0.1
    shadow_texture: float = 3.0
    light: float = 0.5
    texture_weight: float = 1.0
    texture_noise: float = 3.0
    texture_share: float = 0.3
    smoothness: float = 4.0
    least_smoothness: float = 0.7
    edge: float = 12.0
    persistence: float = 0.3
    shape_weight: float = 0.5
    shape_threshold: float = 8.0
    restless: float = 0.1
    ghost_ratio: float = 0.75
    least_area: float = 20.0
    range_step: float = 0.6
    range_weight: float = 2.5
    range_same: float = 0.7
    halo: float = 5
    a: float = 0.0
    b: float = 0.0
    c: float = 0.0

    def __post_init__(self) -> None:
        if self.hold != float("inf"):
            check_number("hold", self.hold, 0, LONGEST_HOLD)
