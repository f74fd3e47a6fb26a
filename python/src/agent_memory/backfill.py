"""Embeds the memories that have no embedding, as after an import or a change of model."""

from tqdm import tqdm

from agent_memory.database import Connection, Embedding, EmbedFunction
from agent_memory.errors import explained

_PAGE_SIZE = 128
_MISSING = "SELECT id, content FROM agent_memory.missing_embeddings(%s::integer, %s, %s)"
_SET = "SELECT agent_memory.set_embedding(%s, %s, %s, %s)"


def fill_embeddings(
    admin: Connection, tenant: str, embed: EmbedFunction, model: str | None = None
) -> int:
    """Gives how many it embedded. It commits each page, so a second run resumes the first."""
    done, after = 0, None
    with explained(), tqdm(desc="Embedding", unit=" memories", disable=None, delay=1) as progress:
        while page := admin.execute(_MISSING, [_PAGE_SIZE, after, tenant]).fetchall():
            ids, texts = zip(*page, strict=True)
            vectors = map(Embedding, embed(list(texts)))
            rows = [(id, vector, tenant, model) for id, vector in zip(ids, vectors, strict=True)]
            with admin.transaction():
                admin.cursor().executemany(_SET, rows)
            done, after = done + len(ids), ids[-1]
            progress.update(len(ids))
    return done
