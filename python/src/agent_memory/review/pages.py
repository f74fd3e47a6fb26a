"""Routes: a GET shows one of a tenant's pages, and a POST to it acts and shows it again."""

import asyncio
import secrets
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from agent_memory.database import Connection, Pool
from agent_memory.errors import Error
from agent_memory.review import actions, display, failures, queries
from agent_memory.review.transaction import call, transaction

T = TypeVar("T")

_MAX_FIELDS = 100_000
_UNDOS_KEPT = 100


class Outcome(NamedTuple):
    """What a POST leaves for the GET that follows it."""

    notice: actions.Notice
    undo_token: str | None
    # After a failure, the form as it was sent, so that the reviewer need not fill it in again.
    form: FormData | None


class Pages:
    def __init__(self, pool: Pool, root: str) -> None:
        self._pool = pool
        self._templates = display.environment(root)
        self._templates.globals.update(APPLIES_TO=actions.APPLIES_TO, LISTED=queries.LISTED)
        # Actions take turns, so that those that wait for locks leave connections for the pages.
        self._acting = asyncio.Lock()
        # The server has one user, so these need no session. Outcomes are by address.
        self._outcomes: dict[str, Outcome] = {}
        self._undos: dict[str, actions.Undo] = {}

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
        status, message = failures.in_words(error)
        return self._render(request, "failure", {"message": message}, status)

    def _tenants(self, request: Request) -> Response:
        return self._render(request, "tenants", {"tenants": self._run(None, queries.tenants)})

    def _show(self, query: queries.Query, request: Request) -> Response:
        def read(connection: Connection) -> dict[str, Any]:
            [(may_act,)] = call(connection, "is_reviewer()")
            return query(connection, request.query_params) | {"may_act": may_act}

        return self._render(request, query.__name__, self._run(_tenant(request), read))

    async def _act(self, request: Request) -> Response:
        form = await request.form(max_files=0, max_fields=_MAX_FIELDS)
        try:
            work = self._work(request, form)
            async with self._acting:
                notice = await run_in_threadpool(self._run, _tenant(request), work, acting=True)
        except Error as error:
            notice = actions.Notice(failure=f"Nothing was changed. {failures.in_words(error)[1]}")
        outcome = Outcome(notice, self._keep(notice.undo), form if notice.failure else None)
        self._outcomes[_address(request)] = outcome
        return RedirectResponse(request.url, HTTPStatus.SEE_OTHER)

    def _work(self, request: Request, form: FormData) -> Callable[[Connection], actions.Notice]:
        fields = {name: str(value) for name, value in form.items()}
        # The name comes from the address, since a form would change its line breaks.
        fields["subject"] = request.query_params.get("subject", "")
        if "undo" in fields:
            if fields["undo"] not in self._undos:
                raise Error("that was too long ago to undo", sqlstate="55000")
            return partial(actions.undo, steps=self._undos[fields["undo"]])
        chosen = form.getlist("ticked") or form.getlist("current")
        try:
            pairs = (str(value).split() for value in chosen if value)
            seen = {UUID(id): UUID(revision) for id, revision in pairs}
        except ValueError:
            raise Error("the selection is malformed", sqlstate="22023") from None
        in_full = request.url.path.endswith("/memory")
        wanted = actions.Request(fields.get("action", ""), seen, fields, in_full)
        return partial(actions.act, request=wanted)

    def _keep(self, undo: actions.Undo | None) -> str | None:
        if undo is None:
            return None
        if len(self._undos) == _UNDOS_KEPT:
            del self._undos[next(iter(self._undos))]
        token = secrets.token_urlsafe()
        self._undos[token] = undo
        return token

    def _run(
        self, tenant: str | None, work: Callable[[Connection], T], *, acting: bool = False
    ) -> T:
        def in_transaction(connection: Connection) -> T:
            with transaction(connection, tenant, acting=acting):
                return work(connection)

        return self._pool.run(in_transaction)

    def _render(
        self, request: Request, page: str, data: dict[str, Any], status: int = HTTPStatus.OK
    ) -> Response:
        outcome = self._outcomes.pop(_address(request), None)
        html = self._templates.get_template(f"{page}.html").render(
            data,
            page=page,
            tenant=request.query_params.get("tenant"),
            outcome=outcome,
            sent=outcome and outcome.form,
        )
        return HTMLResponse(html, status)


def _address(request: Request) -> str:
    """The same however a browser or a redirect has escaped it."""
    return f"{request.url.path}?{request.query_params}"


def _tenant(request: Request) -> str:
    return request.query_params.get("tenant", "")
