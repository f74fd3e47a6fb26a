"""WordNet's glosses (Princeton University): short, real, unrelated texts, in a fixed order."""

import os
import random
from functools import cache
from pathlib import Path

from bench.embeddings import CHUNK, Vectors, embed

FOLDER = Path(os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"))


@cache
def _all_glosses() -> list[str]:
    if not (FOLDER / "data.noun").exists():
        raise SystemExit(
            f"WordNet is not in {FOLDER}: run `sudo apt-get install wordnet-base`,"
            " or set WNSEARCHDIR to its folder"
        )
    texts = sorted(
        {
            line.partition(" | ")[2].strip()
            for part in ("noun", "verb", "adj", "adv")
            for line in (FOLDER / f"data.{part}").read_text(encoding="utf-8").splitlines()
            if " | " in line
        }
    )
    random.Random(0).shuffle(texts)
    return texts


def glosses(count: int) -> tuple[list[str], Vectors]:
    """The first `count` of about 117,000 distinct glosses, and their embeddings."""
    texts = _all_glosses()
    if count > len(texts):
        raise ValueError(f"asked for {count} glosses, but WordNet has {len(texts)}")
    # Whole chunks, so that every count shares the same cache files.
    return texts[:count], embed(texts[: count + -count % CHUNK], "WordNet glosses")[:count]
