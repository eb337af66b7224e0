"""Following the camera from frame to frame: where it points, how it exposes, and whether it still sees the scene."""

from typing import NamedTuple

import cv2
import numpy as np

from stereofg.models.exposure import Exposure
from stereofg.models.fused import lighting
from stereofg.models.fused.background import Background
from stereofg.models.fused.color import SETTLED
from stereofg.models.fused.lighting import Light
from stereofg.models.fused.ranges import UNKNOWN
from stereofg.models.fused.shake import find_large_shift, find_shift
from stereofg.models.fused.upsets import Likeness
from stereofg.models.fused.view import Shift, Sight, View
from stereofg.models.interface import CAMERA_MOVED, LIGHTING, VIEW_BLOCKED
from stereofg.parameters.arrays import Array, Bytes, Floats

_LASTING = 0.5  # seconds after which a new light, a new position or a new scene is taken to stay
_LEAST_FRAMES = 3  # and the frames that it takes at a low rate
_DRIFTED, _UNSUITED = 0.1, 0.5  # log ratios of light: from which the model follows, and learns nothing until it has
_STEADY_LIGHT = 0.025  # the ratio within which light has stopped changing
_MOST_SHAKING = 4  # pixels; a knock is no reason to distrust edges for longer than shaking is
_SHAKE_DECAY = 0.9  # a frame
_CALM = 0.01  # pixels of shaking that count as none
_SAG = 1  # pixels by which a mount may move without that being an event
_UNSCALED = 0.2  # the share by which the gain may be off before the search for a shift is misled
_NOISE_GROWTH = 1.1, 0.1  # the factor and the squared grey levels by which noise may grow in a frame
_SURVIVAL_RATE = 0.03  # a frame
_LEAST_MARKED = 0.1  # of the frame, for a changed scene to need more than the usual learning
_STEADY_SHARE = 0.3  # of the pixels, which must keep still in a new scene; a passing object's do not
_TIMERS = ("relit", "moved", "lost", "blocked")


class Reading(NamedTuple):
    """What a frame says of the camera."""

    shift: Shift
    exposure: Exposure
    likeness: Likeness
    noise: float  # the variance of luma, in the frame's own levels
    wanted: Light  # the light that a new model of this frame would take
    shaking: float = 0.0  # pixels by which the camera has lately moved from frame to frame
    field: Floats | None = None  # the gain of each pixel beyond the exposure, if the light has changed unevenly
    events: tuple[str, ...] = ()

    @property
    def light(self) -> Light:
        return Light(self.exposure.gain, self.exposure.offset)

    @property
    def blocked(self) -> bool:
        return VIEW_BLOCKED in self.events

    @property
    def can_teach(self) -> bool:
        """Whether the frame's light is near enough to the model's for the frame to be learned."""
        return not self.blocked and self.field is None and self.light.distance_to(self.wanted) < _UNSUITED


