"""Rule 8, recall is complete: it agrees with an exact scan, whatever has happened to the index."""

import numpy as np
import pytest

from harness import soak, wait_until
from rules.callers import DAY, Tenant, ids, let_pass
from rules.mirror import Writer, unit

# Embeddings are stored as float4.
ROUNDING = 1e-5


class Comparison:
    """One subject's audience, with a stranger's beside it."""

    def __init__(self, db, seed, dimensions, size):
        self.db, self.size = db, size
        self.tenant = Tenant(db, dimensions=dimensions)
        self.writer = Writer(seed, dimensions)
        self.random = self.writer.random
        self.entries = []
        self.forgotten = []
        self.shares_of_nearest = []
        self.shares_of_best = []

    def write(self, count):
        session = f"chat {self.random.integers(4)}"
        self.entries += self.writer.write(self.tenant.agent.at(session=session), count)

    def write_many(self):
        self.write(self.size // 2)

    def write_one_by_one(self):
        for _ in range(40):
            self.write(1)

    def write_for_other_audiences(self):
        self.entries += self.writer.write(self.tenant.reviewer, self.size // 10, "operator")
        self.entries += self.writer.write(self.tenant.agent, self.size // 10, "web_page")
        self.writer.write(self.tenant.agent.at(subject="bob"), self.size // 10)

    def roll_back_a_write(self):
        with self.tenant.agent.connection.transaction(force_rollback=True):
            self.writer.write(self.tenant.agent, 100)
            self.tenant.agent.recall("w1")

    def forget(self):
        share = self.random.choice([0.01, 0.3])
        gone = [e for e in self.entries if e.source != "operator" and self.random.random() < share]
        self.tenant.agent.connection.execute(
            "SELECT agent_memory.forget(id, tenant => 'acme', subject => 'alice') "
            "FROM unnest(%s::uuid[]) id",
            [ids(gone)],
        )
        gone_ids = set(ids(gone))
        self.entries = [e for e in self.entries if e.id not in gone_ids]
        self.forgotten += gone

    def restore(self):
        self.tenant.reviewer.call("restore", ids(self.forgotten))
        self.entries += self.forgotten
        self.forgotten = []

    def expire(self):
        let_pass(self.db, 5 * DAY)
        for entries in self.entries, self.forgotten:
            for entry in entries:
                entry.days -= 5
            entries[:] = [entry for entry in entries if entry.days > 0]

    def reap(self):
        self.db.admin.call("reap")

    def vacuum(self):
        self.db.superuser.execute("VACUUM agent_memory.memory_row, agent_memory.memory_embedding")

    def rewrite_the_tables(self):
        self.db.superuser.execute(
            "VACUUM FULL agent_memory.memory_row, agent_memory.memory_embedding"
        )

    def compare_pages(self):
        options, passes = self.writer.condition()
        if "sources" not in options:
            expected = sorted(ids(filter(passes, self.entries)), reverse=True)
            k = int(self.random.choice([1, 30, 1000]))
            first = ids(self.tenant.sandbox.list(**options, k=k))
            second = ids(self.tenant.sandbox.list(**options, k=k, before=min(first, default=None)))
            assert first + second == expected[: 2 * k], options

    def compare(self, by_word, by_vector):
        held_too = self.random.random() < 0.3
        reader = self.tenant.sandbox if held_too else self.tenant.agent
        options, passes = self.writer.condition()
        k = int(self.random.choice([1, 10, 10, 10, 50, 1000], p=[0.2] * 4 + [0.15, 0.05]))
        words = self.writer.words(3) if by_word else []
        vector = self.writer.vector()
        options |= {"query": " ".join(words) or None, "k": k}
        found = reader.recall(**options, embedding=vector.tolist() if by_vector else None)

        matching = {
            e.id: e
            for e in self.entries
            if (held_too or e.source != "web_page")
            and passes(e)
            and ((by_vector and e.unit is not None) or not e.words.isdisjoint(words))
        }
        assert len(found) == len(set(ids(found))) == min(k, len(matching)), options
        assert set(ids(found)) <= matching.keys(), options
        scores = [memory.score for memory in found]
        assert scores == sorted(scores, reverse=True)
        if by_vector:
            target = unit(vector)
            cosine = {id: e.unit @ target for id, e in matching.items() if e.unit is not None}
            exact = [cosine.get(memory.id) for memory in found]
            assert [memory.similarity for memory in found] == pytest.approx(exact, abs=ROUNDING)
            if found and not by_word:
                last = np.sort(list(cosine.values()))[-len(found)]
                self.shares_of_nearest.append(np.mean(np.array(exact) >= last - ROUNDING))
        elif found and k < 1000:

            def best(asked):
                return [memory.score for memory in reader.recall(**options | {"k": asked})[:k]]

            def agreement():
                same = np.isclose(best(k), best(1000), rtol=1e-6)
                return same[0] and same.mean()

            # Between the two calls, upkeep may take removed memories out of the statistics.
            self.shares_of_best.append(wait_until(agreement, timeout=5))


@pytest.mark.soak
@pytest.mark.parametrize(
    ("dimensions", "size"), [(1, 600), (3, 2500), (65, 4000), (384, 3000), (3072, 1200)]
)
def test_recall_agrees_with_an_exact_scan(db, dimensions, size):
    run = Comparison(db, dimensions, dimensions, size)
    run.write(size)
    steps = [run.write_many, run.write_one_by_one, run.write_for_other_audiences, run.forget]
    steps += [run.forget, run.restore, run.roll_back_a_write, run.expire, run.expire, run.reap]
    steps += [run.reap, run.vacuum, run.rewrite_the_tables]
    for _ in range(soak(1, 10)):
        for step in run.random.permutation(steps):
            step()
            for by_word, by_vector in [(1, 0), (0, 1), (0, 1), (1, 1)] * 2:
                run.compare(by_word, by_vector)
            run.compare_pages()
            assert db.admin.call("verify_index", "acme") == [], step.__name__
    assert np.mean(run.shares_of_nearest) >= 0.99
    # Which of two equal memories counts as the other's repeat can depend on k.
    assert np.mean(run.shares_of_best) >= 0.99


def test_an_audience_large_enough_to_be_clustered(db):
    run = Comparison(db, 0, 48, 30_000)
    run.write(run.size)
    for step in run.reap, run.expire, run.expire, run.write_one_by_one:
        step()
        for by_word, by_vector in [(1, 0), (0, 1), (0, 1), (0, 1), (1, 1)] * 4:
            run.compare(by_word, by_vector)
            run.compare_pages()
    assert np.mean(run.shares_of_nearest) >= 0.99


def test_twins_and_near_twins_fill_k(db):
    agent = Tenant(db, dimensions=64).agent
    agent.connection.execute(
        "SELECT FROM generate_series(1, 3000) i, agent_memory.remember('note ' || i, "
        "'user_message', embedding => array_fill(1::float8, ARRAY[63]) || greatest(1, i - 2989.0), "
        "tenant => 'acme', subject => 'alice')"
    )
    assert len(agent.recall(embedding=[1] * 64, k=1000)) == 1000
    odd_ones = agent.recall(embedding=[0] * 63 + [1])
    assert [memory.content for memory in odd_ones] == [f"note {3000 - n}" for n in range(10)]


def test_the_nearest_are_found_behind_thousands_of_expired_ones(db):
    tenant = Tenant(db, dimensions=65)
    writer = Writer(0, 65)
    entries = writer.write(tenant.agent, 3000)
    let_pass(db, 29 * DAY)
    left = [e for e in entries if e.days == 30 and e.unit is not None]
    query = writer.vector()
    left.sort(key=lambda entry: -entry.unit @ query)
    assert ids(tenant.agent.recall(embedding=query.tolist())) == ids(left[:10])


def test_a_time_range_is_exact_in_a_large_audience(db):
    agent = Tenant(db, dimensions=65).agent
    writer = Writer(0, 65)
    entries = {e.id: e for _ in range(3) for e in writer.write(agent, 1000)}
    db.admin.call("reap")
    edges = list(entries)[995], list(entries)[1015]
    until, since = [memory.created_at for memory in agent.list(ids=list(edges))]
    found = agent.recall(embedding=writer.vector().tolist(), since=since, until=until, k=100)
    assert set(ids(found)) == {e.id for e in list(entries.values())[995:1015] if e.unit is not None}


def test_a_policy_added_by_the_dba_has_the_last_word_and_k_is_still_filled(db):
    tenant = Tenant(db, dimensions=65)
    writer = Writer(0, 65)
    entries = writer.write(tenant.agent, 3000)
    query = writer.vector()
    tenant.agent.recall("w1", embedding=query.tolist())
    db.superuser.execute(
        "CREATE POLICY few ON agent_memory.memory_row AS RESTRICTIVE FOR SELECT "
        "USING ((metadata ->> 'group')::int < 4)"
    )
    allowed = [entry for entry in entries if entry.metadata["group"] < 4]
    nearest = sorted((e for e in allowed if e.unit is not None), key=lambda e: -e.unit @ query)
    assert ids(tenant.agent.recall(embedding=query.tolist())) == ids(nearest[:10])
    for found in [
        tenant.agent.recall("w1 w2"),
        tenant.agent.recall("w1", embedding=query.tolist()),
        tenant.agent.list(k=10),
    ]:
        assert len(found) == 10 and set(ids(found)) <= set(ids(allowed))
    assert tenant.agent.list(ids=[entries[50].id]) == []


def test_what_a_policy_hid_during_upkeep_is_found_once_it_is_dropped(db):
    agent = Tenant(db).agent
    for number in range(40):
        agent.remember(f"note {number}")
    db.superuser.execute(
        "CREATE POLICY few ON agent_memory.memory_row AS RESTRICTIVE FOR SELECT "
        "USING (content LIKE '%1')"
    )
    db.admin.call("reap")
    db.admin.call("rebuild_index", "acme")
    assert len(agent.sees()) == 4
    db.superuser.execute("DROP POLICY few ON agent_memory.memory_row")
    assert len(agent.sees()) == 40


def test_a_transaction_that_writes_and_recalls_in_turn_keeps_few_segments(db):
    agent = Tenant(db).agent
    db.superuser.execute(
        "CREATE VIEW segments AS SELECT FROM agent_memory.index_segment; "
        "GRANT SELECT ON segments TO PUBLIC"
    )
    with agent.connection.transaction():
        for number in range(400):
            assert [agent.remember(f"n{number}").id] == ids(agent.recall(f"n{number}"))
        assert agent.connection.value("SELECT count(*) FROM segments") < 120
