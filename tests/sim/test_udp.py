# amaranth: UnusedElaboratable=no
"""The host's side of the Ethernet link, against a board in software: in simulated time, and over loopback sockets."""

import errno
import gc
import socket
import threading
import time

import numpy as np
import pytest
from click.testing import CliRunner

from stereofg import DeviceError, InputError
from stereofg.backends.device import datagrams
from stereofg.backends.device.datagrams import DatagramSocket
from stereofg.backends.device.driver import DeviceBackend
from stereofg.backends.device.selftest import VIDEO, textured_request
from stereofg.backends.device.udp_format import DATAGRAM_BYTES, PORT
from stereofg.backends.device.udp_link import UdpTransport, parse_address
from stereofg.backends.selection import check_backend, open_backend
from stereofg.backends.software import SoftwareBackend
from stereofg.cli import main
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg_boards.boards import load_board
from stereofg_boards.rates import frames_per_second
from stereofg_hdl.device import Device, DeviceConfig
from stereofg_sim import udp
from stereofg_sim.replay.__main__ import main as replay
from stereofg_sim.replay.device import ReplayDevice
from stereofg_sim.replay.ethernet import CORRELATOR_RATE, EthernetBoard
from stereofg_sim.replay.loopback import loopback_board
from stereofg_sim.udp import Disturbance, SimulatedUdpTransport

STEREO = StereoParameters(disparities=128)
CAPABILITIES = DeviceConfig(stereo=STEREO, similarity=SimilarityParameters()).capabilities


class Run:
    """Requests over and over, in simulated time, with each reply checked."""

    def __init__(self, requests, up=None, down=None):
        self.requests, device = requests, ReplayDevice(CAPABILITIES)
        self.expected = [SoftwareBackend("cpu").run(request) for request in requests]
        self.board = EthernetBoard(device)
        self.link = SimulatedUdpTransport(self.board, up, down)
        self.backend = DeviceBackend(self.link)
        for request in requests:
            self.backend.run(request)
        device.rewind()

    def rate(self, rounds):
        started, count, depth = self.link.now, rounds * len(self.requests), self.backend.capacity
        for number in range(count + depth - 1):
            if number < count:
                self.backend.submit(self.requests[number % len(self.requests)])
            if number >= depth - 1:
                reply, expected = self.backend.collect(), self.expected[(number - depth + 1) % len(self.requests)]
                assert np.array_equal(reply.disparity, expected.disparity)
                assert np.array_equal(reply.descriptors, expected.descriptors)
        return count / (self.link.now - started)


@pytest.fixture(scope="module")
def video():
    plain, described = (textured_request(480, 640, STEREO, each) for each in (None, VIDEO))
    return {"plain": [plain] * 6, "mixed": [described, *[plain] * 5]}


@pytest.mark.parametrize(("work", "name"), [("plain", "disparity"), ("mixed", "disparity-and-descriptors")])
def test_one_loss_in_ten_thousand_keeps_four_fifths_of_the_rate(video, work, name):
    board, clean = load_board("ecpix5-85f-ethernet"), Run(video[work])
    full_rate = clean.rate(5)
    assert full_rate == pytest.approx(frames_per_second(Device(board.config), board.clocks, board.link)[name], rel=0.03)
    assert clean.backend.faults == clean.link.resends == 0
    up, down = Disturbance(loss=1e-4, seed=3), Disturbance(loss=1e-4, seed=4)
    assert Run(video[work], up, down).rate(40) >= 0.8 * full_rate
    assert min(up.count, down.count) >= 5


@pytest.mark.parametrize("seeds", [6, pytest.param(300, marks=pytest.mark.full)])
def test_no_disturbance_gives_a_wrong_frame_or_loses_one(seeds):
    dense = textured_request(40, 90, None, SimilarityParameters())
    requests = [textured_request(200, 320, STEREO, None), dense, textured_request(1, 1, STEREO, VIDEO)]
    for seed in range(seeds):
        chances = {("loss", "repeat", "delay")[(seed + other) % 3]: 0.02 for other in range(1 + seed % 2 * 2)}
        up, down = (Disturbance(**chances, seed=2 * seed + way) for way in range(2))
        run = Run(requests, up, down)
        for _ in range(10):  # by chance, a round may go undisturbed one way
            run.rate(2)
            if up.count and down.count:
                break
        assert up.count and down.count


def test_the_counters_wrap_around(video):
    run = Run(video["plain"][:1])
    run.board._received = run.board._taken = 2**32 - 100_000
    run.board._sent = 2**16 - 100
    run.link.restart()
    assert (run.rate(3) > 150, run.backend.faults, run.link.resends) == (True, 0, 0)


def test_a_device_slower_than_its_link_costs_only_time(video, monkeypatch):
    monkeypatch.setattr(ReplayDevice, "correlating", True)
    run = Run(video["plain"][:1])
    assert run.rate(4) > 0.7 * CORRELATOR_RATE / 620_000
    assert run.backend.faults == 0 < run.link.resends


