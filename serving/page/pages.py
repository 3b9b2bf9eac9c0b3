"""Pages that load nothing from anywhere, and that no cache or other site may keep."""

import secrets

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
_POLICY = "default-src 'none'; img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"


def render(template: str, status: int = 200, **values: object) -> HTMLResponse:
    nonce = secrets.token_urlsafe()
    page = _TEMPLATES.get_template(template).render(values, nonce=nonce)
    return _response(page, status, f"style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'")


def whole_page(page: str) -> HTMLResponse:
    """A report, which has its own styles and no script."""
    return _response(page, 200, "style-src 'unsafe-inline'")


def _response(page: str, status: int, allowed: str) -> HTMLResponse:
    headers = {"Content-Security-Policy": f"{_POLICY}; {allowed}", "Cache-Control": "no-store"}
    return HTMLResponse(page, status, headers)
