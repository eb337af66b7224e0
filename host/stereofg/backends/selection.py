"""From a back end's name to the back end."""

from stereofg.backends.interface import Backend, Request
from stereofg.backends.software import SoftwareBackend
from stereofg.parameters.limits import check_choice


def check_backend(name: str) -> None:
    """Refuse a name that no back end has, without opening anything."""
    check_choice("back end", name, ("auto", "cpu", "golden"))


def open_backend(name: str, sample: Request) -> Backend:
    """Open the back end `name` for requests like `sample`."""
    check_backend(name)
    return SoftwareBackend("cpu" if name == "auto" else name)
