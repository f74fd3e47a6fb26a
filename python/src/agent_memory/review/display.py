"""The templates, and how hostile text and figures get into them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlencode

import regex
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from agent_memory.errors import why_held
from agent_memory.text import INVISIBLE, code_point, revealed

# A list shows this much of a text. A memory with a longer one is approved only from its own page.
EXCERPT_CHARS = 1000
REFERENCE_CHARS = 300
EXCERPT_LINES = 12

# Invisible characters are part of how these are written. Each allows a fixed few, so that no
# message can be spelled in them.
_ORDINARY = r"""
    \r\n
    # The flags of England, Scotland and Wales.
    | \U0001f3f4 \U000e0067 \U000e0062 (?: \U000e0065 \U000e006e \U000e0067
        | \U000e0073 \U000e0063 \U000e0074 | \U000e0077 \U000e006c \U000e0073 ) \U000e007f
    | \p{ExtPict} [\ufe0e\ufe0f\p{EMod}]? (?: \u200d \p{ExtPict} [\ufe0f\p{EMod}]? ){0,3}
    | [0-9\#*] \ufe0f \u20e3
    # A joiner in Persian and in the scripts of India.
    | (?<= \p{Arabic} | \p{ccc=Virama} ) [\u200c\u200d] (?= \p{L} )
    # One no-break or ideographic space.
    | (?<= \S ) [\u00a0\u202f\u3000] (?= \S )
"""
# So much blank space that a reader would take it for the end.
_GAP = r"(?:[ \t]{0,79}+\r?\n){4,}+|[ \t]{80,}+"
_SPECIAL = regex.compile(
    rf"(?P<gap>{_GAP})|(?x:{_ORDINARY})|(?P<hidden>(?:(?!\r\n){INVISIBLE.pattern})+)"
)


def shown(text: str | None) -> Markup:
    """Escaped, with its invisible characters marked, and unable to reorder the text around it."""
    if text is None:
        return Markup('<span class="faint">none</span>')
    return Markup("<bdi>{}</bdi>").format(Markup().join(_pieces(text)))


def _pieces(text: str) -> Iterator[Markup]:
    end = 0
    for match in _SPECIAL.finditer(text):
        yield escape(text[end : match.start()])
        piece, end = match[0], match.end()
        if match["gap"]:
            lines = piece.count("\n")
            size = f"{lines:,} line breaks" if lines else f"{len(piece):,} spaces"
            yield Markup(' <mark class="gap">{}</mark> ').format(size)
        elif match["hidden"]:
            yield Markup("<mark>{}</mark>").format(" ".join(map(code_point, piece)))
        else:
            yield escape(piece)
    yield escape(text[end:])


def excerpt(text: str, limit: int = EXCERPT_CHARS) -> str:
    start = "\n".join(text[:limit].split("\n")[:EXCERPT_LINES])
    return start if start == text else start.rstrip()


def fits_a_list(memory: Any) -> bool:
    """Whether a list shows all that an agent would get of this memory."""
    reference = memory.source_ref or ""
    texts = memory.content, memory.metadata, memory.key or ""
    return excerpt(reference, REFERENCE_CHARS) == reference and all(excerpt(t) == t for t in texts)


def moment(time: str | None) -> str:
    """PostgreSQL's text for a time in UTC, to the minute."""
    return "never" if time is None else regex.sub(r"(\d\d:\d\d):\S+", r"\1 UTC", time)


def counted(number: int, one: str = "memory", many: str = "memories") -> str:
    return f"{number:,} {one if number == 1 else many}"


def axis_top(values: Sequence[int]) -> int:
    """A round and even number that no value exceeds."""
    highest = max([2, *values])
    unit: int = 10 ** int(math.log10(highest))
    return next(top for step in (1, 2, 4, 6, 8, 10) if (top := step * unit) >= highest)


def environment(root: str) -> Environment:
    def link(page: str, **parameters: object) -> str:
        # Names go in the query, where no character of theirs can change the path.
        given = {name: value for name, value in parameters.items() if value is not None}
        return f"{root}/{page}?{urlencode(given, doseq=True)}".removesuffix("?")

    templates = Environment(
        loader=PackageLoader("agent_memory.review"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        link=link, axis_top=axis_top, EXCERPT_CHARS=EXCERPT_CHARS, REFERENCE_CHARS=REFERENCE_CHARS
    )
    templates.filters.update(
        shown=shown,
        revealed=revealed,
        excerpt=excerpt,
        moment=moment,
        counted=counted,
        why_held=why_held,
        thousands="{:,}".format,
    )
    return templates
