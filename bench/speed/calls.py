"""A use of every public function and view, in an order in which each has something to work on."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agent_memory.embedder import packed
from bench.speed.store import WHOLE, Store

REPEATS = 9
TENANT = f"tenant => '{WHOLE.tenant}'"
SUBJECT = f"{TENANT}, subject => '{WHOLE.subject}'"
CHAT = f"{SUBJECT}, session => 'chat'"
VIEWS = ("memories", "write_log", "recall_log", "alerts", "canaries")
# A usual size and ten times it: the exchanges of a transcript, and the ids of a call.
EXCHANGES = (10, 100)
IDS = (50, 500)
USER = "self_service"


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
    unpacked = "agent_memory.unpack_embedding(decode($1, 'base64'))"
    as_bytes = [packed(vector) for vector in vectors]
    yield _call("agent", "recall, packed vector", f"embedding => {unpacked}, {CHAT}", as_bytes)
    recall = f"FROM agent_memory.recall($1, $2, {CHAT}) m"
    yield Call("recall, hybrid", "agent", f"SELECT * {recall}", both)
    yield Call("prompt_block of it", "agent", f"SELECT agent_memory.prompt_block(m) {recall}", both)
    fitted = f"SELECT agent_memory.prompt_block(m, 600) {recall}"
    yield Call("prompt_block of it, 600 characters", "agent", fitted, both)
    yield _call("agent", "recall, naming a date", f"$1 || ' last week', {CHAT}", texts)
    yield _call("agent", "recall, since", f"$1, since => now() - interval '1 day', {CHAT}", texts)
    yield _call("agent", "list, 100", CHAT)
    yield _call("agent", "list, versions", f"versions => true, {CHAT}")
    yield _call("agent", "list, until", f"until => now() - interval '1 day', {CHAT}")
    yield _call("agent", "list, expires_before", f"expires_before => now(), {CHAT}")
    yield _call("agent", "list, filtered", f"""filter => '{{"topic": "t7"}}', {CHAT}""")
    yield _call("agent", "forget", f"$1, {CHAT}", _ids(store, "trusted"))
    yield _call("agent", "observe", f"'web_page', $1, {SUBJECT}, session => 'web'", texts)


def _transcript(store: Store, exchanges: int, repeat: int) -> list[dict[str, str]]:
    """Each of the user's messages is new, whichever other transcripts were sent before."""
    texts, vectors = store.corpus.query_texts, store.corpus.query_vectors
    messages = []
    for at in range(repeat * exchanges, (repeat + 1) * exchanges):
        said = {"id": f"{exchanges}-{at}", "content": texts[at], "embedding": packed(vectors[at])}
        messages += [{"role": "user", **said}, {"role": "assistant", "content": texts[-at]}]
    return messages


def _conversation(store: Store) -> Iterator[Call]:
    chat = f"{SUBJECT}, session => 'talk'"
    single = [json.dumps(_transcript(store, 1, repeat)) for repeat in range(REPEATS)]
    yield _call("agent", "remember_messages, 1 exchange", f"$1, {chat}", single)

    turns = _ids(store, "session = 'talk'")
    fact = f"'Fact ' || md5($1), 'extracted', key => $1, derived_from => ARRAY[$1::uuid], {chat}"
    yield _call("agent", "remember, a fact", fact, turns)
    asked = f"key => $1::text, asked_in => $1::text::uuid, {chat}"
    yield _call("agent", "forget, asked_in", asked, turns)
    yield _call(USER, "list, forgotten", f"forgotten => true, {SUBJECT}")

    for size in EXCHANGES:
        # A subject of its own, which is erased, so that the corpus keeps its size.
        chat = f"$1, {TENANT}, subject => 'talker', session => 'talk'"
        transcripts = [_transcript(store, size, repeat) for repeat in range(REPEATS)]
        new = [json.dumps(messages) for messages in transcripts]
        bare = [json.dumps([m | {"embedding": None} for m in each]) for each in transcripts]
        yield _call("agent", f"new_turns, {size} exchanges", chat, bare)
        yield _call("agent", f"remember_messages, {size} new exchanges", chat, new)
        yield _call("agent", f"remember_messages, {size} known exchanges", chat, bare)
    with store.database.connect("reviewer") as reviewer:
        reviewer.call("erase_subject", "talker", tenant=WHOLE.tenant)


