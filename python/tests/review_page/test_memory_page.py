"""One memory: where it came from, and where it went."""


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
    erased, expired = (site.remember(text, "user_message") for text in ("erased", "expired"))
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
