"""Routes: a GET shows one of a tenant's pages, and a POST to it acts and shows it again."""

from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from agent_memory.database import Connection, Pool
from agent_memory.errors import Error
from agent_memory.review import display, queries

T = TypeVar("T")

# By SQLSTATE, or else by its class.
_STATUS = {
    "42501": HTTPStatus.FORBIDDEN,
    "42704": HTTPStatus.NOT_FOUND,
    "22": HTTPStatus.BAD_REQUEST,
    "54": HTTPStatus.BAD_REQUEST,
    "55": HTTPStatus.CONFLICT,
}
_MAX_FIELDS = 100_000


class Pages:
    def __init__(self, pool: Pool, root: str) -> None:
        self._pool = pool
        self._templates = display.environment(root)

    def routes(self) -> list[BaseRoute]:
        routes: list[BaseRoute] = [
            Route("/", self._tenants),
            Mount("/static", StaticFiles(packages=[("agent_memory.review", "static")])),
        ]
        for query in queries.TENANT_PAGES:
            routes.append(Route(f"/{query.__name__}", partial(self._show, query)))
            routes.append(Route(f"/{query.__name__}", self._act, methods=["POST"]))
        return routes

    def failure(self, request: Request, error: Exception) -> Response:
        assert isinstance(error, Error)
        code = error.sqlstate or ""
        status = _STATUS.get(code) or _STATUS.get(code[:2], HTTPStatus.SERVICE_UNAVAILABLE)
        return self._render(request, "failure", {"message": str(error)}, status)

    def _tenants(self, request: Request) -> Response:
        return self._render(request, "tenants", {"tenants": self._pool.run(queries.tenants)})

    def _show(self, query: queries.Query, request: Request) -> Response:
        data = self._in_tenant(request, lambda connection: query(connection, request.query_params))
        return self._render(request, query.__name__, data)

    async def _act(self, request: Request) -> Response:
        form = await request.form(max_files=0, max_fields=_MAX_FIELDS)
        fields = {name: str(value) for name, value in form.items()}
        action = fields.get("action", "")
        ids, cut_short = (list(map(str, form.getlist(name))) for name in ("id", "cut_short"))
        # Trust goes only to text that the reviewer had in front of them.
        if action not in ("approve", "share"):
            ids, cut_short = ids + cut_short, []
        count = await run_in_threadpool(
            self._in_tenant, request, partial(queries.act, action=action, ids=ids, form=fields)
        )
        again = request.url.include_query_params(done=action, count=count, skipped=len(cut_short))
        return RedirectResponse(again, HTTPStatus.SEE_OTHER)

    def _in_tenant(self, request: Request, work: Callable[[Connection], T]) -> T:
        def transaction(connection: Connection) -> T:
            with connection.transaction():
                tenant = request.query_params.get("tenant", "")
                connection.execute("SELECT agent_memory.set_context(%s)", [tenant])
                return work(connection)

        return self._pool.run(transaction)

    def _render(
        self, request: Request, page: str, data: dict[str, Any], status: int = HTTPStatus.OK
    ) -> Response:
        parameters = request.query_params
        html = self._templates.get_template(f"{page}.html").render(
            data, page=page, tenant=parameters.get("tenant"), parameters=parameters
        )
        return HTMLResponse(html, status)
