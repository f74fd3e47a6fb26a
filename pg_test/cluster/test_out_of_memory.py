"""A backend that is short of memory fails its call, and the server goes on."""

import subprocess
from pathlib import Path

import psycopg
import pytest

from harness.server import unprivileged

ANN = "tenant => 'acme', subject => 'ann', session => 'chat'"
# Every word is new, which is the most that indexing can be made to hold.
TEXT = "(SELECT string_agg(md5(i || '.' || n), ' ') FROM generate_series(1, 1900) n)"
ROW = """jsonb_populate_record(
    NULL::agent_memory.memory, jsonb_build_object('content', repeat('x', 64000)))"""


def capped(db, megabytes):
    connection = db.login("agent")
    connection.execute(f"SELECT agent_memory.remember('warm', 'user_message', {ANN})")
    pid = connection.info.backend_pid
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[0])
    limit = pages * 4096 + (megabytes << 20)
    subprocess.run(["prlimit", f"--pid={pid}", f"--as={limit}"], check=True, **unprivileged())
    return connection


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT agent_memory.prompt_block({ROW}) FROM generate_series(1, 4000)",
        "SELECT agent_memory.remember_messages(jsonb_build_array(jsonb_build_object("
        f"'role', 'assistant', 'data', array_fill(true, ARRAY[600000]))), {ANN})",
    ],
    ids=["prompt_block", "transcript"],
)
def test_what_grows_with_input_fails_with_53200(db, query):
    db.tenant()
    connection = capped(db, 60)
    with pytest.raises(psycopg.errors.OutOfMemory):
        connection.execute(query)
    assert connection.value(f"SELECT count(*) FROM agent_memory.recall('warm', {ANN})") == 1


def test_a_large_transaction_commits_in_little_memory(db):
    db.tenant()
    connection = capped(db, 30)
    write = f"agent_memory.remember({TEXT}, 'user_message', {ANN})"
    assert connection.value(f"SELECT count(*) FROM generate_series(1, 100) i, {write}") == 100


def test_any_other_failed_allocation_ends_one_session(db):
    db.tenant()
    bystander, connection = db.login("agent"), capped(db, 0)
    errors = []
    for size in [*range(8, 17)] * 2:
        query = "".join(chr(0x4E00 + n) for n in range(2**size // 4))
        try:
            connection.execute(f"SELECT agent_memory.recall(%s, {ANN})", [query])
        except psycopg.Error as error:
            errors.append(error.sqlstate)
        if connection.closed:
            break
    assert set(errors) == {"53200"}
    assert bystander.value(f"SELECT count(*) FROM agent_memory.recall('warm', {ANN})") == 1
