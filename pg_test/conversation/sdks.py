"""One exchange in every shape, each made or validated by the SDK whose shape it is."""

import json
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

import anthropic.types
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_openai_messages,
    messages_to_dict,
)
from openai.types import chat, responses

Transcript = list[dict[str, Any]]

SAID, ANSWER, RESULT = "@said@", "@answer@", "@result@"
INSTRUCTIONS = "You are a helpful assistant."
URL = "https://shop.example/faq"


def exchanges(said: str, answer: str, result: str | None = None) -> dict[str, Transcript]:
    """By shape: the user's text, then a tool's or a search's `result` if any, then the answer."""
    text = _templates(with_result=result is not None)
    for placeholder, value in ((SAID, said), (ANSWER, answer), (RESULT, result or "")):
        text = text.replace(placeholder, json.dumps(value)[1:-1])
    shapes: dict[str, Transcript] = json.loads(text)
    return shapes


@cache
def _templates(*, with_result: bool) -> str:
    makers = (_openai_chat, _openai_responses, _anthropic, _langchain, _ai_sdk)
    return json.dumps({name: shape for make in makers for name, shape in make(with_result).items()})


def _openai_chat(with_result: bool) -> dict[str, list[Any]]:
    def reply(**fields: Any) -> Any:
        return chat.ChatCompletionMessage(role="assistant", **fields).model_dump()

    opening = [
        chat.ChatCompletionDeveloperMessageParam(role="developer", content=INSTRUCTIONS),
        chat.ChatCompletionUserMessageParam(role="user", content=[{"type": "text", "text": SAID}]),
    ]
    if not with_result:
        return {"OpenAI chat": [*opening, reply(content=ANSWER)]}
    call = {"id": "call_1", "type": "function", "function": {"name": "fetch", "arguments": "{}"}}
    result = chat.ChatCompletionToolMessageParam(role="tool", tool_call_id="call_1", content=RESULT)
    page = {"start_index": 0, "end_index": 1, "title": RESULT, "url": URL}
    cited = reply(content=ANSWER, annotations=[{"type": "url_citation", "url_citation": page}])
    return {
        "OpenAI chat": [*opening, reply(tool_calls=[call]), result, reply(content=ANSWER)],
        "OpenAI chat, own search": [*opening, cited],
    }


def _openai_responses(with_result: bool) -> dict[str, list[Any]]:
    text = responses.ResponseOutputText(type="output_text", text=ANSWER, annotations=[])
    answer = responses.ResponseOutputMessage(
        id="msg_1", type="message", role="assistant", status="completed", content=[text]
    )

    def around(*items: Any) -> list[Any]:
        reasoning = responses.ResponseReasoningItem(id="rs_1", type="reasoning", summary=[])
        said = responses.EasyInputMessageParam(
            role="user", content=[{"type": "input_text", "text": SAID}]
        )
        return [said, *(item.model_dump() for item in (reasoning, *items, answer))]

    if not with_result:
        return {"OpenAI responses": around()}
    call = responses.ResponseFunctionToolCall(
        type="function_call", call_id="call_1", name="fetch", arguments="{}"
    )
    result = responses.ResponseFunctionToolCallOutputItem(
        id="out_1", type="function_call_output", call_id="call_1", output=RESULT, status="completed"
    )
    search = responses.ResponseFileSearchToolCall.model_validate(
        {
            "id": "fs_1",
            "type": "file_search_call",
            "status": "completed",
            "queries": [],
            "results": [{"text": RESULT}],
        }
    )
    return {
        "OpenAI responses": around(call, result),
        "OpenAI responses, own search": around(search),
    }


def _anthropic(with_result: bool) -> dict[str, list[Any]]:
    def reply(*blocks: Any) -> Any:
        usage = {"input_tokens": 1, "output_tokens": 1}
        fields = {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "a-model",
            "usage": usage,
        }
        return anthropic.types.Message.model_validate(fields | {"content": blocks}).model_dump()

    def user(*blocks: Any) -> Any:
        return anthropic.types.UserMessageParam(role="user", content=list(blocks))

    said = anthropic.types.TextBlockParam(type="text", text=SAID)
    answer = (
        {"type": "thinking", "thinking": "Thinking.", "signature": "x"},
        {"type": "text", "text": ANSWER},
    )
    if not with_result:
        return {"Anthropic": [user(said), reply(*answer)]}
    call = {"type": "tool_use", "id": "toolu_1", "name": "fetch", "input": {}}
    result = anthropic.types.ToolResultBlockParam(
        type="tool_result", tool_use_id="toolu_1", content=[{"type": "text", "text": RESULT}]
    )
    document = anthropic.types.DocumentBlockParam(
        type="document", source={"type": "text", "media_type": "text/plain", "data": RESULT}
    )
    page = {"type": "web_search_result", "title": RESULT, "url": URL, "encrypted_content": "x"}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [page]}
    return {
        "Anthropic": [user(said), reply(call), user(result), reply(*answer)],
        "Anthropic, document": [user(document, said), reply(*answer)],
        "Anthropic, own search": [user(said), reply(found, *answer)],
    }


def _langchain(with_result: bool) -> dict[str, list[Any]]:
    messages: list[BaseMessage] = [SystemMessage(INSTRUCTIONS), HumanMessage(SAID, id="message_1")]
    if with_result:
        call = AIMessage("", tool_calls=[{"id": "call_1", "name": "fetch", "args": {}}])
        messages += [call, ToolMessage(RESULT, tool_call_id="call_1")]
    return langchain_forms([*messages, AIMessage(ANSWER)])


def langchain_forms(messages: list[BaseMessage]) -> dict[str, list[Any]]:
    return {
        "LangChain, model_dump": [message.model_dump() for message in messages],
        "LangChain, messages_to_dict": messages_to_dict(messages),
        "LangChain, dumpd": dumpd(messages),
        "LangChain, as OpenAI's": list(convert_to_openai_messages(messages)),
    }


def _ai_sdk(with_result: bool) -> dict[str, list[Any]]:
    script = Path(__file__).with_name("ai_sdk.mjs")
    forms = json.loads(
        subprocess.check_output(["node", str(script), SAID, ANSWER, RESULT if with_result else ""])
    )
    return {"AI SDK, model messages": forms["model"], "AI SDK, UI messages": forms["ui"]}
