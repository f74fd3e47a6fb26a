"""The background workers, on a server of their own."""

import os
import signal
from datetime import timedelta

import pytest

from harness import Cluster, raises, wait_until
from rules.callers import DAY, Tenant, count, let_pass

BRIEF = timedelta(milliseconds=100)
STATUS = "SELECT * FROM agent_memory.reaper_status"
REFUSE_DELETES = """
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF OLD.subject = 'stuck' THEN RAISE 'the disk is on fire'; END IF;
        RETURN OLD;
    END $$;
    CREATE TRIGGER refuse BEFORE DELETE ON agent_memory.memory_row
    FOR EACH ROW EXECUTE FUNCTION refuse()
"""


@pytest.fixture(scope="module")
def server():
    with Cluster({"agent_memory.reap_interval": "1s"}) as own:
        yield own


@pytest.fixture
def new_db(server):
    made = []
    yield lambda **options: made.append(server.create_database(**options)) or made[-1]
    for database in made:
        database.drop()
    assert "terminated by signal" not in server.log()


def wait_for_rows(db, expected):
    wait_until(lambda: count(db) == expected)


def launcher(server):
    # A new connection each time: on PostgreSQL 15, a postmaster that was busy when a worker ended
    # may sleep for a minute before it restarts that worker, unless a client wakes it.
    with server.connect() as connection:
        return connection.value(
            "SELECT max(pid) FROM pg_stat_activity WHERE backend_type = 'agent_memory launcher'"
        )


def test_it_finds_every_database_and_tenant(new_db):
    new_db(extension=False)
    databases = [new_db(), new_db(name='odd "name" база')]
    for db in databases:
        for name in "acme", "globex":
            agent = Tenant(db, name).agent
            agent.remember("note brief", ttl=BRIEF)
            agent.remember("note held", "web_page", ttl=BRIEF)
            agent.remember("note lasting")
    for db in databases:
        wait_for_rows(db, 2)
        wait_until(lambda db=db: db.admin.row(STATUS).total_rows_deleted == 4)
        status = db.admin.row(STATUS)
        assert timedelta(0) < status.next_run - status.last_run < timedelta(seconds=30)
        assert status.last_error is None


def test_it_finds_an_extension_that_is_created_later(new_db):
    late, witness = new_db(extension=False), new_db()
    wait_until(lambda: witness.admin.row(STATUS).last_run)
    late.superuser.execute("CREATE EXTENSION agent_memory")
    Tenant(late).agent.remember("note", ttl=BRIEF)
    wait_for_rows(late, 0)


def test_it_commits_small_batches_and_steps_over_locked_rows(new_db):
    db = new_db()
    Tenant(db).agent.fill(3500)
    holder = db.connect()
    db.superuser.execute(
        "UPDATE agent_memory.memory_row SET expires_at = now() + '40 days' WHERE content = 'note 1'"
    )
    let_pass(db, 30 * DAY)
    db.superuser.execute(
        "UPDATE agent_memory.memory_row SET expires_at = now() + '2 s' WHERE content = 'note 1'"
    )
    with holder.transaction():
        holder.execute("SELECT FROM agent_memory.memory_row WHERE content = 'note 1' FOR UPDATE")
        wait_for_rows(db, 1)
    batches = db.superuser.column(
        "SELECT count(*) FROM agent_memory.write_event WHERE action = 'expire' GROUP BY xmin::text"
    )
    assert len(batches) >= 4 and max(batches) <= 1000
    wait_for_rows(db, 0)


def test_an_error_is_shown_and_stops_no_other_tenant_or_database(new_db):
    broken, sound = new_db(), new_db()
    broken.superuser.execute(REFUSE_DELETES)
    for number in range(4):
        agent = Tenant(broken, f"tenant {number}").agent
        agent.remember("note", ttl=BRIEF, subject="stuck" if number % 2 else "alice")
    Tenant(sound).agent.remember("note", ttl=BRIEF)
    wait_for_rows(sound, 0)
    wait_for_rows(broken, 2)
    assert "on fire" in wait_until(lambda: broken.admin.row(STATUS).last_error)

    broken.superuser.execute("DROP TRIGGER refuse ON agent_memory.memory_row")
    wait_for_rows(broken, 0)
    wait_until(lambda: broken.admin.row(STATUS).last_error is None)


def test_a_database_that_is_locked_or_closed_stops_no_other(server, new_db):
    locked, closed, sound = new_db(), new_db(), new_db()
    server.psql(f"ALTER DATABASE {closed.name} ALLOW_CONNECTIONS false")
    Tenant(locked).agent.remember("note", ttl=BRIEF)
    agent = Tenant(sound).agent
    with locked.superuser.transaction():
        locked.superuser.execute("LOCK agent_memory.memory_row, agent_memory.tenant")
        for _ in range(2):
            agent.remember("note", ttl=BRIEF)
            wait_for_rows(sound, 0)
    wait_for_rows(locked, 0)


def test_a_databases_own_defaults_do_not_stop_it(server, new_db):
    db = new_db()
    agent = Tenant(db).agent
    for setting in [
        "default_transaction_read_only = on",
        "default_transaction_isolation = serializable",
        "row_security = off",
        "search_path = nowhere",
    ]:
        db.superuser.execute(f"ALTER DATABASE {db.name} SET {setting}")
    agent.remember("note", ttl=BRIEF)
    wait_for_rows(db, 0)


def test_it_goes_on_after_the_launcher_is_ended_and_after_a_restart(server, new_db):
    db = new_db()
    tenant = Tenant(db)
    ended = wait_until(lambda: launcher(server))
    os.kill(ended, signal.SIGTERM)
    wait_until(lambda: launcher(server) not in (None, ended))
    tenant.agent.remember("note", ttl=timedelta(seconds=1))
    wait_for_rows(db, 0)

    tenant.agent.remember("note", ttl=timedelta(seconds=1))
    db.close()
    server.restart()
    wait_for_rows(db, 0)


def test_only_admins_and_monitors_see_its_status(db, acme):
    assert len(db.connect(db.role(options="IN ROLE pg_monitor")).rows(STATUS)) == 1
    with raises("42501", hint=None):
        acme.reviewer.connection.execute(STATUS)


def test_without_preloading_every_way_in_says_what_to_add():
    with Cluster() as own:
        db = own.create_database()
        role = Tenant(db).agent.connection.info.user
        db.close()
        own.configure({"shared_preload_libraries": ""})
        own.restart()
        with raises("55000", hint="shared_preload_libraries"):
            own.create_database()
        for call in "list(", "remember('note', 'user_message', ", "set_context(":
            with raises("55000", hint="shared_preload_libraries"):
                db.connect(role).execute(
                    f"SELECT agent_memory.{call} tenant => 'acme', subject => 'alice')"
                )
        db.close()
