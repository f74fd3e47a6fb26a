"""The extension's keyword scores, computed by brute force and with none of its code.

It knows stems and their families, but not the looser spellings, such as `wifi` for `Wi-Fi`.
"""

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
GRAM, FAMILY, LOOSE = 0.4, 0.5, 0.1
FAMILY_LETTERS = 5


@cache
def _stop_words() -> set[str]:
    folder = Path(Server.staged().config("sharedir"), "tsearch_data")
    lists = [(folder / f"{name}.stop").read_text("utf-8") for name in ("english", "russian")]
    return set(" ".join(lists).split())


@cache
def _stem(word: str) -> str:
    return str(Stemmer.Stemmer("russian" if re.match("[а-яё]", word) else "english").stemWord(word))


def _terms(text: str) -> Counter[str]:
    terms: Counter[str] = Counter()
    for run, word in TOKEN.findall(unicodedata.normalize("NFKC", text).casefold()):
        terms.update(run[at : at + n] for n in (1, 2) for at in range(len(run) - n + 1))
        if word and word not in _stop_words():
            terms[_stem(word)] += 1
    return terms


def _family(term: str) -> str:
    return term[:FAMILY_LETTERS] if term.isalpha() else term


class Bm25:
    def __init__(self, texts: list[str]) -> None:
        postings: dict[str, dict[str, list[tuple[int, int]]]] = defaultdict(dict)
        lengths = np.zeros(len(texts))
        for row, text in enumerate(texts):
            for term, count in _terms(text).items():
                postings[_family(term)].setdefault(term, []).append((row, count))
                lengths[row] += count
        self.average_words = float(lengths.mean())
        self._damping = K1 * (1 - B + B * lengths / self.average_words)
        self._families = {
            family: {term: np.array(pairs).T for term, pairs in terms.items()}
            for family, terms in postings.items()
        }

    def _rarity(self, having: int) -> float:
        having = min(having, len(self._damping))
        return float(np.log1p((len(self._damping) - having + 0.5) / (having + 0.5)))

    def by_word(self, query: str) -> tuple[Scores, float]:
        """What each word earns each memory, and the score of an average one that has them all."""
        words = _terms(query)
        earned = np.zeros((max(len(words), 1), len(self._damping)))
        matched, whole = np.zeros(len(self._damping), dtype=bool), 0.0
        for word, scores in zip(words, earned, strict=False):
            forms = self._families.get(_family(word), {})
            counts = {term: postings.shape[1] for term, postings in forms.items()}
            longer = [term for term in forms if term.startswith(word)]
            weights = dict.fromkeys([word, *forms], FAMILY * self._rarity(sum(counts.values())))
            for term in set(longer) - {word}:
                weights[term] += LOOSE * self._rarity(sum(counts[each] for each in longer))
            weights[word] += (1 - FAMILY) * self._rarity(counts.get(word, 0))
            share = GRAM if re.match(f"[{CJK}]", word) else 1
            whole += share * weights[word]
            for term in sorted(forms, key=weights.__getitem__):
                rows, times = forms[term]
                saturated = times * (K1 + 1) / (times + self._damping[rows])
                scores[rows] = share * weights[term] * saturated
                matched[rows] |= term in longer
        return earned * matched, whole

    def scores(self, query: str) -> Scores:
        scores: Scores = self.by_word(query)[0].sum(axis=0)
        return scores
