"""The preview's web server. It runs on its own thread and only ever reads the newest snapshot."""

import asyncio
import hmac
import ipaddress
import socket
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from importlib.resources import files
from typing import Self

from aiohttp import web

from stereofg.app.preview.panel import CONTROLS, Panel
from stereofg.errors import InputError

_PAGES = {"/": "index.html"} | {f"/{name}": name for name in ("preview.css", "preview.js", "elements.js", "texts.js")}
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
_LONGEST_WAIT = 50  # seconds for which a request is held; proxies give up after 60
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; frame-ancestors 'none'; form-action 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Preview:
    """Serves a `Panel` until it is closed. Port 0 takes any free port; `url` tells which."""

    def __init__(self, panel: Panel, host: str = "127.0.0.1", port: int = 0, token: str | None = None) -> None:
        if token is None and not _is_loopback(host):
            raise InputError(f"a preview on {host!r} is open to the network: set STEREOFG_TOKEN or pass `token`")
        if token is not None and not (token and all("!" <= letter <= "~" for letter in token)):
            raise InputError("the token must be ASCII letters, digits and punctuation, with no spaces")
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            raise InputError(
                f"cannot serve the preview on {host}:{port} ({error.strerror}): change `host` or `port`"
            ) from error
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        self._panel, self._token = panel, token
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._runner = web.AppRunner(self._application(), access_log=None, shutdown_timeout=0.5, keepalive_timeout=60)
        self._thread = threading.Thread(target=self._loop.run_forever, name="preview", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(listener), self._loop).result()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _start(self, listener: socket.socket) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    def _application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard], client_max_size=1024)
        application.on_response_prepare.append(_add_headers)
        application.add_routes(
            [
                *(web.get(path, partial(_page, name)) for path, name in _PAGES.items()),
                web.get("/status", self._status),
                web.get("/ending", self._ending),
                web.get("/view/{name}", self._view),
                web.post(f"/control/{{name:{'|'.join(CONTROLS)}}}", self._control),
            ]
        )
        return application

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        # A page can point its own name at this address, and so become the same origin. It cannot learn the token.
        if self._token is None and not _is_loopback(_without_port(host)):
            raise web.HTTPForbidden(text="without a token, the preview answers only to localhost")
        if request.path not in _PAGES:  # those are the same for everyone, and must be able to ask for the token
            origin = request.headers.get("Origin")
            # A picture embedded in another page is fetched with no Origin, which Sec-Fetch-Site makes up for.
            foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
            if foreign or origin not in (None, f"http://{host}", f"https://{host}"):
                raise web.HTTPForbidden(text="other pages may not use the preview")
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if self._token is not None and not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
                raise web.HTTPUnauthorized(text="the token is missing or wrong", headers={"WWW-Authenticate": "Bearer"})
        return await handler(request)

    async def _status(self, _: web.Request) -> web.Response:
        return web.json_response(self._panel.status())

    async def _ending(self, request: web.Request) -> web.Response:
        """The status, but only as the preview closes. A page that polls would miss how the run ended."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closing.wait(), _LONGEST_WAIT)
        return await self._status(request)

    async def _view(self, request: web.Request) -> web.Response:
        picture = self._panel.views.jpeg(request.match_info["name"])
        if picture is None:
            raise web.HTTPNotFound(text="there is no such view now")
        return web.Response(body=picture, content_type="image/jpeg")

    async def _control(self, request: web.Request) -> web.Response:
        if refusal := self._panel.request(request.match_info["name"]):
            raise web.HTTPConflict(text=refusal)
        return web.Response(status=202)


async def _page(name: str, _: web.Request) -> web.Response:
    text = (files("stereofg.app.preview") / "page" / name).read_text("utf-8")
    return web.Response(text=text, content_type=_TYPES[name.partition(".")[2]])


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _without_port(host: str) -> str:
    name, _, port = host.rpartition(":")
    return (name if port.isdecimal() else host).strip("[]")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
