import pytest

from review.team import Team


@pytest.fixture
def team(db):
    return Team(db)
