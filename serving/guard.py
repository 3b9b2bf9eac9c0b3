"""Who may ask the endpoint what. A request is refused before its body is read."""

import logging
import secrets
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qs

from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from nigra.errors import NigraError, internal_fault
from nigra.serving.page.pages import render

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 1024**3
_MAX_SIGN_IN_BYTES = 4096


def refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status, headers={"WWW-Authenticate": "Bearer"} if status == 401 else None)


def _same(given: str, expected: str) -> bool:
    return secrets.compare_digest(given.encode(), expected.encode())


class Guard:
    """Everything but /ping needs the token. A browser trades it for a cookie, which opens the page and nothing else."""

    def __init__(self, token: str) -> None:
        self._token, self._session = token, secrets.token_urlsafe(32)
        self._cookie = f"nigra-{secrets.token_hex(4)}"  # servers on other ports share a browser's cookies

    async def __call__(self, request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
        path, size = request.scope["path"], int(request.headers.get("content-length", 0))
        is_signing_in = (request.method, path) == ("POST", "/sign-in") and size <= _MAX_SIGN_IN_BYTES
        has_token = _same(request.headers.get("authorization", ""), f"Bearer {self._token}")
        has_session = path == "/" and _same(request.cookies.get(self._cookie, ""), self._session)
        if not (has_token or has_session or is_signing_in or path == "/ping"):
            if path == "/":
                return render("sign_in.html", 401, refused=False)
            return refusal(401, "Send the workspace's token in the header Authorization: Bearer TOKEN.")
        if "transfer-encoding" in request.headers:
            return refusal(411, "Send the request with a Content-Length.")
        if size > MAX_REQUEST_BYTES:
            return refusal(413, "A request is limited to 1 GB; zip the files, or split the batch by person.")
        try:
            return await (self._sign_in(request) if is_signing_in else handle(request))
        except NigraError as error:
            return refusal(422, str(error))
        except Exception as error:
            log.error("%s", internal_fault(error))
            return refusal(500, internal_fault(error))

    async def _sign_in(self, request: Request) -> Response:
        form = parse_qs((await request.body()).decode("latin-1"))
        if not _same(form.get("token", [""])[0].strip(), self._token):
            return render("sign_in.html", 401, refused=True)
        response = RedirectResponse("/", 303)
        response.set_cookie(self._cookie, self._session, httponly=True, samesite="strict")
        return response
