"""cocotbext-axi's stream source and sink, pausing at random."""

import logging
import random
from itertools import count
from typing import Any

from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource


def axi_source(dut: Any, name: str, clock: Any, idle: float = 0.0) -> AxiStreamSource:
    return _pausing(AxiStreamSource, dut, name, clock, idle)


def axi_sink(dut: Any, name: str, clock: Any, stall: float = 0.0) -> AxiStreamSink:
    return _pausing(AxiStreamSink, dut, name, clock, stall)


def _pausing(kind: type, dut: Any, name: str, clock: Any, share: float) -> Any:
    logging.getLogger(f"cocotb.{dut._name}.{name}").setLevel(logging.WARNING)  # it would print every frame
    port = kind(AxiStreamBus.from_prefix(dut, name), clock)
    if share:
        port.set_pause_generator(random.random() < share for _ in count())
    return port
