"""The two errors that callers handle.

Each message is one line: the cause, then the remedy. It names an option as Python does, in backquotes, as in
`working_width` or `check=False`. The command line respells those as its own flags.
"""


class InputError(ValueError):
    """An argument, an image or a file cannot be used."""


class DeviceError(RuntimeError):
    """A board or the simulation is missing or has failed."""
