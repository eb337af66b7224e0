"""What a user sets in the fused method, and the weights that are the same for everyone."""

from dataclasses import dataclass
from typing import NamedTuple

from stereofg.errors import InputError
from stereofg.parameters.limits import check_integer, check_number

LONGEST_HOLD = 20 * 86400  # seconds; the clock of a pixel counts milliseconds in 31 bits


@dataclass(frozen=True, kw_only=True)
class FusedSettings:
    hold: float = 600.0  # seconds after which a parked object becomes background
    threshold: float = 3.4  # standard deviations of color that speak neither for an object nor against one
    training_frames: int = 0  # masks that stay empty while a model that was not fitted learns
    shape_interval: int = 6  # frames from one set of descriptors to the next
    use_range: bool = True
    use_color: bool = True
    use_shape: bool = True  # self-similarity descriptors
    use_texture: bool = True  # gradients

    def __post_init__(self) -> None:
        if self.hold != float("inf"):
            check_number("hold (seconds, or inf)", self.hold, 0, LONGEST_HOLD)
        check_number("threshold", self.threshold, 1, 50)
        check_integer("training_frames", self.training_frames, 0, 10**9)
        check_integer("shape_interval", self.shape_interval, 1, 100)
        for name in ("use_range", "use_color", "use_shape", "use_texture"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}")
        if not (self.use_range or self.use_color or self.use_shape or self.use_texture):
            raise InputError("every cue is turned off: leave at least one on")


class Weights(NamedTuple):
    """A model file holds its own copy. Evidence is in units where a pixel that matches its background gives -1."""

    threshold: float = FusedSettings.threshold
    slope: float = 0.5  # evidence for each standard deviation of color
    most: float = 3.0  # the most evidence that color gives for an object
    least: float = 1.0  # and against one
    luma_floor: float = 3.0  # grey levels of noise that are always allowed for
    chroma_floor: float = 2.6
    relative: float = 0.026  # the share by which luma may be off
    jitter: float = 0.12  # pixels by which an edge may be off
    memory: float = 150.0  # learned frames over which a mode's support fades
    restless: float = 0.1  # changes a frame from which a pixel learns even under foreground
    traffic: float = 0.6  # what a frame under a solid, moving object takes from that rate

    darkest: float = 0.27  # the least light that a shadow leaves
    sky: float = 0.05  # grey levels of chroma that a shadow may add for each level of luma that it takes
    tint: float = 4.2  # standard deviations of chroma from which light is no explanation
    light: float = 0.5  # how much more light excuses, beside less
    shadow_bias: float = -0.13  # evidence of a possible shadow without texture
    shadow_texture: float = 2.3  # the weight of texture in a possible shadow
    hue: float = 0.8  # how far a kept hue excuses lost texture there
    shadow_edge: float = 0.85  # how far a new edge is excused there
    penumbra: float = 0.95  # the share of its step that the edge of a shadow takes within two pixels, at most
    rim: float = 0.4  # the share of luma within which a pixel nearby is unchanged, at the rim of a shadow

    texture_noise: float = 3.9  # grey levels of gradient that are always allowed for
    texture_share: float = 0.3  # the share by which a gradient may be off
    texture_gate: float = 1.0  # standard deviations of color from which replaced texture counts
    replaced: float = 2.0  # the weight of replaced texture
    added: float = 0.5  # what a new edge takes back from that
    kept: float = 1.0  # the weight of kept texture
    shape_threshold: float = 8.0  # the mean difference of a descriptor's bins, beyond the usual, that is a change
    shape_weight: float = 0.35

    range_step: float = 0.6  # pixels of disparity that are always allowed for
    core: float = 2.5  # the weight of nearer range, clear of its halo
    near_bias: float = 0.9  # its weight within the halo
    camouflage: float = 3.0  # how readily a core that has the background's color earns that weight
    near_gate: float = 1.8  # standard deviations of color from which the halo is believed
    halo_texture: float = 5.0  # how readily kept texture shows a shadow there
    level: float = 0.7  # the weight of range that agrees with the background
    level_tint: float = 3.5  # `tint` where it does
    burnt: float = 0.25  # what white on white says against an object, where there is range to ask

    persistence: float = 0.15  # the weight of the last mask
    smoothness: float = 8.0  # the cost of a step of outline where there is no new edge
    least_smoothness: float = 0.7  # and on a strong one
    edge: float = 9.0  # grey levels of an edge that halves the cost
    least_area: float = 24.0  # pixels that a blob needs at 320x240
    least_mass: float = 50.0  # the evidence that it needs
    least_mean: float = 0.3  # and for each of its pixels besides

    @classmethod
    def of(cls, settings: FusedSettings) -> "Weights":
        weights = cls(threshold=settings.threshold)
        if not settings.use_color:
            weights = weights._replace(most=-0.4, least=0.4, texture_gate=-1, near_gate=99, tint=0, least_mean=0)
        if not settings.use_texture:
            weights = weights._replace(replaced=0, added=0, kept=0, shadow_texture=0)
        return weights