def test_a_frame_takes_few_system_calls(video, monkeypatch):
    run, calls = Run(video["plain"]), []
    for name in ("send", "receive"):
        method = getattr(udp._Socket, name)
        monkeypatch.setattr(udp._Socket, name, lambda *arguments, method=method: calls.append(1) or method(*arguments))
    run.rate(2)
    assert len(calls) / 12 < 35  # for 730 datagrams


def test_a_board_that_vanishes_is_an_error_and_one_that_returns_is_used(video):
    run = Run(video["plain"][:1])
    run.board.receive = lambda datagram, now: None
    with pytest.raises(DeviceError, match="does not answer"):
        run.backend.run(run.requests[0])
    assert run.link.now < 10
    del run.board.receive
    assert run.rate(2) > 0


@pytest.fixture
def pair():
    """Two loopback sockets, each connected to the other."""
    with socket.socket(type=socket.SOCK_DGRAM) as near, socket.socket(type=socket.SOCK_DGRAM) as far:
        for each in (near, far):
            each.bind(("127.0.0.1", 0))
        near.connect(far.getsockname())
        far.connect(near.getsockname())
        yield near, far


class WithoutOffload:
    """A socket as Linux has it behind a network card that cannot compute checksums."""

    def __init__(self, real):
        self._real = real

    def sendmsg(self, *arguments):
        raise OSError(errno.EIO, "Input/output error")

    def __getattr__(self, name):
        return getattr(self._real, name)


@pytest.mark.parametrize(
    ("batched", "wrap"), [(datagrams._LINUX, None), (datagrams._LINUX, WithoutOffload), (False, None)]
)
def test_a_batch_arrives_as_its_datagrams(pair, batched, wrap):
    sender = DatagramSocket(wrap(pair[0]) if wrap else pair[0], batched=batched)
    receiver = DatagramSocket(pair[1], batched=batched)
    data = np.random.default_rng(0).bytes(5 * DATAGRAM_BYTES + 32)
    assert (len(receiver.receive()[1]), sender.send(memoryview(data))) == (0, 6)
    received = [row[:length].tobytes() for row, length in zip(*receiver.receive(), strict=False)]
    assert received == [data[at:][:DATAGRAM_BYTES] for at in range(0, len(data), DATAGRAM_BYTES)]
    assert sender.error is receiver.error is None


@pytest.fixture(scope="module")
def board():
    with loopback_board(CAPABILITIES) as backend_name:
        yield backend_name


def test_frames_move_while_the_host_does_other_work_and_a_dropped_back_end_stops(board, video, monkeypatch):
    monkeypatch.setattr(UdpTransport, "patience", 60.0)  # the board computes these frames
    request, threads = video["mixed"][0], set(threading.enumerate())
    backend = open_backend(board(), request)
    backend.submit(request)
    deadline = time.monotonic() + 60
    while b"SFGt" not in backend._transport._pump.session._arrived.tobytes():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    np.testing.assert_equal(vars(backend.collect()), vars(SoftwareBackend("cpu").run(request)))
    del backend
    gc.collect()
    assert set(threading.enumerate()) <= threads


def test_doctor_names_the_causes_of_silence(pair, monkeypatch):
    monkeypatch.setattr(UdpTransport, "open_seconds", 0.1)
    threads = set(threading.enumerate())
    result = CliRunner().invoke(main, ["doctor", "--backend", f"udp:127.0.0.1:{pair[0].getsockname()[1]}"])
    assert (result.exit_code, "no answer" in result.output, "no other program" in result.output) == (1, True, True)
    assert set(threading.enumerate()) <= threads


def test_a_route_that_would_fragment_is_refused(pair, monkeypatch):
    monkeypatch.setattr(DatagramSocket, "mtu", 1420)
    with pytest.raises(DeviceError, match="MTU is 1420"):
        UdpTransport(f"127.0.0.1:{pair[0].getsockname()[1]}")


def test_auto_opens_no_network_socket(monkeypatch):
    def refuse(*arguments, **keywords):
        raise AssertionError("a socket was opened")

    monkeypatch.setattr(socket, "socket", refuse)
    assert open_backend("auto", textured_request(4, 8, STEREO, None)).name != "udp"


@pytest.mark.parametrize("name", ["udp", "udp:", "udp:a b", "udp:[::1]", "udp:board:0", "udp:board:70000", "udp:a..b"])
def test_bad_addresses(name):
    with pytest.raises(InputError, match=r"IPv4 address|port"):
        check_backend(name)


def test_the_port_may_be_left_out():
    assert (parse_address("board.example"), parse_address("192.0.2.2:9")) == (("board.example", PORT), ("192.0.2.2", 9))


@pytest.mark.full
@pytest.mark.parametrize("command", ["driver", "segmenter"])
def test_the_replay_commands_run(command):
    result = CliRunner().invoke(replay, [command, "--size", "160x120", "--disparities", "32", "--frames", "12"])
    assert (result.exit_code, "Ethernet" in result.output) == (0, True), result.output
