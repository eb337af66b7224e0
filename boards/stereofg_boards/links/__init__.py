"""Gateware between a board's pins and the device's byte streams."""
