"""From a back end's name to the back end."""

import logging
from importlib import import_module
from importlib.metadata import entry_points
from types import ModuleType

from stereofg.backends.device.driver import DeviceBackend
from stereofg.backends.device.transport import NoDevice, Transport
from stereofg.backends.failover import FailoverBackend
from stereofg.backends.interface import Backend, Request
from stereofg.backends.software import SoftwareBackend
from stereofg.errors import DeviceError, InputError
from stereofg.parameters.limits import check_choice

SOFTWARE = ("cpu", "golden")
# What `auto` tries, fastest first. It sends nothing to a serial port or a network, where anything might be listening.
SEARCHED_LINKS = ("pcie", "usb")
# Each link's module is loaded only when it is used. A name may add an address: "usb:1209:0001", "serial:COM3".
_LINKS = {
    "usb": ("usb_link", "UsbTransport"),
    "serial": ("serial_link", "SerialTransport"),
    "udp": ("udp_link", "UdpTransport"),
    "pcie": ("pcie", "PcieTransport"),
}

log = logging.getLogger(__name__)


def check_backend(name: str) -> None:
    """Refuse a name that no back end has, without opening anything."""
    kind, _, address = name.partition(":") if isinstance(name, str) else (name, "", "")
    if not isinstance(kind, str) or kind not in _LINKS:
        check_choice("back end", name, ("auto", *SOFTWARE, "sim", "usb", "udp:HOST", "serial:PORT", "pcie"))
    elif kind == "serial" and not address:
        raise InputError("the serial back end needs a port: write it as serial:/dev/ttyUSB0 or serial:COM3")
    elif kind in ("usb", "udp"):
        _link_module(kind).parse_address(address)


def open_backend(name: str, sample: Request) -> Backend:
    """Open the back end `name` for requests like `sample`."""
    check_backend(name)
    if name in SOFTWARE:
        return SoftwareBackend(name)
    if name == "auto":
        backend = _best_backend(sample)
        log.info("Using the %s back end.", backend.name)
        return backend
    return _open_covering(name, sample)


def open_device(name: str, sample: Request) -> DeviceBackend:
    """The board on the link `name`, whatever its build, or a simulated device that is built for `sample`."""
    kind, _, address = name.partition(":")
    if kind == "sim":
        return DeviceBackend(_simulation(sample))
    return DeviceBackend(getattr(_link_module(kind), _LINKS[kind][1])(address or None))


def _link_module(kind: str) -> ModuleType:
    return import_module(f"stereofg.backends.device.{_LINKS[kind][0]}")


def _open_covering(name: str, sample: Request) -> DeviceBackend:
    device = open_device(name, sample)
    try:
        device.check(sample)
    except DeviceError:
        device.close()
        raise
    return device


def _best_backend(sample: Request) -> Backend:
    for link in SEARCHED_LINKS:
        try:
            return FailoverBackend(_open_covering(link, sample))
        except NoDevice as error:
            log.debug("%s", error)
        except DeviceError as error:
            log.warning("A board is attached but is not used. %s", error)
    return SoftwareBackend("cpu")


def _simulation(sample: Request) -> Transport:
    try:
        open_transport = entry_points(group="stereofg.transports")["sim"].load()
    except ModuleNotFoundError as error:
        raise DeviceError(f"sim: {error.name} is not installed: in the checkout, run `pip install '.[sim]'`") from error
    return open_transport(sample)
