"""A LangChain chat model that follows a script."""

import uuid
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class ScriptedModel(BaseChatModel):
    """Gives its `replies` in order and then "ok", and keeps what it was shown in `prompts`."""

    replies: list[Any] = []  # noqa: RUF012
    prompts: list[Any] = []  # noqa: RUF012

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self

    def _generate(self, messages: Any, *arguments: Any, **options: Any) -> ChatResult:
        self.prompts.append(messages)
        reply = self.replies.pop(0) if self.replies else "ok"
        reply = reply() if callable(reply) else reply
        message = AIMessage(reply) if isinstance(reply, str) else reply
        return ChatResult(generations=[ChatGeneration(message=message)])


def tool_call(name: str, /, **args: Any) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": str(uuid.uuid4())}])
