"""cocotb benches. Each module holds tests, and a list `BENCHES` of the designs to run them on."""

import pkgutil
from importlib import import_module

from stereofg_sim.runner import Bench


def all_benches() -> list[Bench]:
    modules = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return [bench for module in modules for bench in module.BENCHES]
