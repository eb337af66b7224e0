import asyncio
import base64
import json
import shutil
import socket
import subprocess
from http.client import HTTPConnection
from itertools import count
from urllib.parse import urlsplit

import aiohttp
import cv2
import numpy as np
import pytest

from stereofg import InputError, Segmenter
from stereofg.app.preview.server import Preview


def ask(preview, path, method="GET", **headers):
    connection = HTTPConnection(urlsplit(preview.url).netloc)
    try:
        connection.request(method, path, headers={name.replace("_", "-"): text for name, text in headers.items()})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


@pytest.fixture
def loop(running, tmp_path):
    return running(save_model=tmp_path / "model.npz")


@pytest.fixture
def preview(loop):
    with Preview(loop.panel) as preview:
        yield preview


def test_the_status_names_views_that_can_be_fetched(preview, until):
    status = until(lambda: "background" in (s := json.loads(ask(preview, "/status")[1]))["views"] and s)
    assert status["backend"] == "cpu" and status["fps"] > 0 and status["delay_ms"] > 0
    assert status["views"] == ["overlay", "disparity", "background", "background disparity", "range cue", "colour cue"]
    for name in status["views"]:
        jpeg = ask(preview, f"/view/{name.replace(' ', '%20')}")[1]
        assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).shape == (72, 96, 3)
    assert ask(preview, "/view/none")[0] == ask(preview, "/control/none", "POST")[0] == 404
    assert ask(preview, "/control/freeze")[0] == 405


def test_requests_of_other_pages_are_refused(preview, loop):
    own, port = preview.url.rstrip("/"), urlsplit(preview.url).port
    foreign = [
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{port - 1}"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
        {"Host": f"other.example:{port}", "Origin": f"http://other.example:{port}"},
        {"Host": "127.0.0.1.other.example"},
    ]
    for headers in foreign:
        assert ask(preview, "/view/overlay", **headers)[0] == 403, headers
        assert ask(preview, "/control/freeze", "POST", **headers)[0] == 403, headers
    assert not loop.panel.requests and not loop.panel.status()["frozen"]
    for headers in ({"Origin": own, "Sec_Fetch_Site": "same-origin"}, {"Host": "localhost:9000"}, {"Host": "[::1]"}):
        assert ask(preview, "/view/overlay", **headers)[0] == 200, headers


def test_a_token_guards_all_but_the_empty_page(loop):
    with Preview(loop.panel, token="open-sesame") as preview:
        for given in ({}, {"Authorization": "Bearer open"}, {"Authorization": "Bearer \xe9"}):
            assert {ask(preview, path, **given)[0] for path in ("/status", "/view/overlay")} == {401}
            assert ask(preview, "/control/save", "POST", **given)[0] == 401
        right = {"Authorization": "Bearer open-sesame"}
        assert ask(preview, "/")[0] == ask(preview, "/status", Host="door.example", **right)[0] == 200
        assert ask(preview, "/status", Origin="http://other.example", **right)[0] == 403


def test_a_preview_that_cannot_be_served_safely_is_refused(preview, loop):
    for options, cause in [
        ({"host": "0.0.0.0"}, "open to the network"),
        ({"host": ""}, "open to the network"),
        ({"token": ""}, "ASCII"),
        ({"port": urlsplit(preview.url).port}, "`port`"),
    ]:
        with pytest.raises(InputError, match=cause):
            Preview(loop.panel, **options)


def test_saving_needs_a_file(running):
    with Preview(running().panel) as preview:
        assert ask(preview, "/control/save", "POST")[0] == 409


def test_a_browser_that_stops_reading_holds_up_neither_the_loop_nor_others(preview, loop, until):
    with socket.create_connection(("127.0.0.1", urlsplit(preview.url).port)) as stalled:
        stalled.sendall(b"GET /view/overlay HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1500)
        frames = loop.panel.frames
        until(lambda: loop.panel.frames > frames + 20)
        assert ask(preview, "/view/overlay")[0] == 200


class Browser:
    """One tab of Chromium, through its DevTools protocol."""

    def __init__(self, port):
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

    def close(self):
        self._runner.run(self._session.close())
        self._runner.close()


@pytest.fixture
def browser(tmp_path, until):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not installed")
    port_file = tmp_path / "profile" / "DevToolsActivePort"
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
            tab = Browser(port_file.read_text().split()[0])
            yield tab
            tab.close()
        finally:
            process.terminate()


def test_the_page_in_chromium(browser, preview, loop, serve, until, tmp_path):
    def shows(text):
        return until(lambda: text in (browser("document.body.innerText") or ""))

    def click(name):
        browser(f"document.getElementById('{name}').click()")

    browser.open(preview.url)
    until(lambda: browser("[...document.images].filter(image => image.naturalWidth === 96).length") == 6)
    for text in ("Frame rate", "Delay", "cpu", "range cue", "the <b>door</b>"):
        shows(text)
    screenshot = base64.b64decode(browser.call("Page.captureScreenshot")["data"])
    (tmp_path / "preview.png").write_bytes(screenshot)
    assert (cv2.imread(str(tmp_path / "preview.png")).max(axis=2) > 80).mean() > 0.2
    click("freeze")
    shows("Unfreeze")
    click("save")
    shows("saved")
    assert Segmenter.load(tmp_path / "model.npz").frozen
    click("relearn")
    shows("relearning")
    assert not loop.panel.status()["frozen"]

    def other_page(request):
        request.send_response(200)
        request.send_header("Content-Type", "text/html")
        request.end_headers()
        request.wfile.write(b"<p>another site</p>")

    browser.open(f"http://{serve(other_page)}/")
    shows("another site")
    failures = browser(f"""Promise.allSettled([
        fetch('{preview.url}control/freeze', {{method: 'POST', mode: 'no-cors'}}),
        fetch('{preview.url}status'),
        Object.assign(new Image(), {{src: '{preview.url}view/overlay'}}).decode(),
    ]).then(results => results.map(result => result.status))""")
    assert failures == ["rejected"] * 3
    assert not loop.panel.requests and not loop.panel.status()["frozen"]

    with Preview(loop.panel, token="open-sesame") as guarded:
        browser.open(guarded.url)
        shows("the token is missing or wrong")
        assert browser("document.images.length") == 0
        browser("document.getElementById('token').value = 'open-sesame'; document.forms[0].requestSubmit()")
        shows("range cue")
    shows("stereofg is not answering")
