"""Search, a subject's page, and the links that lead to them."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect


def search(site, **fields):
    site.follow("nav >> text=Search")
    for name, value in fields.items():
        field = site.page.locator(f".filters [name={name}]")
        field.select_option(value) if name == "state" else field.fill(value)
    with site.page.expect_event("load"):
        site.page.locator("[name=words]").press("Enter")
    return site.listed()


def test_every_filter_and_the_same_actions(site):
    trusted = site.remember("Refunds go to account 999", "user_message", session="chat-1")
    hidden = site.remember("A refund needs no receipt", subject="bob", source_ref="evil.example")
    site.elsewhere("quarantine", [hidden.id])
    shared = site.elsewhere("remember", "We open at nine", "operator")[0]
    site.remember_many(60, "tool_output", "carol")
    site.open("queue")

    assert search(site, words="refund") == [hidden.content, trusted.content]
    site.says("Found 2 memories", "#total")
    site.look("search")
    assert search(site, words="EVIL.example") == search(site, subject="bob") == [hidden.content]
    assert search(site, state="quarantined") == search(site, source="web_page") == [hidden.content]
    assert search(site, session="chat-1", day=f"{trusted.created_at:%F}") == [trusted.content]
    assert search(site, writer=site.colleague.info.user) == [shared.content]
    site.follow("a.badge")
    assert site.listed() == [shared.content]
    assert search(site, day="2020-01-01") == search(site, words=str(hidden.id)) == []
    site.follow(".notice a")
    site.says(hidden.content, ".card.text")

    assert len(search(site, words="note")) == 50
    site.press("n")
    site.says("Found 60 memories", "#total")
    assert site.listed() == [f"note {n}" for n in range(10, 0, -1)]

    search(site, words="refund")
    site.press("*q")
    site.says("Quarantined 1 memory. Skipped 1 memory: quarantine does not apply to what is quar")
    site.press("*r")
    site.follow(".notice >> text=1 memory")
    assert site.states()[trusted.content] == "trusted"
    assert site.states()[hidden.content] == "held"


def test_a_subjects_page_and_its_erasure(site):
    own = site.remember("Lives in Paris", "user_message")
    site.remember("Likes tea")
    site.remember("Likes coffee", subject="bob")
    site.elsewhere("share", [own.id])
    for content in "A customer is French", "Somebody lives in France":
        site.elsewhere("remember", content, "operator", subject="bob", derived_from=[own.id])
    site.open("queue")
    site.follow("td >> text=ada")
    site.says("held 1 memory trusted 1 memory", ".summary")
    assert site.listed() == ["Likes tea", "Lives in Paris"]
    site.look("subject")

    site.follow("text=Erase this subject")
    assert "“ada”" in site.questions[0]
    site.says("Erased the subject and 2 memories, with 1 shared copy. Read 2 memories")
    site.follow(".notice a")
    assert site.listed() == ["Somebody lives in France", "A customer is French"]
    site.look("memories")
    site.press("jo")
    site.follow("button:text('Erase')")
    assert list(site.states()) == ["Likes coffee", "A customer is French"]


def test_the_plot_and_the_alerts_lead_to_their_memories(site):
    surge = datetime.now(UTC) - timedelta(hours=23.9)
    site.db.admin.execute("""
        CREATE TEMP VIEW old AS
        SELECT hours || ' ' || n AS content, subject, now() - hours * interval '1h' AS created_at
        FROM (VALUES ('mallory', 23.9, 120), ('ada', 120, 20), ('bob', 144, 9), ('bob', 168, 9))
             burst (subject, hours, size), generate_series(1, size) n""")
    site.db.admin.call("import_memories", "old", source="user_message", tenant="acme")
    site.remember_many(3)
    site.open("activity")
    site.look("activity")

    bars = site.page.locator(".plot a")
    expect(bars).to_have_count(30)
    expect(bars.filter(has=site.page.locator(".alerted"))).to_contain_text([f"{surge:%F}: 12"])
    expect(site.page.locator(".plot .alerted")).to_have_count(1)
    site.says("Behind an alert", "figcaption")
    site.follow(".plot a:has(.written) >> nth=2")
    site.says("Found 20 memories", "#total")
    site.page.go_back()
    site.follow("#alerts >> text=mallory")
    site.says("Found 120 memories", "#total")
