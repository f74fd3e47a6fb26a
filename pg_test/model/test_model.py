"""Random sequences of calls, by several roles, tenants and subjects, against the model.

MODEL_SEED and MODEL_CALLS choose another run. A failure names its episode's seed and shows the
calls that led to it; start from that seed to repeat it.
"""

import itertools
import os
from collections import Counter

import pytest

from harness import soak
from model.episode import ROLES
from model.steps import Steps

STEPS_IN_AN_EPISODE = 500
REASONS = ["sandbox", "untrusted_source", "observed_session", "untrusted_parent"]
REASONS += ["quarantined_text", "operator_key", "pasted", "pinned_key", "unsupported_value"]


@pytest.mark.soak
@pytest.mark.timeout(0)
def test_the_server_and_the_model_agree(db):
    wanted = int(os.environ.get("MODEL_CALLS", soak(8_000, 1_000_000)))
    connections = {connection.info.user: connection for connection in (db.login() for _ in ROLES)}
    for connection in connections.values():
        connection.prepared_max = 1000
    calls, outcomes = Counter(), Counter()
    for seed in itertools.count(int(os.environ.get("MODEL_SEED", 0))):
        print(f"seed {seed}, after {calls.total()} calls")
        Steps(db, connections, seed, calls, outcomes).run(STEPS_IN_AN_EPISODE)
        if calls.total() >= wanted:
            break
        db.superuser.execute("VACUUM")
    print(calls.total(), dict(calls), dict(outcomes))
    kinds = {"repeat", "turn", "fact", "late", "outdated", None, *REASONS}
    assert (+outcomes).keys() == kinds, "the run missed a kind of write"
