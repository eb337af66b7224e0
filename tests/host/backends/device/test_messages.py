import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereofg.backends.device import protocol
from stereofg.backends.device.messages import Exchange, LinkFault, ReplyReader
from stereofg.backends.device.selftest import VIDEO, textured_request
from stereofg.backends.interface import Request
from stereofg.backends.software import SoftwareBackend
from stereofg.parameters import SimilarityParameters, StereoParameters

STEREO = StereoParameters(disparities=5, uniqueness=1)
similarities = st.builds(SimilarityParameters, stride=st.sampled_from([1, 2, 4]), bits=st.sampled_from([4, 8]))
pipelines = st.one_of(st.just((STEREO, None)), st.tuples(st.sampled_from([STEREO, None]), similarities))


@given(st.integers(1, 9), st.integers(1, 30), pipelines, st.integers(0, 40), st.integers(1, 700))
def test_replies_survive_any_filler_and_any_chunking(model_device, rows, cols, pipelines, filler, chunk):
    device, reader, replies = model_device(), ReplyReader(), []
    device.filler = bytes(filler)
    exchange = Exchange(textured_request(rows, cols, *pipelines), 2**32 - 1)
    stream = device.answer(exchange.upload) * 2
    for start in range(0, len(stream), chunk):
        reader.feed(stream[start : start + chunk])
        while message := reader.next_message():
            replies.append(exchange.decode(message))
    assert len(replies) == 2
    np.testing.assert_equal(vars(replies[1]), vars(SoftwareBackend("golden").run(exchange.request)))


def test_no_flipped_bit_goes_unnoticed(model_device):
    exchange = Exchange(textured_request(3, 5, STEREO, VIDEO), 5)
    message = model_device().answer(exchange.upload)
    for at in range(len(message)):
        damaged = bytearray(message)
        damaged[at] ^= 1 << at % 8
        with pytest.raises(LinkFault):
            exchange.decode(damaged)


def test_the_reply_to_a_damaged_or_another_request_is_refused(model_device):
    request = textured_request(3, 5, STEREO, None)
    exchange = Exchange(request, 5)
    damaged = exchange.upload[:260] + b"\0" + exchange.upload[261:]
    for upload in (damaged, Exchange(request, 4).upload):
        with pytest.raises(LinkFault):
            exchange.decode(model_device().answer(upload))


def test_no_request_holds_a_reset():
    white = np.full((40, 63), 255, np.uint8)
    assert b"\xff" * protocol.CELL_BYTES not in Exchange(Request(white, white, STEREO), 2**32 - 1).upload


def test_every_setting_fits_the_header():
    for name, kind in (("stereo", StereoParameters), ("similarity", SimilarityParameters)):
        assert sum(kind.RUN_TIME_BITS.values()) <= protocol.HEADER[f"{name}_settings"]


def test_video_fits_usb_at_60_frames_a_second():
    exchange = Exchange(textured_request(240, 320, STEREO, VIDEO), 0)
    assert 60 * (len(exchange.upload) + exchange.reply_bytes) <= 40e6
