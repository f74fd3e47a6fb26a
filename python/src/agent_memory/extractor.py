"""Running the application's model on new turns, and storing what it finds."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from agent_memory.calls import Record
from agent_memory.concurrency import Background, call, within
from agent_memory.errors import Error
from agent_memory.extraction import (
    FACT_SOURCE,
    TURN_SOURCE,
    TURNS_PER_PROMPT,
    Extract,
    Extraction,
    Fact,
    own,
)

if TYPE_CHECKING:
    from agent_memory.memory import AsyncMemory

logger = logging.getLogger("agent_memory")

LASTING_TTL = timedelta(days=365)
# In a fact's metadata, by which `list` finds the newest facts.
FACT_MARK = {"extracted": True}
_RELATED_PER_TURN = 10
# "I moved to Bergen" has no word in common with the fact that it replaces.
_NEWEST_FACTS = 20
_MAX_PENDING = 500


class Extractor:
    """It works in the background, and in order for each subject, so that keys get reused."""

    def __init__(self, extract: Extract, timeout: float) -> None:
        self._ask: Any = getattr(extract, "invoke", extract)
        if not callable(self._ask):
            raise Error(
                f"extract is a {type(extract).__name__}",
                "Pass a function from a prompt to text, or a LangChain chat model.",
            )
        self._timeout = timeout
        self.background = Background(_MAX_PENDING)

    async def start(
        self, memory: "AsyncMemory", stored: Sequence[Record], ttl: timedelta | None, *, wait: bool
    ) -> list[Record]:
        """Gives the facts, if it may wait for them and they come in time."""
        if not (turns := own(stored, TURN_SOURCE)):
            return []
        subject = turns[0].subject
        job = self.background.submit(subject, lambda: self._extract_all(memory, turns, ttl))
        if job is None:
            logger.warning("No facts are extracted: %d earlier calls still wait", _MAX_PENDING)
        elif wait:
            try:
                return await within(self._timeout, job)
            except TimeoutError:
                logger.warning("Extraction took over %s s, and goes on meanwhile", self._timeout)
        return []

    def finish(self) -> None:
        if not self.background.wait(self._timeout):
            logger.warning("Closing before extraction has finished. The turns are stored")

    async def _extract_all(
        self, memory: "AsyncMemory", turns: list[Record], ttl: timedelta | None
    ) -> list[Record]:
        facts = []
        for start in range(0, len(turns), TURNS_PER_PROMPT):
            try:
                facts += await self._extract(memory, turns[start : start + TURNS_PER_PROMPT], ttl)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                logger.warning("The turns are stored, but extraction failed. %s", cause)
        return facts

    async def _extract(
        self, memory: "AsyncMemory", turns: list[Record], ttl: timedelta | None
    ) -> list[Record]:
        context: dict[str, Any] = {"subject": turns[0].subject, "session": turns[0].session}
        related = await memory.list(filter=FACT_MARK, k=_NEWEST_FACTS, **context)
        if len(related) == _NEWEST_FACTS:
            for turn in turns:
                related += await memory.recall(
                    turn.content, sources=[FACT_SOURCE], k=_RELATED_PER_TURN, **context
                )
        extraction = Extraction(turns, list({fact.id: fact for fact in related}.values()))
        facts, forgets = extraction.read(await call(self._ask, extraction.prompt))

        stored = []
        for fact in facts:
            try:
                stored.append(await _store(memory, fact, ttl, context))
            except Error as error:
                logger.warning("An extracted fact is not stored: %s", error)
        # Last, since this hides the turn that asked, which may also have told something new.
        for forget in forgets:
            try:
                await memory.forget(forget.memory.id, asked_in=forget.asked_in.id, **context)
            except Error as error:
                logger.warning("A memory that the user asked to forget is kept: %s", error)
        return stored


async def _store(
    memory: "AsyncMemory", fact: Fact, ttl: timedelta | None, context: dict[str, Any]
) -> Record:
    # A filter that finds all of its turns finds the fact too.
    first, *others = [parent.metadata for parent in own(fact.parents, TURN_SOURCE)]
    common = dict(item for item in first.items() if all(item in o.items() for o in others))
    arguments: dict[str, Any] = context | {
        "source": FACT_SOURCE,
        "key": fact.key,
        "metadata": common | FACT_MARK,
        "derived_from": [parent.id for parent in fact.parents],
    }
    # A time that the application chose for the turns also bounds what is made from them.
    if wanted := ttl or (LASTING_TTL if fact.lasting else None):
        try:
            return await memory.remember(fact.text, ttl=wanted, **arguments)
        except Error as error:
            # The tenant may allow less. Any other bad value fails again below.
            if error.sqlstate != "22023":
                raise
    return await memory.remember(fact.text, **arguments)
