"""Showing hostile text to a person, with nothing in it hidden."""

import regex

# Controls, format characters, unassigned and private code points, whatever else a renderer may
# skip (variation selectors, Hangul fillers), the blank Braille cell, and all unusual spaces.
INVISIBLE = regex.compile(r"(?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]")


def code_point(character: str) -> str:
    return f"U+{ord(character):04X}"


def revealed(text: str) -> str:
    """`text` with each invisible character spelled out, such as <U+200B>."""
    return INVISIBLE.sub(lambda match: f"<{code_point(match[0])}>", text)
