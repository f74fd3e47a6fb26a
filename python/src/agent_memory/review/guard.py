"""Who may use the page: a browser that was given the token, and only from the page itself."""

import secrets
from dataclasses import dataclass, field

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response

_COOKIE = "agent_memory_token"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Guard:
    token: str = field(default_factory=secrets.token_urlsafe)
    # Browsers send a cookie to every port of a host. Under a random path, the other servers
    # on this machine never receive it.
    root: str = field(default_factory=lambda: f"/{secrets.token_urlsafe(9)}")

    async def __call__(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = self._intercept(request) or await call_next(request)
        response.headers.update(_HEADERS)
        return response

    def _intercept(self, request: Request) -> Response | None:
        foreign = request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        if request.url.path == "/" and self._is_token(request.query_params.get("token")):
            # Where the address was clicked in another site, a redirect would still come from
            # there, and be refused. A refresh comes from here.
            refresh = HTMLResponse(f'<meta http-equiv="refresh" content="0; url={self.root}/">')
            welcome = refresh if foreign else RedirectResponse(f"{self.root}/", 303)
            welcome.set_cookie(
                _COOKIE, self.token, path=self.root, httponly=True, samesite="strict"
            )
            return welcome
        if not self._is_token(request.cookies.get(_COOKIE)):
            return PlainTextResponse("Open the address that agent-memory review printed.", 403)
        # To a browser another port is the same site, so SameSite alone would let it post.
        own_origin = request.headers.get("origin") == f"http://{request.headers['host']}"
        if foreign or (request.method not in ("GET", "HEAD") and not own_origin):
            return PlainTextResponse("Refused: this request came from another site.", 403)
        return None

    def _is_token(self, offered: str | None) -> bool:
        return secrets.compare_digest((offered or "").encode(), self.token.encode())
