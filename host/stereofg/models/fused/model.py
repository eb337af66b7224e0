"""The fused method, one frame at a time."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from stereofg.models.fused import blobs, colour, evidence, field, history, lighting, shake, shape
from stereofg.models.fused.recording import first_estimate, spaced
from stereofg.models.fused.pixelwise import f
from stereofg.models.fused.ranges import UNKNOWN, Ranges, Verdicts
from stereofg.models.fused.settings import LONGEST_HOLD, FusedSettings
from stereofg.models.interface import BackgroundModel, Bytes, Decision, Observation, Range
from stereofg.parameters import SimilarityParameters

DEBUG = {}


class FusedModel(BackgroundModel):
    Settings = FusedSettings
    uses_range = True
    adapts = True

    def __init__(self, settings: FusedSettings, size: tuple[int, int], channels: int) -> None:
        super().__init__(settings, size, channels)
        self.colours = colour.Colours.blank(size)
        self.ranges = Ranges.blank(size)
        self.shapes = shape.Shapes.blank(size)
        self.history = history.History.blank(size)
        self.state = {"age": np.zeros((), np.int64), "time": np.zeros((), np.float64), "noise": np.zeros((), np.float64), "doubt": np.zeros((), np.float64)}
        for name in ("colours", "ranges", "shapes", "history"):
            self.state |= {f"{name}.{key}": array for key, array in getattr(self, name)._asdict().items()}
        self.scale = max(0.6, (size[0] * size[1] / (320 * 240)) ** 0.5)
        self._nothing = np.zeros(size, np.uint8)

    @staticmethod
    def similarity(settings: FusedSettings) -> SimilarityParameters | None:
        return SimilarityParameters(stride=shape.STRIDE, bits=4) if settings.use_shape else None

    def fit(self, observations: Iterable[Observation]) -> None:
        samples = spaced(observations, self.shape)
        if not self.settings.use_range:
            samples = [replace(sample, disparity=None) for sample in samples]
        image, disparity = first_estimate(samples)
        planes = np.ascontiguousarray(np.broadcast_to(image.transpose(2, 0, 1), (3, *self.shape)))
        self._start(planes, disparity, samples[0].descriptors, 0.0)
        self.colours.support[0] = 20
        self.ranges.support[self.ranges.support > 0] = 5
        for sample in samples * 2:
            self.process(replace(sample, timestamp=0.0), learn=True)
        for array in self.history:
            array[...] = 0

    def background(self) -> tuple[Bytes, Range]:
        image = np.minimum(self.colours.modes[0, : self.channels], 255).round().astype(np.uint8).transpose(1, 2, 0)
        return image, np.where(self.ranges.support > 0, self.ranges.disparity, f("nan"))

    def _start(self, planes, disparity, descriptors, timestamp) -> None:
        self.colours.start(planes, 1)
        self.ranges.start(np.full(self.shape, UNKNOWN, f) if disparity is None else disparity, 1)
        if descriptors is not None:
            self.shapes.start(descriptors)
        for array in self.history:
            array[...] = 0
        self.state["age"][...] = 1
        self.state["time"][...] = timestamp

    def process(self, observation: Observation, *, learn: bool) -> Decision:
        s, state, past = self.settings, self.state, self.history
        age = int(state["age"])
        grey, image, disparity = observation.grey, observation.image, observation.disparity
        dx, dy = shake.find_shift(grey, self.colours.luma) if age else (0, 0)
        if disparity is not None and s.use_range:
            disparity = shake.shifted(cv2.patchNaNs(disparity.copy(), UNKNOWN), dx, dy)
        else:
            disparity = None
        if dx or dy:
            image = shake.shifted(image, dx, dy, self.background()[0].copy())
            grey = shake.shifted(grey, dx, dy, self.colours.luma.copy())
        planes = np.empty((3, *self.shape), np.uint8)
        if self.channels == 3:
            cv2.split(image, list(planes))
        else:
            planes[...] = grey
        if not age:
            if learn:
                self._start(planes, disparity, observation.descriptors, observation.timestamp)
            return Decision(self._nothing.copy())

        colours = self.colours
        light = lighting.measure(planes, colours.modes[0], grey, colours.luma, self._nothing)
        if light.model_blind and learn:
            self._start(planes, disparity, observation.descriptors, observation.timestamp)
            return Decision(self._nothing.copy(), lighting=True)
        if light.frame_blind or light.model_blind:
            return Decision(self._nothing.copy(), lighting=True)
        if light.changed:
            if not learn:
                colours = colours._replace(modes=colours.modes.copy(), luma=colours.luma.copy())
            colours.relight(light, planes, past.mask)
        noise = light.noise if age < 3 else min(light.noise, float(state["noise"]) * 1.1 + 0.1)
        doubt = 0.05 if light.event else float(state["doubt"])
        edges, votes = shape.gradients(grey, colours.luma, noise, s)
        comparison = colour.compare(colours, planes, edges, noise, doubt, s)
        change = self._nothing + 128
        if observation.descriptors is not None and not (dx or dy):
            change = self.shapes.compare(observation.descriptors, self.shape, s)
        verdicts = Verdicts(*[self._nothing] * 4)
        if disparity is not None:
            verdicts = self.ranges.compare(disparity, comparison.distance, age, int(s.halo) if observation.from_stereo else 0, s)
        total = evidence.weigh(comparison, votes, change, verdicts, past.mask, s)
        least = s.least_area * self.scale**2
        mask = field.solve(total, grey, colours.luma, self.scale, s)
        mask = blobs.without_specks(cv2.medianBlur(mask, 5), least)
        DEBUG.update(total=total, votes=votes, change=change, comparison=comparison, verdicts=verdicts, light=light, shift=(dx,dy))

        if learn:
            history.watch(grey, comparison.distance, f(4 + 3 * noise**0.5), f(1 / min(age + 10, 100)), *past[1:5])
        resting = cv2.bitwise_and(mask, cv2.compare(past.still, 2, cv2.CMP_GT))
        resting = cv2.bitwise_and(resting, cv2.compare(verdicts.nearer, 128, cv2.CMP_LT))
        gone = blobs.ghosts(resting, mask, planes, colours.modes[0], least, s.ghost_ratio)
        if gone is not None:
            mask = cv2.subtract(mask, gone)
        if learn:
            elapsed = min(max(round(observation.timestamp * 1000) - round(float(state["time"]) * 1000), 0), LONGEST_HOLD * 1000)
            adopted = gone
            if s.hold != float("inf"):
                parked = history.expire(mask, past.mask, past.still, past.covered, np.int32(elapsed), np.int32(s.hold * 1000))
                if cv2.countNonZero(parked):
                    adopted = parked if gone is None else parked | gone
            clear = cv2.bitwise_not(cv2.dilate(mask, np.ones((5, 5), np.uint8)))
            restless = cv2.compare(cv2.blur(past.flicker, (5, 5)), s.restless, cv2.CMP_GT)
            if disparity is not None:
                revealed = self.ranges.learn(disparity, cv2.erode(clear, np.ones((9, 9), np.uint8)), verdicts.farther, s)
                if adopted is not None:
                    self.ranges.adopt(disparity, adopted)
                adopted = revealed if adopted is None else revealed | adopted
                if age % 8 == 0 or age < 8:
                    self.ranges.fill_holes()
                restless = cv2.bitwise_and(restless, cv2.compare(verdicts.nearer, 128, cv2.CMP_LT))
            if adopted is not None:
                colour.adopt(planes, colours.modes, colours.support, adopted)
            colour.learn(planes, *colours[:3], cv2.bitwise_or(clear, restless), past.still, f(s.memory))
            colour.luma(colours.modes[0], colours.luma)
            if observation.descriptors is not None and not (dx or dy):
                self.shapes.learn(observation.descriptors, mask, 1 / min(age + 2, 50))
            past.mask[...] = mask
            state["age"] += 1
            state["time"][...], state["noise"][...], state["doubt"][...] = observation.timestamp, noise, doubt * 0.9 if doubt > 0.002 else 0
        return Decision(shake.shifted(mask, -dx, -dy), lighting=light.event)
