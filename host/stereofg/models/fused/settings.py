"""What a user sets in the fused method, and the few rules that stand beside its fitted decision."""

from dataclasses import dataclass
from typing import NamedTuple

from stereofg.errors import InputError
from stereofg.parameters.limits import check_flag, check_integer, check_number

LONGEST_HOLD = 20 * 86400  # seconds; the clock of a pixel counts milliseconds in 31 bits


@dataclass(frozen=True, kw_only=True)
class FusedSettings:
    hold: float = 600.0  # seconds after which a parked object becomes background
    threshold: float = 3.4  # about the standard deviations of color that make an object; lower finds more
    training_frames: int = 0  # masks that stay empty while a model that was not fitted learns
    shape_interval: int = 12  # frames from one set of descriptors to the next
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
        switches = [check_flag(name, value) for name, value in vars(self).items() if name.startswith("use_")]
        if not any(switches):
            raise InputError("every cue is turned off: leave at least one on")


class Rules(NamedTuple):
    """The same for everyone. `python -m training rules` measures what each is worth; a value of 0 turns it off."""

    smoothness: float = 2.0  # the MRF: log odds that a step of outline costs where the frame has no new edge
    persistence: float = 0.5  # log odds for a pixel that was in the last mask
    least_area: int = 12  # pixels of a piece of the mask, or of a hole in it
    range_prior: float = 4.5  # log odds for a nearer pixel that the picture cannot show
    ghost_patience: float = 0.5  # seconds that a ghost rests before a settled model gives it up on its outline alone
    revealing: bool = True  # a farther surface that stays is background at once
