"""The wire protocol, the one driver that speaks it, and the links that carry it."""
