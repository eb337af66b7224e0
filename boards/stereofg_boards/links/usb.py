"""A USB 2.0 high-speed device with one bulk endpoint each way, on LUNA."""

from types import SimpleNamespace
from typing import Any

from amaranth import DomainRenamer, Elaboratable, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from luna.gateware.interface.ulpi import UTMITranslator
from luna.gateware.usb.request.windows import MicrosoftOS10RequestHandler
from luna.gateware.usb.usb2 import USBSpeed
from luna.gateware.usb.usb2.control import USBControlEndpoint
from luna.gateware.usb.usb2.device import USBDevice
from luna.gateware.usb.usb2.endpoints.stream import USBStreamInEndpoint, USBStreamOutEndpoint
from luna.gateware.usb.usb2.packet import HandshakeExchangeInterface

from stereofg.backends.device.protocol import USB_ENDPOINT, USB_PACKET_BYTES
from stereofg_boards.links.usb_descriptors import WINDOWS_REQUEST, descriptors, windows_descriptors
from stereofg_hdl.device.words import forward, word
from stereofg_hdl.streams import SkidBuffer

ULPI_MHZ = 60
ULPI = wiring.Signature(
    {"dir": In(1), "nxt": In(1), "data_i": In(8), "data_o": Out(8), "data_oe": Out(1), "stp": Out(1)}
)

_RECEIVE_BUFFER_BYTES = 8 * USB_PACKET_BYTES - 1  # two block RAMs: LUNA adds a byte
_CHIRP_END = 0xFF  # goes with `stp` where the PHY must not add an end of packet


class _OwnAcks(Elaboratable):
    """An endpoint that sees only the ACKs that are meant for it.

    A hub sends all of the host's packets to every device, and an ACK has no address. LUNA's endpoints take any ACK as
    their own, which ends a control request early, or drops a packet that the host has not received.
    """

    def __init__(self, endpoint: Any, number: int) -> None:
        self._endpoint, self._number = endpoint, number
        self._own = endpoint.interface.handshakes_in
        on_the_bus = HandshakeExchangeInterface(is_detector=True)
        self.interface = SimpleNamespace(**vars(endpoint.interface) | {"handshakes_in": on_the_bus})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.endpoint = self._endpoint
        token = self.interface.tokenizer  # a token for another device clears its kind
        m.d.comb += self._own.ack.eq(self.interface.handshakes_in.ack & token.is_in & (token.endpoint == self._number))
        return m


class _OwnControlAcks(_OwnAcks):
    """LUNA names a second endpoint of one class by its address in memory, which would keep builds out of the cache."""


class _RegisteredTranslator(UTMITranslator):
    """LUNA's ULPI translator, with a short way from registers to the data pins.

    In LUNA's own, data goes from a block RAM to the pins within a clock, and also depends on the pin `dir`. Either
    leaves the PHY too little set-up time. The value that the pins would have while `dir` is high does not matter.
    """

    def __init__(self, ulpi: SimpleNamespace) -> None:
        super().__init__(ulpi=ulpi, handle_clocking=False)
        self._skid = SkidBuffer(8)
        inlet = {"tx_data": self._skid.i.payload, "tx_valid": self._skid.i.valid, "tx_ready": self._skid.i.ready}
        self.utmi = SimpleNamespace(**vars(self) | inlet)

    def elaborate(self, platform: Any) -> Module:
        m, skid = super().elaborate(platform), self._skid
        m.submodules.skid = DomainRenamer("usb")(skid)
        m.d.comb += [self.tx_data.eq(skid.o.payload), self.tx_valid.eq(skid.o.valid), skid.o.ready.eq(self.tx_ready)]

        transmit, pins = m.submodules.transmit_translator, self.ulpi.data.o
        chirp = self.op_mode == transmit.OP_MODE_NO_BIT_STUFFING
        command = transmit.TRANSMIT_COMMAND | Mux(chirp, 0, self.tx_data[:4])
        with m.If(~transmit.ulpi_out_req):
            m.d.comb += pins.eq(m.submodules.register_window.ulpi_data_out)
        with m.Elif(transmit.busy):
            m.d.comb += pins.eq(Mux(self.tx_valid, self.tx_data, Mux(chirp, _CHIRP_END, 0)))
        with m.Else():
            m.d.comb += pins.eq(Mux(self.tx_valid & ~m.submodules.control_translator.busy, command, 0))
        return m


def _high_speed_device(translator: _RegisteredTranslator) -> USBDevice:
    """LUNA takes a bus that it has not translated itself for a full-speed one."""
    usb = USBDevice(bus=translator.utmi)
    usb.translator, usb.bus_busy, usb.always_fs, usb.data_clock = translator, translator.busy, False, ULPI_MHZ * 1e6
    return usb


class UsbLink(wiring.Component):
    """A packet of the device's that is not full ends a transfer, with an empty USB packet if need be.

    Ports, all in "sync", which the PHY must clock: `ulpi`; `high_speed`; `o` and `i`, to and from a Device of 8-bit
    words.
    """

    ulpi: Out(ULPI)
    high_speed: Out(1)
    o: Out(stream.Signature(8))
    i: In(stream.Signature(word(8)))

    def __init__(self, usb_id: tuple[int, int], serial_number: str) -> None:
        self._descriptors = descriptors(usb_id, serial_number)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        usb = _high_speed_device(_RegisteredTranslator(self._bus()))
        m.submodules.usb = DomainRenamer({"usb": "sync"})(usb)

        control = USBControlEndpoint(utmi=usb.utmi)
        control.add_standard_request_handlers(self._descriptors)
        control.add_request_handler(MicrosoftOS10RequestHandler(windows_descriptors(), request_code=WINDOWS_REQUEST))
        size = {"endpoint_number": USB_ENDPOINT, "max_packet_size": USB_PACKET_BYTES}
        from_host = USBStreamOutEndpoint(**size, buffer_size=_RECEIVE_BUFFER_BYTES)
        to_host = USBStreamInEndpoint(**size)
        for endpoint in (_OwnControlAcks(control, 0), from_host, _OwnAcks(to_host, USB_ENDPOINT)):
            usb.add_endpoint(endpoint)

        m.d.comb += usb.connect.eq(1)
        m.d.sync += self.high_speed.eq(usb.speed == USBSpeed.HIGH)
        forward(m, from_host.stream, self.o, from_host.stream.payload)
        forward(m, self.i, to_host.stream, self.i.p.data)
        m.d.comb += to_host.stream.last.eq(self.i.p.last)
        return m

    def _bus(self) -> SimpleNamespace:
        """The pins as LUNA wants them. Its `rst` goes nowhere, but makes it give the PHY a millisecond to start."""
        ulpi = self.ulpi
        return SimpleNamespace(
            data=SimpleNamespace(i=ulpi.data_i, o=ulpi.data_o, oe=ulpi.data_oe),
            dir=SimpleNamespace(i=ulpi.dir),
            nxt=SimpleNamespace(i=ulpi.nxt),
            stp=SimpleNamespace(o=ulpi.stp),
            rst=SimpleNamespace(o=Signal()),
        )