class Camera:
    """Its `state` is part of the model's. `read` changes none of it."""

    def __init__(self, background: Background) -> None:
        self._background = background
        shape = background.colors.luma.shape
        self.state: dict[str, Array] = {
            "age": np.zeros((), np.int64),  # frames since the model started on this scene
            "light": np.zeros(4, np.float32),  # three gains and the offset
            "uneven": np.zeros((), np.bool_),  # the last frame's light was uneven
            "shift": np.zeros(2, np.int64),
            "moved_to": np.zeros(2, np.int64),  # the shift that the timer "moved" is for
            **{name: np.zeros(()) for name in ("noise", "shaking", "survival", "relit_to")},
            **{name: np.zeros(2) for name in _TIMERS},  # the seconds and the frames for which each has lasted
            # The scene before the last change, in case that was only something in front of the lens.
            "former_image": np.zeros((3, *shape), np.uint8),
            "former_disparity": np.zeros(shape, np.float32),
            "former_light": np.zeros(4, np.float32),
            "former_survival": np.zeros(()),
        }

    @property
    def age(self) -> int:
        return int(self.state["age"])

    @property
    def lost(self) -> bool:
        """Whether the frames have stopped showing the model's scene."""
        return bool(self.state["lost"][1])

    @property
    def light(self) -> Light:
        """The last frame's, against the model."""
        return _unpacked(self.state["light"])

    @light.setter
    def light(self, light: Light) -> None:
        self.state["light"][:3], self.state["light"][3] = light

    def start(self, sight: Sight, support: int = 1) -> None:
        """Take this frame as the background."""
        self.light = Light.suiting(sight.grey)
        view = self._plain_view(sight, (0, 0), self.light)
        self._begin(view.planes, view.disparity, support)

    def read(self, sight: Sight) -> Reading:
        reading, state = self._aligned(sight), self.state
        if reading.likeness.is_blocked():
            darkened = not state["blocked"][1] and reading.likeness.frame_clipped > 0.5
            exposure = reading.exposure._replace(gain=self.light.gain, offset=self.light.offset)
            return reading._replace(shift=(0, 0), exposure=exposure, events=(LIGHTING,) * darkened + (VIEW_BLOCKED,))
        (dx, dy), (last_dx, last_dy) = reading.shift, state["shift"].tolist()
        jump = min(max(abs(dx - last_dx), abs(dy - last_dy)), _MOST_SHAKING)
        reading = reading._replace(shaking=max(float(jump), _SHAKE_DECAY * float(state["shaking"])))
        event = lighting.is_event(reading.exposure, self.light, uneven=bool(state["uneven"]))
        if event or state["uneven"]:
            reading = reading._replace(field=lighting.unevenness(reading.exposure, self._background.colors.luma.shape))
        return reading._replace(events=(LIGHTING,) * event)

    def restart_if_upset(self, sight: Sight, reading: Reading, elapsed: float) -> bool:
        """Start again if the model shows nothing, or the camera has come to rest on another scene."""
        likeness, history, usual = reading.likeness, self._background.history, float(self.state["survival"])
        if reading.blocked:
            return False
        if likeness.model_is_blank(starting=self.age <= _LEAST_FRAMES, young=self.age < SETTLED):
            self.start(sight)
            return True
        fallen = likeness.has_fallen(usual)
        if fallen and self._shows_former_scene(sight, reading.noise):
            image, disparity, light = (self.state[f"former_{name}"].copy() for name in ("image", "disparity", "light"))
            self._remember()
            self.light = _unpacked(light)
            self._begin(image, None if sight.disparity is None else disparity, SETTLED)
            return True
        lost = (
            fallen
            and not likeness.mostly_unchanged
            and cv2.countNonZero(history.mask) > _LEAST_MARKED * history.mask.size
            # An object may hide most of the scene, but what it leaves is still the scene.
            and Likeness.of(reading.exposure, reading.noise, history.mask).has_fallen(usual)
        )
        if not _lasts(self.state["lost"], lost, elapsed) or np.mean(history.still >= _LEAST_FRAMES - 1) < _STEADY_SHARE:
            return False
        if self.age >= SETTLED or not self.state["former_survival"]:  # a glimpse must not push out a known scene
            self._remember()
        self.start(sight)
        return True

    def follow(self, sight: Sight, reading: Reading, elapsed: float) -> tuple[str, ...]:
        """Take in a reading, and change the model for what has come to stay. Returns the events of that."""
        state = self.state
        _lasts(state["blocked"], reading.blocked, elapsed)
        if reading.blocked:
            return ()
        self.light, state["shift"][...], state["noise"][...] = reading.light, reading.shift, reading.noise
        state["shaking"][...] = reading.shaking if reading.shaking > _CALM else 0
        if not self.lost:
            state["survival"] += (max(_SURVIVAL_RATE, 1 / self.age) if state["survival"] else 1) * (
                reading.likeness.survival - state["survival"]
            )
        state["age"] += 1
        if self._has_moved(reading.shift, elapsed):
            self._background.move(reading.shift, self._plain_view(sight, (0, 0), self.light), sight.grey.shape)
            state["shift"][...] = state["moved"][...] = state["shaking"][...] = 0
            return (CAMERA_MOVED,) * (max(map(abs, reading.shift)) > _SAG)
        if not self.lost:
            self._follow_light(sight, reading, elapsed)
        return ()

    def _aligned(self, sight: Sight) -> Reading:
        """The frame against the model, at the shift that lays it there."""
        colors, before, grey, wanted = self._background.colors, self.light, sight.grey, Light.suiting(sight.grey)
        luma = np.ascontiguousarray(colors.luma[: grey.shape[0], : grey.shape[1]])
        if abs(before.luma_gain - 1) > _UNSCALED:
            grey = cv2.convertScaleAbs(grey, alpha=1 / before.luma_gain)

        def at(shift: Shift) -> Reading:
            exposure = sight.exposure(colors.image, shift, before)
            if self.age < _LEAST_FRAMES or not self.state["noise"]:
                return Reading(shift, exposure, Likeness.of(exposure, 0.0), exposure.noise, wanted)
            # Noise grows only slowly, or an object that fills the view would pass for it.
            noise = min(exposure.noise, _NOISE_GROWTH[0] * float(self.state["noise"]) + _NOISE_GROWTH[1])
            return Reading(shift, exposure, Likeness.of(exposure, noise), noise, wanted)

        reading, usual = at(find_shift(grey, luma)), float(self.state["survival"])
        if not reading.likeness.has_fallen(usual) or reading.likeness.is_blocked():
            return reading
        if (knocked := at(find_large_shift(grey, luma))).likeness.is_found(usual):
            return knocked
        # Blocks that match by chance say nothing of the light.
        unmeasured = reading.exposure._replace(gain=before.gain, offset=before.offset)
        return reading._replace(exposure=unmeasured._replace(inliers=np.zeros_like(unmeasured.inliers)))

    def _has_moved(self, shift: Shift, elapsed: float) -> bool:
        timer, place = self.state["moved"], self.state["moved_to"]
        if not timer[1]:
            place[...] = shift
        return _lasts(timer, bool(any(shift) and np.abs(place - shift).max() <= _SAG), elapsed)

    def _follow_light(self, sight: Sight, reading: Reading, elapsed: float) -> None:
        """A young model takes a new light at once, and a settled one when it has lasted.

        More light must also have stopped changing. It burns out what the model knows, and a camera soon undoes it.
        """
        wanted, light, state = reading.wanted, self.light, self.state
        distance, state["uneven"][...] = light.distance_to(wanted), reading.field is not None
        due, level = distance > _DRIFTED or reading.field is not None, light.mid_grey
        if not state["relit"][1]:
            state["relit_to"][...] = level
        steady = level < wanted.mid_grey or abs(level / float(state["relit_to"]) - 1) < _STEADY_LIGHT
        if _lasts(state["relit"], due and steady, elapsed) or (due and self.age < SETTLED):
            gain = (light.gain / wanted.gain)[:, None, None] * (1 if reading.field is None else reading.field)
            planes = self._plain_view(sight, reading.shift, wanted).planes
            self._background.relight(gain.astype(np.float32), light.offset / wanted.luma_gain, planes)
            self.light = wanted
            state["relit"][...] = state["uneven"][...] = 0

    def _plain_view(self, sight: Sight, shift: Shift, light: Light) -> View:
        """The frame with nothing taken from the model."""
        return View.of(sight, np.zeros_like(self._background.colors.image), shift, light)

    def _shows_former_scene(self, sight: Sight, noise: float) -> bool:
        if not (usual := float(self.state["former_survival"])):
            return False
        exposure = sight.exposure(self.state["former_image"], (0, 0), _unpacked(self.state["former_light"]))
        return Likeness.of(exposure, noise).is_found(usual)

    def _remember(self) -> None:
        state, background = self.state, self._background
        state["former_image"][...], state["former_light"][...] = background.colors.image, state["light"]
        state["former_disparity"][...] = np.fmax(background.ranges.known(self.age), UNKNOWN)
        state["former_survival"][...] = state["survival"]

    def _begin(self, planes: Bytes, disparity: Floats | None, support: int) -> None:
        self._background.start(planes, disparity, support)
        for name in "shift", "shaking", "survival", "uneven", *_TIMERS:
            self.state[name][...] = 0
        self.state["age"][...] = support


def _unpacked(light: Floats) -> Light:
    return Light(light[:3].copy(), float(light[3]))


def _lasts(timer: Array, holds: bool, elapsed: float) -> bool:
    """Run a timer of seconds and frames while a condition `holds`, and tell whether it has lasted."""
    timer[...] = (timer[0] + elapsed * bool(timer[1]), timer[1] + 1) if holds else 0
    return bool(holds and timer[0] >= _LASTING and timer[1] >= _LEAST_FRAMES)
