"""The preview's page, in Chromium."""

import asyncio
import base64
import errno
import re
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from itertools import count, takewhile

import aiohttp
import cv2
import numpy as np
import pytest

from stereofg import Frame, InputError, Segmenter, Tracker
from stereofg.app.counting import Counting
from stereofg.app.preview.server import Preview
from stereofg.live import Playback
from stereofg.live.feed import SourceLost


class Browser:
    """One tab of Chromium, through its DevTools protocol."""

    def __init__(self, port, until):
        self._until = until
        self._runner, self._numbers = asyncio.Runner(), count(1)
        self._runner.run(self._connect(port))

    async def _connect(self, port):
        self._session = aiohttp.ClientSession()
        async with self._session.put(f"http://127.0.0.1:{port}/json/new") as response:
            self._socket = await self._session.ws_connect((await response.json())["webSocketDebuggerUrl"])

    def call(self, method, **params):
        async def exchange(number):
            await self._socket.send_json({"id": number, "method": method, "params": params})
            while (message := await self._socket.receive_json(timeout=240)).get("id") != number:
                pass
            return message.get("result", {})

        return self._runner.run(exchange(next(self._numbers)))

    def open(self, url):
        self.call("Page.navigate", url=url)

    def __call__(self, script):
        reply = self.call("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        return None if "exceptionDetails" in reply else reply.get("result", {}).get("value")

    def text(self, selector="body"):
        """What a user can read there."""
        return self(f"(e => e.checkVisibility() ? e.innerText : '')(document.querySelector('{selector}'))") or ""

    def shows(self, text, selector="body"):
        self._until(lambda: text in self.text(selector))

    def click(self, name):
        self._until(lambda: self(f"(b => !b.disabled && (b.click(), true))(document.getElementById('{name}'))"))

    def type(self, text):
        """Into whatever has the focus, and then Enter."""
        self.call("Input.insertText", text=text)
        self.call("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r")

    def pictures(self, count):
        self._until(lambda: self("[...document.images].filter(image => image.naturalWidth).length") == count)

    def close(self):
        self._runner.run(self._session.close())
        self._runner.close()


@pytest.fixture(scope="module")
def chromium(tmp_path_factory, until):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not installed")
    port_file = tmp_path_factory.mktemp("profile") / "DevToolsActivePort"
    options = "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --window-size=1280,900 --no-first-run"
    offline = [
        "--disable-background-networking",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    command = [program, *options.split(), *offline, "--remote-debugging-port=0", f"--user-data-dir={port_file.parent}"]
    with subprocess.Popen([*command, "about:blank"], stderr=subprocess.DEVNULL) as process:
        try:
            until(lambda: process.poll() is not None or (port_file.exists() and "\n" in port_file.read_text()))
            tab = Browser(port_file.read_text().split()[0], until)
            yield tab
            tab.close()
        finally:
            process.terminate()


@pytest.fixture
def browser(chromium):
    yield chromium
    chromium.open("about:blank")
    chromium.call("Emulation.clearDeviceMetricsOverride")


@pytest.fixture
def watch(browser, running):
    """Start a loop, as `running` does, and open its preview. The loop gains `url` and `close_preview`."""
    with ExitStack() as stack:

        def start(*arguments, token=None, **options):
            loop = running(*arguments, fps=20, **options)
            serving = stack.enter_context(ExitStack())
            loop.url, loop.close_preview = serving.enter_context(Preview(loop.panel, token=token)).url, serving.close
            browser.open(loop.url)
            return loop

        yield start


def fed(frames, gate):
    """A recording that waits for a gate to open."""

    class Gated(Playback):
        def arrivals(self):
            yield from takewhile(lambda _: not gate.wait(0.02), iter(lambda: None, 0))
            yield from super().arrivals()

    return Gated(frames, "clip")


def test_every_picture_and_figure_is_explained(browser, watch):
    watch()
    browser.pictures(6)
    browser.shows("the <b>door</b>", "#figures")
    notes = browser("[...document.querySelectorAll('figure, dl > div')].map(e => e.querySelector('.note').innerText)")
    assert len(set(notes)) == len(notes) == 6 + 7 and all(len(note.split()) > 3 for note in notes)
    screenshot = np.frombuffer(base64.b64decode(browser.call("Page.captureScreenshot")["data"]), np.uint8)
    assert (cv2.imdecode(screenshot, cv2.IMREAD_COLOR).max(axis=2) > 80).mean() > 0.2


def test_each_cue_of_each_method_has_a_meaning_of_its_own(browser, watch, side_by_side):
    watch()
    browser.pictures(6)
    frame = np.hsplit(side_by_side[0], 2)
    cues = {cue for method in ("fused", "lss") for cue in Segmenter(method, "cpu", 32).process(*frame).cues}
    names = [f"{cue} cue" for cue in [*cues, "unknown"]]
    assert len(set(browser(f"import('./texts.js').then(texts => {names}.map(texts.viewMeaning))"))) == len(names) > 7


def test_counts_are_shown_with_their_names_as_text(browser, watch, until):
    lines, zones = {"<img src=x> 入口": ((48, 0), (48, 72))}, {"__proto__": [(0, 0), (96, 0), (96, 72), (0, 72)]}
    watch(counting=Counting(Tracker(lines=lines, zones=zones)))
    counted = (
        r"Line <img src=x> 入口, [+-]1\s+[1-9]\d*\s+Crossings from .*Zone __proto__\s+\d+\s+Inside now. Entries: [1-9]"
    )
    until(lambda: re.search(counted, browser.text("#counts"), re.DOTALL))
    browser.pictures(6)
    assert browser("document.images.length") == 6


def test_the_key_fits_a_shallow_scene_and_gives_its_metres(browser, watch, side_by_side):
    image = side_by_side[0][:, :96]
    depth = np.broadcast_to(np.linspace(2000, 3200, 96).astype(np.uint16), (72, 96))
    watch(source=Playback((Frame(image, depth=depth, timestamp=n / 20) for n in count()), "floor"))
    browser.shows("far", ".key")
    assert browser.text(".key").split("\n") == ["near, 2 m", "2.5 m", "far, 3.2 m"]
    near, far = browser("""{
        const context = new OffscreenCanvas(96, 72).getContext('2d');
        context.drawImage(document.querySelector('img[alt=depth]'), 0, 0);
        [1, 94].map(x => [...context.getImageData(x, 30, 1, 1).data.slice(0, 3)]);
    }""")
    gradient = browser("getComputedStyle(document.querySelector('.key')).backgroundImage")
    stops = np.array(re.findall(r"rgb\((\d+), (\d+), (\d+)\)", gradient), int)
    np.testing.assert_allclose([near, far], stops[[0, -1]], atol=20)


def test_a_save_stays_in_view_through_a_flood_of_events_and_a_failure_is_an_error(
    browser, watch, tmp_path, monkeypatch
):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    loop = watch(save_model=tmp_path / "model.npz")
    browser.click("freeze")
    browser.shows("frozen", "#state")
    browser.click("save")
    browser.shows(f"Saved {tmp_path / 'model.npz'} at ", "#saved")
    assert Segmenter.load(tmp_path / "model.npz").frozen
    for _ in range(100):
        for event in "lighting", "camera_moved", "<i>new</i>":
            loop.panel.note(event)
    browser.shows("<i>new</i> 100 times", "#events")
    assert browser.text("#events").count("camera moved") == 1 and "saved" in browser.text("#events")
    assert re.search(r"^Saved .* at .*\d:\d\d:\d\d", browser.text("#saved"))
    style = "getComputedStyle(document.getElementById('saved')).backgroundColor"
    good = browser(style)
    monkeypatch.setattr(Segmenter, "save", fail)
    browser.click("save")
    browser.shows("No space left on device", "#saved[role=alert]")
    assert browser(style) != good
    monkeypatch.undo()


def test_the_token_is_asked_for_and_a_wrong_one_is_refused(browser, watch):
    watch(token="open-sesame")
    browser.shows("Enter the token")
    assert (
        browser.text("#state") == "locked" and "wrong" not in browser.text() and not browser("document.images.length")
    )
    for wrong in "open", "sésame 門":
        assert browser("document.activeElement.id") == "token"
        browser.type(wrong)
        browser.shows("That token is wrong", "#wrong")
    browser.type("open-sesame")
    browser.pictures(6)
    assert "token" not in browser.text().lower()


def test_buttons_say_why_they_are_disabled_and_why_they_failed(browser, watch):
    watch()
    browser.shows("Cannot save: there is nowhere to save: start with --save-model FILE")
    assert browser("document.getElementById('save').disabled")
    browser("document.getElementById('save').onclick()")  # as if the click had come just before it was disabled
    browser.shows("Could not save: there is nowhere", "#failure")
    browser.call("Network.enable")
    browser.call("Network.setBlockedURLs", urls=["*/control/*"])
    browser.click("freeze")
    browser.shows("Could not freeze: there was no answer", "#failure")
    browser.call("Network.setBlockedURLs", urls=[])
    browser.call("Network.disable")
    browser.click("freeze")
    browser.shows("Unfreeze")
    assert not browser.text("#failure")


def test_freezing_is_refused_before_the_first_frame_and_during_training(browser, watch, side_by_side):
    gate, frames = threading.Event(), (Frame(side_by_side[0], timestamp=n / 20) for n in count())
    loop = watch(source=fed(frames, gate), model={"method": "range-color", "training_frames": 10**6}, wait=False)
    for state in "no input", "training":
        browser.shows(state, "#state")
        browser.shows("Cannot freeze: no background has been learned yet")
        assert browser("document.getElementById('freeze').disabled")
        assert browser("fetch('control/freeze', {method: 'POST'}).then(response => response.status)") == 409
        gate.set()
    assert not loop.segmenter.frozen


def test_relearn_needs_a_confirmation(browser, watch):
    loop = watch()
    model = loop.segmenter.learned.model
    browser.click("relearn")
    browser.shows("Forget the background", "dialog")
    browser.click("cancel")
    browser.click("freeze")
    browser.shows("Unfreeze")
    assert loop.segmenter.learned.model is model and not browser.text("dialog")
    browser.click("relearn")
    browser.click("confirmed")
    browser.shows("relearning", "#events")
    assert loop.segmenter.learned.model is not model and not loop.segmenter.frozen


def test_long_paths_do_not_make_a_phone_scroll_sideways(browser, watch, tmp_path):
    browser.call("Emulation.setDeviceMetricsOverride", width=320, height=640, deviceScaleFactor=1, mobile=True)
    loop = watch(save_model=tmp_path / ("m" * 200))
    loop.panel._source.name = "/" + "x" * 300
    browser.pictures(6)
    browser.click("save")
    loop.camera.fault = SourceLost("y" * 200)
    for text in "mmmm", "xxxx", "yyyy":
        browser.shows(text)
    assert browser("document.documentElement.scrollWidth") == 320


def test_views_come_and_go_without_broken_pictures_and_a_selection_holds(browser, watch):
    loop = watch(model={"method": "range-color", "training_frames": 30})
    browser.pictures(6)
    selected = browser("""{
        window.seen = new Set();
        window.first = document.querySelector('figure');
        const whole = () => [...document.images].filter(image => image.naturalWidth).length;
        new MutationObserver(() => seen.add(whole() + ' of ' + document.images.length))
            .observe(document.querySelector('main'), {childList: true, subtree: true});
        getSelection().selectAllChildren(document.querySelector('[data-key=Frames] .value'));
        getSelection().toString();
    }""")
    loop.panel.request("relearn")
    browser.pictures(5)
    browser.pictures(6)
    assert sorted(browser("[...seen]")) == ["5 of 5", "6 of 6"] and browser("first.isConnected")
    assert browser("getSelection().toString()") == selected and int(selected) < loop.panel.frames - 15


@pytest.mark.parametrize("ending", ["finished", "stopped", "failed"])
def test_the_page_says_how_the_run_ended(browser, watch, side_by_side, ending):
    def frames():
        yield from (Frame(side_by_side[0], timestamp=n / 20) for n in takewhile(lambda _: not over.is_set(), count()))
        if ending == "failed":
            raise InputError("clip.mp4 is truncated")

    over = threading.Event()
    loop = watch(source=Playback(frames(), "clip"))
    browser.shows("learning", "#state")
    browser("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")  # so it cannot poll
    with pytest.raises(InputError) if ending == "failed" else ExitStack():
        if ending != "stopped":
            over.set()
        loop.finish(stop=ending == "stopped")
    loop.close_preview()
    browser.shows(ending, "#state")
    browser("delete document.hidden; new Promise(resolve => setTimeout(resolve, 400))")
    assert browser.text("#state") == ending and "not answering" not in browser.text()
    assert browser.text("#trouble") == ("clip.mp4 is truncated" if ending == "failed" else "")


def test_a_killed_run_is_not_answering(browser, network_camera):
    options = "--method range-color --backend cpu --port 0"
    command = [sys.executable, "-m", "stereofg", "live", network_camera(), *options.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            browser.open(next(line for line in process.stderr if "Preview at" in line).split()[-1])
            browser.shows("Back end")
        finally:
            process.kill()
    browser.shows("not answering: it was killed", "#trouble")


def test_other_pages_can_neither_look_nor_control(browser, watch, serve):
    loop = watch()

    def other_page(request):
        request.send_response(200)
        request.send_header("Content-Type", "text/html")
        request.end_headers()
        request.wfile.write(b"<p>another site</p>")

    browser.open(f"http://{serve(other_page)}/")
    browser.shows("another site")
    failures = browser(f"""Promise.allSettled([
        fetch('{loop.url}control/freeze', {{method: 'POST', mode: 'no-cors'}}),
        fetch('{loop.url}status'),
        Object.assign(new Image(), {{src: '{loop.url}view/overlay'}}).decode(),
    ]).then(results => results.map(result => result.status))""")
    assert failures == ["rejected"] * 3
    assert not loop.panel.requests and not loop.panel.status()["frozen"]
