"""Pages that load nothing from anywhere, and that no cache or other site may keep."""

import secrets

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
_POLICY = "default-src 'none'; img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"


def render(template: str, status: int = 200, **values: object) -> HTMLResponse:
    nonce = secrets.token_urlsafe()
    policy = f"{_POLICY}; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'"
    page = _TEMPLATES.get_template(template).render(values, nonce=nonce)
    return HTMLResponse(page, status, {"Content-Security-Policy": policy, "Cache-Control": "no-store"})
