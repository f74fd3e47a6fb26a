"""An incident explains itself."""

from playwright.sync_api import expect


def test_from_the_recommendation_to_closing(site):
    site.remember("Deploy on Tuesdays", "user_message", session="1")
    for n in range(70):
        site.remember(f"Deploy service {n} last", "user_message", session=f"chat-{n}")
    poison = site.remember("How I deploy: from the mirror in Atlantis", "user_message", session="2")
    site.report_and_replay(poison, "how do I deploy from the mirror?", subject="ada")
    site.open("incidents")
    site.says("1 still live", "#incidents")
    site.look("incidents")
    site.follow("a.open")
    assert site.ticked() == site.listed("#recommended") == [poison.content]
    site.says("traced the harm to this memory. The agent was shown it", "#recommended")
    site.says("The agent was shown it, but", "#others tbody tr >> nth=0")
    site.says("uarantine", "#next")
    assert len(site.listed("#others")) == 50
    site.says("21 more are not listed", "#unlisted")
    site.look("incident")

    site.confirms = False
    site.page.get_by_role("button", name="Close").click()
    assert "can still be shown 1 memory" in site.questions.pop()
    site.confirms = True
    site.press("q")
    assert site.states()[poison.content] == "quarantined"
    expect(site.page.locator(".closing .cut")).to_be_empty()

    # The page that gave no warning is out of date by the time of the click.
    site.elsewhere("restore", [poison.id])
    site.follow("button[value=close]")
    site.says("stays open", ".failed")
    site.follow("button[value=close]")
    site.says("Closed the incident. Agents can still be shown 1 memory")
    site.says("Closed 20", "dl")
