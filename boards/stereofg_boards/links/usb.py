"""A USB 2.0 high-speed device with one bulk endpoint each way, on LUNA."""

from types import SimpleNamespace
from typing import Any

from amaranth import DomainRenamer, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from luna.gateware.usb.usb2 import USBSpeed
from luna.gateware.usb.usb2.device import USBDevice
from luna.gateware.usb.usb2.endpoints.stream import USBStreamInEndpoint, USBStreamOutEndpoint
from usb_protocol.emitters import DeviceDescriptorCollection

from stereofg.backends.device.protocol import USB_ENDPOINT, USB_INTERFACE, USB_PACKET_BYTES
from stereofg_hdl.crossing import Crossing
from stereofg_hdl.device.words import forward, word
from stereofg_hdl.streams import SkidBuffer

ULPI_MHZ = 60
ULPI = wiring.Signature(
    {"dir": In(1), "nxt": In(1), "data_i": In(8), "data_o": Out(8), "data_oe": Out(1), "stp": Out(1)}
)


def descriptors(usb_id: tuple[int, int]) -> DeviceDescriptorCollection:
    collection = DeviceDescriptorCollection()
    with collection.DeviceDescriptor() as device:
        device.idVendor, device.idProduct = usb_id
        device.iProduct = "stereofg"
        device.bNumConfigurations = 1
    with collection.ConfigurationDescriptor() as configuration:
        with configuration.InterfaceDescriptor() as interface:
            interface.bInterfaceNumber = 0
            interface.bInterfaceClass, interface.bInterfaceSubclass, interface.bInterfaceProtocol = USB_INTERFACE
            for address in (USB_ENDPOINT, 0x80 | USB_ENDPOINT):
                with interface.EndpointDescriptor() as endpoint:
                    endpoint.bEndpointAddress = address
                    endpoint.wMaxPacketSize = USB_PACKET_BYTES
                    endpoint.bInterval = 0
    return collection


def _register_transmit(m: Module, usb: USBDevice) -> None:
    """Put registers between LUNA's packet logic and its ULPI translator.

    Without them, data goes from a block RAM to the pins within a clock, which leaves the PHY too little set-up time.
    """
    m.submodules.transmit = skid = DomainRenamer("usb")(SkidBuffer(8))
    phy = usb.utmi
    m.d.comb += [phy.tx_data.eq(skid.o.payload), phy.tx_valid.eq(skid.o.valid), skid.o.ready.eq(phy.tx_ready)]
    inner = {"tx_data": skid.i.payload, "tx_valid": skid.i.valid, "tx_ready": skid.i.ready}
    usb.utmi = SimpleNamespace(**vars(phy) | inner)


class UsbLink(wiring.Component):
    """Each reply ends a transfer, with an empty packet if its length is a multiple of the packet size.

    Ports: `ulpi` and `high_speed` in the domain "usb", which the PHY clocks; `o` and `i` in "sync", to and from a
    Device of 8-bit words.
    """

    ulpi: Out(ULPI)
    high_speed: Out(1)
    o: Out(stream.Signature(8))
    i: In(stream.Signature(word(8)))

    def __init__(self, usb_id: tuple[int, int]) -> None:
        self._usb_id = usb_id
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.usb = usb = USBDevice(bus=self._bus(), handle_clocking=False)
        _register_transmit(m, usb)
        usb.add_standard_control_endpoint(descriptors(self._usb_id))
        size = {"endpoint_number": USB_ENDPOINT, "max_packet_size": USB_PACKET_BYTES}
        usb.add_endpoint(from_host := USBStreamOutEndpoint(**size, buffer_size=4 * USB_PACKET_BYTES - 1))
        usb.add_endpoint(to_host := USBStreamInEndpoint(**size))
        m.d.comb += usb.connect.eq(1)
        m.d.usb += self.high_speed.eq(usb.speed == USBSpeed.HIGH)

        m.submodules.inward = inward = Crossing(8, source="usb", sink="sync", depth=2048)
        m.submodules.outward = outward = Crossing(word(8), source="sync", sink="usb", depth=2048)
        forward(m, from_host.stream, inward.i, from_host.stream.payload)
        wiring.connect(m, inward.o, wiring.flipped(self.o))
        wiring.connect(m, wiring.flipped(self.i), outward.i)
        forward(m, outward.o, to_host.stream, outward.o.p.data)
        m.d.comb += to_host.stream.last.eq(outward.o.p.last)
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
