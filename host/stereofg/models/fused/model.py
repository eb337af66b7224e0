"""The fused method, one frame at a time."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from stereofg._jit.pixelwise import square
from stereofg.models.fused import features as ft
from stereofg.models.fused import mrf
from stereofg.models.fused.background import Background
from stereofg.models.fused.camera import Camera, Reading
from stereofg.models.fused.color import SETTLED
from stereofg.models.fused.features import Conditions, CuePictures
from stereofg.models.fused.gate import updates
from stereofg.models.fused.ghosts import RESTING, find_ghosts
from stereofg.models.fused.lighting import Light
from stereofg.models.fused.network import UNIT, shipped_network
from stereofg.models.fused.ranges import add_range_prior
from stereofg.models.fused.recording import survey
from stereofg.models.fused.settings import FusedSettings, Rules
from stereofg.models.fused.shake import shifted
from stereofg.models.fused.shape import STRIDE, describe_shape
from stereofg.models.fused.texture import describe_texture
from stereofg.models.fused.tiles import AREA, CELL, Active, padded_shape
from stereofg.models.fused.view import Shift, Sight, View
from stereofg.models.interface import SCENE_CHANGED, BackgroundModel, Decision, Observation
from stereofg.models.specks import remove_specks
from stereofg.parameters import SimilarityParameters
from stereofg.parameters.arrays import Array, Bytes, Floats

_ODDS_PER_THRESHOLD = 4.0  # log odds against an object for each factor of e in `threshold`
_YOUNG = 2 * SETTLED  # frames for which every tile learns from every frame
_MARGIN = 2  # pixels around the mask that are not learned
_MOST_PATIENCE = 30  # frames
_GHOST_PERIOD, _GHOST_MILLISECONDS = 4, 100  # a settled model looks for ghosts every so many frames, or so often
_STALE = 6  # frames after which descriptors say little of what moves
_PERIOD = 8  # frames from one measurement of the range's noise to the next
_FILL_PERIOD = 32  # and from one filling of its holes to the next
_NOISE_RATE = 0.2  # a measurement


class Judge(Protocol):
    """What turns the cues into odds and shadows, as a `Network` does."""

    def __call__(self, features: Bytes, active: Active, conditions: Conditions) -> tuple[Array, Bytes]: ...


class Evidence(NamedTuple):
    """What the cues have made of a frame."""

    view: View
    noise: float  # the variance of luma, under the model's light
    range_noise: float
    differences: Floats  # of each cell
    shape_change: Bytes
    active: Active
    features: Bytes
    conditions: Conditions


class FusedModel(BackgroundModel):
    """Learns from the first frame on, from whichever of range, color, texture and shape it is given."""

    Settings = FusedSettings
    uses_range = True
    adapts = True

    # Only training/ replaces these two.
    rules = Rules()
    judge: Judge | None = None

    def __init__(self, settings: FusedSettings, shape: tuple[int, int], channels: int) -> None:
        super().__init__(settings, shape, channels)
        self.scene = Background.blank(padded_shape(shape))
        self.camera = Camera(self.scene)
        # frames: learned in all; time: of the last; shape_age: frames since the last descriptors
        self.state = {name: np.zeros((), np.int64) for name in ("frames", "shape_age")}
        self.state |= {name: np.zeros(()) for name in ("time", "range_noise")}
        self.state |= self.scene.arrays() | {f"camera.{name}": array for name, array in self.camera.state.items()}
        self._nothing = np.zeros(padded_shape(shape), np.uint8)

    @staticmethod
    def similarity(settings: FusedSettings) -> SimilarityParameters | None:
        return SimilarityParameters(stride=STRIDE, bits=4) if settings.use_shape else None

    @staticmethod
    def descriptor_interval(settings: FusedSettings) -> int:
        return settings.shape_interval

    @property
    def trained(self) -> bool:
        return bool(self.state["frames"] >= max(1, self.settings.training_frames))

    def cue_names(self, observation: Observation) -> tuple[str, ...]:
        has_range = observation.disparity is not None and self.settings.use_range
        return tuple(name for name in ft.PICTURES if name != "range" or has_range)

    def fit(self, observations: Iterable[Observation]) -> None:
        if not self.settings.use_range:
            observations = (replace(observation, disparity=None) for observation in observations)
        first, samples = survey(observations, self.shape, self.channels)
        self.camera.start(self._sight(first), SETTLED)
        # That estimate keeps whoever stood still for most of the recording, until the replay finds their ghost.
        for sample in samples:
            self._step(sample, learn=True, replay=True)
        for array in self.scene.history[:4]:
            array[...] = 0
        self.scene.shapes.change[...] = 0
        self.state["frames"][...] = max(len(samples), self.settings.training_frames)

    def process(self, observation: Observation, *, learn: bool) -> Decision:
        training = self.state["frames"] < self.settings.training_frames
        decision = self._step(observation, learn=learn, replay=False)
        self.state["frames"] += learn
        return self.nothing(observation, decision.events) if training else decision

    def relevel(self, gain: float, offset: float, observation: Observation) -> None:
        light = self.camera.light
        self.camera.light = Light(light.gain * gain, light.offset * gain + offset)

    def background(self) -> tuple[Bytes, Floats]:
        light, box = self.camera.light, np.s_[: self.shape[0], : self.shape[1]]
        image = self.scene.colors.image.transpose(1, 2, 0)[box][..., : self.channels]
        image = np.clip(image * light.gain[: self.channels] + (light.offset + 0.5), 0, 255).astype(np.uint8)
        return image, self.scene.ranges.known(self.camera.age)[box]

    def _sight(self, observation: Observation) -> Sight:
        return Sight.of(observation, self.settings.use_range)

    def _step(self, observation: Observation, *, learn: bool, replay: bool) -> Decision:
        """One frame. In a `replay` of a recording the frames are far apart, so change between them means nothing."""
        sight, camera = self._sight(observation), self.camera
        milliseconds = (
            0 if replay else max(round(1000 * observation.timestamp) - round(1000 * float(self.state["time"])), 0)
        )
        if learn and not replay:
            self.state["time"][...] = observation.timestamp
        if not camera.age:
            if learn:
                camera.start(sight)
            return self.nothing(observation)
        reading = camera.read(sight)
        if learn and not replay and camera.restart_if_upset(sight, reading, milliseconds / 1000):
            return self.nothing(observation, (SCENE_CHANGED,))
        if reading.blocked and sight.from_stereo:  # the matcher sees no more than the rest
            sight = sight._replace(disparity=None)
        last = self.scene.history.mask if learn and not replay else self._nothing
        evidence = self._gather(sight, reading, last)
        mask, shadows = self._decide(evidence, last)
        events = reading.events
        if learn:
            self._learn(evidence, mask, shadows, milliseconds, replay, reading.can_teach and not camera.lost)
            events += camera.follow(sight, reading, milliseconds / 1000)
        to_frame = partial(self._to_frame, reading.shift)
        cues = CuePictures(self.cue_names(observation), evidence.features, evidence.active, to_frame)
        return Decision(to_frame(mask), cues, to_frame(shadows), events)

    def _to_frame(self, shift: Shift, picture: Bytes) -> Bytes:
        picture = np.ascontiguousarray(picture[: self.shape[0], : self.shape[1]])
        return shifted(picture, -shift[0], -shift[1], np.zeros_like(picture)) if any(shift) else picture

    def _gather(self, sight: Sight, reading: Reading, last: Bytes) -> Evidence:
        scene, settings, age = self.scene, self.settings, self.camera.age
        light = reading.light
        view = View.of(sight, scene.colors.image, reading.shift, light, reading.field)
        noise = reading.noise / light.luma_gain**2
        fresh = view.descriptors is not None
        conditions = Conditions(
            color=settings.use_color and not reading.blocked,
            texture=settings.use_texture and not reading.blocked,
            shape=settings.use_shape and not reading.blocked and (fresh or reading.shaking < 1),
            range=view.disparity is not None,
            stereo=view.disparity is not None and view.from_stereo,
            shape_age=0 if fresh else min((int(self.state["shape_age"]) + 1) / _STALE, 1),
            youth=SETTLED / (age + SETTLED),
            grey=self.channels == 1,
            shaking=min(reading.shaking / 2, 1),
        )
        marked = _cells(last)
        range_noise = float(self.state["range_noise"])
        if view.disparity is not None:
            if age < _PERIOD or age % _PERIOD == 0 or not range_noise:
                measured = scene.ranges.measure_noise(view.disparity, last, stereo=view.from_stereo)
                if measured is not None:
                    range_noise += (max(_NOISE_RATE, 1 / age) if range_noise else 1) * (measured - range_noise)
            scene.ranges.mark_changes(view.disparity, range_noise, age, marked)
        differences = scene.gate.differences(*self._pictures(view))
        active = scene.gate.active(differences if conditions.picture else np.zeros_like(differences), marked)
        shape_change = scene.shapes.change if view.descriptors is None else scene.shapes.compare(view.descriptors)

        features = np.empty((len(active.tiles), ft.COUNT, AREA), np.uint8)
        scene.colors.describe(view.planes, active, noise, features)
        scene.histograms.describe(view.planes, active, features)
        scene.history.describe(active, features)
        describe_texture(view.luma, scene.colors.luma, active, noise, features)
        describe_shape(shape_change, active, features)
        if view.disparity is not None:
            scene.ranges.describe(view.disparity, active, range_noise, age, features)
        for cue, planes in ft.PLANES.items():
            if not getattr(conditions, cue):
                features[:, planes] = 0
        return Evidence(view, noise, range_noise, differences, shape_change, active, features, conditions)

    def _pictures(self, view: View) -> tuple[Bytes, Bytes]:
        """The frame and the background as planes: in color if that cue is on, and else their luma."""
        colors = self.scene.colors
        in_color = self.settings.use_color and self.channels == 3
        return (view.planes, colors.image) if in_color else (view.luma[None], colors.luma[None])

    def _decide(self, evidence: Evidence, last: Bytes) -> tuple[Bytes, Bytes]:
        conditions = evidence.conditions
        if not len(evidence.active.tiles) or not (conditions.picture or conditions.range):
            return self._nothing.copy(), self._nothing.copy()
        odds, shadows = (FusedModel.judge or shipped_network())(evidence.features, evidence.active, conditions)
        if conditions.range:
            weight = round(UNIT * self.rules.range_prior)
            add_range_prior(evidence.features, evidence.active, weight, odds, stereo=bool(conditions.stereo))
        if self.settings.threshold != FusedSettings.threshold:
            odds -= round(UNIT * _ODDS_PER_THRESHOLD * math.log(self.settings.threshold / FusedSettings.threshold))
        sees_edges = conditions.color or conditions.texture
        luma = evidence.view.luma if sees_edges else self.scene.colors.luma
        return mrf.solve(odds, last, luma, self.scene.colors.luma, self.rules), shadows

    def _learn(
        self, evidence: Evidence, mask: Bytes, shadows: Bytes, milliseconds: int, replay: bool, teaches: bool
    ) -> None:
        """Update every part of the model, and take ghosts out of `mask`."""
        scene, view, age, history = self.scene, evidence.view, self.camera.age, self.scene.history
        sees = evidence.conditions.picture
        young = replay or age < _YOUNG
        absorbed = None
        if sees:
            history.watch(view.luma, evidence.noise)
            period = 1 if young else min(_GHOST_PERIOD, 1 + _GHOST_MILLISECONDS // max(milliseconds, 1))
            if teaches and self.rules.ghost_patience and age % period == 0:
                absorbed = self._ghosts(evidence, mask, milliseconds, replay)
        if absorbed is not None:
            mask &= ~absorbed
            remove_specks(mask, self.rules.least_area)
        if not replay and math.isfinite(self.settings.hold):
            absorbed = _union(absorbed, history.parked(mask, milliseconds, round(1000 * self.settings.hold)))
        if view.disparity is not None:
            due = updates(evidence.active, age, every_tile=young, every_active=True)
            still = history.still if self.rules.revealing and sees else self._nothing
            revealed = scene.ranges.learn(view.disparity, due, mask, still, evidence.range_noise)
            if absorbed is not None:
                scene.ranges.absorb(view.disparity, absorbed)
            absorbed = _union(absorbed, revealed)
            if age.bit_count() == 1 or age % _FILL_PERIOD == 0:
                scene.ranges.fill_holes()
            self.state["range_noise"][...] = evidence.range_noise
        if teaches:
            if absorbed is not None:
                scene.absorb(view, absorbed, forget=replay)  # the run after a fit meets a ghost's owner again
            self._learn_appearance(evidence, mask, shadows, young)
        history.mask[...] = mask

    def _learn_appearance(self, evidence: Evidence, mask: Bytes, shadows: Bytes, young: bool) -> None:
        scene, view, age = self.scene, evidence.view, self.camera.age
        due = updates(evidence.active, age, every_tile=young)
        near = cv2.dilate(mask, square(_MARGIN))
        clear = ~near
        typical = cv2.subtract(clear, shadows)  # as noise, a shadow would hide the next object
        scene.history.learn(evidence.features, due, typical, age)
        scene.colors.learn(view.planes, due, clear, typical)
        scene.histograms.learn(view.planes, due, clear, age)
        objects = _cells(near)
        scene.gate.learn(evidence.differences, objects, age)
        self.state["shape_age"] += 1
        if view.descriptors is not None:
            scene.shapes.learn(view.descriptors, evidence.shape_change, objects)
            self.state["shape_age"][...] = 0

    def _ghosts(self, evidence: Evidence, mask: Bytes, milliseconds: int, replay: bool) -> Bytes | None:
        patience = min(max(int(1000 * self.rules.ghost_patience / max(milliseconds, 1)), RESTING), _MOST_PATIENCE)
        if replay or self.camera.age < SETTLED:
            patience = RESTING
        if replay:  # the network may see that a ghost is no object, and then it would fade too slowly for a replay
            differing = ft.exceeding(evidence.features, evidence.active, ft.MAIN_DISTANCE, ft.PICTURES["colour"][1])
            mask = mask | cv2.medianBlur(differing, 5)
        found = find_ghosts(mask, self.scene.history.still, *self._pictures(evidence.view), patience)
        if found is not None and evidence.conditions.range:  # what is nearer than its background is no ghost
            nearer = ft.exceeding(evidence.features, evidence.active, *ft.PICTURES["range"])
            found &= ~cv2.medianBlur(nearer, 5)
        return found


def _cells(mask: Bytes) -> Bytes:
    """A byte for each cell, which is not 0 where the mask touches its middle."""
    return cv2.resize(mask, (mask.shape[1] // CELL, mask.shape[0] // CELL), interpolation=cv2.INTER_LINEAR)


def _union(one: Bytes | None, other: Bytes | None) -> Bytes | None:
    return other if one is None else one if other is None else one | other
