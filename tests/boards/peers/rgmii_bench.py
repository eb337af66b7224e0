"""cocotb tests at the RGMII pins, with cocotbext-eth for the PHY."""

import re
from functools import partial

import cocotb
import numpy as np
from amaranth import Module
from amaranth.lib import wiring
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, Timer, with_timeout
from cocotbext.eth import GmiiFrame, RgmiiSink, RgmiiSource
from ethernet_frames import ARP_REPLY, ARP_REQUEST, BOARD_IP, HOST_IP, arp, parse, ping, udp, verilog_to_rtlil

from stereofg.backends.device import protocol
from stereofg.backends.device.messages import Exchange, encode_query
from stereofg.backends.device.selftest import textured_request
from stereofg.backends.device.udp_session import Session
from stereofg.backends.golden.stereo import match
from stereofg.parameters import StereoParameters
from stereofg_boards.links.ethernet import RGMII, EthernetLink, RgmiiPins
from stereofg_boards.links.liteeth_cores import rgmii_verilog, stack_verilog
from stereofg_hdl.device import Device, DeviceConfig
from stereofg_sim.runner import Bench
from stereofg_sim.udp import as_rows

STEREO = StereoParameters(disparities=4)
CONFIG = DeviceConfig(stereo=STEREO, max_width=64)
LINK_HZ = 50e6
HOST_PORT = 40000
# The ECP5's cells, as its documentation has them behave. The bench itself applies the clock's delay.
CELLS = """
module DELAYG #(parameter DEL_MODE = "", DEL_VALUE = 0) (input A, output Z); assign Z = A; endmodule
module FD1S3BX (input D, CK, PD, output reg Q = 1); always @(posedge CK) Q <= D | PD; endmodule
module ODDRX1F (input SCLK, RST, D0, D1, output Q);
    reg first = 0, second = 0;
    always @(posedge SCLK) {first, second} <= {D0, D1};
    assign Q = SCLK ? first : second;
endmodule
module IDDRX1F (input SCLK, RST, D, output reg Q0 = 0, output reg Q1 = 0);
    reg rising = 0, falling = 0;
    always @(negedge SCLK) falling <= D;
    always @(posedge SCLK) {rising, Q0, Q1} <= {D, rising, falling};
endmodule
"""


class Board(wiring.Component):
    pins: wiring.Out(RGMII)
    gigabit: wiring.Out(1)
    delayed_tx_clk: wiring.In(1)  # for the bench to drive

    def elaborate(self, platform):
        m = Module()
        m.submodules.rgmii = rgmii = RgmiiPins()
        m.submodules.link = link = EthernetLink(BOARD_IP)
        m.submodules.device = device = Device(CONFIG)
        wiring.connect(m, rgmii.pins, wiring.flipped(self.pins))
        wiring.connect(m, link.line, rgmii.line)
        wiring.connect(m, link.o, device.i)
        wiring.connect(m, device.o, link.i)
        m.d.comb += self.gigabit.eq(rgmii.gigabit)
        return m


def library():
    return verilog_to_rtlil(CELLS, rgmii_verilog(), stack_verilog(BOARD_IP, LINK_HZ))


BENCH = Bench("rgmii", __name__, partial(Board), library=library)


class Phy:
    """Also a `Channel` for the host's real `Session`."""

    capacity = 92

    def __init__(self, dut):
        self.source = RgmiiSource(dut.pins__rx_data, dut.pins__rx_ctrl, dut.line_clk)
        self.sink = RgmiiSink(dut.pins__tx_data, dut.pins__tx_ctrl, dut.delayed_tx_clk)
        self.source.log.disabled = self.sink.log.disabled = True

    def send_frame(self, frame):
        self.source.send_nowait(GmiiFrame.from_payload(frame))

    def check(self, frame):
        """The packet in a frame from the board. A question for the host's address is answered, and gives None."""
        assert frame.check_fcs() and not any(frame.error or [])
        if (packet := parse(bytes(frame.get_payload()))) != ("arp", ARP_REQUEST, HOST_IP):
            return packet
        return self.send_frame(arp(ARP_REPLY))

    async def next_packet(self):
        while not (packet := self.check(await with_timeout(self.sink.recv(), 20, "us"))):
            pass
        return packet

    def send(self, batch):
        starts = range(0, len(batch), 1472)
        for start in starts:
            self.send_frame(udp(HOST_PORT, bytes(batch[start : start + 1472])))
        return len(starts)

    def receive(self):
        packets = [self.check(self.sink.recv_nowait()) for _ in range(self.sink.count())]
        return as_rows([payload for _, _, payload in filter(None, packets)])


async def follow_tx_clock(dut):
    """The PHY sees the transmit clock through the FPGA's delay line, at 25 ps a tap."""
    taps = max(map(int, re.findall(r"\.DEL_VALUE\s*\(\d+'d(\d+)\)", rgmii_verilog())))
    while True:
        await dut.pins__tx_clk.value_change
        await Timer(25 * taps, "ps")
        dut.delayed_tx_clk.value = dut.pins__tx_clk.value


async def start(dut):
    dut.rst.value = dut.line_rst.value = 1
    dut.pins__rx_data.value = dut.pins__rx_ctrl.value = 0
    Clock(dut.clk, 20_002, "ps").start()  # the two oscillators drift
    Clock(dut.line_clk, 8, "ns").start()
    cocotb.start_soon(follow_tx_clock(dut))
    await ClockCycles(dut.clk, 10)
    dut.rst.value = dut.line_rst.value = 0
    await ClockCycles(dut.clk, 10)


@cocotb.test()
async def the_link_state_is_read_between_frames(dut):
    await start(dut)
    for status, gigabit in ((0b1101, 1), (0b1011, 0), (0b1100, 0)):  # duplex, two bits of speed, link
        dut.pins__rx_data.value = status
        await ClockCycles(dut.clk, 5)
        assert dut.gigabit.value == gigabit


@cocotb.test()
async def arp_and_ping_are_answered_for_its_own_address_alone(dut):
    await start(dut)
    phy = Phy(dut)
    phy.send_frame(arp(ARP_REQUEST, BOARD_IP + 1))
    phy.send_frame(ping(b"for another", BOARD_IP + 1))
    phy.send_frame(arp(ARP_REQUEST))
    assert await phy.next_packet() == ("arp", ARP_REPLY, HOST_IP)
    for size in (56, 32, 1, 2, 3, 128):
        phy.send_frame(ping(bytes(range(size))))
        assert await phy.next_packet() == ("ping", bytes(range(size)))


@cocotb.test()
async def a_frame_goes_through(dut):
    await start(dut)
    session, now = Session(Phy(dut), 0), 0
    request = textured_request(30, 60, STEREO, None)
    exchange = Exchange(request, 2, CONFIG.disparity_bits)
    session.queue(protocol.RESET + encode_query(1))
    session.queue(exchange.upload, burst=True)
    received = b""
    while len(received) < protocol.CONTROL_BYTES + exchange.reply_bytes:
        assert now < 400e-6, "no reply"
        session.step(now)
        await Timer(5, "us")
        now, received = now + 5e-6, received + session.take()
    np.testing.assert_array_equal(exchange.decode(received).disparity, match(request.left, request.right, STEREO))
    assert session.rewinds == 0
