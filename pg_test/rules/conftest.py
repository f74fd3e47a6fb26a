import pytest

from rules.callers import Tenant


@pytest.fixture
def acme(db):
    return Tenant(db, dimensions=3)


@pytest.fixture
def agent(acme):
    return acme.agent


@pytest.fixture(scope="module")
def module_db(cluster, template):
    """For long tables of cases that leave each other alone."""
    database = cluster.create_database(template=template)
    yield database
    database.drop()
