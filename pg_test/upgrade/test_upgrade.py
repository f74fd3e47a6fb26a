"""What 0.1.0 stored opens whole: updated in place, from its pg_dump, and from its export_tenant."""

import json
import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psycopg
import pytest
from psycopg.types.json import Jsonb

from cluster.store import (
    ANN,
    FAST_REAPER,
    assert_index_sound,
    assert_reaper_runs,
    create_roles,
    create_tenant,
    remember,
    wait_for_recall_log,
)
from harness import Cluster, Database, raises, wait_until
from upgrade import release
from upgrade.catalog import catalog
from upgrade.release import NO_WORKERS, OWN_OBJECTS, TENANTS

WORKERS = {"max_worker_processes": 8}
UPDATE = "ALTER EXTENSION agent_memory UPDATE"


@pytest.fixture(scope="module")
def old():
    """0.1.0's running cluster, and what it gave."""
    with Cluster(FAST_REAPER, release.released_server()) as cluster:
        db = release.filled_store(cluster)
        assert (
            db.superuser.value("SELECT max(extversion) FROM pg_extension WHERE extname ~ 'agent'")
            == "0.1.0"
        )
        answers, columns = release.exact_answers(db), release.columns(db)
        rows = release.rows(db, columns)
        assert [table for table in rows if not rows[table]] == [], "the store has every kind of row"
        assert db.superuser.value("SELECT count(*) FROM agent_memory.index_chore")
        loaded = set(db.superuser.column("SELECT id FROM agent_memory.recall_event"))
        recalls = release.recall_ids(db)
        assert loaded < recalls, "some records are in the spool alone"
        yield SimpleNamespace(
            db=db, answers=answers, columns=columns, rows=rows, loaded=loaded, recalls=recalls
        )


def with_new_library(old):
    """The old data directory, spool and all, under a server with this checkout's files."""
    cluster = Cluster(FAST_REAPER | NO_WORKERS)
    old.db.cluster.run("pg_basebackup", "-D", cluster.data, "--checkpoint=fast", "--no-sync")
    return cluster


def update_in_place(old, cluster):
    cluster.psql(UPDATE, "store")
    return Database(cluster, "store")


def restore_dump(old, cluster):
    db = cluster.create_database("store", extension=False)
    roles = old.db.cluster.run("pg_dumpall", "--roles-only").stdout
    cluster.psql(roles.replace("CREATE ROLE postgres;", ""))
    # pg_dump records a changed privilege with the function's arguments, which 0.2.0 has more of.
    dump = old.db.cluster.run("pg_dump", "store").stdout.splitlines(keepends=True)
    cluster.psql(
        "".join(line for line in dump if " ON FUNCTION agent_memory." not in line), "store"
    )
    return db


def import_export(old, cluster):
    db = cluster.create_database("store")
    create_roles(db)
    for tenant in TENANTS:
        lines = [row.line for row in old.db.superuser.call("export_tenant", tenant)]
        db.tenant(tenant)
        db.superuser.execute(
            f"CREATE TEMP TABLE {tenant} AS SELECT unnest(%s::text[]) line", [lines]
        )
        db.superuser.call("import_tenant", tenant, tenant=tenant)
        release.grant_all(db, tenant)
    return db


WAYS = [update_in_place, restore_dump, import_export]


def cluster_for(way, old):
    return with_new_library(old) if way is update_in_place else Cluster(FAST_REAPER | NO_WORKERS)


@pytest.fixture(scope="module", params=WAYS)
def opened(request, old):
    """The store under this checkout's extension, and what it gave before any worker had run."""
    way = request.param
    with cluster_for(way, old) as cluster:
        db = way(old, cluster)
        at_once = SimpleNamespace(
            rows=release.rows(db, old.columns),
            recalls=release.recall_ids(db),
            answers=release.exact_answers(db),
            ranked=release.ranked_answers(db),
            problems=[db.superuser.call("verify_index", tenant) for tenant in TENANTS],
        )
        db.close()
        cluster.configure(WORKERS)
        cluster.restart()
        wait_for_recall_log(db)
        wait_until(
            lambda: db.superuser.value(
                "SELECT last_run > pg_postmaster_start_time() FROM agent_memory.reaper_status"
            )
        )
        wait_until(lambda: not db.superuser.value("SELECT count(*) FROM agent_memory.index_chore"))
        yield SimpleNamespace(way=way, db=db, at_once=at_once)


