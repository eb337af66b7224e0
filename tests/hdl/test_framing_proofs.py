"""Formal proofs that the framing copes with any input at all, and broken framers which show that they can fail."""

import pytest
from amaranth.hdl import Cat, Const, Mux, Signal

from stereofg_hdl.video.framing import Framer, StereoFramer
from stereofg_sim.formal import Proof, ProofFailure

WIDTH = HEIGHT = 3
PLACE_BITS = 2  # of a column or a row, with room for one value that is past the frame


def camera(proof, port):
    """Pixels with any markers. Each holds its place since the last start of frame, and whether that frame is `sound`.

    The camera decides that at the start, and then keeps its word. Returns the bit, for the pixel on offer.
    """
    x, y = Signal(PLACE_BITS), Signal(PLACE_BITS, init=HEIGHT)
    promised = Signal()
    sof = proof.anything() & ~promised
    sound = Mux(sof, proof.anything(), promised)
    col, row = Mux(sof, 0, x), Mux(sof, 0, y)
    eol = Mux(sound, col == WIDTH - 1, proof.anything())
    data = Signal(8)
    proof.m.d.comb += data.eq(Cat(col, row, sound))
    with proof.m.If(proof.source(port, Cat(data, sof, eol))):
        proof.m.d.sync += [x.eq(Mux(eol, 0, col + (col != WIDTH))), y.eq(row + (eol & (row != HEIGHT)))]
        proof.m.d.sync += promised.eq(sound & ~(eol & (row == HEIGHT - 1)))
    return port.payload.data[2 * PLACE_BITS]


def check_frames(proof, port):
    """Count the output into frames of HEIGHT lines. Returns whether the one under way was sound when it came in."""
    pixel, taken = port.payload, proof.sink(port)
    x, y, damaged, sound = Signal(PLACE_BITS), Signal(PLACE_BITS), Signal(), Signal()
    with proof.m.If(taken):
        proof.m.d.sync += [x.eq(x + 1), damaged.eq(damaged | pixel.damaged)]
        with proof.m.If((x == 0) & (y == 0)):
            proof.m.d.sync += sound.eq(pixel.data[2 * PLACE_BITS] & ~pixel.damaged)
        with proof.m.If(pixel.eol):
            proof.m.d.sync += [x.eq(0), y.eq(y + 1)]
            with proof.m.If(y == HEIGHT - 1):
                proof.m.d.sync += [y.eq(0), damaged.eq(0), sound.eq(0)]
    wrong_length = Mux(pixel.damaged, ~pixel.eol, pixel.eol != (x == WIDTH - 1))
    proof.never("a line has the wrong length", port.valid & wrong_length)
    misplaced = pixel.data[: 2 * PLACE_BITS] != Cat(x, y)
    proof.never("a pixel is out of place", port.valid & ~pixel.damaged & ~damaged & misplaced)
    return sound


def prove_framer(framer):
    proof = Proof(framer)
    m = proof.m
    m.d.comb += [framer.width.eq(WIDTH), framer.height.eq(HEIGHT)]
    m.d.comb += [framer.enable.eq(proof.anything()), framer.pad.eq(proof.anything())]
    sound_input = camera(proof, framer.i)
    sound_output = check_frames(proof, framer.o)

    # Padding on request costs frames by design, so the rest is about runs without it.
    so_far = Signal(init=1)
    left_alone = so_far & framer.enable & ~framer.pad
    m.d.sync += so_far.eq(left_alone)
    stuck = left_alone & framer.i.valid & ~framer.i.ready & (framer.o.ready | ~framer.o.valid)
    proof.never("the input is held up", stuck, for_more_than=HEIGHT + 2)
    proof.never("a sound frame is damaged", left_alone & sound_output & framer.o.valid & framer.o.payload.damaged)

    began = proof.past(framer.i.valid & framer.i.ready & framer.i.payload.sof)
    sound = proof.past(sound_input)
    passed_on = proof.past(framer.o.ready | ~framer.o.valid) & framer.o.valid & ~framer.o.payload.eol
    spoiled = Signal(2)  # for each of the last two frames
    with m.If(began):
        m.d.sync += spoiled.eq(Cat(~(sound & passed_on), spoiled))
    dropped = left_alone & began & sound & ~passed_on
    proof.never("a sound frame is dropped, though not after two spoiled ones", dropped & ~spoiled.all())
    proof.run()


def prove_stereo_framer(framer, side, max_lag):
    proof = Proof(framer)
    m = proof.m
    m.d.comb += [framer.width.eq(side), framer.height.eq(side), framer.enable.eq(proof.anything())]
    lead = Signal(range(-max_lag, max_lag + 1))  # of the left output, which is held back as the rings would
    lines = []
    for i, o, limit in zip(framer.i, framer.o, (max_lag, -max_lag), strict=True):
        proof.source(i, Cat(Const(0, 8), proof.anything(2)))
        lines.append(proof.sink(o, may_take=lead != limit) & o.payload.eol)
    m.d.sync += lead.eq(lead + lines[0] - lines[1])
    proof.never("the views are left unpaired", ~framer.busy & (proof.past(lead) != 0))
    proof.run()


def stereo_framer(side, max_lag):
    return StereoFramer(max_side=side, skew=max_lag - 1, patience=1, max_lag=max_lag + 1)


def test_a_framer_gives_whole_frames_from_any_input():
    prove_framer(Framer(max_side=WIDTH))


@pytest.mark.parametrize(("side", "max_lag"), [(2, 1), pytest.param(3, 2, marks=pytest.mark.full)])
def test_two_framers_stay_in_pairs(side, max_lag):
    prove_stereo_framer(stereo_framer(side, max_lag), side, max_lag)


def trusts_every_line(m, framer):
    m.d.sync += framer.o.payload.damaged.eq(0)


def trusts_no_line(m, framer):
    with m.If(framer.line_ends):
        m.d.sync += framer.o.payload.damaged.eq(1)


def repeats_pixels(m, framer):
    with m.If(framer.o.valid & ~framer.o.payload.eol):
        m.d.sync += framer.o.payload.data.eq(framer.o.payload.data)


def drops_a_start_while_padding(m, framer):
    with m.If(framer.o.valid & framer.o.payload.damaged & framer.line_ends & ~framer.copying):
        m.d.comb += framer.i.ready.eq(1)


def keeps_stray_pixels(m, framer):
    with m.If(~framer.busy):
        m.d.comb += framer.i.ready.eq(0)


@pytest.mark.parametrize(
    ("mutation", "violation"),
    [
        (trusts_every_line, "wrong length"),
        (repeats_pixels, "out of place"),
        (trusts_no_line, "sound frame is damaged"),
        (drops_a_start_while_padding, "sound frame is dropped"),
        (keeps_stray_pixels, "held up"),
    ],
)
def test_a_broken_framer_fails_its_proof(mutation, violation, mutate):
    with pytest.raises(ProofFailure, match=violation):
        prove_framer(mutate(Framer(max_side=WIDTH), mutation))


def test_a_stereo_framer_that_is_never_busy_fails_its_proof(mutate):
    def never_busy(m, framer):
        m.d.sync += framer.busy.eq(0)

    with pytest.raises(ProofFailure, match="unpaired"):
        prove_stereo_framer(mutate(stereo_framer(2, 1), never_busy), 2, 1)
