from fractions import Fraction

import av
import numpy as np
import pytest


@pytest.fixture(scope="session")
def numbered():
    """A textured grey picture whose top rows show the two octal digits of its index, as levels 32 apart."""
    texture = np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)

    def numbered(index):
        image = np.roll(texture, index, axis=1)
        image[:16] = 32 * np.repeat(divmod(index, 8), 32)
        return image

    return numbered


@pytest.fixture
def encode(tmp_path):
    """Write a video with PyAV itself, as a camera or FFmpeg would."""

    def encode(name, images, codec="libx264", layout="yuv420p", *, given=None, stamps=None, options=None, **muxing):
        path = tmp_path / name
        with av.open(str(path), "w", container_options=muxing) as container:
            stream = container.add_stream(codec, 25, options={"g": "8"} | (options or {}))
            encoder = stream.codec_context
            encoder.height, encoder.width = images[0].shape[:2]
            encoder.pix_fmt = layout
            tick = encoder.time_base = Fraction(1, 1000 if stamps else 25)
            for stamp, image in zip(stamps or range(len(images)), images, strict=True):
                frame = av.VideoFrame.from_ndarray(image, given or ("gray" if image.ndim == 2 else "bgr24"))
                frame.pts, frame.time_base = stamp, tick
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return path

    return encode
