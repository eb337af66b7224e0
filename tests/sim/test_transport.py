"""`backend="sim"`."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stereofg
from stereofg.backends.device import selftest
from stereofg.backends.device.driver import DeviceBackend
from stereofg.backends.device.messages import Exchange
from stereofg.backends.device.selftest import VIDEO, textured_request
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg_boards.boards import load_board
from stereofg_boards.rates import USB_BYTES_PER_SECOND
from stereofg_hdl.streams import SkidBuffer
from stereofg_hdl.yosys import to_rtlil
from stereofg_sim.compiled import CompiledDesign
from stereofg_sim.rates import simulated_rate
from stereofg_sim.transport import SimulatedTransport, fitting_config


def test_disparities_at_the_defaults():
    request = textured_request(240, 320, StereoParameters(), None)
    result = stereofg.disparity(request.left, request.right, backend="sim")
    np.testing.assert_array_equal(result, stereofg.disparity(request.left, request.right, backend="cpu"))
    assert np.isfinite(result).mean() > 0.3


@pytest.mark.full
@pytest.mark.parametrize(
    ("stereo", "similarity", "cols"),
    [
        (StereoParameters(), VIDEO, 90),
        (None, SimilarityParameters(), 41),
        (StereoParameters(disparities=48, aggregation="sgm"), None, 90),
        (StereoParameters(disparities=80), None, 1100),
    ],
)
def test_it_builds_what_is_asked(stereo, similarity, cols):
    request = textured_request(23, cols, stereo, similarity)
    with DeviceBackend(SimulatedTransport(fitting_config(request))) as device:
        selftest.measure(device, request)
        assert device.faults == 0


@pytest.mark.full
def test_the_usb_board_is_faster_at_its_ports_than_its_link():
    board = load_board("ecpix5-85f")
    request = textured_request(240, 320, StereoParameters(), VIDEO)
    rate = simulated_rate(board.config, {"sync": board.clocks["link"], **board.core_clocks}, [request])
    exchange = Exchange(request, 0, board.config.disparity_bits)
    print(f"{rate:.1f} frames/s")
    assert rate > 120 and rate * (len(exchange.upload) + exchange.reply_bytes) > USB_BYTES_PER_SECOND


def test_few_builds_serve_all():
    def config(cols, **stereo):
        return fitting_config(textured_request(1, cols, StereoParameters(**stereo), None))

    assert config(1, disparities=3, texture=0) == config(1024) != config(1025)
    assert config(320, disparities=65) == config(320, disparities=128) != config(320)
    assert config(320).similarity is None


def test_a_build_is_announced_and_made_once(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "stereofg")
    monkeypatch.setenv("STEREOFG_CACHE", str(tmp_path))
    with ThreadPoolExecutor(2) as pool:
        designs = list(pool.map(CompiledDesign, [to_rtlil(SkidBuffer(8))] * 2))
    assert [design.run(data, 10) for design, data in zip(designs, (b"ab", b"c"), strict=True)] == [
        (2, b"ab"),
        (1, b"c"),
    ]
    assert caplog.text.count("Compiling") == 1


def test_a_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("STEREOFG_CACHE", str(tmp_path))
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    with pytest.raises(stereofg.DeviceError, match="no C\\+\\+ compiler"):
        CompiledDesign(SkidBuffer(8))
