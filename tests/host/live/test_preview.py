import json
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

from stereofg import InputError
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
