"""The fused method, one frame at a time."""

import math
from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np

from stereofg._jit.pixelwise import above, f, square
from stereofg.models.fused import blobs, field, lighting
from stereofg.models.fused.blocks import BRIGHT, Blocks
from stereofg.models.fused.color import SETTLED, Colors, Tolerance
from stereofg.models.fused.evidence import Cues, weigh
from stereofg.models.fused.history import History
from stereofg.models.fused.ranges import TRUSTED, Ranges, Verdicts
from stereofg.models.fused.recording import survey
from stereofg.models.fused.settings import FusedSettings, Weights
from stereofg.models.fused.shape import STRIDE, Shapes
from stereofg.models.fused.texture import Textures, compare_gradients
from stereofg.models.fused.view import View, planes_of
from stereofg.models.interface import LIGHTING, BackgroundModel, Decision, Observation
from stereofg.parameters import SimilarityParameters
from stereofg.parameters.arrays import Bytes, Floats

_DOUBT = 0.05  # the share by which luma may be off after a lighting event
_PATIENCE = 500  # milliseconds that a ghost must rest where only its outline speaks against a settled model


class FusedModel(BackgroundModel):
    """Learns from the first frame on, from whichever of range, color and shape it is given."""

    Settings = FusedSettings
    uses_range = True
    adapts = True

    def __init__(self, settings: FusedSettings, shape: tuple[int, int], channels: int) -> None:
        super().__init__(settings, shape, channels)
        self.colors = Colors.blank(shape)
        self.ranges = Ranges.blank(shape)
        self.shapes = Shapes.blank(shape)
        self.textures = Textures.blank(shape)
        self.history = History.blank(shape)
        # age: frames learned; time: of the last; noise: variance of luma; shaking: pixels; doubt: see _DOUBT
        self.state = {name: np.zeros(()) for name in ("age", "time", "noise", "shaking", "doubt")}
        self.state["weights"] = np.array(Weights.of(settings), f)
        for part in ("colors", "ranges", "shapes", "textures", "history"):
            self.state |= {f"{part}.{name}": array for name, array in getattr(self, part)._asdict().items()}
        self._scale = max(0.6, math.sqrt(shape[0] * shape[1] / (320 * 240)))
        self._nothing = np.zeros(shape, np.uint8)

    @staticmethod
    def similarity(settings: FusedSettings) -> SimilarityParameters | None:
        return SimilarityParameters(stride=STRIDE, bits=4) if settings.use_shape else None

    @staticmethod
    def descriptor_interval(settings: FusedSettings) -> int:
        return settings.shape_interval

    def fit(self, observations: Iterable[Observation]) -> None:
        if not self.settings.use_range:
            observations = (replace(observation, disparity=None) for observation in observations)
        image, disparity, samples = survey(observations, self.shape, self.channels)
        self._start(planes_of(image), disparity, samples[0].descriptors, SETTLED)
        # That estimate keeps whoever stood still for most of the recording, until the replay finds their ghost.
        for sample in samples:
            self._step(replace(sample, timestamp=0.0), learn=True, replay=True)
        self.history.start()
        self.shapes.change[...] = 0
        self.state["age"][...] = max(self._age, self.settings.training_frames)

    def process(self, observation: Observation, *, learn: bool) -> Decision:
        training = self._age < self.settings.training_frames
        decision = self._step(observation, learn=learn, replay=False)
        return self.nothing(observation, decision.events) if training else decision

    def relevel(self, gain: float, offset: float, observation: Observation) -> None:
        light = lighting.Lighting(np.full((3, 1, 1), gain, f), offset, True)
        self.colors.relight(light, planes_of(observation.image), self.history.mask)
        self.state["doubt"][...] = _DOUBT

    def background(self) -> tuple[Bytes, Floats]:
        image = np.minimum(self.colors.modes[0, : self.channels], 255).round().astype(np.uint8)
        trusted = self.ranges.support > max(min(self._age, TRUSTED), 1) - 0.5
        return image.transpose(1, 2, 0), np.where(trusted, self.ranges.disparity, f("nan"))

    @property
    def _age(self) -> int:
        return int(self.state["age"])

    @property
    def trained(self) -> bool:
        return self._age >= max(1, self.settings.training_frames)

    def cue_names(self, observation: Observation) -> tuple[str, ...]:
        return ("colour", "texture", "shape", "range")[
            : 3 + (observation.disparity is not None and self.settings.use_range)
        ]

    def _start(self, planes: Bytes, disparity: Floats | None, descriptors: Bytes | None, support: int) -> None:
        self.colors.start(planes, support)
        self.ranges.start(disparity, min(support, 2 * TRUSTED))
        self.shapes.start(descriptors)
        self.history.start()
        self.textures.unreliable[...] = 0
        self.state["age"][...] = 1

    def _step(self, observation: Observation, *, learn: bool, replay: bool) -> Decision:
        """One frame. In a `replay` of a recording the frames are far apart, so change between them means nothing."""
        w = Weights._make(self.state["weights"])
        view = View.of(observation, self.colors, self.settings.use_range)
        blocks = Blocks.of(view.planes, self.colors.modes[0], view.grey, self.colors.luma)
        if not self._age or (blocks.model_is_blind(age=self._age) and not replay):
            event = self._age > 0
            if learn:
                self._start(view.planes, view.disparity, view.descriptors, 1)
            return self.nothing(observation, (LIGHTING,) * event)

        noise = lighting.noise_of(blocks)
        if self._age >= 3:
            noise = min(noise, 1.1 * float(self.state["noise"]) + 0.1)  # or an object that fills the view is noise
        light = lighting.measure(blocks, noise, self.shape)
        if not light.event and blocks.frame_is_blind():
            return self.nothing(observation, (LIGHTING,))
        shaking = max(*map(abs, view.shift), 0.9 * float(self.state["shaking"]))
        doubt = _DOUBT if light.event else 0.9 * float(self.state["doubt"])
        last = self.history.mask if learn and not replay else self._nothing
        colors = self.colors
        if light.changed:
            colors = colors if learn else colors._replace(modes=colors.modes.copy(), luma=colors.luma.copy())
            colors.relight(light, view.planes, last)

        cues = self._compare(view, colors, Tolerance(noise, doubt, blocks.cast()), shaking, w)
        evidence, shadows = weigh(cues, self.textures.unreliable, last, w)
        mask = field.solve(evidence, view.grey, colors.luma, self._scale, w)
        if (doubtful := blobs.unconvincing(mask, evidence, cues, colors.luma, self._scale, w)) is not None:
            mask ^= doubtful
        if learn:
            self._learn(view, cues, mask, noise, observation.timestamp, replay, w)
            for name, value in (("noise", noise), ("shaking", shaking), ("doubt", doubt)):
                self.state[name][...] = value if value > 1e-3 else 0
        return self._decision(view, cues, mask, shadows, light.event, w)

    def _compare(self, view: View, colors: Colors, tolerance: Tolerance, shaking: float, w: Weights) -> Cues:
        gradients = compare_gradients(view.grey, colors.luma, tolerance.noise, shaking, w)
        color = colors.compare(view.planes, gradients.edges, tolerance, w)
        shape = self._nothing if shaking >= 1 else self.shapes.change
        if view.descriptors is not None:
            shape = self.shapes.compare(view.descriptors, w)
        verdicts, burnt = Verdicts._make([self._nothing] * len(Verdicts._fields)), self._nothing
        if view.disparity is not None:
            verdicts = self.ranges.compare(view.disparity, color.distance, self._age, view.from_stereo, w)
            burnt = above(cv2.min(view.grey, colors.luma), BRIGHT - 1)
        return Cues(color, gradients, shape, verdicts, burnt)

    def _learn(self, view: View, cues: Cues, mask: Bytes, noise: float, time: float, replay: bool, w: Weights) -> None:
        """Update every part of the model, and take ghosts out of `mask`."""
        age, history = self._age, self.history
        solid = history.watch(view.grey, cues.color.distance, noise, 0 if replay else 1 / min(age + 10, 100), w)
        adopted = self._given_up(view, cues, mask, time, replay)
        if view.disparity is not None:
            revealed = self.ranges.learn(view.disparity, mask, cues.range, w)
            if cv2.countNonZero(adopted):
                self.ranges.adopt(view.disparity, adopted)
            adopted |= revealed
            if age < 8 or age % 8 == 0:
                self.ranges.fill_holes()
        if cv2.countNonZero(adopted):
            self.colors.adopt(view.planes, adopted, keep=0 if replay else 0.25)
        # An old model does as well on half of the frames. They follow no period, which a flicker could share.
        if replay or age < 2 * SETTLED or age.bit_count() % 2 or self.state["doubt"]:
            self._learn_appearance(view, cues, mask, solid, w)
        if view.descriptors is not None:
            self.shapes.learn(view.descriptors, cues.shape, mask)
        history.mask[...] = mask
        self.state["time"][...] = time
        self.state["age"] += 1

    def _learn_appearance(self, view: View, cues: Cues, mask: Bytes, solid: Bytes, w: Weights) -> None:
        restless = cv2.subtract(self.history.restless(w), cv2.add(cues.range.nearer, cues.range.nearer))
        clear = ~cv2.dilate(mask, square(2))
        # A solid patch of change is a shadow or a missed object. As noise, it would hide the next object too.
        typical = clear & ~cv2.dilate(solid, square(3)) | restless
        self.colors.learn(view.planes, clear | restless, typical, self.history.still, w)
        self.textures.learn(cues.texture, typical, 1 / min(self._age + 1, 50))

    def _given_up(self, view: View, cues: Cues, mask: Bytes, time: float, replay: bool) -> Bytes:
        """Foreground that becomes background now: ghosts, which leave `mask` at once, and parked objects."""
        elapsed = max(round(1000 * time) - round(1000 * float(self.state["time"])), 0)
        patience = min(max(_PATIENCE // max(elapsed, 1), TRUSTED), 30)
        if replay or view.disparity is not None or self._age < SETTLED:
            patience = TRUSTED
        found = blobs.ghosts(mask, self.history.still, cues.range.nearer, view.planes, self.colors.modes[0], patience)
        found = self._nothing.copy() if found is None else found
        mask &= ~found
        if not replay and math.isfinite(self.settings.hold):
            found |= self.history.parked(mask, elapsed, round(1000 * self.settings.hold))
        return found

    def _decision(self, view: View, cues: Cues, mask: Bytes, shadows: Bytes, event: bool, w: Weights) -> Decision:
        pictures = {
            "colour": above(cues.color.distance, w.threshold),
            "texture": above(cues.texture.votes, 191),
            "shape": above(cues.shape, 127),
        }
        if view.disparity is not None:
            pictures["range"] = above(cues.range.nearer, 127)
        pictures = {name: view.to_frame(picture) for name, picture in pictures.items()}
        return Decision(view.to_frame(mask), pictures, view.to_frame(cv2.medianBlur(shadows, 3)), (LIGHTING,) * event)
