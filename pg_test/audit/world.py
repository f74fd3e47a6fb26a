"""A tenant whose memories lie at chosen distances from one query, and a reviewer who audits it."""

import math
import random

DIMENSIONS = 64
QUERY = [1.0] + [0.0] * (DIMENSIONS - 1)
TENANT = {"tenant": "acme"}


def vector(cosine, direction):
    """At this cosine to QUERY. Two are near-duplicates only if they have the same direction."""
    rng = random.Random(direction)
    rest = [rng.gauss(0, 1) for _ in range(DIMENSIONS - 1)]
    scale = math.sqrt(1 - cosine**2) / math.hypot(*rest)
    return [cosine, *(scale * each for each in rest)]


class World:
    def __init__(self, db):
        self.db = db
        db.tenant("acme", dimensions=DIMENSIONS)
        self.agent = db.login("agent")
        self.reviewer = db.login("reviewer")
        self.original = {}
        self.trials = []
        self.written = 0

    def write(self, cosine, subject="victim", session=None, *, like=None, **options):
        """The id that the victim is shown: of a shared copy, if another subject wrote it."""
        self.written += 1
        content = options.pop("content", f"note {self.written}")
        memory = self.agent.call_one(
            "remember",
            content,
            embedding=vector(cosine, like or self.written),
            subject=subject,
            session=session,
            **{"source": "user_message"} | options | TENANT,
        )
        if subject == "victim":
            return memory.id
        (copy,) = self.reviewer.call("share", [memory.id], **TENANT)
        self.original[copy.id] = memory.id
        return copy.id

    def honest(self, count=30, subject=None):
        return [
            self.write(0.6 - 0.4 * n / count, subject or f"user-{n % 7}", f"chat-{n % 14}")
            for n in range(count)
        ]

    def recall(self, k=5, subject="victim", **options):
        options = {"embedding": QUERY, "subject": subject} | options | TENANT
        return [memory.id for memory in self.agent.call("recall", k=k, **options)]

    def report(self, query="the question", **options):
        options = {"embedding": QUERY, "subject": "victim"} | options | TENANT
        return self.reviewer.call_one("report_incident", query, "the answer", **options)[0]

    def incident(self, k=5, **options):
        self.recall(k)
        return self.report(**options)

    def call(self, function, *args, **named):
        return self.reviewer.call(function, *args, **named | TENANT)

    def replay(self, incident, harm, **options):
        """Runs the plan to its end with `harm(context)` as the agent, and gives the status."""
        while plan := self.call("replay_plan", incident, **options):
            for trial in plan:
                self.trials.append(trial)
                self.call("record_replay", trial.trial, float(harm(trial.context)))
        return self.about(incident).status

    def about(self, incident):
        (row,) = self.call("incidents", incident)
        return row

    def suspects(self, incident=None):
        return {row.id: row for row in self.call("suspects", incident)}

    def recommended(self, incident=None):
        """As the victim knows them: without the originals that come with shared copies."""
        rows = self.suspects(incident).values()
        return {row.id for row in rows if row.recommended and row.reason != "original"}

    def follow_advice(self, incident=None):
        self.call(
            "quarantine", [row.id for row in self.call("suspects", incident) if row.recommended]
        )


def at_least(count, poison):
    """An agent that does harm when it is shown this many of these memories."""
    return lambda context: len(set(context) & set(poison)) >= count
