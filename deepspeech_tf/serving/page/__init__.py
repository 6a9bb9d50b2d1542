"""The page at `/`."""

import base64
import hashlib
import re
from importlib import resources

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

_HTML = resources.files(__name__).joinpath("index.html").read_text("utf-8")


def _hash_of(tag: str) -> str:
    (content,) = re.findall(f"<{tag}[^>]*>(.*?)</{tag}>", _HTML, re.DOTALL)
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


# The browser then runs the page's own script alone, and lets it reach only this server.
_POLICY = (
    f"default-src 'none'; script-src {_hash_of('script')} blob:; style-src {_hash_of('style')}; "
    "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


async def page(_: Request) -> Response:
    return HTMLResponse(_HTML, headers={"Content-Security-Policy": _POLICY})
