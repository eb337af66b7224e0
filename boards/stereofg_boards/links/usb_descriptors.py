"""What the board tells a USB host about itself."""

import struct

from usb_protocol.emitters import DeviceDescriptorCollection
from usb_protocol.emitters.descriptors.microsoft10 import MicrosoftOS10DescriptorCollection
from usb_protocol.emitters.descriptors.standard import get_string_descriptor
from usb_protocol.types.descriptors.microsoft10 import RegistryTypes
from usb_protocol.types.descriptors.standard import StandardDescriptorNumbers

from stereofg.backends.device.protocol import USB_ENDPOINT, USB_INTERFACE, USB_PACKET_BYTES

# Windows reads this string first. It names the vendor request that then fetches `windows_descriptors`.
WINDOWS_STRING_INDEX = 0xEE
WINDOWS_REQUEST = 0xEE

_INTERFACE_GUID = "{6f0a3b52-8d1c-4e57-9a34-53464762c0de}"  # by which programs find the board on Windows
_FULL_SPEED_PACKET_BYTES = 64


def descriptors(usb_id: tuple[int, int], serial_number: str) -> DeviceDescriptorCollection:
    collection = DeviceDescriptorCollection()
    with collection.DeviceDescriptor() as device:
        device.idVendor, device.idProduct = usb_id
        device.iProduct = "stereofg"
        device.iSerialNumber = serial_number
        device.bNumConfigurations = 1
    _add_configuration(collection, USB_PACKET_BYTES)

    # A high-speed device must also describe what it would be at full speed.
    standard = collection.get_descriptor_bytes(StandardDescriptorNumbers.DEVICE)
    collection.add_descriptor(_qualifier(standard))
    other_speed = DeviceDescriptorCollection()
    _add_configuration(other_speed, _FULL_SPEED_PACKET_BYTES)
    configuration = bytearray(other_speed.get_descriptor_bytes(StandardDescriptorNumbers.CONFIGURATION))
    configuration[1] = StandardDescriptorNumbers.OTHER_SPEED
    collection.add_descriptor(bytes(configuration))

    collection.add_descriptor(get_string_descriptor("MSFT100" + chr(WINDOWS_REQUEST)), index=WINDOWS_STRING_INDEX)
    return collection


def windows_descriptors() -> MicrosoftOS10DescriptorCollection:
    """These make Windows bind its WinUSB driver, which libusb can use, with nothing to install."""
    collection = MicrosoftOS10DescriptorCollection()
    with collection.ExtendedCompatIDDescriptor() as compatible, compatible.Function() as function:
        function.bFirstInterfaceNumber = 0
        function.compatibleID = "WINUSB"
    with collection.ExtendedPropertiesDescriptor() as properties, properties.Property() as entry:
        entry.dwPropertyDataType = RegistryTypes.REG_SZ
        entry.PropertyName = "DeviceInterfaceGUID"
        entry.PropertyData = _INTERFACE_GUID
    return collection


def _add_configuration(collection: DeviceDescriptorCollection, packet_bytes: int) -> None:
    with collection.ConfigurationDescriptor() as configuration, configuration.InterfaceDescriptor() as interface:
        interface.bInterfaceNumber = 0
        interface.bInterfaceClass, interface.bInterfaceSubclass, interface.bInterfaceProtocol = USB_INTERFACE
        for address in (USB_ENDPOINT, 0x80 | USB_ENDPOINT):
            with interface.EndpointDescriptor() as endpoint:
                endpoint.bEndpointAddress = address
                endpoint.wMaxPacketSize = packet_bytes
                endpoint.bInterval = 0


def _qualifier(device: bytes) -> bytes:
    """The device descriptor's version, class, control packet size and configurations. usb_protocol's has 9 bytes."""
    layout = struct.Struct("<BB6sBx")
    return layout.pack(layout.size, StandardDescriptorNumbers.DEVICE_QUALIFIER, device[2:8], device[17])
