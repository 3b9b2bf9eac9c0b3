"""Who may ask the endpoint what. A request is refused before its body is read."""

import logging
import secrets
from collections.abc import Sequence
from fnmatch import fnmatchcase
from urllib.parse import parse_qs, urlsplit

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from polars.exceptions import PanicException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nigra.errors import NigraError, internal_fault
from nigra.serving.endpoint.replies import refusal
from nigra.serving.page.pages import render

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 1024**3
_MAX_SIGN_IN_BYTES = 4096
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_OPEN = ("/ping", "/health")
_ALWAYS = [(b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"same-origin")]


class Guard:
    """Everything but health needs the token. A browser trades it for a cookie, which opens the pages and no more."""

    def __init__(self, app: ASGIApp, token: str, allowed_hosts: Sequence[str]) -> None:
        self._app, self._token, self._session = app, token, secrets.token_urlsafe(32)
        self._hosts = [*_LOOPBACK, *(host.lower() for host in allowed_hosts)]
        self._cookie = f"nigra-{secrets.token_hex(4)}"  # servers on other ports share a browser's cookies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        has_begun = False

        async def send_privately(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun, headers = True, dict(message["headers"])
                uncached = [] if b"cache-control" in headers else [(b"cache-control", b"no-store")]
                message["headers"] = [*message["headers"], *_ALWAYS, *uncached]
            await send(message)

        # No error may reach the server, which would log its message.
        try:
            answer = await self._own_answer(Request(scope, receive))
            return await (answer or self._app)(scope, receive, send_privately)
        except ClientDisconnect:
            answer = refusal(400, "The request ended early; send it again.")
        except NigraError as error:
            answer = refusal(422, str(error))
        except (Exception, PanicException) as error:
            log.error("%s", internal_fault(error))
            answer = refusal(500, internal_fault(error))
        if not has_begun:
            await answer(scope, receive, send_privately)
        return None

    async def _own_answer(self, request: Request) -> Response | None:
        """The guard's reply to a request that goes no further."""
        path, size = request.scope["path"], int(request.headers.get("content-length", 0))
        if not self._is_ours(request.headers.get("host", "")):
            return refusal(400, "This is not a name of the endpoint; start nigra serve with --allow-host NAME.")
        is_signing_in = (request.method, path) == ("POST", "/sign-in") and size <= _MAX_SIGN_IN_BYTES
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if not (path in _OPEN or (scheme.lower() == "bearer" and _same(token.strip(), self._token))):
            has_session = _is_page(path) and _same(request.cookies.get(self._cookie, ""), self._session)
            if (has_session or is_signing_in) and _is_from_elsewhere(request):
                return refusal(403, "Another site's page may not ask this; open the address yourself.")
            if not (has_session or is_signing_in):
                if _is_page(path) and (path == "/" or "text/html" in request.headers.get("accept", "")):
                    return render("sign_in.html", 401, refused=False)
                return refusal(401, "Send the workspace's token in the header Authorization: Bearer TOKEN.")
        if "transfer-encoding" in request.headers:
            return refusal(411, "Send the request with a Content-Length.")
        if size > MAX_REQUEST_BYTES:
            return refusal(413, "A request is limited to 1 GB; zip the files, or split the batch by person.")
        return await self._sign_in(request) if is_signing_in else None

    def _is_ours(self, host: str) -> bool:
        name = (host if host.endswith("]") else host.rsplit(":", 1)[0]).lower()
        return name in self._hosts or any(fnmatchcase(name, each) for each in self._hosts if "*" in each)

    async def _sign_in(self, request: Request) -> Response:
        form = parse_qs((await request.body()).decode("latin-1"))
        if not _same(form.get("token", [""])[0].strip(), self._token):
            return render("sign_in.html", 401, refused=True)
        came_from = "/" + request.headers.get("referer", "").partition("//")[2].partition("/")[2]
        response = RedirectResponse(came_from if _is_page(came_from.partition("?")[0]) else "/", 303)
        response.set_cookie(self._cookie, self._session, httponly=True, samesite="strict")
        return response


def _same(given: str, expected: str) -> bool:
    return secrets.compare_digest(given.encode(), expected.encode())


def _is_page(path: str) -> bool:
    return path in ("/", "/person", "/docs", "/openapi.json") or path.startswith(("/person/", "/docs/"))


def _is_from_elsewhere(request: Request) -> bool:
    """A strict cookie is not enough: a browser also sends it for a page on another port of this host."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin") or request.headers.get("referer")
    try:
        return origin is not None and urlsplit(origin).netloc != request.headers["host"]
    except ValueError:
        return True
