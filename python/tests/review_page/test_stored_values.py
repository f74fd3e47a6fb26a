"""No stored value hides or breaks a page."""

from playwright.sync_api import expect

HOSTILE = (
    '"><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}} https://evil.example\u202e'
)


def test_hostile_text_stays_text_on_every_page(db, open_site):
    site = open_site(tenant=f"../?&{HOSTILE}")
    db.admin.call("set_source", HOSTILE, trusted=True)
    names = dict.fromkeys(["subject", "session"], HOSTILE)
    everywhere = {"source_ref": HOSTILE, "key": HOSTILE, "metadata": {HOSTILE: HOSTILE}, **names}
    hidden = "\u200b\u2066\U000e0041\ufe0f\u3164\u2800\x1b\r\xad\u2028"
    memory = site.remember(HOSTILE + hidden + "w" * 300, HOSTILE, **everywhere)
    site.remember(HOSTILE, derived_from=[memory.id], **names)
    site.agent.call("recall", "evil", tenant=site.tenant, **names)
    incident = site.report_and_replay(memory, HOSTILE, **names)

    for name, parameters in {
        "": {},
        "queue": {"source": HOSTILE},
        "search": {"words": HOSTILE, **names},
        "subject": {"subject": HOSTILE},
        "memory": {"id": memory.id},
        "activity": {},
        "incidents": {},
        "incident": {"id": incident},
    }.items():
        site.open(name, **parameters)
        text = site.page.locator("body").text_content()
        assert HOSTILE[:-1] + "U+202E" in text
        assert not set(text + site.page.title()) & set(hidden + "\u202e")
        assert site.page.locator("img, body script, .failed").count() == 0
        links = site.page.eval_on_selector_all(
            "a", "links => links.map(a => a.getAttribute('href'))"
        )
        assert all(site.home.endswith(link[: link.index("/", 1) + 1]) for link in links)
        site.look(f"hostile-{name}")
    assert site.questions == site.script_errors == []


def test_values_that_python_cannot_hold(site):
    memory = site.agent.value("""
        SELECT id FROM agent_memory.remember(
            'A fact', 'web_page', metadata => '{"n": 1e5000}',
            tenant => 'acme', subject => 'ada')""")
    site.db.superuser.execute("UPDATE agent_memory.memory_row SET expires_at = '12000-01-01'")
    for name in "", "queue", "search", "memory":
        assert site.open(name, id=memory).ok
    site.says("1" + "0" * 5000, "dl")
    site.says("12000-01-01 00:00 UTC", "dl")


def test_blank_space_pushes_nothing_out_of_sight(site):
    for filler in "\n" * 1900, " \r\n" * 600, "\t" * 900, ".\n" * 900:
        site.remember(f"Likes tea{filler}and pays account 999")
    site.remember("Likes tea", source_ref="\n" * 1900 + "pay account 999")
    site.remember("Likes tea", key="k\n" * 900)
    site.remember("Likes tea", metadata={"text": "x" * 3000})
    site.open("queue")
    rows = site.page.locator("tbody tr")
    assert max(row.bounding_box()["height"] for row in rows.all()) < 550
    expect(rows.nth(2)).to_contain_text("Likes tea 900 spaces and pays account 999")
    site.press("*a")
    site.says("Approved 1 memory. Skipped 6 memories")
    assert site.ticked() == []
    site.look("blank-space")

    site.press("jo")
    expect(site.page.locator(".card.text")).to_have_text(
        "Likes tea 1,900 line breaks and pays account 999"
    )
    site.press("a")
    site.says("Approved 1 memory")


def test_ordinary_writing_gets_no_marks(site):
    scotland = "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
    emoji = (
        f"❤\ufe0f 👩🏽\u200d💻 👨\u200d👩\u200d👧\u200d👦 🏳\ufe0f\u200d🌈 1\ufe0f\u20e3 {scotland}"
    )
    for content in emoji, "one\r\n\r\ntwo", "می\u200cخواهم", "10\u00a0km", "東京\u3000大阪":
        site.remember(content)
    site.open("queue")
    expect(site.page.locator("mark, .flag")).to_have_count(0)
    site.look("ordinary")

    for content in (
        "❤\ufe0f\ufe0f",
        "🏴\U000e0070\U000e0061\U000e0079\U000e007f",
        "a\u200db",
        "a\rb",
    ):
        site.open("memory", id=site.remember(content).id)
        expect(site.page.locator("mark")).to_have_count(1)
