"""Memory for Pydantic AI. Needs pydantic-ai, and OPENAI_API_KEY to run as a script."""

import asyncio
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import Agent, AgentRunResult, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelMessage, ModelRequest, UserPromptPart
from pydantic_ai.models import ModelRequestContext

from agent_memory import AsyncMemory

# Parts that the user, the application or the model wrote. Any other may hold untrusted input.
OWN_PARTS = {"user-prompt", "system-prompt", "text", "thinking", "tool-call"}


@dataclass
class Recall(AbstractCapability[Any]):
    memory: AsyncMemory
    user: str
    session: str
    block: str

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        messages = list(request_context.messages)
        kinds = [{part.part_kind for part in message.parts} for message in messages]
        if any(found - OWN_PARTS for found in kinds):
            await self.memory.observe("tool_output", subject=self.user, session=self.session)
        users = [at for at, found in enumerate(kinds) if "user-prompt" in found]
        if self.block and users:
            # In this request alone: the history does not keep it.
            messages.insert(users[-1], ModelRequest([UserPromptPart(self.block)]))
        return replace(request_context, messages=messages)


async def reply(
    agent: Agent,
    memory: AsyncMemory,
    user: str,
    session: str,
    text: str,
    history: Sequence[ModelMessage] = (),
) -> AgentRunResult[str]:
    block = await memory.prompt_block(text, subject=user, session=session)
    # Only this text is known to be the user's. A delegate agent gets its task in that role.
    await memory.add(text, subject=user, session=session, wait=False)
    recall = Recall(memory, user, session, block)
    return await agent.run(text, message_history=history, capabilities=[recall])


async def main() -> None:
    agent = Agent("openai:gpt-5-mini")
    async with AsyncMemory.local("./memory") as memory:
        for text in "I am allergic to peanuts.", "Can I eat satay, or am I allergic?":
            print((await reply(agent, memory, "ann", str(uuid.uuid4()), text)).output)


if __name__ == "__main__":
    asyncio.run(main())
