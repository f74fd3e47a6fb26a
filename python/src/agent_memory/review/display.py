"""The templates, and how hostile text and figures get into them."""

import json
import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

import regex
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from agent_memory.errors import why_held
from agent_memory.text import INVISIBLE, code_point, revealed

# A list shows this much of a memory. A longer one is approved only from its own page.
EXCERPT_CHARS = 2000

_INVISIBLE_RUN = regex.compile(f"((?:{INVISIBLE.pattern})+)")


def shown(text: str | None) -> Markup:
    """Escaped, with its invisible characters marked, and unable to reorder the text around it."""
    if text is None:
        return Markup('<span class="faint">none</span>')
    return Markup("<bdi>{}</bdi>").format(Markup().join(_pieces(text)))


def _pieces(text: str) -> Iterator[Markup]:
    for position, piece in enumerate(_INVISIBLE_RUN.split(text)):
        if position % 2:
            yield Markup("<mark>{}</mark>").format(" ".join(map(code_point, piece)))
        else:
            yield escape(piece)


def as_json(metadata: dict[str, Any]) -> str:
    return json.dumps(metadata, ensure_ascii=False) if metadata else ""


def moment(time: datetime | None) -> str:
    return "never" if time is None else f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def axis_top(values: Sequence[int]) -> int:
    """A round and even number that no value exceeds."""
    highest = max([2, *values])
    unit: int = 10 ** int(math.log10(highest))
    return next(top for step in (1, 2, 4, 6, 8, 10) if (top := step * unit) >= highest)


def environment(root: str) -> Environment:
    def link(page: str, **parameters: object) -> str:
        # Names go in the query, where no character of theirs can change the path.
        given = {name: value for name, value in parameters.items() if value is not None}
        return f"{root}/{page}?{urlencode(given)}".removesuffix("?")

    templates = Environment(
        loader=PackageLoader("agent_memory.review"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(link=link, axis_top=axis_top, EXCERPT_CHARS=EXCERPT_CHARS)
    templates.filters.update(
        shown=shown,
        revealed=revealed,
        as_json=as_json,
        moment=moment,
        why_held=why_held,
        thousands="{:,}".format,
    )
    return templates
