"""The two errors that callers handle. Each message is one line: the cause, then the remedy."""


class InputError(ValueError):
    """An argument, an image or a file cannot be used."""


class DeviceError(RuntimeError):
    """A board or the simulation is missing or has failed."""
