import pytest

from audit.world import World


@pytest.fixture
def world(db):
    return World(db)
