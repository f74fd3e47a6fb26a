"""One corpus in one database: the peer's table, and the same rows as memories."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pgvector.psycopg import register_vector
from tqdm import tqdm

from bench.speed import peer_table
from bench.speed.corpus import BUILDERS, Corpus, corpus
from harness import Cluster, Connection, Database, wait_until

# Roles are named for their access.
ROLES = ("agent", "reviewer")
SCRATCH = "scratch"
SERVICE = "service"
SUBJECT = "everyone"
REMEMBER_ROWS = """
SELECT count(*) FROM {table} p, agent_memory.remember(
    p.content, %s, embedding => p.embedding::real[]::float8[], metadata => p.metadata,
    tenant => %s, subject => %s, session => %s)
WHERE {condition}"""


@dataclass(frozen=True)
class Audience:
    """Who recalls, and whose rows of the peer's table that amounts to (None: everyone's)."""

    tenant: str
    subject: str
    owner: str | None


WHOLE = Audience("whole", SUBJECT, None)
BESIDE_SHARED = Audience("shared", "small", None)
FLOODED = Audience("flooded", "medium", "medium")


def one_owner(owner: str) -> Audience:
    return Audience("split", owner, owner)


def _databases(connection: Connection) -> list[str]:
    return connection.column("SELECT datname FROM pg_database")


def prepare(cluster: Cluster, keep: bool) -> None:
    """Clears away an interrupted run and, unless `keep`, the memories of earlier ones."""
    with cluster.connect() as connection:
        for name in SCRATCH, SERVICE:
            connection.execute(f"DROP DATABASE IF EXISTS {name} (FORCE)")
        for role in set(ROLES) - set(connection.column("SELECT rolname FROM pg_roles")):
            connection.execute(f"CREATE ROLE {role} LOGIN")
        for name in set() if keep else BUILDERS.keys() & _databases(connection):
            cluster.psql("DROP EXTENSION IF EXISTS agent_memory CASCADE", name)


class Store:
    def __init__(self, database: Database, rows: Corpus) -> None:
        self.database = database
        self.corpus = rows

    @classmethod
    def open(cls, cluster: Cluster, name: str) -> "Store":
        with cluster.connect() as connection:
            if name not in _databases(connection):
                cluster.create_database(name, extension=False)
        store = cls(Database(cluster, name), corpus(name))
        store.sql.execute("CREATE EXTENSION IF NOT EXISTS vector")
        register_vector(store.sql)
        peer_table.build(store.sql, store.corpus)
        return store

    @property
    def sql(self) -> Connection:
        """The superuser sets things up, and is never timed against the peer."""
        return self.database.superuser

    @contextmanager
    def scratch(self, *indexes: str) -> Iterator["Store"]:
        """A copy to change, in which the peer has only its usual indexes and those named."""
        self.database.close()
        with self.database.cluster.connect() as connection:
            connection.execute(
                f"CREATE DATABASE {SCRATCH} TEMPLATE {self.database.name} STRATEGY file_copy"
            )
        copy = Store(Database(self.database.cluster, SCRATCH), self.corpus)
        try:
            for name in peer_table.extra_indexes(self.corpus).keys() - indexes:
                copy.sql.execute(f"DROP INDEX {name}")
            yield copy
        finally:
            copy.database.drop()

    def empty(self) -> None:
        self.sql.execute("DROP EXTENSION IF EXISTS agent_memory CASCADE")

    def create_tenant(self, tenant: str) -> None:
        self.sql.execute("CREATE EXTENSION IF NOT EXISTS agent_memory")
        self.database.tenant(tenant, dimensions=self.corpus.dimensions)
        for role in ROLES:
            self.sql.call("grant_access", role, role, tenant=tenant)

    def load(self, tenant: str) -> None:
        """Copies the peer's rows through `remember`, one statement for each subject."""
        self.create_tenant(tenant)
        own: list[tuple[str, str | None, str]] = [("user_message", SUBJECT, "true")]
        if tenant == "split":
            own = [("user_message", name, f"owner = '{name}'") for name in self.corpus.owners]
        elif tenant == BESIDE_SHARED.tenant:
            own = [("user_message", "small", "owner = 'small'")]
            own += [("operator", None, "owner <> 'small'")]
        elif tenant == FLOODED.tenant:
            own = [("user_message", "medium", "owner = 'medium'")]
            own += [("web_page", "medium", "owner <> 'medium'")]
        agent, reviewer = (self.database.connect(role) for role in ROLES)
        with agent, reviewer:
            for source, subject, condition in tqdm(own, "remembering", leave=False, delay=1):
                statement = REMEMBER_ROWS.format(table="peer", condition=condition)
                writer, session = (agent, "import") if subject else (reviewer, None)
                writer.execute(statement, [source, tenant, subject, session])

    def has(self, tenant: str) -> bool:
        """Whether the tenant is loaded. An interrupted load is cleared away."""
        self.sql.execute("CREATE EXTENSION IF NOT EXISTS agent_memory")
        found = self.sql.column(
            "SELECT (SELECT count(*) FROM agent_memory.memory_row WHERE tenant_id = t.id)"
            " FROM agent_memory.tenant t WHERE name = %s",
            tenant,
        )
        whole = found == [len(self.corpus.texts)]
        if found and not whole:
            self.empty()
        return whole

    def ensure(self, tenant: str) -> None:
        if not self.has(tenant):
            self.load(tenant)
            self.rest()

    def rest(self) -> None:
        """Leaves nothing for the server to catch up on."""
        self.settle()
        self.vacuum()
        self.sql.execute("CHECKPOINT")

    def settle(self) -> None:
        """Waits until the worker has done the index's upkeep."""
        chores = "SELECT NOT EXISTS (SELECT FROM agent_memory.index_chore)"
        wait_until(lambda: self.sql.value(chores), timeout=600)

    def _tables(self) -> list[str]:
        return self.sql.column(
            "SELECT 'agent_memory.' || tablename FROM pg_tables WHERE schemaname = 'agent_memory'"
        )

    def vacuum(self, analyze: bool = True) -> None:
        self.sql.execute(f"VACUUM (ANALYZE {analyze}) {', '.join(self._tables())}")

    def megabytes(self) -> dict[str, float]:
        """The size of each of the extension's tables, with its indexes."""
        size = "SELECT pg_total_relation_size(%s) / 1e6::float8"
        return {table: self.sql.value(size, table) for table in self._tables()}

    def peer_megabytes(self) -> float:
        size = "SELECT pg_table_size(%s) / 1e6::float8"
        return float(sum(self.sql.value(size, n) for n in ("peer", *peer_table.USUAL_INDEXES)))
