"""The pytest fixtures. pyproject.toml loads them for every test directory."""

import signal
from collections.abc import Iterator

import pytest
from psycopg import sql

from harness import Cluster, Database


def pytest_configure() -> None:
    # As for Ctrl-C, so that a terminated run still removes its clusters.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    """Shared by all tests. One that stops or reconfigures a server makes its own `Cluster`."""
    # Tests call reap() themselves, so that no row vanishes at a moment they did not choose.
    with Cluster({"agent_memory.reap_interval": "1h"}) as shared:
        yield shared


@pytest.fixture(scope="session")
def template(cluster: Cluster) -> str:
    name = cluster.create_database().name
    cluster.psql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    return name


@pytest.fixture
def db(cluster: Cluster, template: str) -> Iterator[Database]:
    """A fresh database with the extension. Roles that the test creates are dropped with it."""
    with cluster.connect() as connection:
        roles = connection.column("SELECT rolname FROM pg_roles")
    log_start = len(cluster.log())
    database = cluster.create_database(template=template)
    yield database
    log = cluster.log()[log_start:]
    assert "terminated by signal" not in log, f"a server process crashed:\n{log[-4000:]}"
    database.drop()
    with cluster.connect() as connection:
        for role in set(connection.column("SELECT rolname FROM pg_roles")) - set(roles):
            connection.execute(
                sql.SQL("DROP OWNED BY {0}; DROP ROLE {0}").format(sql.Identifier(role))
            )