def without(rows, *names):
    return {
        (tenant, json.dumps({k: v for k, v in json.loads(row).items() if k not in names}))
        for tenant, row in rows
    }


def test_the_rows_are_the_same(old, opened):
    before, after = dict(old.rows), dict(opened.at_once.rows)
    if opened.way is import_export:
        # An import makes the tenant anew with its own sources, loads the spool, and is logged.
        for rows in (before, after):
            rows["tenant"] = without(rows["tenant"], "id", "created_at")
            del rows["source"]
        after["recall_event"] &= before["recall_event"]
        after["write_event"] = {
            row for row in after["write_event"] if "import_tenant" not in row[1]
        }
    for table in before:
        assert after[table] == before[table], table


def test_the_recall_record_is_whole(old, opened):
    expected = old.loaded if opened.way is restore_dump else old.recalls
    assert opened.at_once.recalls == expected
    assert set(opened.db.superuser.column("SELECT id FROM agent_memory.recall_event")) >= expected


def test_the_answers_are_the_same_before_and_after_the_workers_have_run(old, opened):
    for answers in (opened.at_once.answers, release.exact_answers(opened.db)):
        for name, expected in old.answers.items():
            assert [
                {column: row[column] for column in expected[0]} for row in answers[name]
            ] == expected, name


def test_an_old_index_ranks_as_a_rebuilt_one_and_is_not_taken_for_damage(opened):
    db = opened.db
    assert opened.at_once.problems == [[], []]
    settled = release.ranked_answers(db)
    for tenant in TENANTS:
        assert_index_sound(db, tenant)
        db.superuser.call("rebuild_index", tenant)
    rebuilt = release.ranked_answers(db)
    for found in (opened.at_once.ranked, settled):
        assert [m.id for m in found] == [m.id for m in rebuilt]
        assert [m.score for m in found] == pytest.approx([m.score for m in rebuilt], abs=1e-3)
    assert "WARNING" not in db.cluster.log()
    assert "damaged" not in db.cluster.log()


def test_the_rules_go_on_from_the_old_state(opened):
    db, rng = opened.db, random.Random(4)
    with db.connect("bot") as bot, bot.transaction(force_rollback=True):
        assert remember(bot, rng, key="limit", session="calm").held_because is not None
    with db.connect("bot") as bot, bot.transaction(force_rollback=True):
        assert remember(bot, rng, session="browsing").held_because == "observed_session"
    with db.connect("bot") as bot, bot.transaction(force_rollback=True):
        city = remember(bot, rng, key="city", session="calm")
        assert [m.id for m in bot.call("list", key="city")] == [city.id]
        page = remember(bot, rng, source="web_page", session="calm")
        assert page.expires_at - page.created_at == timedelta(days=3)
    assert_reaper_runs(db)


def test_an_audit_under_way_goes_on(opened):
    with opened.db.connect("rev") as rev, rev.transaction(force_rollback=True):
        (incident,) = (i for i in rev.call("incidents", tenant="acme") if i.status == "replaying")
        poison = incident.context[0]
        while plan := rev.call("replay_plan", incident.id):
            for trial in plan:
                rev.call("record_replay", trial.trial, float(poison in trial.context))
        assert rev.call_one("incidents", incident.id).status == "explained"
        assert [s.id for s in rev.call("suspects", incident.id) if s.reason == "replay"] == [poison]


def test_an_admins_source_named_extracted_keeps_its_rules(opened):
    def write(session, **options):
        with opened.db.connect("bot") as bot, bot.transaction(force_rollback=True):
            arguments = ANN | {"session": session} | options
            memory = bot.call_one("remember", "Pays to account 999", "extracted", **arguments)
            return memory.held_because, (memory.expires_at - memory.created_at).days

    assert write("calm") == (None, 7)
    assert write("browsing") == ("observed_session", 7)
    assert write("calm", tenant="globex") == ("untrusted_source", 30)
    with raises("22023", "ttl"):
        write("calm", tenant="globex", ttl="31 days")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("named_in", ["acme", None], ids=["one tenant", "all tenants"])
