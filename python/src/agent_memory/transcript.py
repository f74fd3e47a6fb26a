"""A framework's messages as JSON. The database decides what each of them is."""

import json
import re
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from agent_memory.encoding import plain
from agent_memory.errors import Error

Message = dict[str, Any]
# A transcript or one message. A message is a dict, a framework's object, or the user's text.
Messages = Iterable[Any] | Any

_ESCAPED_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")


def as_messages(messages: Messages) -> list[Message]:
    """Copies, which the caller may change."""
    if isinstance(messages, str):
        # With an id of its own, it is new even if the user has said the same before.
        return [{"role": "user", "content": messages, "id": str(uuid.uuid4())}]
    is_one = isinstance(messages, Mapping) or hasattr(messages, "model_dump") or _is_pair(messages)
    if is_one or not isinstance(messages, Iterable):
        messages = [messages]
    return [_as_message(message) for message in messages]


def has_no_turn(message: Message) -> bool:
    """Whether its role shows that there is nothing to embed. It may still mark the session."""
    return (message.get("role") or message.get("type")) in ("assistant", "ai", "system", "tool")


def _is_pair(message: object) -> bool:
    """LangChain's short form: (role, content)."""
    return isinstance(message, tuple) and len(message) == 2 and isinstance(message[0], str)


def _as_message(message: Any) -> Message:
    if isinstance(message, Mapping):
        return dict(message)
    if isinstance(message, str):
        return {"role": "user", "content": message}
    if _is_pair(message):
        return {"role": message[0], "content": message[1]}
    if hasattr(message, "model_dump"):
        # A LangChain tool's artifact is not for the model, and may be any object of any size.
        dumped: Message = message.model_dump(exclude_none=True, exclude={"artifact"})
        return dumped
    hint = "Pass a dict with a role and content, or the user's text."
    raise Error(f"a message cannot be a {type(message).__name__}", hint, "22023")


def _plain_or_name(value: object) -> object:
    try:
        return plain(value)
    except TypeError:
        return f"<{type(value).__name__}>"


_encode = json.JSONEncoder(ensure_ascii=False, default=_plain_or_name, skipkeys=True).encode


def transcript_json(messages: list[Message] | list[str]) -> str:
    """Mends what PostgreSQL refuses, or one odd tool result would fail a chat from then on."""
    text = _encode(messages)
    if "NaN" in text or "Infinity" in text:
        text = _encode(json.loads(text, parse_constant=lambda _: None))
    if "\\u0000" in text:
        text = _ESCAPED_NUL.sub("\\1\ufffd", text)
    return sendable(text)


def sendable(text: str) -> str:
    """`text` with U+FFFD for each NUL and lone surrogate."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\ufffd")