def _many_ids(store: Store, size: int) -> Iterator[Call]:
    """Each repetition has a subject of its own, with `size` memories that start out held."""
    subjects = [f"user-{size}-{repeat}" for repeat in range(REPEATS)]
    remember = f"""
        SELECT id::text FROM unnest(%s::text[]) AS text,
            agent_memory.remember(text, 'web_page', {TENANT}, subject => %s)"""
    with store.database.connect("agent") as agent:
        ids = [agent.column(remember, store.corpus.query_texts[:size], name) for name in subjects]

    def users(name: str, part: slice = slice(None)) -> Call:
        named = f"agent_memory.{name}($1::uuid[], {TENANT}, subject => $2)"
        rows = [[own[part], subject] for own, subject in zip(ids, subjects, strict=True)]
        return Call(f"{name}, a user's {len(rows[0][0])}", USER, f"SELECT * FROM {named}", rows)

    yield _call("reviewer", f"last_changes, {size}", f"$1::uuid[], {TENANT}", ids)
    yield _call("reviewer", f"lock_unchanged, {size}", f"$1::uuid[], $1::uuid[], {TENANT}", ids)
    yield users("approve")
    yield users("list")
    forget = f"""
        SELECT agent_memory.forget(id, {TENANT}, subject => $2) FROM unnest($1::uuid[]) AS id"""
    yield Call(f"forget, a user's {size}, one by one", USER, forget, users("forget").rows)
    yield users("restore")
    yield _call(USER, f"export_subject, a user's {size}", f"$1, {TENANT}", subjects)
    yield users("erase", slice(size // 2))
    yield _call(USER, f"erase_subject, a user's {size // 2}", f"$1, {TENANT}", subjects)


def _user(store: Store) -> Iterator[Call]:
    for size in IDS:
        yield from _many_ids(store, size)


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
    for name in ("is_reviewer", "review_queue", "changes", "writes_per_day"):
        yield _call("reviewer", name, TENANT)
    words = [max(text.split(), key=len) for text in store.corpus.texts[:REPEATS]]
    yield _call("reviewer", "search_memories, a word", f"$1, {TENANT}", words)
    yield _call("reviewer", "search_memories, held", f"state => 'held', {TENANT}")
    yield _call("reviewer", "search_memories, all", TENANT)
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
    yield _call("reviewer", "approve", f"ARRAY[$1::uuid], {TENANT}", held)
    before = "'untrusted_source', false, false, now() + interval '1 day'"
    yield _call("reviewer", "unapprove", f"$1, {before}, {TENANT}", held)
    for name in ("share", "exposure", "quarantine", "restore", "erase"):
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
    for view in ("reaper_status", "metrics"):
        yield Call(view, "postgres", f"SELECT * FROM agent_memory.{view}")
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
    for name in ("export_subject", "erase_subject"):
        yield _call("reviewer", name, f"$1, {TENANT}", [WHOLE.subject])
    yield _call("postgres", "drop_tenant", "$1", names[:1])


def calls(store: Store) -> Iterator[Call]:
    """Run each call before asking for the next, which may read what it left."""
    if not store.sql.value("SELECT to_regrole(%s)", USER):
        store.sql.execute(f"CREATE ROLE {USER} LOGIN")
    store.sql.call("grant_access", USER, USER, tenant=WHOLE.tenant)
    for part in (_agent, _conversation, _audit, _reviewer, _user, _admin):
        yield from part(store)
