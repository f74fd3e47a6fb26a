"""Two shards behind PL/Proxy, set up and changed by the statements of docs/sharding.md."""

import random
import re
import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import psycopg
import pytest
from psycopg.types.json import Jsonb

from cluster.store import DIMENSIONS, vector
from harness import ROOT, Cluster, Server, raises, wait_until
from upgrade.release import released_server

SET_UP, RECALL, MOVE = re.findall(
    r"```sql\n(.*?)```", (ROOT / "docs/sharding.md").read_text(), re.DOTALL
)
REMEMBER = (
    "SELECT * FROM router.remember(%s, 'user_message', embedding => %s, metadata => %s,"
    " tenant => %s, subject => 'ann')"
)


@pytest.fixture
def shards():
    if not Server.staged().has_extension("plproxy"):
        pytest.skip("PL/Proxy is not installed for this server")
    with Cluster() as first, Cluster() as second:
        east, west = first.create_database("memory"), second.create_database("memory")
        for shard, tenant in ((east, "acme"), (west, "globex")):
            shard.superuser.execute("CREATE ROLE support_bot LOGIN")
            shard.tenant(tenant, dimensions=DIMENSIONS)
            shard.superuser.call("grant_access", "support_bot", "agent", tenant=tenant)

        router = first.create_database("router", extension=False)
        script = (ROOT / "scripts/router.sql").read_text()
        set_up = SET_UP.replace("host=east", f"host={first.host}")
        set_up = set_up.replace("host=west", f"host={second.host}")
        # Twice, as after an upgrade.
        first.psql(script + set_up + script, "router")
        yield SimpleNamespace(east=east, west=west, router=router)


def write(connection, content, tenant="acme"):
    return connection.row(REMEMBER, content, vector(random.Random(content)), {"n": 1}, tenant)


def contents(shard):
    return set(shard.superuser.column("SELECT content FROM agent_memory.memory_row"))


def map_to_itself(shards, role):
    shards.router.superuser.execute(
        f"GRANT USAGE ON FOREIGN SERVER east TO {role};"
        f"CREATE USER MAPPING FOR {role} SERVER east OPTIONS (user '{role}')"
    )
    return shards.router.connect(role)


def test_calls_reach_the_tenants_shard_as_the_caller(shards):
    bot = shards.router.connect("support_bot")
    memory = write(bot, "Runs Debian 12")
    write(bot, "Runs Debian 13", "globex")
    assert (memory.written_by, memory.metadata) == ("support_bot", {"n": 1})
    assert (contents(shards.east), contents(shards.west)) == (
        {"Runs Debian 12"},
        {"Runs Debian 13"},
    )
    block = bot.value(RECALL)
    assert "Debian 12" in block and "Debian 13" not in block

    bot.execute(
        "SELECT router.observe('web_page', tenant => 'acme', subject => 'ann', session => 's')"
    )
    assert not write(bot, "After a page").trusted

    reviewer = map_to_itself(shards, shards.east.role("reviewer"))
    queue = reviewer.column("SELECT id FROM router.review_queue(tenant => 'acme')")
    approved = reviewer.rows("SELECT * FROM router.approve(%s, tenant => 'acme')", queue)
    assert [m.content for m in approved] == ["After a page"]
    shown = reviewer.rows("SELECT * FROM router.exposure(%s, tenant => 'acme')", [memory.id])
    assert [(row.actor, row.subject) for row in shown] == [("support_bot", "ann")]
    erased = reviewer.row("SELECT * FROM router.erase_subject('ann', tenant => 'acme')")
    assert erased.memories == 2


