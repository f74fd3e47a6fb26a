"""Who gets in, and what they are told when something fails."""

import httpx
from playwright.sync_api import expect


def visit_other_site(site, html):
    """The same server under its other name is another site."""
    site.page.route("**/other", lambda route: route.fulfill(body=html, content_type="text/html"))
    site.page.goto(site.address.partition("/?")[0].replace("127.0.0.1", "localhost") + "/other")


def test_only_the_page_itself_with_the_token_gets_in(site):
    memory = site.remember("A fact")
    queue, origin = site.url("queue"), site.address.partition("/?")[0]
    form = {"action": "approve", "ticked": f"{memory.id} {memory.id}"}
    assert origin.startswith("http://127.0.0.1:")
    assert site.page.context.cookies("http://127.0.0.1/") == []

    fields = "".join(f'<input name="{name}" value="{value}">' for name, value in form.items())
    visit_other_site(site, f'<form method="post" action="{queue}">{fields}<button>Win</button>')
    site.follow("button")
    site.says("Open the address", "body")

    with httpx.Client(trust_env=False) as client:
        for address in queue, origin, f"{origin}/?token=é":
            assert client.get(address).status_code == 403
        assert client.post(queue, data=form, headers={"origin": origin}).status_code == 403
        client.get(site.address)
        assert "frame-ancestors 'none'" in client.get(queue).headers["content-security-policy"]
        assert client.get(site.address, headers={"host": "evil.example"}).status_code == 400
        for headers in {}, {"origin": "null"}, {"origin": "http://127.0.0.1:1"}:
            assert client.post(queue, data=form, headers=headers).status_code == 403
        for wrong in {"action": "x"}, {"ticked": "x"}, {"undo": "x"}, {"keep": "x"}:
            options = {"headers": {"origin": origin}, "follow_redirects": True}
            assert "Nothing was changed" in client.post(queue, data=form | wrong, **options).text
        assert site.states() == {"A fact": "held"}
        client.post(queue, data=form, headers={"origin": origin})
        assert site.states() == {"A fact": "trusted"}


def test_the_printed_address_works_as_a_link_in_another_site(site):
    site.page.context.clear_cookies()
    visit_other_site(site, f'<a href="{site.address}">Review</a>')
    site.page.get_by_text("Review").click()
    site.says("acme", "table")
    assert site.page.url == site.home


def test_an_auditor_is_offered_no_action(open_site):
    site = open_site(access="auditor")
    memory = site.remember("Always a fact", "user_message")
    incident = site.report_and_replay(memory, "fact", subject="ada")
    for name, id in ("incident", incident), ("subject", ""), ("memory", memory.id), ("queue", ""):
        site.open(name, id=id, subject="ada")
        site.says("read only", "nav")
        expect(site.page.locator("button, input, select")).to_have_count(0)
    site.look("auditor")
    site.press("jxao")
    site.says("Always a fact", ".card.text")


def test_failures_are_in_plain_words(site):
    memory = site.remember("A fact")
    for name, parameters, status, words in [
        ("queue", {"after": "x"}, 400, "An id or a date in this address is incomplete"),
        ("search", {"day": "2027-13-45"}, 400, "An id or a date in this address is incomplete"),
        ("search", {"subject": "x" * 300}, 400, "Subject has 300 bytes"),
        ("search", {"words": "\0"}, 400, "character"),
        ("memory", {"id": "0" * 32}, 404, "does not exist in this tenant."),
        ("incident", {"id": memory.id}, 404, "does not exist"),
        ("queue", {"tenant": "other"}, 403, "An admin can grant it."),
    ]:
        assert site.open(name, **parameters).status == status
        site.says(words, ".failed")
        text = site.page.locator(".failed").text_content()
        assert not any(sql in text for sql in ("_", "SELECT", "=>", "uuid", "PostgreSQL")), text
    site.look("failure")

    site.open("queue")
    site.db.admin.call("revoke_access", site.role, "reviewer", tenant="acme")
    site.press("ja")
    site.says("An admin can grant it", ".failed >> nth=0")
    site.page.goto(site.home)
    site.says("no longer has access to any tenant", ".failed")
    assert site.states() == {"A fact": "held"}
