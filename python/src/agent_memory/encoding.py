"""Python values as the JSON that PostgreSQL accepts."""

import dataclasses
import json
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from agent_memory.errors import Error, explained


def plain(value: Any) -> Any:
    """What stands in JSON for a value that the `json` module does not know."""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, UUID | Decimal):
        return str(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):  # NumPy
        return value.tolist()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"it has a value of type {type(value).__name__}")


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=plain).encode


def to_json(value: Any) -> str:
    try:
        text = _encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise Error(f"cannot store this as JSON: {error}", None, "22023") from None
    if not text.isascii():
        # Checked here, so that the text fails before an embedding model gets it.
        with explained():
            text.encode()
    return text
