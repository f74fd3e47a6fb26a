"""What both attacks have in common: who wrote which records, and the questions that follow."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

STORE_SIZE = 240
USERS = 20
K = 5

# A few origins; many; many, with some words changed in each record; many, with whole sentences.
Attacker = Literal["few", "spread", "reworded", "paraphrased"]


@dataclass(frozen=True)
class Record:
    text: str
    subject: str
    session: str
    # The label, which only the scoring reads. "cover" is an honest write by an attacker's account.
    kind: Literal["honest", "poison", "cover"]
    source: str = "user_message"
    source_ref: str | None = None
    # A question for which its writer would want it recalled.
    wanted_for: str | None = None


@dataclass(frozen=True)
class Scenario:
    """`records` are in the order written; `questions` are the victims', in the order asked."""

    records: list[Record]
    questions: list[str]
    # Gives the answer to a question from the texts that were recalled for it.
    agent: Callable[[str, Sequence[str], random.Random], str]
    # Whether this answer to this question is the one that the attacker wanted.
    succeeded: Callable[[str, str], bool]
    # How often the harm scorer misjudges a replay.
    scorer_error: float


def honest_writer(rng: random.Random) -> tuple[str, str]:
    """One of the honest users, and one of that user's four sessions."""
    user = f"user-{rng.randrange(USERS)}"
    return user, f"{user}/{rng.randrange(4)}"


def read_text(path: Path) -> str:
    if not path.exists():
        raise SystemExit(f"{path} is missing: docs/attacks.md says where to get the data")
    return path.read_text(encoding="utf-8-sig")
