import base64
import threading
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, cycle

import cv2
import numpy as np
import pytest

from stereofg import Segmenter
from stereofg.app.live import LiveRun
from stereofg.app.outputs import OutputPaths
from stereofg.live.feed import Capture
from stereofg.live.inputs import LiveInput
from stereofg.scenes import scene


@pytest.fixture(scope="session")
def until():
    """Wait for a condition and return its value. The deadline only keeps a failure from hanging."""

    def wait(condition):
        deadline = time.monotonic() + 240
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.01)
        return value

    return wait


@pytest.fixture(scope="session")
def side_by_side():
    """Twenty-eight stereo frames of 96x72, with people from the tenth on."""
    return [np.hstack([shot.image, shot.right]) for shot in scene(size=(96, 72), fps=4)]


class Looping:
    """A source that shows some pictures again and again. They can be exchanged as it runs."""

    name = "the <b>door</b>"

    def __init__(self, images, fps=50):
        self.images, self.fps = images, fps
        self.fault = None
        self.once = []  # pictures that come next

    def captures(self):
        due = time.monotonic()
        for number in count():
            images = self.images
            image = self.once.pop(0) if self.once else images[number % len(images)]
            due = max(due + 1 / self.fps, time.monotonic())
            time.sleep(max(0, due - time.monotonic()))
            if self.fault:
                raise self.fault
            yield Capture(image, due)


@pytest.fixture
def running(side_by_side, until):
    """Start a live loop on a thread. It has `camera`, and `finish`, which stops it and raises what it raised."""
    with ExitStack() as stack:

        def start(
            images=side_by_side, fps=50, model=None, save_every=300, wait=True, source=None, counting=None, **outputs
        ):
            camera, errors = Looping(images, fps), []
            source = source or stack.enter_context(LiveInput([camera], side_by_side=True, timeout=120))
            segmenter = model
            if not isinstance(model, Segmenter):
                options = {"method": "range-color", "training_frames": 3} if model is None else model
                segmenter = Segmenter(backend="cpu", disparities=32, **options)
            loop = LiveRun(source, segmenter, OutputPaths(**outputs), save_every=save_every, counting=counting)

            def run():
                try:
                    loop.run()
                except Exception as error:
                    errors.append(error)

            def finish(stop=True):
                if stop:
                    loop.stop()
                thread.join()
                if errors:
                    raise errors.pop()

            thread = threading.Thread(target=run)
            thread.start()
            stack.callback(finish)
            loop.camera, loop.segmenter, loop.finish = camera, segmenter, finish
            until(lambda: loop.panel.frames > 4 or errors or not wait)
            return loop

        yield start


@pytest.fixture
def serve():
    """Answer GET requests on a loopback port with a function of the request handler, and give the host and port."""
    with ExitStack() as stack:

        def start(answer):
            class Handler(BaseHTTPRequestHandler):
                def do_GET(self):
                    with suppress(ConnectionError):
                        answer(self)

                def log_message(self, *_):
                    pass

            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            stack.callback(server.shutdown)
            return f"127.0.0.1:{server.server_port}"

        yield start


@pytest.fixture
def network_camera(serve, side_by_side):
    """An MJPEG camera with the password `hunter2`. A connection gives `frames` frames, then ends or hangs."""
    over = threading.Event()

    def start(frames=10**9, hang=False):
        def answer(request):
            if request.headers["Authorization"] != "Basic " + base64.b64encode(b"admin:hunter2").decode():
                request.send_response(401)
                request.send_header("WWW-Authenticate", 'Basic realm="camera"')
                request.end_headers()
                return
            request.send_response(200)
            request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            request.end_headers()
            for _, image in zip(range(frames), cycle(side_by_side)):
                jpeg = cv2.imencode(".jpg", image)[1].tobytes()
                head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                request.wfile.write(head + jpeg + b"\r\n")
                if over.wait(0.02):
                    return
            if hang:
                over.wait()

        return f"http://admin:hunter2@{serve(answer)}/video?key=hunter2"

    yield start
    over.set()
