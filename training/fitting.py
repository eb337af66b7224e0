"""The network of `stereofg.models.fused.network` in PyTorch, and its fit. Only this module needs PyTorch."""

import logging
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stereofg.models.fused import network as shipped
from stereofg.models.fused.features import COUNT, PLANES, Conditions
from stereofg.models.fused.network import CELL_CHANNELS, HEAD_CHANNELS, PIXEL_CHANNELS, TILE_CHANNELS, Network
from stereofg.models.fused.tiles import AREA, CELL, CELLS
from training.datasets import OBJECT, SHADOW, UNKNOWN
from training.examples import WINDOW, Examples

log = logging.getLogger(__name__)

# The weight of each kind of clip in a batch, among those that a fit has. Real footage has more say at the end.
SHARES = {"filmed": 0.25, "generated": 0.12, "composite": 0.63, "drawn": 0.63}
REFINING_SHARES = {
    "filmed": 0.36,
    "generated": 0.06,
    "composite": 0.19,
    "composite dappled": 0.08,
    "cards": 0.12,
    "distant": 0.08,
    "built": 0.11,
}
_BATCH = 10
_RATE, _REFINING_RATE = 0.006, 0.002
_DECAY = 0.05
_DROPPED = {"color": 0.04, "texture": 0.04, "shape": 0.08, "range": 0.1}  # the chance that a cue is left out
_UNLIT = 0.05  # the chance that an example with range has nothing else
_SHADOW_WEIGHT = 0.1
_OVERLAP_WEIGHT = 0.35  # of the soft F-measure, beside the cross-entropy
_LEAST_AREA = 350  # pixels of object that an empty example counts as having
_FREE_ERRORS = 70  # pixels that halve the soft F-measure of an empty example
_SPREAD = 50.0  # about the standard deviation of a feature


