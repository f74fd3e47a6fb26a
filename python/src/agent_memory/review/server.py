"""Serves the page on loopback."""

import os
import socket

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.routing import Mount

from agent_memory.database import Pool
from agent_memory.errors import Error
from agent_memory.review.guard import Guard
from agent_memory.review.pages import Pages

_HOST = "127.0.0.1"


def create_app(pool: Pool, guard: Guard) -> Starlette:
    pages = Pages(pool, guard.root)
    return Starlette(
        routes=[Mount(guard.root, routes=pages.routes())],
        middleware=[
            # Stops a site whose name has been pointed at this machine.
            Middleware(TrustedHostMiddleware, allowed_hosts=[_HOST, "localhost"]),
            Middleware(BaseHTTPMiddleware, dispatch=guard),
        ],
        exception_handlers={Error: pages.failure},
    )


def serve(conninfo: str, port: int) -> None:
    guard = Guard()
    app = create_app(Pool(conninfo, ("reviewer", "auditor")), guard)
    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno or 0) if isinstance(error, OSError) else "no such port"
        raise Error(f"cannot listen on port {port}: {cause}", "Pass another --port.") from None
    # Accepted sockets inherit this. Without it each page waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Open http://{_HOST}:{listener.getsockname()[1]}/?token={guard.token}", flush=True)
    # An access log would hold the token.
    config = uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False)
    uvicorn.Server(config).run([listener])
