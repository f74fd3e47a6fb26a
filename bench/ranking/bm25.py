"""The extension's keyword scores, computed by brute force and with none of its code."""

import re
import unicodedata
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import Stemmer  # type: ignore[import-not-found]
from numpy.typing import NDArray

from harness import Server

Scores = NDArray[np.float64]

K1, B = 0.9, 0.4
CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
TOKEN = re.compile(f"([{CJK}]+)|([^\\W_{CJK}]+)")
WEIGHTS = {"stem": 0.5, "prefix": 0.5, "cjk": 0.4}
PREFIX = 5


@cache
def _stop_words() -> set[str]:
    folder = Path(Server.staged().config("sharedir"), "tsearch_data")
    lists = [(folder / f"{name}.stop").read_text("utf-8") for name in ("english", "russian")]
    return set(" ".join(lists).split())


@cache
def _stem(word: str) -> str:
    return str(Stemmer.Stemmer("russian" if re.match("[а-яё]", word) else "english").stemWord(word))


def _terms(text: str) -> Counter[tuple[str, str]]:
    terms: Counter[tuple[str, str]] = Counter()
    for run, word in TOKEN.findall(unicodedata.normalize("NFKC", text).casefold()):
        terms.update(("cjk", run[at : at + n]) for n in (1, 2) for at in range(len(run) - n + 1))
        if word and word not in _stop_words():
            stem = _stem(word)
            terms["stem", stem] += 1
            terms["prefix", stem[:PREFIX] if stem.isalpha() else stem] += 1
    return terms


class Bm25:
    def __init__(self, texts: list[str]) -> None:
        postings = defaultdict(list)
        self._lengths = np.zeros(len(texts))
        for row, text in enumerate(texts):
            for term, count in _terms(text).items():
                postings[term].append((row, count))
                self._lengths[row] += count * (term[0] != "prefix")
        self._lengths /= self._lengths.mean()
        self._postings = {term: np.array(pairs).T for term, pairs in postings.items()}

    def scores(self, query: str, k1: float = K1, b: float = B) -> Scores:
        scores = np.zeros_like(self._lengths)
        shares_a_word = np.zeros(len(scores), dtype=bool)
        for term in _terms(query).keys() & self._postings.keys():
            rows, counts = self._postings[term]
            idf = np.log1p((len(scores) - len(rows) + 0.5) / (len(rows) + 0.5))
            damping = k1 * (1 - b + b * self._lengths[rows])
            scores[rows] += WEIGHTS[term[0]] * idf * counts * (k1 + 1) / (counts + damping)
            shares_a_word[rows] |= term[0] != "prefix"
        return scores * shares_a_word
