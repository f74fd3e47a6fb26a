"""Rule 10, and drop_tenant."""

import uuid
from datetime import timedelta

import pytest

from harness import raises, wait_until
from review.team import Team, ids


def dump(db):
    return db.cluster.run("pg_dump", db.name).stdout


def holds(text, word):
    """Also inside a bytea, which a dump has in hex."""
    return word in text or word.encode().hex() in text


def recalls_loaded(db, count):
    query = "SELECT count(*) FROM agent_memory.recall_event"
    wait_until(lambda: db.superuser.value(query) >= count)


def test_a_dump_holds_nothing_of_an_erased_subject(team):
    who = {"subject": "zebulon", "session": "zebulon-chat"}
    bystander = team.write("bystander", subject="zebulon2", session="kept-chat")
    secret = team.write(
        "zebulon likes quokkas",
        key="quokka-key",
        metadata={"pet": "quokka"},
        embedding=[0.28, 0.96, 0.0],
        **who,
    )
    page = team.write("quokka page", "web_page", source_ref="https://quokka.example", **who)
    (copy,) = team.review("share", [secret.id])
    team.review("remember", secret.content, "operator", derived_from=[secret.id])
    descendant = team.derive("grew from the copy", copy, subject="bob")
    team.review("quarantine", ids([page, bystander]), "quokka spam")
    team.review("quarantine", [team.write("other", subject="bob").id], "sent by zebulon.")
    team.review("quarantine", [team.write("third", subject="bob").id], "sent by zebulon2")
    team.agent.call("observe", "web_page", "https://quokka.example/2", tenant="acme", **who)
    expired = team.write("an old quokka", **who)
    team.expire(expired, reap=True)
    team.review("quarantine", [expired.id], "about a quokka")
    team.review("create_canary", "pets", "quokka", subject="zebulon")
    team.recall("quokkas", **who)
    recalls_loaded(team.db, 1)
    team.review("report_incident", "quokka query", "quokka output", 1.0, **who)
    team.recall("quokkas", filter={"pet": "quokka"}, **who)
    assert holds(dump(team.db), "quokka")

    assert team.review("erase_subject", "zebulon") == [(2, 2, [descendant.id], 0)]
    for _ in ("at once", "after the spool is loaded"):
        text = dump(team.db).replace("zebulon2", "").replace(b"zebulon2".hex(), "")
        assert not any(holds(text, word) for word in ("zebulon", "quokka", "{0.28,"))
        team.recall("anything", subject="bob")
        recalls_loaded(team.db, 3)

    assert set(team.states()) == {"bystander", "grew from the copy", "other", "third"}
    assert "sent by zebulon2" in dump(team.db) and "kept-chat" in dump(team.db)
    assert team.actions(secret) == ["remember", "erase"]
    shown = team.audit("exposure", [secret.id])
    assert [(row.subject, row.session, row.recalls) for row in shown] == [(None, None, 2)]
    assert team.index_faults() == []


def test_a_copy_goes_even_when_its_original_and_the_log_are_gone(team):
    original = team.write("ann's words")
    team.review("share", [original.id], permanent=True)
    team.db.admin.call("alter_tenant", "acme", write_retention=timedelta(microseconds=1))
    team.expire(original, reap=True)
    assert team.review("erase_subject", "ann") == [(0, 1, [], 0)]
    assert team.visible("bob") == set()


@pytest.mark.parametrize("name", ["%", "a_b", "a.b", "(", "\\", "***=", "Ann", "安"])
def test_a_subject_is_a_name_and_no_pattern(team, name):
    other = Team(team.db, "globex")
    other.write("elsewhere", subject=name)
    team.write("erased", subject=name)
    kept = [team.write("kept", subject=subject) for subject in ("axb", "ann")]
    team.review("quarantine", ids(kept), "axb and ann")
    assert team.review("erase_subject", name) == [(1, 0, [], 0)]
    assert set(team.states()) == {"kept"} and other.visible(name) == {"elsewhere"}
    assert "axb and ann" in str(team.query("SELECT detail FROM agent_memory.write_log"))


def test_erase_deletes_what_it_names_and_brings_back_nothing(team):
    team.write("old password", key="password")
    current = team.write("new password", key="password", embedding=[1.0, 0.0, 0.0])
    child = team.derive("child", current)
    assert team.review("erase", [current.id, uuid.uuid4()]) == [(1, 0, [child.id], 0)]
    assert team.review("erase", [current.id])[0].memories == 0
    assert team.visible() == set()
    assert "new password" not in dump(team.db)
    assert team.db.superuser.rows("SELECT * FROM agent_memory.memory_embedding") == []
    assert team.index_faults() == []


@pytest.mark.parametrize("expired", [False, True])
@pytest.mark.parametrize("call", ["erase", "erase_subject"])
def test_erasure_takes_the_terms_out_of_the_index(team, call, expired):
    def indexed():
        query = "SELECT sum(memories) FROM agent_memory.index_segment WHERE subject = ''"
        return team.db.superuser.value(query)

    originals = [team.write(f"note {n}", subject="bob" if n else "ann") for n in range(50)]
    copy = team.review("share", ids(originals))[0]
    if expired:
        team.expire(copy, reap=True)
    assert indexed() == 50
    team.review(call, [copy.id] if call == "erase" else "ann")
    assert indexed() == 49


def test_erase_subject_refuses_what_it_cannot_do_completely(team):
    for subject in (None, ""):
        with raises("22"):
            team.review("erase_subject", subject)
    team.reviewer.execute("SET default_transaction_isolation = 'repeatable read'")
    with raises("25000"):
        team.review("erase_subject", "ann")


def test_drop_tenant_leaves_no_row(team):
    other = Team(team.db, "globex")
    tenant_id = team.db.superuser.value("SELECT id FROM agent_memory.tenant WHERE name = 'acme'")
    for each in (team, other):
        memory = each.write("runs Debian", embedding=[1.0, 0.0, 0.0])
        each.review("quarantine", ids(each.review("share", [memory.id])))
        each.review("create_canary", "os", "Debian")
        each.admin("set_source", "ticket")
    team.recall("Debian")

    with raises("42501"):
        team.reviewer.call("drop_tenant", "acme")
    assert team.db.admin.call("drop_tenant", "acme") == [(2,)]
    assert other.visible() == {"runs Debian"}
    recalls_loaded(team.db, 1)
    assert str(tenant_id) not in dump(team.db)
    team.db.tenant("acme")
    with raises("42501"):
        team.visible()
