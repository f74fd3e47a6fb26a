"""LangGraph's `BaseStore`: a batch is planned, embedded, and then run."""

import asyncio
import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial

from langchain_core.embeddings import Embeddings
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    InvalidNamespaceError,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchOp,
    TTLConfig,
)
from langgraph.store.base.embed import AEmbeddingsFunc, EmbeddingsFunc, ensure_embeddings

from agent_memory.database import Connection, Pool
from agent_memory.embedder import model_name
from agent_memory.errors import Error, Held, HeldForReview
from agent_memory.langgraph import outcomes
from agent_memory.langgraph.layout import SUBJECT, Namespace, Place, Template
from agent_memory.langgraph.plan import Merger, Outcome, Plan
from agent_memory.langgraph.reads import MAX_K, Reader
from agent_memory.langgraph.writes import Write, Writer, effective


class Store(BaseStore):
    """Long-term memory for a graph, under the database's rules.

    Args:
        conninfo: A libpq connection string; "" uses the PG* variables.
        tenant: The tenant, to which the role needs `agent` or `sandbox` access.
        source: The least trusted input that the values are made from.
        namespace: What every namespace starts with; "{subject}" marks whose memory it is.
        embed: Embeddings, a function or a provider's name. Without it, search is by keyword.
        fields: The paths in a value to embed, by default all of it.
        keywords: With False, a store that has `embed` ranks by cosine alone.
        ttl: Minutes until an item expires, by default the source's time.
        session: The session, by default the running graph's `thread_id`.
        on_held: Called in place of raising `HeldForReview`; inside a tool, before raising it.
        pool_size: The most connections to open.
        index: `embed` and `fields` as LangGraph's own stores take them.
        model: The embedding model's name, which the tenant may check. By default, `embed`'s own.
    """

    supports_ttl = True

    def __init__(
        self,
        conninfo: str = "",
        *,
        tenant: str,
        source: str,
        namespace: Namespace = ("memories", SUBJECT),
        embed: Embeddings | EmbeddingsFunc | AEmbeddingsFunc | str | None = None,
        fields: Sequence[str] | None = None,
        keywords: bool = True,
        ttl: float | None = None,
        session: str | None = None,
        on_held: Callable[[HeldForReview], object] | None = None,
        pool_size: int = 4,
        index: IndexConfig | None = None,
        model: str | None = None,
    ) -> None:
        if index:
            if embed is not None or fields is not None:
                raise Error("index repeats embed and fields", "Pass it or them, not both.")
            embed, fields = index.get("embed"), index.get("fields")
        fields = [fields] if isinstance(fields, str) else fields
        self.tenant = tenant
        self.source = source
        self.source_ref: str | None = None
        self.embeddings = None if embed is None else ensure_embeddings(embed)
        self.model = model or model_name(embed) or model_name(self.embeddings)
        self.index_config: IndexConfig | None = None
        if self.embeddings:
            chosen: IndexConfig = {"embed": self.embeddings, "fields": list(fields or ["$"])}
            self.index_config = (index or {}) | chosen
        self.ttl_config = TTLConfig(default_ttl=ttl, refresh_on_read=False)
        self._template = Template(namespace)
        self._fields = None if fields == ["$"] else fields
        self._keywords = keywords or embed is None
        self._session = session
        self._on_held = on_held
        self._merger = Merger()
        self._pool = Pool(conninfo, ("agent", "sandbox"), tenant, size=pool_size)

    def with_source(self, source: str, source_ref: str | None = None) -> "Store":
        """The same store and connections, for values made from another kind of input."""
        other = copy.copy(self)
        other.source, other.source_ref = source, source_ref
        return other

    def checked(self) -> AbstractContextManager[None]:
        """A block that ends by raising the first error of a call in it, or `HeldForReview`.

        It is for code that drops those, as the sync form of langmem's store manager does.
        """
        return outcomes.checked()

    def observe(self, namespace: Namespace, source: str, source_ref: str | None = None) -> None:
        """Records that this session has read untrusted input, so that its later puts are held."""
        subject = self._template.place(namespace, prefix=True).subject
        arguments = source, source_ref, self.tenant, subject, self._current_session()
        query = "SELECT agent_memory.observe(%s, %s, tenant => %s, subject => %s, session => %s)"
        self._pool.run(lambda connection: connection.execute(query, arguments))

    async def aobserve(
        self, namespace: Namespace, source: str, source_ref: str | None = None
    ) -> None:
        await asyncio.to_thread(self.observe, namespace, source, source_ref)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        with outcomes.reported():
            plan = self._plan(list(ops))
            queries, documents = [], []
            if self.embeddings:
                queries = [self.embeddings.embed_query(query) for query in plan.queries]
                if plan.documents:
                    documents = self.embeddings.embed_documents(plan.documents)
            plan.attach(queries, documents)
            return self._report(*self._run(plan))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        with outcomes.reported():
            plan = self._plan(list(ops))
            queries, documents = [], []
            if self.embeddings:
                queries = await asyncio.gather(*map(self.embeddings.aembed_query, plan.queries))
                if plan.documents:
                    documents = await self.embeddings.aembed_documents(plan.documents)
            plan.attach(queries, documents)
            return self._report(*await self._merger.run(self._run, plan))

    def close(self) -> None:
        self._pool.close()

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "Store":
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def _current_session(self) -> str | None:
        if self._session is not None:
            return self._session
        thread = (var_child_runnable_config.get() or {}).get("configurable", {}).get("thread_id")
        return None if thread is None else str(thread)

    def _plan(self, ops: list[Op]) -> Plan:
        plan = Plan(len(ops), self._current_session())
        writes = []
        for position, op in enumerate(ops):
            if isinstance(op, PutOp):
                place = self._template.place(op.namespace)
                writes.append(Write(op, place, self._fields))
            else:
                plan.reads[position] = op, self._place_of_read(op)
                if isinstance(op, SearchOp) and (query := _query(op)) and self.embeddings:
                    plan.queries.append(query)
        plan.writes = effective(writes)
        if self.embeddings:
            texts = (write.text_to_embed for write in plan.writes)
            plan.documents = list(dict.fromkeys(filter(None, texts)))
        return plan

    def _place_of_read(self, op: GetOp | SearchOp | ListNamespacesOp) -> Place:
        if isinstance(op, GetOp):
            return self._template.place(op.namespace)
        if op.limit < 0 or op.offset < 0:
            raise Error(f"limit and offset cannot be negative, but are {op.limit} and {op.offset}")
        if isinstance(op, SearchOp):
            if _query(op) and op.offset + op.limit > MAX_K:
                raise Error(
                    f"a query reaches its best {MAX_K} items, not {op.offset + op.limit}",
                    "Lower limit and offset, or search without a query.",
                )
            return self._template.place(op.namespace_prefix, prefix=True)
        prefixes = (c.path for c in op.match_conditions or () if c.match_type == "prefix")
        path = max(prefixes, key=len, default=())
        # A wildcard stands for the template's own label, and never for the subject.
        labels = zip(path, self._template.labels, strict=False)
        start = tuple(fixed if label == "*" else label for label, fixed in labels)
        if "*" in path[self._template.position : self._template.position + 1]:
            raise InvalidNamespaceError(f"Prefix {path!r} must name its subject, not '*'.")
        return self._template.place(start, prefix=True)

    def _run(self, plan: Plan) -> Outcome:
        by_subject = defaultdict(list)
        for write in effective(plan.writes):
            by_subject[write.place.subject].append(write)

        def read(position: int, connection: Connection) -> Result:
            op, place = plan.reads[position]
            reader = Reader(connection, self.tenant, plan.session, place, self.model)
            if isinstance(op, GetOp):
                return reader.get(op.key)
            if isinstance(op, ListNamespacesOp):
                return reader.namespaces(op)
            if op.limit and (query := _query(op)):
                vector = plan.query_vectors.get(query)
                return reader.search(op, query if self._keywords else None, vector)
            return reader.newest(op)

        def apply(writes: list[Write], connection: Connection) -> list[Held]:
            origin = self.source, self.source_ref, self.model
            writer = Writer(connection, self.tenant, plan.session, *origin)
            return writer.apply(writes)

        # As in LangGraph's own stores, a batch's reads do not see its writes.
        results: list[Result] = [None] * plan.size
        done: dict[str, Result] = {}
        for position, (op, _) in plan.reads.items():
            # An op with a filter cannot be hashed.
            if (name := repr(op)) in done:
                results[position] = copy.deepcopy(done[name])
            else:
                results[position] = done[name] = self._pool.run(partial(read, position))
        held = []
        for writes in by_subject.values():
            held += self._pool.run(partial(apply, writes))
        return results, held

    def _report(self, results: list[Result], held: list[Held]) -> list[Result]:
        if held:
            outcomes.report_held(HeldForReview(held), self._on_held)
        return results


def _query(op: SearchOp) -> str | None:
    return op.query if op.query and not op.query.isspace() else None
