"""Formal proofs of the stream contract, and broken blocks which show that each property can fail."""

import re
from functools import partial

import pytest
from amaranth.hdl import Cat, Mux, Signal

from stereofg_hdl.device.words import Gearbox
from stereofg_hdl.memories import Fifo
from stereofg_hdl.streams import SkidBuffer, StreamRegister
from stereofg_sim.formal import ProofFailure, prove_stream_contract


def split(bits, m, word, new):
    parts = [word.data[at : at + bits] for at in range(0, len(word.data), bits)]
    return [Cat(part, word.last & (part is parts[-1])) for part in parts], new


def join(bits, m, word, new):
    parts = bits // len(word.data)
    count, gathered = Signal(range(parts)), Signal(bits)
    joined = (gathered | word.data << count * len(word.data))[:bits]
    complete = word.last | (count == parts - 1)
    with m.If(new):
        m.d.sync += [count.eq(Mux(complete, 0, count + 1)), gathered.eq(Mux(complete, 0, joined))]
    return [Cat(joined, word.last)], new & complete


def gearbox(bits_in, bits_out):
    conversion = partial(split if bits_in > bits_out else join, bits_out)
    capacity = max(bits_in // bits_out, 1) + 1
    return partial(Gearbox, bits_in, bits_out), {"capacity": capacity, "latency": 1, "conversion": conversion}


# A capacity counts the item that waits at the input, too.
BLOCKS = {
    "skid-buffer": (partial(SkidBuffer, 8), {"capacity": 3, "latency": 1}),
    "stream-register": (partial(StreamRegister, 8), {"capacity": 2, "latency": 1}),
    "fifo": (partial(Fifo, 2, address_bits=2), {"capacity": 7, "latency": Fifo.LATENCY}),
    "fifo-3": (partial(Fifo, 2, address_bits=2, depth=3), {"capacity": 6, "latency": Fifo.LATENCY}),
    "gearbox-8-32": gearbox(8, 32),
    "gearbox-32-8": gearbox(32, 8),
}
LARGE_BLOCKS = {
    "fifo-8": (partial(Fifo, 1, address_bits=3), {"capacity": 11, "latency": Fifo.LATENCY}),
    "gearbox-32-128": gearbox(32, 128),
    "gearbox-128-32": gearbox(128, 32),
}


@pytest.mark.parametrize("name", [*BLOCKS, *(pytest.param(name, marks=pytest.mark.full) for name in LARGE_BLOCKS)])
def test_the_stream_contract_holds(name):
    make, contract = (BLOCKS | LARGE_BLOCKS)[name]
    prove_stream_contract(make(), **contract)


def always_ready(m, block):
    m.d.comb += block.i.ready.eq(1)


def impatient(m, block):
    with m.If(block.o.valid & ~block.o.ready):
        m.d.sync += block.o.valid.eq(0)


def waits_for_ready(m, block):
    m.d.comb += block.o.valid.eq(block.i.valid & block.o.ready)


def stutters(m, block):
    with m.If(block.o.valid):
        m.d.sync += block.o.valid.eq(1)


def forgets_last(m, block):
    m.d.sync += block.o.payload.last.eq(0)


@pytest.mark.parametrize(
    ("name", "mutation", "violation"),
    [
        ("skid-buffer", impatient, "withdrawn or changed"),
        ("stream-register", stutters, "invented"),
        ("fifo", always_ready, "wrong or out of order"),
        ("gearbox-8-32", forgets_last, "wrong or out of order"),
        ("gearbox-32-8", waits_for_ready, "stalls"),
    ],
)
def test_a_broken_block_fails_its_proof(name, mutation, violation, mutate):
    make, contract = BLOCKS[name]
    with pytest.raises(ProofFailure, match=violation):
        prove_stream_contract(mutate(make(), mutation), **contract)


def test_a_block_that_holds_more_than_is_claimed_fails_its_proof():
    with pytest.raises(ProofFailure, match="capacity"):
        prove_stream_contract(SkidBuffer(8), capacity=2, latency=1)


def test_a_counterexample_is_written_as_a_waveform(mutate, tmp_path, monkeypatch):
    monkeypatch.setenv("STEREOFG_WAVES", str(tmp_path))
    with pytest.raises(ProofFailure):
        prove_stream_contract(mutate(SkidBuffer(8), impatient), capacity=3, latency=1)
    waves = (tmp_path / "counterexample.vcd").read_text()
    violations = re.search(r"(\S+) violations \$end", waves)[1]
    assert re.search(rf"^b0*1\d* {re.escape(violations)}$", waves, re.M)
