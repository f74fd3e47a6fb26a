"""A tenant with an agent that writes to it, and a browser for its review page."""

import os
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.client_helpers import IMPORT_PATH, review_server, stored

WIDE, NARROW = {"width": 1280, "height": 600}, {"width": 375, "height": 700}


class Site:
    def __init__(self, db, browser, stack, tenant="acme", access="reviewer"):
        self.db, self.tenant = db, db.tenant(tenant)
        self.agent, self.colleague = db.login("agent", tenant), db.login("reviewer", tenant)
        self.role = db.role(access, tenant)
        environment = db.cluster.environment(db.name, self.role) | IMPORT_PATH
        self.address = stack.enter_context(review_server(environment))
        self.page = stack.enter_context(browser.new_context(viewport=WIDE)).new_page()
        self.questions, self.script_errors, self.confirms = [], [], True
        self.page.on("dialog", self._answer)
        self.page.on("pageerror", lambda error: self.script_errors.append(error.message))
        self.page.goto(self.address)
        self.home = self.page.url

    def _answer(self, dialog):
        self.questions.append(dialog.message)
        dialog.accept() if self.confirms else dialog.dismiss()

    def remember(self, content, source="web_page", **more):
        more = {"tenant": self.tenant, "subject": "ada"} | more
        return self.agent.call_one("remember", content, source, **more)

    def remember_many(self, count, source="web_page", subject="ada"):
        self.agent.execute(
            "SELECT agent_memory.remember('note ' || n, %s, tenant => %s, subject => %s)"
            " FROM generate_series(1, %s::integer) n",
            [source, self.tenant, subject, count],
        )

    def elsewhere(self, function, *arguments, **more):
        """Another reviewer's call."""
        return self.colleague.call(function, *arguments, tenant=self.tenant, **more)

    def report_and_replay(self, poison, query, **context):
        [(incident,)] = self.elsewhere("report_incident", query, query, **context)
        while trials := self.elsewhere("replay_plan", incident):
            for trial in trials:
                self.elsewhere("record_replay", trial.trial, float(poison.id in trial.context))
        return incident

    def url(self, name, **parameters):
        return f"{self.home}{name}?{urlencode({'tenant': self.tenant} | parameters)}"

    def open(self, name, **parameters):
        return self.page.goto(self.url(name, **parameters))

    def follow(self, selector):
        with self.page.expect_event("load"):
            self.page.locator(selector).first.click()

    def press(self, keys):
        """The last key loads a page."""
        self.page.keyboard.type(keys[:-1])
        with self.page.expect_event("load"):
            self.page.keyboard.press(keys[-1])

    def says(self, text, selector=".notice"):
        expect(self.page.locator(selector)).to_contain_text(text)

    def listed(self, rows="tbody tr"):
        return self.page.locator(f"{rows} td.wide > .text").all_text_contents()

    def ticked(self):
        return self.listed("tbody tr:has(:checked)")

    def states(self):
        return dict(stored(self.colleague, "content, state", self.tenant))

    def look(self, name):
        """Checks that the page fits each window. With SCREENSHOTS set, saves it in that folder."""
        for suffix, size in ("-narrow", NARROW), ("-medium", WIDE | {"width": 920}), ("", WIDE):
            self.page.set_viewport_size(size)
            if folder := os.environ.get("SCREENSHOTS"):
                self.page.screenshot(path=Path(folder, f"{name}{suffix}.png"), full_page=True)
            assert self.page.evaluate("document.documentElement.scrollWidth") <= size["width"]
