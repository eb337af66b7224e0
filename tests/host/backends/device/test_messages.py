from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereofg.backends.device import protocol
from stereofg.backends.device.kernels import unpack_disparities
from stereofg.backends.device.messages import Exchange
from stereofg.backends.device.packets import PacketReader
from stereofg.backends.device.selftest import VIDEO, textured_request
from stereofg.backends.device.transport import LinkFault
from stereofg.backends.interface import Request
from stereofg.backends.software import SoftwareBackend
from stereofg.parameters import SimilarityParameters, StereoParameters

STEREO = StereoParameters(disparities=5, uniqueness=1)
similarities = st.builds(SimilarityParameters, stride=st.sampled_from([1, 2, 4]), bits=st.sampled_from([4, 8]))
pipelines = st.one_of(st.just((STEREO, None)), st.tuples(st.sampled_from([STEREO, None]), similarities))


@given(st.integers(1, 40), st.integers(1, 60), pipelines, st.integers(8, 16), st.integers(1, 4000), st.randoms())
def test_replies_survive_any_order_repeats_and_chunking(model_device, rows, cols, pipelines, bits, chunk, chance):
    device, reader = model_device(), PacketReader()
    bits = 16 if bits == 15 else bits
    device.capabilities = replace(device.capabilities, disparity_bits=bits)
    exchange = Exchange(textured_request(rows, cols, *pipelines), 2**32 - 1, bits)
    packets = device.answer(exchange.upload)
    assert sum(map(len, packets)) == exchange.reply_bytes
    packets += chance.choices(packets, k=2)
    chance.shuffle(packets)
    stream = b"".join(packets)
    for start in range(0, len(stream), chunk):
        for each in reader.feed(stream[start : start + chunk]):
            exchange.take(each)
    assert exchange.missing == 0
    np.testing.assert_equal(vars(exchange.reply()), vars(SoftwareBackend("golden").run(exchange.request)))


@pytest.mark.parametrize("bits", range(8, 15))
def test_every_disparity_unpacks_at_every_place_in_a_group(bits):
    values = np.tile(np.append(np.arange(2**bits), 0), 8).astype(np.uint16)  # an odd period visits each place
    packed = np.packbits((values[:, None] >> np.arange(bits) & 1).astype(np.uint8), bitorder="little")
    unpacked = unpack_disparities(np.append(packed, np.full(8, 255, np.uint8)), bits, len(values) - 3)
    np.testing.assert_array_equal(unpacked, np.where(values == 2**bits - 1, 0xFFFF, values)[:-3])


def test_no_flipped_bit_goes_unnoticed(model_device):
    request = textured_request(3, 5, STEREO, VIDEO)
    message = b"".join(model_device().answer(Exchange(request, 5, 10).upload))
    for at in range(len(message)):
        damaged = bytearray(message)
        damaged[at] ^= 1 << at % 8
        with pytest.raises(LinkFault):
            Exchange(request, 5, 10).decode(bytes(damaged))


def test_the_reply_to_a_damaged_or_another_request_is_refused(model_device):
    request = textured_request(3, 5, STEREO, None)
    sound = Exchange(request, 5, 10).upload
    for upload in (sound[:273] + b"\0" + sound[274:], Exchange(request, 4, 10).upload):
        with pytest.raises(LinkFault):
            Exchange(request, 5, 10).decode(b"".join(model_device().answer(upload)))


def test_disparities_of_another_width_are_refused_even_if_they_fill_as_many_bytes(model_device):
    exchange = Exchange(textured_request(2, 4, STEREO, None), 5, 11)
    with pytest.raises(LinkFault, match="another build"):
        exchange.decode(b"".join(model_device().answer(exchange.upload)))


def test_data_from_a_damaged_upload_cannot_borrow_a_sound_trailer(model_device):
    request = textured_request(30, 60, STEREO, None)
    exchange = Exchange(request, 5, 10)
    *wrong, _ = model_device().answer(exchange.upload[:300] + bytes(900) + exchange.upload[1200:])
    *right, trailer = model_device().answer(exchange.upload)
    assert wrong != right
    with pytest.raises(LinkFault, match="CRC"):
        exchange.decode(b"".join([*wrong, trailer]))


def test_no_request_holds_a_reset():
    white = np.full((40, 63), 255, np.uint8)
    assert b"\xff" * protocol.RESET_RUN_BYTES not in Exchange(Request(white, white, STEREO), 2**32 - 1, 16).upload


def test_every_setting_fits_the_header():
    for name, kind in (("stereo", StereoParameters), ("similarity", SimilarityParameters)):
        assert sum(kind.RUN_TIME_BITS.values()) <= protocol.HEADER[f"{name}_settings"]


@pytest.mark.parametrize(("similarity", "bins"), [(None, 0), (VIDEO, 80 * 60 * 80)])
def test_the_wire_carries_little_but_the_needed_bits(similarity, bins):
    """Two views, ten bits for each of 64 disparities in sixteenths, and four for each bin."""
    exchange = Exchange(textured_request(240, 320, STEREO, similarity), 0, 10)
    needed = (320 * 240 * (16 + 10) + 4 * bins) / 8
    assert needed < len(exchange.upload) + exchange.reply_bytes < 1.015 * needed
