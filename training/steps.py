"""The steps from the public footage to weights. Each keeps its result in the work folder, and is not done twice."""

import logging
import multiprocessing
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from stereofg import set_threads
from stereofg.media.drafts import replacing
from stereofg.models.fused.network import Network
from training.clips import make_clip
from training.examples import Examples, record

log = logging.getLogger(__name__)

# Clips of each kind. The pilot sees none of the scored sequences, so its mistakes may serve every fold.
PILOT_CLIPS = {"drawn": 200, "generated": 30}
CLIPS = {"composite": 1100, "sunlit": 170, "tinted": 50, "filmed": 99, "generated": 120}
REFINING_CLIPS = {"cards": 400, "distant": 70, "built": 260}  # join the others for the last steps
PILOT_STEPS, STEPS, REFINING_STEPS = 4000, 16000, 5000
_OBJECT_BIAS = 0.22  # log odds; the MRF charges for outlines, which wears small and faint objects away
FOLDS = (
    ("highway", "CAVIAR2"),
    ("pedestrians", "HighwayI"),
    ("busStation", "canoe"),
    ("IBMtest2", "classroom", "WavingTrees"),
)


def save_weights(network: Network, path: Path) -> None:
    with replacing(path) as draft:
        np.savez(draft, **network._asdict())


@dataclass(frozen=True)
class Training:
    data: Path
    work: Path
    seed: int = 0
    jobs: int = 1  # processes that record clips; no result depends on it

    def weights(self, held_out: Collection[str] = (), without: Collection[str] = ()) -> Network:
        """Fitted on no clip that draws on the sequences `held_out`, and refined `without` these cues."""
        name = "-".join(["weights", *held_out])

        def clips(counts: dict[str, int]) -> list[Examples]:
            return [
                clip for clip in self._examples("clips", counts, self._pilot()) if clip.sources.isdisjoint(held_out)
            ]

        rough = self._fitted(name, lambda: clips(CLIPS), STEPS)
        name = "-".join([name, "refined", *without])
        refined = self._fitted(name, lambda: clips(CLIPS | REFINING_CLIPS), REFINING_STEPS, without, rough)
        refined.out[-1, 0] += _OBJECT_BIAS
        return refined

    def _pilot(self) -> Network:
        return self._fitted("pilot", lambda: self._examples("pilot", PILOT_CLIPS, None), PILOT_STEPS)

    def _fitted(
        self,
        name: str,
        clips: Callable[[], list[Examples]],
        steps: int,
        without: Collection[str] = (),
        start: Network | None = None,
    ) -> Network:
        if not (path := self.work / f"{name}.npz").exists():
            from training.fitting import fit

            examples = clips()
            log.info("Fitting %s on %d examples", name, sum(len(clip.slots) for clip in examples))
            save_weights(fit(examples, steps, self.seed, without, start), path)
        return Network.load(path)

    def _examples(self, name: str, counts: dict[str, int], pilot: Network | None) -> list[Examples]:
        (folder := self.work / name).mkdir(parents=True, exist_ok=True)
        paths = {(kind, number): folder / f"{kind}-{number}.npz" for kind in counts for number in range(counts[kind])}
        if missing := [(*clip, path) for clip, path in paths.items() if not path.exists()]:
            log.info("Recording %d clips in %s", len(missing), folder)
            with ProcessPoolExecutor(self.jobs, multiprocessing.get_context("spawn")) as pool:
                list(pool.map(partial(self._record, pilot), *zip(*missing, strict=True)))
        return list(map(Examples.load, paths.values()))

    def _record(self, pilot: Network | None, kind: str, number: int, path: Path) -> None:
        set_threads(1)
        cv2.setNumThreads(1)
        seed = 2 * self.seed + (pilot is not None)
        record(make_clip(self.data, kind, number, seed), pilot, np.random.default_rng((seed, number))).save(path)