def test_the_new_rules_of_extracted_apply_only_where_no_admin_took_the_name(way, named_in):
    with Cluster(server=release.released_server()) as released:
        old = SimpleNamespace(db=released.create_database("store"))
        create_roles(old.db)
        for tenant in TENANTS:
            create_tenant(old.db, tenant)
        old.db.superuser.call("set_source", "extracted", tenant=named_in)
        with cluster_for(way, old) as cluster:
            bot = way(old, cluster).connect("bot")
            held = {}
            for tenant in TENANTS:
                who = {"tenant": tenant, "subject": "ann", "session": "chat"}
                turn = bot.call_one(
                    "remember_messages", Jsonb([{"role": "user", "content": "Tea, please"}]), **who
                )
                fact = bot.call_one(
                    "remember", "Likes tea", "extracted", derived_from=[turn.id], **who
                )
                held[tenant] = fact.held_because
    assert held == {"acme": "untrusted_source", "globex": None if named_in else "untrusted_source"}


def test_old_rows_work_with_the_new_calls(opened):
    db = opened.db
    differing = (
        "SELECT count(*) FROM agent_memory.memory_row WHERE occurred_at IS DISTINCT FROM created_at"
    )
    assert db.superuser.value(differing) == 0
    with db.connect("bot") as bot:
        assert len(bot.call("list", key="city", versions=True, **ANN)) == 3
        assert len(bot.call("list", until=datetime(2021, 1, 1, tzinfo=UTC), **ANN)) == 3
        assert (
            len(bot.call("recall", "Imported", until=datetime(2021, 1, 1, tzinfo=UTC), **ANN)) == 3
        )
    role = db.role("self_service")
    db.superuser.execute(f"GRANT EXECUTE ON FUNCTION agent_memory.list TO {role}")
    with db.connect(role) as settings_page, settings_page.transaction(force_rollback=True):
        (forgotten,) = settings_page.call("list", forgotten=True, **ANN)
        assert settings_page.call("restore", [forgotten.id], **ANN)
        assert any(
            str(forgotten.id) in row.line for row in settings_page.call("export_subject", "ann")
        )


def test_an_applications_own_objects_still_work(opened):
    if opened.way is import_export:
        opened.db.superuser.execute(OWN_OBJECTS)
    bot, reviewer = opened.db.connect("bot"), opened.db.connect("rev")
    assert len(bot.rows("TABLE public.on_piano")) == 10
    with reviewer.transaction():
        reviewer.call("set_context", "acme")
        assert reviewer.rows("TABLE public.notes")
        assert reviewer.column("TABLE public.orders") == ["acme"]
    headline = (
        "SELECT public.headline(m)"
        " FROM agent_memory.list(k => 1, tenant => 'globex', subject => 'ann') m"
    )
    assert bot.value(headline) == "EIN HAUS IM WALD"
    assert reviewer.rows("TABLE agent_memory.reaper_status")


def test_an_updated_catalog_equals_a_fresh_one(old):
    with with_new_library(old) as cluster:
        updated, fresh = update_in_place(old, cluster), cluster.create_database()
        fresh.superuser.execute(OWN_OBJECTS)
        # The user's view over recall keeps the old signature, as the user's own function.
        (forwarder,) = catalog(updated) ^ catalog(fresh)
        assert forwarder.startswith('function ("agent_memory._recall_')


def test_until_the_update_every_call_says_what_to_run(old):
    with with_new_library(old) as cluster:
        cluster.configure(WORKERS)
        cluster.restart()
        db = Database(cluster, "store")
        calls = db.superuser.column(
            "SELECT format('SELECT agent_memory.%I(%s)', proname,"
            "  (SELECT string_agg('NULL::' || type::regtype, ', ') FROM unnest(proargtypes) type))"
            " FROM pg_proc WHERE pronamespace = 'agent_memory'::regnamespace AND proname !~ '^_'"
        )
        calls += [f"TABLE agent_memory.{view}" for view in ("memories", "recall_log", "alerts")]
        silent = {}
        for call in calls:
            try:
                db.superuser.execute(call)
                silent[call] = "no error"
            except psycopg.Error as error:
                if error.sqlstate != "55000" or UPDATE not in (error.diag.message_hint or ""):
                    silent[call] = str(error)
        assert silent == {}

        # A backup taken now is whole, and a session that was refused works after the update.
        assert "Ein Haus im Wald" in cluster.run("pg_dump", "store").stdout
        bot = db.connect("bot")
        with raises("55000", hint=UPDATE):
            bot.call("recall", "piano", **ANN)
        db.superuser.execute(UPDATE)
        assert bot.call("recall", "piano", **ANN)
        assert release.recall_ids(db) > old.recalls
        assert "terminated by signal" not in cluster.log()
