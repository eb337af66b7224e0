"""Both cores behind the wire protocol."""

from stereofg_hdl.device.config import DeviceConfig
from stereofg_hdl.device.top import Device

__all__ = ["Device", "DeviceConfig"]
