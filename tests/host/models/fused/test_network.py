"""The sparse kernels against the same network, written densely in NumPy."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stereofg.models.fused import network
from stereofg.models.fused.features import COUNT, NEARER, Conditions
from stereofg.models.fused.tiles import AREA, CELL, CELLS, TILE, Active, untiled


def layer(weights, values):
    return values @ weights[:-1] + weights[-1]


def convolved(weights, grid, active, step=1):
    rows, cols = grid.shape[:2]
    padded = np.pad(grid, ((step, step), (step, step), (0, 0)))
    taps = [padded[y * step :, x * step :][:rows, :cols] for y in range(3) for x in range(3)]
    return np.maximum(layer(weights, np.dstack(taps)), 0) * active


def pooled(grid, side):
    return grid.reshape(len(grid) // side, side, -1, side, grid.shape[2]).mean(axis=(1, 3))


def enlarged(grid, side):
    return grid.repeat(side, 0).repeat(side, 1)


def dense(net, planes, tiles, conditions):
    cells = enlarged(tiles, CELLS)
    pixels = np.maximum(layer(net.pixel, planes) + np.float32(conditions) @ net.conditions, 0)
    middle = convolved(net.cell_2, convolved(net.cell_1, pooled(pixels, CELL) * cells, cells), cells)
    near = convolved(net.tile_1, pooled(middle, CELLS), tiles)
    context = layer(net.tile_out, near + convolved(net.tile_2, near, tiles, network.DILATION)) * tiles
    last = layer(net.cell_out, convolved(net.cell_3, middle + enlarged(context, CELLS), cells)) * cells
    framed = np.pad(last[..., : network.HEAD_CHANNELS], ((1, 1), (1, 1), (0, 0)))
    smooth = cv2.resize(framed, None, fx=CELL, fy=CELL)[CELL:-CELL, CELL:-CELL]
    return layer(net.out, np.maximum(layer(net.head, pixels) + smooth, 0))


def example(down, across, share, has_range, seed):
    rng = np.random.default_rng(seed)
    chosen = rng.random((down, across)) < share
    chosen[rng.integers(down), rng.integers(across)] = True
    features = rng.integers(0, 256, (down * across, COUNT, 1)) // 2 + rng.integers(0, 128, (down * across, COUNT, AREA))
    features[:, NEARER:] *= has_range
    active = Active(np.flatnonzero(chosen), np.where(chosen, chosen.cumsum().reshape(chosen.shape) - 1, -1))
    conditions = Conditions(*rng.random(len(Conditions._fields)))._replace(range=has_range)
    return features.astype(np.uint8), active, conditions


@settings(max_examples=15)
@given(st.integers(1, 6), st.integers(1, 6), st.floats(0, 1), st.booleans(), st.integers(0, 1000))
def test_the_kernels_compute_the_network(down, across, share, has_range, seed):
    features, active, conditions = example(down, across, share, has_range, seed)
    net, tiles = network.shipped_network(), (active.slots >= 0)[..., None]
    odds, shadows = net(features[active.tiles], active, conditions)
    planes = untiled(features, (down * TILE, across * TILE)).transpose(1, 2, 0)
    expected = np.where(enlarged(tiles, TILE), dense(net, planes, tiles, conditions), -network.CERTAIN)
    assert odds / network.UNIT == pytest.approx(expected[..., 0].clip(-network.CERTAIN, network.CERTAIN), abs=0.04)
    clear = np.abs(expected[..., 1]) > 0.01
    assert np.array_equal(shadows[clear] > 0, expected[clear, 1] > 0)


def test_pytorch_computes_the_same_network():
    torch = pytest.importorskip("torch", reason="only training needs PyTorch")
    from training.examples import WINDOW
    from training.fitting import Batch, Model

    torch.manual_seed(0)
    features, active, conditions = example(WINDOW, WINDOW, 0.6, True, 0)
    features, conditions, model = features[active.tiles], conditions._replace(color=1, texture=1, shape=1), Model()
    model.middles += 128
    places = tuple(map(torch.from_numpy, (0 * active.tiles, *np.divmod(active.tiles, WINDOW))))
    planes = torch.from_numpy(np.float32(features)).transpose(0, 1).contiguous()
    expected = model(Batch(planes, planes[0], places, torch.tensor(np.float32([conditions])), None))[0].detach().numpy()
    odds, _ = model.exported()(features, active, conditions)
    found = odds.reshape(WINDOW, TILE, WINDOW, TILE).swapaxes(1, 2).reshape(-1, AREA)[active.tiles] / network.UNIT
    assert found == pytest.approx(expected, abs=0.04)