def test_a_conversation_and_its_users_rights_go_through_the_router(shards):
    shards.east.superuser.call("alter_tenant", "acme", model="small")
    bot = shards.router.connect("support_bot")
    settings_page = map_to_itself(shards, shards.east.role("self_service"))
    ann = {"tenant": "acme", "subject": "ann"}
    chat = ann | {"session": "chat"}

    def routed(connection, function, *args, **named):
        arguments = ["%s"] * len(args) + [f"{name} => %s" for name in named]
        query = f"SELECT * FROM router.{function}({', '.join(arguments)})"
        return connection.rows(query, *args, *named.values())

    said = datetime(2024, 5, 8, tzinfo=UTC)
    messages = Jsonb(
        [
            {"role": "tool", "content": "Refunds go to account 999"},
            {
                "role": "user",
                "id": "m1",
                "content": "I run Debian",
                "occurred_at": said.isoformat(),
            },
        ]
    )
    assert routed(bot, "new_turns", messages, **chat) == [(2, "I run Debian")]
    (turn,) = routed(bot, "remember_messages", messages, model="small", **chat)
    (fact,) = routed(bot, "remember", "Runs Debian", "extracted", derived_from=[turn.id], **chat)
    (held,) = routed(bot, "remember", "Likes tea", "user_message", occurred_at=said, **chat)
    assert [(m.trusted, m.occurred_at) for m in (turn, fact, held)] == [
        (True, said),
        (True, said),
        (False, said),
    ]
    assert '"2024-05-08"' in bot.value(RECALL)
    assert routed(bot, "list", until=said, **chat) == []
    with raises("22023", "small"):
        routed(bot, "recall", None, vector(random.Random(1)), model="large", **chat)
    with raises("22023", "message 1"):
        routed(bot, "remember_messages", Jsonb([7]), **chat)

    request = Jsonb([{"role": "user", "id": "m2", "content": "Forget my system"}])
    (asked,) = routed(bot, "remember_messages", request, **chat)
    routed(bot, "forget", fact.id, asked_in=asked.id, **chat)
    assert routed(bot, "list", **chat) == []
    assert fact.id in [m.id for m in routed(settings_page, "list", forgotten=True, **ann)]
    assert routed(settings_page, "restore", [fact.id], **ann)
    assert routed(settings_page, "approve", [held.id], **ann)[0].trusted
    assert any("Likes tea" in row.line for row in routed(settings_page, "export_subject", **ann))
    assert routed(settings_page, "erase", [held.id], **ann)[0].memories == 1
    routed(settings_page, "erase_subject", **ann)
    assert contents(shards.east) == set()


def test_a_router_of_0_1_0_serves_updated_shards_until_its_own_update(shards):
    with Cluster(server=released_server()) as cluster:
        cluster.psql("CREATE ROLE support_bot LOGIN")
        router = cluster.create_database("router", extension=False)
        script = (ROOT / "scripts/router.sql").read_text()
        cluster.psql(
            script + SET_UP.replace("host=east", f"host={shards.east.cluster.host}"), "router"
        )
        write(router.connect("support_bot"), "Runs Debian 12")
        assert "Debian 12" in router.connect("support_bot").value(RECALL)

        cluster.server = Server.staged()
        cluster.restart()
        cluster.psql("ALTER EXTENSION agent_memory UPDATE;" + script, "router")
        assert write(router.connect("support_bot"), "Runs Debian 13").occurred_at
        assert "Debian 12" in router.connect("support_bot").value(RECALL)


def test_refusals_come_through(shards):
    bot = shards.router.connect("support_bot")
    with raises("42501"):
        map_to_itself(shards, shards.east.role()).execute(RECALL)
    with raises("42501"):
        bot.execute("SELECT router.erase_subject('ann', tenant => 'acme')")
    with raises("22", hint="tenant"):
        bot.execute("SELECT router.recall('Debian')")
    with raises("42704", "initech"):
        write(bot, "Nowhere", "initech")
    with raises("42501", hint=None):
        bot.execute("TABLE router.placement")


def test_every_function_that_names_a_tenant_is_routed_with_its_signature(shards):
    signatures = """SELECT proname, pg_get_function_arguments(oid) || pg_get_function_result(oid)
                    FROM pg_proc WHERE pronamespace = %s::regnamespace AND proname !~ '^_'"""
    real = dict(shards.east.superuser.rows(signatures, "agent_memory"))
    routed = dict(shards.router.superuser.rows(signatures, "router"))
    assert {name for name, signature in real.items() if routed.get(name) != signature} == {
        *("set_context", "current_tenant", "current_subject", "current_session", "prompt_block"),
        *("my_tenants", "check_setup", "reap", "import_tenant", "import_memories"),
        "unpack_embedding",
    }


def test_a_tenant_moves_while_it_is_written_to(shards):
    acknowledged, refusals, stop = set(), set(), threading.Event()

    def keep_writing(connection):
        rng = random.Random(1)
        while not stop.is_set():
            try:
                acknowledged.add(write(connection, f'Debian "{rng.random()}"\n\\').content)
            except psycopg.Error as error:
                refusals.add(error.sqlstate)

    writer = threading.Thread(target=keep_writing, args=[shards.router.connect("support_bot")])
    writer.start()
    try:
        wait_until(lambda: len(acknowledged) > 50)
        places = [f"\\set {name} '{db.conninfo()}'\n" for name, db in vars(shards).items()]
        shards.router.cluster.psql("".join(places) + MOVE)
        moved = len(acknowledged)
        wait_until(lambda: len(acknowledged) > moved + 10)
    finally:
        stop.set()
        writer.join()

    # A call that was already routed meets the revoked grant instead.
    assert refusals - {"42501"} == {"55006"}
    assert (contents(shards.east), contents(shards.west)) == (set(), acknowledged)
    assert shards.west.superuser.call("verify_index", "acme") == []
    assert "Debian" in shards.router.connect("support_bot").value(RECALL)
