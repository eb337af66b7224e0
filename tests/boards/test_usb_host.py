"""What the USB transport says when a board cannot be used."""

import inspect
import re
from types import SimpleNamespace

import pytest
import usb1
from click.testing import CliRunner

from stereofg import DeviceError
from stereofg.backends.device.selftest import textured_request
from stereofg.backends.device.usb_link import UsbTransport, parse_id
from stereofg.backends.selection import open_backend
from stereofg.cli import main
from stereofg.parameters import StereoParameters
from stereofg_boards.boards import board_names, load_board

REAL_CLASSES = (usb1.USBContext, usb1.USBDevice, usb1.USBDeviceHandle, usb1.USBTransfer)
SILENT = SimpleNamespace(send=lambda packet: False, fetch=lambda: None, clear_halt=lambda endpoint: None)
REQUEST = textured_request(4, 8, StereoParameters(), None)


@pytest.mark.parametrize(
    ("state", "cause", "worth_a_warning"),
    [
        ({"unplugged": True}, "no device with ID 1209:0001", False),
        ({"interface": (0xFF, 0, 0)}, "no device with ID 1209:0001", False),  # somebody else's use of the test ID
        ({"open_error": usb1.USBErrorAccess()}, "no permission", True),
        ({"claim_error": usb1.USBErrorBusy()}, "another program", True),
        ({"speed": usb1.SPEED_FULL}, "full-speed port", True),
        ({"port": SILENT}, "does not answer", True),
    ],
)
def test_doctor_names_the_cause_and_auto_takes_the_cpu(usb_bus, caplog, state, cause, worth_a_warning):
    vars(usb_bus).update(state)
    assert open_backend("auto", REQUEST).name == "cpu"
    assert any(record.levelname == "WARNING" for record in caplog.records) == worth_a_warning
    result = CliRunner().invoke(main, ["doctor", "--backend", "usb"])
    assert (result.exit_code, cause in result.output) == (1, True)
    assert not any(usb_bus.queues.values())


def test_without_libusb(usb_bus, monkeypatch):
    def load():
        raise OSError("cannot find libusb-1.0")

    monkeypatch.setattr(usb1, "USBContext", load)
    assert open_backend("auto", REQUEST).name == "cpu"
    with pytest.raises(DeviceError, match="libusb is not installed"):
        open_backend("usb", REQUEST)


def test_an_unplugged_board_is_waited_for_but_not_for_ever(usb_bus):
    usb_bus.port = SILENT
    transport = UsbTransport()
    usb_bus.unplugged = True
    with pytest.raises(DeviceError, match="left the USB bus"):
        transport.read()
    with pytest.raises(DeviceError, match="no device"):
        transport.restart()
    assert 1 < usb_bus.seconds < 5


def test_the_command_that_the_message_names_prints_a_rule_for_the_board_and_its_bridges(usb_bus, monkeypatch):
    usb_bus.open_error = usb1.USBErrorAccess()
    with pytest.raises(DeviceError, match="udevadm trigger") as error:
        UsbTransport()
    assert "plug" not in str(error.value)
    monkeypatch.setenv("STEREOFG_USB_ID", "1d50:615b")
    rule = CliRunner().invoke(main, re.search(r"`stereofg (.*?) \|", str(error.value))[1].split()).stdout
    assert 'ATTR{idVendor}=="1d50", ATTR{idProduct}=="615b"' in rule
    products = re.search(r'"0403", ATTRS{idProduct}=="(.*?)"', rule)[1].split("|")
    bridges = {bridge.usb_id for name in board_names() for bridge in load_board(name).bridges}
    assert {(0x0403, int(product, 16)) for product in products} == bridges


def test_an_open_that_times_out_is_tried_again(usb_bus):
    failures = [usb1.USBErrorTimeout(), usb1.USBErrorPipe()]

    def clear_halt(endpoint):
        if failures:
            raise failures.pop()

    usb_bus.port = SimpleNamespace(**vars(SILENT) | {"clear_halt": clear_halt})
    UsbTransport().close()
    failures += [usb1.USBErrorTimeout()] * 10
    with pytest.raises(DeviceError, match="cannot be opened"):
        UsbTransport()


def test_a_serial_number_picks_the_board(usb_bus):
    usb_bus.port = SILENT
    UsbTransport("1209:0001:0001").close()
    with pytest.raises(DeviceError, match="serial number '0002'"):
        UsbTransport("1209:0001:0002")


def test_the_id_comes_from_the_name_or_the_environment(monkeypatch):
    monkeypatch.setenv("STEREOFG_USB_ID", "0x1D50:615b")
    assert (parse_id(None), parse_id("1209:2")) == ((0x1D50, 0x615B), (0x1209, 2))


def test_the_stand_in_has_only_the_librarys_methods(usb_bus):
    for stand_in in (usb_bus, usb_bus.getTransfer()):
        for name, method in inspect.getmembers(stand_in, inspect.ismethod):
            if re.fullmatch("[a-z]+[A-Z].*|submit", name):
                (real, *_) = (getattr(kind, name) for kind in REAL_CLASSES if hasattr(kind, name))
                inspect.signature(real).bind(None, **dict.fromkeys(inspect.signature(method).parameters))