class Batch(NamedTuple):
    features: Tensor  # (features, tiles, 256)
    labels: Tensor  # (tiles, 256)
    places: tuple[Tensor, ...]  # for each tile: its example, row and column
    conditions: Tensor
    labels_shadows: Tensor


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = {
            "pixel": (COUNT, PIXEL_CHANNELS),
            "cell_1": (9 * PIXEL_CHANNELS, CELL_CHANNELS),
            "cell_2": (9 * CELL_CHANNELS, CELL_CHANNELS),
            "tile_1": (9 * CELL_CHANNELS, TILE_CHANNELS),
            "tile_2": (9 * TILE_CHANNELS, TILE_CHANNELS),
            "tile_out": (TILE_CHANNELS, CELL_CHANNELS),
            "cell_3": (9 * CELL_CHANNELS, CELL_CHANNELS),
            "cell_out": (CELL_CHANNELS, HEAD_CHANNELS),
            "head": (PIXEL_CHANNELS, HEAD_CHANNELS),
            "out": (HEAD_CHANNELS, 2),
        }
        self.weights = nn.ParameterDict({name: torch.randn(size) * size[0] ** -0.5 for name, size in sizes.items()})
        self.biases = nn.ParameterDict({name: torch.full(size[1:], 0.1) for name, size in sizes.items()})
        self.conditions = nn.Parameter(torch.zeros(len(Conditions._fields), PIXEL_CHANNELS))
        self.mirrored = False  # no feature has a direction, so mirroring the layers mirrors the examples
        self.middles = torch.zeros(COUNT)  # what is taken from each feature that is present

    def _convolve(self, name: str, grid: Tensor, active: Tensor, dilation: int = 1) -> Tensor:
        weights = self.weights[name].view(3, 3, grid.shape[1], -1).permute(3, 2, 0, 1)
        weights = weights.flip(3) if self.mirrored else weights
        return functional.relu(functional.conv2d(grid, weights, self.biases[name], 1, dilation, dilation)) * active

    def _project(self, name: str, grid: Tensor) -> Tensor:
        return functional.conv2d(grid, self.weights[name].T[..., None, None], self.biases[name])

    def _pixel_layer(self) -> tuple[Tensor, Tensor]:
        """The weights for bytes as they are, and those of the conditions, which make up for `middles`."""
        weights = self.weights["pixel"] / _SPREAD
        rows = [
            -self.middles[PLANES[name]] @ weights[PLANES[name]] if name in PLANES else 0 * weights[0]
            for name in Conditions._fields
        ]
        return weights, self.conditions + torch.stack(rows)

    def forward(self, batch: Batch) -> Tensor:
        """(object and shadow, tiles, 256) log odds."""
        count, examples = len(batch.labels), len(batch.conditions)
        weights, conditions = self._pixel_layer()
        bias = (self.biases["pixel"] + batch.conditions @ conditions)[batch.places[0]].T[..., None]
        pixels = (weights.T @ batch.features.flatten(1)).view(-1, count, AREA).add_(bias).relu_()
        tiles = torch.zeros(examples, 1, WINDOW, WINDOW).index_put(
            (batch.places[0], torch.tensor(0), *batch.places[1:]), torch.ones(())
        )
        active = tiles.repeat_interleave(CELLS, 2).repeat_interleave(CELLS, 3)
        pooled = (pixels.view(-1, AREA) @ _POOLING).view(-1, count, CELLS, CELLS).permute(1, 2, 3, 0)
        grid = torch.zeros(examples, WINDOW, WINDOW, *pooled.shape[1:]).index_put(batch.places, pooled)
        grid = grid.transpose(2, 3).reshape(examples, WINDOW * CELLS, WINDOW * CELLS, -1).permute(0, 3, 1, 2)
        cells = self._convolve("cell_2", self._convolve("cell_1", grid, active), active)
        near = self._convolve("tile_1", functional.avg_pool2d(cells, CELLS), tiles)
        far = self._convolve("tile_2", near, tiles, shipped.DILATION)
        context = functional.interpolate(self._project("tile_out", near + far) * tiles, scale_factor=CELLS)
        cells = self._project("cell_out", self._convolve("cell_3", cells + context, active)) * active
        cells = (functional.pad(cells, (1, 1, 1, 1)) + self.biases["head"][:, None, None]).transpose(0, 1).flatten(1)
        side = WINDOW * CELLS + 2
        corners = (batch.places[0] * side + batch.places[1] * CELLS) * side + batch.places[2] * CELLS
        patch = (torch.arange(CELLS + 2)[:, None] * side + torch.arange(CELLS + 2)).flatten()
        enlarged = cells.index_select(1, (corners[:, None] + patch).flatten()).view(-1, len(patch)) @ _ENLARGING
        head = torch.addmm(enlarged.view(HEAD_CHANNELS, -1), self.weights["head"].T, pixels.flatten(1)).relu_()
        return torch.addmm(self.biases["out"][:, None], self.weights["out"].T, head).view(2, count, AREA)

    @torch.no_grad()
    def resume(self, network: Network) -> None:
        """The reverse of `exported`."""
        for name, weights in self.weights.items():
            layer = torch.from_numpy(getattr(network, name))[:, : weights.shape[1]]
            weights.copy_(layer[:-1] * (_SPREAD if name == "pixel" else 1))
            self.biases[name].copy_(layer[-1])
        self.conditions.add_(torch.from_numpy(network.conditions) - self._pixel_layer()[1])

    @torch.no_grad()
    def exported(self) -> Network:
        weights, conditions = self._pixel_layer()
        layers = {
            name: torch.vstack([each, self.biases[name]])
            for name, each in (dict(self.weights) | {"pixel": weights}).items()
        }
        layers["cell_out"] = functional.pad(layers["cell_out"], (0, CELL_CHANNELS - HEAD_CHANNELS))
        return Network(conditions.numpy(), **{name: layer.numpy() for name, layer in layers.items()})


_CELL_OF = torch.eye(CELLS).repeat_interleave(CELL, 0) / CELL
_POOLING = torch.kron(_CELL_OF, _CELL_OF)
_ENLARGING = torch.kron(torch.from_numpy(shipped.SHARES), torch.from_numpy(shipped.SHARES))


