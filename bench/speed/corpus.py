"""The stores that the speed benchmarks search, and the exact answers to their queries."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from bench.cache import cached_array
from bench.embeddings import Vectors, unit
from bench.wordnet import glosses

GLOSSES = 100_000
QUERIES = 1_000
TOPICS = 100
# Related glosses are sought within blocks of this many, which is quick and near enough.
BLOCK = 10_000
RELATED = 10

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Corpus:
    """Distinct texts with their vectors, owned in consecutive runs, and queries not among them."""

    name: str
    texts: list[str]
    vectors: Vectors
    owners: dict[str, range]
    query_texts: list[str]
    query_vectors: Vectors

    @property
    def dimensions(self) -> int:
        return int(self.vectors.shape[1])

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {text: row for row, text in enumerate(self.texts)}

    def visible(self, owner: str | None) -> range:
        """One owner's rows or, with no owner, all of them."""
        return self.owners[owner] if owner else range(len(self.texts))

    def exact(self, owner: str | None, k: int = 10, filtered: bool = False) -> Vectors:
        """For each query, the cosine of its kth nearest visible row, by brute force."""

        def scan() -> Vectors:
            rows = self.visible(owner)
            vectors = self.vectors[rows.start : rows.stop]
            kth = np.empty(len(self.query_vectors), dtype=np.float32)
            for start in range(0, len(kth), TOPICS):
                cosines = self.query_vectors[start : start + TOPICS] @ vectors.T
                for query, found in enumerate(cosines, start):
                    passing = found[(query - rows.start) % TOPICS :: TOPICS] if filtered else found
                    kth[query] = np.partition(passing, -k)[-k]
            return kth

        return cached_array(f"exact/{self.name}-{owner}-{k}-{filtered}", scan)


def topic(row: int) -> dict[str, str]:
    """A row's metadata, and the filter of the query with that number: one row in 100 passes."""
    return {"topic": f"t{row % TOPICS}"}


def _runs(sizes: dict[str, int]) -> dict[str, range]:
    ends = np.cumsum(list(sizes.values())).tolist()
    return {
        name: range(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)
    }


def _equal_owners(rows: int, size: int) -> dict[str, int]:
    return {f"user-{number}": size for number in range(rows // size)}


def _corpus(name: str, texts: list[str], vectors: Vectors, sizes: dict[str, int]) -> Corpus:
    """The last texts and vectors become the queries."""
    stored, asked = slice(-QUERIES), slice(-QUERIES, None)
    return Corpus(name, texts[stored], vectors[stored], _runs(sizes), texts[asked], vectors[asked])


def _source(rows: int = GLOSSES) -> tuple[list[str], Vectors]:
    """`rows` glosses, followed by the same queries whatever `rows` is."""
    texts, vectors = glosses(GLOSSES + QUERIES)
    return texts[:rows] + texts[GLOSSES:], np.vstack([vectors[:rows], vectors[GLOSSES:]])


def _related() -> Rows:
    """For each gloss and query, the nearest stored glosses in one block, nearest first."""

    def search() -> Rows:
        vectors = _source()[1]
        related = np.empty((len(vectors), RELATED), dtype=np.int64)
        for start in range(0, len(vectors), QUERIES):
            # The next block, so that no gloss finds itself.
            block = (start // BLOCK + 1) * BLOCK % GLOSSES
            distances = -vectors[start : start + QUERIES] @ vectors[block : block + BLOCK].T
            nearest = np.argpartition(distances, RELATED)[:, :RELATED]
            order = np.take_along_axis(distances, nearest, axis=1).argsort()
            related[start : start + QUERIES] = block + np.take_along_axis(nearest, order, axis=1)
        return related

    return cached_array("related-glosses", search)


MIXED_OWNERS = {"small": 1_000, "medium": 10_000} | _equal_owners(89_000, 1_000)


def _wide() -> Corpus:
    """Each vector is a gloss's joined to those of three related glosses."""
    texts, vectors = _source()
    joined = np.hstack([vectors, *(vectors[column] for column in _related().T[:3])])
    return _corpus("wide", texts, unit(joined), MIXED_OWNERS)


def variants(real: Corpus, copy: int) -> tuple[list[str], Vectors]:
    """A new text and vector for each gloss, moved by the difference between two related ones."""
    related = _related()[: len(real.texts)] % len(real.texts)
    shift = real.vectors[related[:, copy]] - real.vectors[related[:, (copy + 3) % RELATED]]
    return [f"{text} ({copy})" for text in real.texts], unit(np.add(real.vectors, 0.7 * shift))


def _million() -> Corpus:
    real = corpus("glosses")
    texts, vectors = zip(*(variants(real, copy) for copy in range(1, RELATED)), strict=True)
    return replace(
        real,
        name="million",
        texts=list(chain(real.texts, *texts)),
        vectors=np.vstack([real.vectors, *vectors]),
        owners=_runs(_equal_owners(1_000_000, 100)),
    )


def _block(
    name: str, change: Callable[[Vectors], Vectors] = np.asarray, rows: int = BLOCK
) -> Corpus:
    texts, vectors = _source(rows)
    return _corpus(name, texts, unit(change(vectors)), _equal_owners(rows, 100))


def _long() -> Corpus:
    """Texts of 50 glosses, about 4 KB each."""
    texts, short = _source()[0], _block("long", rows=2_000)
    return replace(short, texts=[". ".join(texts[at : at + 50]) for at in range(0, GLOSSES, 50)])


def _one_word() -> Corpus:
    words = dict.fromkeys(re.findall("[a-z]{4,}", " ".join(_source()[0])))
    return replace(_block("words"), texts=list(words)[:BLOCK])


def _chinese() -> Corpus:
    """Each word becomes two of 3,000 Han characters, without spaces, so frequencies stay real."""

    def han(word: str) -> str:
        return "".join(chr(0x4E00 + n % 3000) for n in divmod(crc32(word.encode()), 3000))

    texts, vectors = _source(BLOCK)
    written = [f"{''.join(map(han, text.split()))}。" for text in texts]
    return _corpus("chinese", written, vectors, _equal_owners(BLOCK, 100))


def _cone(vectors: Vectors) -> Vectors:
    """Shifted so that two unrelated texts have a cosine of about 0.8."""
    axis = unit(np.random.default_rng(0).normal(size=(1, vectors.shape[1])))
    shifted: Vectors = np.add(vectors, 2 * axis)
    return shifted


def _near_duplicates(vectors: Vectors) -> Vectors:
    """Twenty glosses, each 500 times with a little of another mixed in: a cosine of 0.99."""
    copies = vectors[np.arange(BLOCK) % 20] + 0.1 * vectors[:BLOCK]
    return np.vstack([copies, vectors[BLOCK:]])


def _unrelated_joined(vectors: Vectors) -> Vectors:
    """Four unrelated glosses joined, which leaves an index little structure to use."""
    return np.hstack([np.roll(vectors, shift * QUERIES, axis=0) for shift in range(4)])


BUILDERS: dict[str, Callable[[], Corpus]] = {
    "glosses": lambda: _corpus("glosses", *_source(), MIXED_OWNERS),
    "wide": _wide,
    "million": _million,
    "few": lambda: _block("few"),
    "hundred": lambda: _block("hundred", rows=100),
    "long": _long,
    "words": _one_word,
    "chinese": _chinese,
    "cone": lambda: _block("cone", _cone),
    "duplicates": lambda: _block("duplicates", _near_duplicates),
    "joined": lambda: _block("joined", _unrelated_joined),
}


@cache
def corpus(name: str) -> Corpus:
    return BUILDERS[name]()
