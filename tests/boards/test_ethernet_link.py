# amaranth: UnusedElaboratable=no
"""The Ethernet gateware: at its pins, datagram by datagram, and under the real driver over loopback sockets."""

import random
import select
import socket
import threading
from ipaddress import IPv4Address

import numpy as np
import pytest
from cable import HOST_PORT, Cable
from click.testing import CliRunner
from ethernet_frames import BOARD_IP, ipv4, ping, udp

from stereofg.backends.device import udp_format
from stereofg.backends.device.driver import DeviceBackend
from stereofg.backends.device.messages import encode_query
from stereofg.backends.device.packets import Trailer
from stereofg.backends.device.selftest import VIDEO, textured_request
from stereofg.backends.device.udp_format import BUFFER_BYTES, HEADER_BYTES, PAYLOAD_BYTES, Kind
from stereofg.backends.device.udp_link import UdpTransport
from stereofg.backends.device.udp_session import DOWNLOAD_STRUCT, UPLOAD_STRUCT
from stereofg.backends.selection import open_backend
from stereofg.backends.software import SoftwareBackend
from stereofg.cli import main
from stereofg.parameters import StereoParameters
from stereofg_boards.boards import load_board
from stereofg_boards.rates import frames_per_second
from stereofg_hdl.device import Device, DeviceConfig
from stereofg_sim.udp import Disturbance, SimulatedUdpTransport

STEREO = StereoParameters(disparities=4)
CONFIG = DeviceConfig(stereo=STEREO, max_width=128)
MHZ = {"link": 50, "stereo": 110}
IDLE_CLOCKS = 100_000  # of the cable, in this build


@pytest.fixture(scope="module")
def compiled():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(udp_format, "IDLE_SECONDS", IDLE_CLOCKS / 125e6)
        return Cable(CONFIG, MHZ)


@pytest.fixture
def cable(compiled):
    """As the last test left it, like a real board, but free for a new host."""
    compiled.run(IDLE_CLOCKS)
    compiled.settle()
    compiled.start_clock()
    return compiled


class Peer:
    """A host that sends what the test says."""

    def __init__(self, cable, port=HOST_PORT, session=7):
        self.cable, self.port, self.session = cable, port, session
        self.status = dict.fromkeys(udp_format.DOWNLOAD_HEADER, 0)

    def frame(self, kind, payload=bytes(16), *, skip=0, grant=0, epoch=1):
        offset, sent = self.status["received"] + skip, self.status["sent"]
        header = UPLOAD_STRUCT.pack(kind, self.session, offset % 2**32, (sent + grant) % 2**16, epoch)
        return udp(self.port, header + payload)

    def exchange(self, *arguments, flip=None, **fields):
        self.cable.send(self.frame(*arguments, **fields), flip=flip)
        return self.answers()

    def answers(self):
        """The payloads of the board's datagrams, all of which must be for this host."""
        packets = [packet for packet in self.cable.settle() if packet[0] == "udp"]
        for _, port, datagram in packets:
            self.status = dict(zip(self.status, DOWNLOAD_STRUCT.unpack_from(datagram), strict=True))
            assert (port, self.status["session"]) == (self.port, self.session)
        return [datagram[HEADER_BYTES:] for _, _, datagram in packets]


def check_frames(backend, shapes):
    requests = [textured_request(rows, cols, STEREO, None) for rows, cols in shapes]
    for request in requests:
        backend.submit(request)
    for request in requests:
        np.testing.assert_array_equal(backend.collect().disparity, SoftwareBackend("golden").run(request).disparity)


@pytest.mark.full
def test_the_rgmii_pins():
    from rgmii_bench import BENCH

    assert BENCH.run() == 3


def test_it_serves_one_host_until_that_closes_or_falls_silent(cable):
    first, second = Peer(cable), Peer(cable, port=HOST_PORT + 1, session=8)
    assert first.exchange(Kind.POLL) == []
    assert first.exchange(Kind.OPEN) == [b""]
    assert second.exchange(Kind.OPEN) == []
    impostor = Peer(cable, port=HOST_PORT + 1)
    impostor.status = first.status
    assert impostor.exchange(Kind.DATA, encode_query(1), grant=9) == impostor.exchange(Kind.CLOSE) == []
    assert first.exchange(Kind.POLL) == [b""]

    assert first.exchange(Kind.CLOSE) == []
    assert second.exchange(Kind.OPEN) == [b""]
    cable.run(IDLE_CLOCKS)
    assert first.exchange(Kind.OPEN) == [b""]
    assert second.exchange(Kind.POLL) == []


