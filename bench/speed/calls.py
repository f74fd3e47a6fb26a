"""A use of every public function and view, in an order in which each has something to work on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from bench.speed.store import WHOLE, Store

REPEATS = 9
TENANT = f"tenant => '{WHOLE.tenant}'"
SUBJECT = f"{TENANT}, subject => '{WHOLE.subject}'"
CHAT = f"{SUBJECT}, session => 'chat'"
VIEWS = ("memories", "write_log", "recall_log", "alerts", "canaries")


@dataclass(frozen=True)
class Call:
    """`rows` has the parameters of each repetition, as values that JSON can carry."""

    title: str
    role: str
    statement: str
    rows: list[list[Any]] = field(default_factory=lambda: [[]] * REPEATS)
    # Runs first, in a transaction that the repetitions share.
    prelude: str | None = None


def _call(role: str, name: str, arguments: str, values: list[Any] | None = None) -> Call:
    """`name` may go on, after a comma, to say which use of the function this is."""
    statement = f"SELECT * FROM agent_memory.{name.partition(',')[0]}({arguments})"
    rows = [[]] * REPEATS if values is None else [[value] for value in values]
    return Call(name, role, statement, rows)


def _ids(store: Store, condition: str) -> list[str]:
    return store.sql.column(
        f"SELECT id::text FROM agent_memory.memory_row WHERE {condition} LIMIT {REPEATS}"
    )


def _agent(store: Store) -> Iterator[Call]:
    texts = store.corpus.query_texts[:REPEATS]
    vectors = store.corpus.query_vectors[:REPEATS].tolist()
    both = [list(pair) for pair in zip(texts, vectors, strict=True)]
    context = f"SELECT agent_memory.set_context({CHAT})"
    yield Call("(the driver alone)", "agent", "SELECT 1")
    yield Call("set_context", "agent", context)
    for reader in ("current_tenant", "current_subject", "current_session"):
        yield Call(reader, "agent", f"SELECT agent_memory.{reader}()", prelude=context)
    yield _call("agent", "remember, text", f"$1, 'web_page', {CHAT}", texts)
    remember = f"SELECT * FROM agent_memory.remember($1, 'user_message', embedding => $2, {CHAT})"
    yield Call("remember, with an embedding", "agent", remember, both)
    long = [f"{text} " * (60_000 // (len(text) + 1)) for text in texts]
    yield _call("agent", "remember, 60 KB", f"$1, 'tool_output', {CHAT}", long)
    yield _call("agent", "recall, keyword", f"$1, {CHAT}", texts)
    yield _call("agent", "recall, vector", f"embedding => $1, {CHAT}", vectors)
    recall = f"FROM agent_memory.recall($1, $2, {CHAT}) m"
    yield Call("recall, hybrid", "agent", f"SELECT * {recall}", both)
    yield Call("prompt_block of it", "agent", f"SELECT agent_memory.prompt_block(m) {recall}", both)
    yield _call("agent", "list, 100", CHAT)
    yield _call("agent", "list, filtered", f"""filter => '{{"topic": "t7"}}', {CHAT}""")
    yield _call("agent", "forget", f"$1, {CHAT}", _ids(store, "trusted"))
    yield _call("agent", "observe", f"'web_page', $1, {SUBJECT}, session => 'web'", texts)


def _audit(store: Store) -> Iterator[Call]:
    yield _call(
        "reviewer", "report_incident", f"$1, {SUBJECT}", store.corpus.texts[20 : 20 + REPEATS]
    )
    yield _call("reviewer", "incidents", TENANT)
    with store.database.connect("reviewer") as reviewer:
        incidents = [str(row.id) for row in reviewer.call("incidents", tenant=WHOLE.tenant)]
        yield _call("reviewer", "replay_plan", f"$1, {TENANT}", incidents)
        trials = [reviewer.call("replay_plan", each, tenant=WHOLE.tenant) for each in incidents]
        first = [str(plan[0].trial) for plan in trials if plan]
        yield _call("reviewer", "record_replay", f"$1, 0, {TENANT}", first)
        yield _call("reviewer", "consistency_plan", f"$1, {TENANT}", incidents)
        pairs = reviewer.call("consistency_plan", tenant=WHOLE.tenant)[:REPEATS]
    record = f"SELECT agent_memory.record_consistency($1, $2, 0.5, {TENANT})"
    rows = [[str(pair.memory), str(pair.neighbour)] for pair in pairs]
    yield Call("record_consistency", "reviewer", record, rows)
    for name in ("suspects", "close_incident"):
        yield _call("reviewer", name, f"$1, {TENANT}", incidents)


def _reviewer(store: Store) -> Iterator[Call]:
    yield _call("reviewer", "my_tenants", "")
    for name in ("review_queue", "changes", "writes_per_day"):
        yield _call("reviewer", name, TENANT)
    context = f"SELECT agent_memory.set_context({TENANT})"
    for view in VIEWS:
        statement = f"SELECT * FROM agent_memory.{view} LIMIT 100"
        yield Call(f"{view}, 100 rows", "reviewer", statement, prelude=context)
    names = [f"canary {text}"[:200] for text in store.corpus.query_texts[:REPEATS]]
    yield _call("reviewer", "create_canary", f"$1, $1, {SUBJECT}", names)
    yield _call("reviewer", "check_canaries", TENANT)
    for name in ("accept_canary", "drop_canary"):
        yield _call("reviewer", name, f"$1, {TENANT}", names)
    held = _ids(store, "source = 'web_page'")
    yield _call("reviewer", "lineage", f"$1, {TENANT}", held)
    for name in ("approve", "share", "exposure", "quarantine", "restore", "erase"):
        yield _call("reviewer", name, f"ARRAY[$1::uuid], {TENANT}", held)


def _admin(store: Store) -> Iterator[Call]:
    names = [f"tenant-{number}" for number in range(REPEATS)]
    yield _call("postgres", "create_tenant", "$1", names)
    yield _call("postgres", "alter_tenant", "$1, max_held => 10", names)
    yield _call("postgres", "set_source", "'ticket', tenant => $1", names)
    for name in ("grant_access", "revoke_access"):
        yield _call("postgres", name, "'agent', 'agent', $1", names)
    for name in ("reap", "check_setup"):
        yield _call("postgres", name, "")
    yield Call("reaper_status", "postgres", "SELECT * FROM agent_memory.reaper_status")
    yield _call("postgres", "missing_embeddings", TENANT)
    vector = store.corpus.query_vectors[0].tolist()
    rows = [[each, vector] for each in _ids(store, "source = 'tool_output'")]
    statement = f"SELECT agent_memory.set_embedding($1, $2, {TENANT})"
    yield Call("set_embedding", "postgres", statement, rows)

    # The rest work on the whole tenant, once.
    for name in ("verify_index", "rebuild_index", "export_tenant"):
        yield _call("postgres", name, "$1", [WHOLE.tenant])
    store.sql.execute(f"CREATE TABLE lines AS SELECT * FROM agent_memory.export_tenant({TENANT})")
    store.sql.execute(
        "CREATE VIEW old AS SELECT content, source, owner AS subject, embedding FROM peer"
    )
    yield _call("postgres", "import_tenant", "'lines', $1", names[:1])
    yield _call("postgres", "import_memories", "'old', tenant => $1, trusted => true", names[1:2])
    yield _call("reviewer", "erase_subject", f"$1, {TENANT}", [WHOLE.subject])
    yield _call("postgres", "drop_tenant", "$1", names[:1])


def calls(store: Store) -> Iterator[Call]:
    """Run each call before asking for the next, which may read what it left."""
    for part in (_agent, _audit, _reviewer, _admin):
        yield from part(store)
