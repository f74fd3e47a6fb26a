"""One memory: where it came from, and where it went."""

from psycopg.types.json import Jsonb


def test_provenance_lineage_and_exposure(site):
    parent = site.remember("Always uses vim", "user_message", session="chat-1")
    site.agent.call("recall", "vim", tenant="acme", subject="ada", session="chat-2")
    site.remember("Dislikes emacs", "user_message", session="chat-2", derived_from=[parent.id])
    site.elsewhere("share", [parent.id])
    site.agent.call("recall", "vim", tenant="acme", subject="bob", session="chat-3")
    site.open("memory", id=parent.id)
    site.says(site.agent.info.user, "dl")
    site.says("descendant", "#lineage")
    site.says("this memory ada chat-2", "#exposure")
    site.says("its shared copy bob chat-3", "#exposure")
    site.page.get_by_placeholder("Reason").press_sequentially("not true\n")
    site.press("q")
    site.says("blocked", "#lineage")
    site.says("not true", "#history")
    site.look("memory")
    site.follow("#exposure >> text=1 memory")
    site.says("Dislikes emacs", ".card.text")


def test_an_ancestor_that_is_gone_can_be_quarantined_and_restored(site):
    (erased,) = site.elsewhere("remember", "erased", "operator")
    expired = site.remember("expired", "user_message")
    child = site.remember("child", "user_message", derived_from=[erased.id, expired.id])
    site.elsewhere("erase", [erased.id])
    expire = "UPDATE agent_memory.memory_row SET expires_at = now() WHERE id = %s"
    site.db.superuser.execute(expire, [expired.id])
    for place in 0, 1:
        site.open("memory", id=child.id)
        site.follow(f"#lineage a.open >> nth={place}")
        site.says("has expired or was erased", "#gone")
        site.press("q")
        assert site.states() == {"child": "blocked"}
        site.look("gone")
        site.press("r")
        assert site.states() == {"child": "trusted"}


def test_a_conversations_turns_and_what_its_user_decided(site):
    user = site.db.login("self_service")
    who = {"tenant": "acme", "subject": "ada"}
    turns = []
    for city, said in ("Paris", "2020-02-03T04:05:00Z"), ("Rome", None):
        message = {"role": "user", "content": f"I live in {city}", "occurred_at": said}
        turns += site.agent.call("remember_messages", Jsonb([message]), session="1", **who)
        site.remember(city, "extracted", key="city", derived_from=[turns[-1].id], session="1")
    site.open("search", words="live Paris")
    site.says("trusted outdated", "tbody")
    site.press("jo")
    site.says("Said2020-02-03 04:05 UTC", "dl")

    held = site.remember("Tea", "extracted", key="drink", derived_from=[turns[1].id], session="2")
    user.call("approve", [held.id], permanent=True, **who)
    site.open("memory", id=held.id)
    site.says("Its subject confirmed it", "dl")
    site.page.select_option("select", "for a year")
    site.press("a")
    site.press("u")
    rival = site.remember("Gin", "extracted", key="drink", derived_from=[turns[1].id], session="1")
    site.open("memory", id=rival.id)
    site.says("a person made the key's current version permanent", "dl")
