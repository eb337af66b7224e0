"""cocotbext-axi's drivers, pausing at random."""

import logging
import random
from itertools import count
from typing import Any

from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiStreamBus, AxiStreamSink, AxiStreamSource

from stereofg_sim.streams import PERIOD_NS


async def start_axi(dut: Any) -> None:
    """Start `aclk`, and reset the design. Make its drivers on return, when its outputs are known."""
    dut.aresetn.value = 0
    Clock(dut.aclk, PERIOD_NS, unit="ns").start(start_high=False)
    await ClockCycles(dut.aclk, 2)
    dut.aresetn.value = 1


def axi_source(dut: Any, name: str, clock: Any, idle: float = 0.0) -> AxiStreamSource:
    return _pausing(AxiStreamSource, dut, name, clock, idle)


def axi_sink(dut: Any, name: str, clock: Any, stall: float = 0.0) -> AxiStreamSink:
    return _pausing(AxiStreamSink, dut, name, clock, stall)


def axi_lite_manager(dut: Any, name: str, clock: Any, pause: float = 0.0) -> AxiLiteMaster:
    """Each of its five channels pauses by itself."""
    _silence(dut, name)
    manager = AxiLiteMaster(AxiLiteBus.from_prefix(dut, name), clock)
    writer, reader = manager.write_if, manager.read_if
    for channel in (writer.aw_channel, writer.w_channel, writer.b_channel, reader.ar_channel, reader.r_channel):
        _pause(channel, pause)
    return manager


def _pausing(kind: type, dut: Any, name: str, clock: Any, share: float) -> Any:
    _silence(dut, name)
    port = kind(AxiStreamBus.from_prefix(dut, name), clock)
    _pause(port, share)
    return port


def _silence(dut: Any, name: str) -> None:
    logging.getLogger(f"cocotb.{dut._name}.{name}").setLevel(logging.WARNING)  # it would print every transfer


def _pause(port: Any, share: float) -> None:
    if share:
        port.set_pause_generator(random.random() < share for _ in count())