def test_it_takes_only_the_next_bytes_and_sends_only_what_is_granted(cable):
    peer = Peer(cable)
    peer.exchange(Kind.OPEN)
    start, query = peer.status["received"], encode_query(5)
    peer.exchange(Kind.DATA, query, skip=16, epoch=3)
    assert (peer.status["received"], peer.status["refused"]) == (start, 3)
    assert peer.exchange(Kind.DATA, query, epoch=4) == [b""]
    peer.exchange(Kind.DATA, query, skip=-len(query), epoch=4)
    assert (peer.status["received"], peer.status["refused"]) == (start + len(query), 3)
    assert [Trailer(packet).sequence for packet in peer.exchange(Kind.POLL, grant=9) if packet] == [5]


def test_a_full_buffer_refuses_and_loses_nothing(cable):
    peer = Peer(cable)
    peer.exchange(Kind.OPEN)
    queries = b"".join(map(encode_query, range(2 * BUFFER_BYTES // 256)))
    for skip in range(0, len(queries) - PAYLOAD_BYTES, PAYLOAD_BYTES):
        cable.send(peer.frame(Kind.DATA, queries[skip : skip + PAYLOAD_BYTES], skip=skip, epoch=2))
    start = peer.status["received"]
    peer.answers()
    taken = peer.status["received"] - start
    assert BUFFER_BYTES < taken < len(queries) - PAYLOAD_BYTES and peer.status["refused"] == 2
    assert peer.status["limit"] - peer.status["received"] < PAYLOAD_BYTES
    trailers = peer.exchange(Kind.DATA, queries[taken:][: 256 - taken % 256], grant=1000)
    trailers += peer.exchange(Kind.POLL, grant=1000)
    assert [Trailer(packet).sequence for packet in trailers if packet][: taken // 256] == list(range(taken // 256))


@pytest.mark.parametrize("kind", [Kind.DATA, Kind.CLOSE])
def test_a_datagram_that_the_cable_damaged_has_no_effect(cable, kind):
    peer = Peer(cable)
    peer.exchange(Kind.OPEN)
    before = peer.status
    assert peer.exchange(kind, bytes(16), flip=70) == []
    assert (peer.exchange(Kind.POLL), peer.status) == ([b""], before)


def test_other_traffic_does_not_wedge_it(cable):
    peer, chance = Peer(cable), random.Random(0)
    peer.exchange(Kind.OPEN)
    before = peer.status
    whole = peer.frame(Kind.DATA, bytes(400))
    noise = [udp(9, chance.randbytes(size)) for size in range(40)] + [whole[:size] for size in (60, 61, 62, 63, 200)]
    noise += [
        udp(9, bytes(1400), port=53),
        ipv4(6, bytes(900)),
        ping(bytes(1000)),
        ping(b"x", IPv4Address("192.0.2.9")),
    ]
    noise += [peer.frame(Kind.DATA, bytes(17)), b"\xff" * 12 + b"\x86\xdd" + bytes(99), ping(b"x", BOARD_IP)]
    for frame in noise:
        cable.send(frame)
    assert peer.answers() == []
    assert (peer.exchange(Kind.POLL), peer.status) == ([b""], before)


@pytest.mark.parametrize("seeds", [1, pytest.param(25, marks=pytest.mark.full)])
def test_lost_repeated_and_reordered_datagrams_cost_only_time(cable, monkeypatch, seeds):
    monkeypatch.setattr(UdpTransport, "patience", 2.5e-3)  # of simulated time, which is dear
    for seed in range(seeds):
        up, down = (Disturbance(loss=0.03, repeat=0.03, delay=0.03, seed=2 * seed + way) for way in range(2))
        cable.start_clock()
        with DeviceBackend(SimulatedUdpTransport(cable, up, down)) as backend:
            for _ in range(10):  # by chance, a round may go undisturbed one way
                check_frames(backend, [(90, 128), (3, 5), (70, 99)])
                if up.count and down.count:
                    break
        assert up.count and down.count


@pytest.mark.parametrize(
    ("aggregation", "work", "aim"),
    [("box", "disparity", 175), ("sgm", "disparity", 175), ("box", "disparity-and-descriptors", 140)],
)
def test_the_reported_rate_meets_its_aim(aggregation, work, aim):
    board = load_board("ecpix5-85f-ethernet").changed(aggregation=aggregation)
    assert frames_per_second(Device(board.config), board.clocks, board.link)[work] >= aim


@pytest.mark.full
@pytest.mark.parametrize(
    ("aggregation", "works"), [("box", ["disparity", "disparity-and-descriptors"]), ("sgm", ["disparity"])]
)
def test_the_board_gives_its_reported_rates_through_the_link(aggregation, works):
    """The whole build at its own clocks, under the real driver, with a socket of Linux's default size."""
    board = load_board("ecpix5-85f-ethernet").changed(aggregation=aggregation)
    cable = Cable(board.config, board.clocks)
    cable.start_clock()
    plain, described = (textured_request(480, 640, board.config.stereo, each) for each in (None, VIDEO))
    requests = [plain, described, *[plain] * 5] if len(works) > 1 else [plain] * 3
    with DeviceBackend(SimulatedUdpTransport(cable)) as backend:
        for request in requests:
            backend.submit(request)
        for request in requests:
            np.testing.assert_equal(vars(backend.collect()), vars(SoftwareBackend("cpu").run(request)))
        assert backend.faults == 0
        small = textured_request(24, 90, board.config.stereo, VIDEO)
        _, first, *_, last_but_one, last = cable.trailer_times
        np.testing.assert_equal(vars(backend.run(small)), vars(SoftwareBackend("golden").run(small)))
    rates = {"disparity": 1 / (last - last_but_one), "disparity-and-descriptors": (len(requests) - 1) / (last - first)}
    reported = frames_per_second(cable.device, board.clocks, board.link)
    for work in works:
        print(f"{work}: {rates[work]:.1f} frames/s, and {reported[work]:.1f} reported")
    assert {work: rates[work] for work in works} == pytest.approx({work: reported[work] for work in works}, rel=0.03)


class Switch(threading.Thread):
    """Joins the cable to a loopback socket. Simulated time passes only while either has something to say."""

    def __init__(self, cable):
        super().__init__(daemon=True)
        self.cable, self.stop = cable, threading.Event()
        self.up = self.down = Disturbance()
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.backend = f"udp:127.0.0.1:{self.socket.getsockname()[1]}"

    def run(self):
        while not self.stop.is_set():
            while select.select([self.socket], [], [], 0 if self.cable.unsent else 0.02)[0]:
                datagram, (_, port) = self.socket.recvfrom(2000)
                for arrived in self.up(datagram):
                    self.cable.send(udp(port, arrived))
            for _, port, datagram in self.cable.settle() if self.cable.unsent else []:
                for arrived in self.down(datagram):
                    self.socket.sendto(arrived, ("127.0.0.1", port))


@pytest.fixture
def switch(cable, monkeypatch):
    monkeypatch.setattr(UdpTransport, "patience", 30.0)  # the simulation is far slower than the wire
    switch = Switch(cable)
    switch.start()
    yield switch
    switch.stop.set()
    switch.join()
    switch.socket.close()


def test_frames_in_flight_over_real_sockets(switch):
    with open_backend(switch.backend, textured_request(1, 1, STEREO, None)) as backend:
        check_frames(backend, [(150, 128), (1, 1), (45, 77)])
        assert backend.faults == backend.resends == 0
        switch.up = Disturbance(loss=0.1, repeat=0.1, delay=0.1, seed=3)
        check_frames(backend, [(90, 128)])
        assert backend.resends > 0


def test_doctor_over_real_sockets(switch):
    result = CliRunner().invoke(main, ["doctor", "--backend", switch.backend, "--size", "64x20", "--seconds", "0"])
    assert result.exit_code == 0, result.output
    assert switch.backend in result.output and "match the golden model" in result.output