def draw_batch(clips: list[Examples], chances: np.ndarray, without: Collection[str], rng: np.random.Generator) -> Batch:
    tiles, places, all_conditions, shadows = [], [], [], []
    for example, number in enumerate(rng.choice(len(clips), _BATCH, p=chances)):
        clip = clips[number]
        index = rng.integers(len(clip.slots))
        rows, cols = np.nonzero(clip.slots[index] >= 0)
        first = clip.slots[index, rows[0], cols[0]]
        planes, conditions = np.array(clip.tiles[first : first + len(rows)]), Conditions(*clip.conditions[index])
        dropped = {cue for cue, chance in _DROPPED.items() if rng.random() < chance or cue in without}
        if conditions.range and rng.random() < _UNLIT:
            dropped = set(PLANES) - {"range"}
        for cue in dropped:
            planes[:, PLANES[cue]] = 0
        conditions = conditions._replace(**dict.fromkeys(dropped | ({"stereo"} if "range" in dropped else set()), 0))
        tiles.append(planes.swapaxes(0, 1))
        places.append(np.array([np.full(len(rows), example), rows, cols]))
        all_conditions.append(conditions)
        shadows.append(clip.labels_shadows)
    stacked = np.concatenate(
        tiles, axis=1, out=np.empty((COUNT + 1, sum(each.shape[1] for each in tiles), AREA), np.uint8)
    )
    features, labels = torch.from_numpy(stacked[:COUNT].astype(np.float32)), torch.from_numpy(stacked[COUNT])
    where = tuple(torch.from_numpy(np.concatenate(places, axis=1)))
    return Batch(features, labels, where, torch.tensor(np.array(all_conditions, np.float32)), torch.tensor(shadows))


def loss_of(odds: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy, in which each example counts by the root of its size, and each example's soft F-measure."""
    example, known = batch.places[0], (batch.labels != UNKNOWN).float()
    truth, shadow = (batch.labels == OBJECT).float(), (batch.labels == SHADOW).float()

    def summed(values: Tensor) -> Tensor:
        return torch.zeros(len(batch.conditions)).index_add(0, example, (values * known).sum(dim=1))

    entropy = summed(functional.binary_cross_entropy_with_logits(odds[0], truth, reduction="none"))
    shadows = summed(functional.binary_cross_entropy_with_logits(odds[1], shadow, reduction="none"))
    found, area = odds[0].sigmoid(), summed(truth)
    size = ((area + _LEAST_AREA) * 3000).sqrt() * 2
    overlap = (2 * summed(found * truth) + _FREE_ERRORS) / (summed(found) + area + _FREE_ERRORS)
    return ((entropy + _SHADOW_WEIGHT * shadows * batch.labels_shadows) / size + _OVERLAP_WEIGHT * (1 - overlap)).mean()


def fit(
    clips: list[Examples], steps: int, seed: int, without: Collection[str] = (), start: Network | None = None
) -> Network:
    """`without` names cues that the network never sees. From a `start`, it goes on with smaller steps."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    rng, clips = np.random.default_rng(seed), [clip for clip in clips if len(clip.slots)]
    shares, rate = (SHARES, _RATE) if start is None else (REFINING_SHARES, _REFINING_RATE)
    kinds = np.array([clip.kind if clip.kind in shares else clip.kind.split()[0] for clip in clips])
    chances = np.array([shares[kind] / np.sum(kinds == kind) for kind in kinds])
    chances /= chances.sum()
    model, sample = Model(), draw_batch(clips, chances, without, rng).features
    present = sample.amax(dim=2, keepdim=True) > 0
    model.middles = (sample * present).sum(dim=(1, 2)) / (AREA * present.sum(dim=(1, 2)) + 1)
    if start is not None:
        model.resume(start)
    matrices = [weights for name, weights in model.weights.items() if name != "out"]
    others = [each for each in model.parameters() if all(each is not matrix for matrix in matrices)]
    optimizers = [
        torch.optim.Muon(matrices, rate, _DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, rate, weight_decay=0),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda step: min((step + 1) / 100, 1.5 * (1 - step / steps), 1))
        for each in optimizers
    ]
    losses = []
    for step in range(1, steps + 1):
        batch = draw_batch(clips, chances, without, rng)
        model.mirrored = step % 2 == 1
        loss = loss_of(model(batch), batch)
        model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for stepped in *optimizers, *schedules:
            stepped.step()
        losses.append(loss.item())
        if step % 500 == 0:
            log.info("Step %d of %d: loss %.4f", step, steps, np.mean(losses[-500:]))
    return model.exported()
