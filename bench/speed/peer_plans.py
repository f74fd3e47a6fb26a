"""Every way in which the peer can do a search, each tuned for it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from bench.speed import peer_table
from bench.speed.corpus import TOPICS
from bench.speed.search import Search
from bench.speed.timing import Client, Plan, pgvector, race

COLUMNS = "id, owner, session, content, source, metadata, created_at, expires_at"
TARGET_RECALL = 0.99
TUNING_QUERIES = 300
LONG_WALK = 1_000
EF_SEARCH = (10, 15, 20, 30, 40, 50, 60, 80, 100, 130, 160, 200, 250, 320, 400, 500, 650, 800, 1000)
# How many results of each kind reciprocal rank fusion takes, as in pgvector's own example.
FUSED = 20
# Planning once spares the peer the cost of planning each query.
GENERIC: dict[str, object] = {"plan_cache_mode": "force_generic_plan"}
HNSW = GENERIC | {
    "enable_seqscan": "off",
    "hnsw.iterative_scan": "relaxed_order",
    "hnsw.max_scan_tuples": 1_000_000,
    "hnsw.scan_mem_multiplier": 32,
}


@dataclass(frozen=True)
class Rivals:
    """`usual` are the plans that the targets name; `others` are shown beside them."""

    usual: list[Plan]
    others: list[Plan]


def _owner(search: Search, indexed: bool = True) -> str:
    """Without `indexed`, the condition is one that no index serves."""
    column = "owner" if indexed else "owner || ''"
    return f"{column} = '{search.audience.owner}'" if search.audience.owner else "true"


def _plan(search: Search, name: str, statement: str, settings: dict[str, object]) -> Plan:
    conninfo = search.store.database.conninfo("agent")
    return Plan(name, conninfo, statement, search.parameters(pgvector), settings)


def _nearest(condition: str, order: str, k: int) -> str:
    return f"SELECT {COLUMNS}, {order} AS rank FROM peer WHERE {condition} ORDER BY rank LIMIT {k}"


def _exact(search: Search) -> list[Plan]:
    condition = _owner(search) + (" AND metadata @> $2" if search.kind == "filter" else "")
    # Adding zero keeps the planner from the HNSW index.
    statement = _nearest(condition, "(embedding <=> $1) + 0", search.k)
    # Parallel workers take longer to start than a part of the table takes to scan.
    serial = {} if condition == "true" else {"max_parallel_workers_per_gather": 0}
    return [_plan(search, "exact scan", statement, GENERIC | serial)]


def _rows_to_walk(search: Search) -> int:
    """How many rows a shared index must give before k of them are ones the search may return."""
    walked = search.k * len(search.store.corpus.texts) // len(search.visible)
    return walked * TOPICS if search.kind == "filter" else walked


def _least_ef(search: Search, plan: Callable[[int], Plan]) -> int | None:
    # Where a shared index is far slower than the exact scan anyway, a rough tuning will do.
    rough = _rows_to_walk(search) >= LONG_WALK
    queries = TUNING_QUERIES // 6 if rough else TUNING_QUERIES

    def reaches_target(ef: int) -> bool:
        misses_left = queries * search.k * (1 - TARGET_RECALL)
        with Client(plan(ef)) as client:
            for query in range(queries):
                misses_left -= search.k - search.hits(query, client.run([query]).contents[0])
                if misses_left < 0:
                    return False
        return True

    return next(filter(reaches_target, EF_SEARCH[:: 3 if rough else 1]), None)


def _tuned(search: Search, name: str, index: str, statement: Callable[[int], str]) -> list[Plan]:
    """The plan with the least `ef_search` that reaches the target, or none. Found once."""

    def plan(ef: int) -> Plan:
        return _plan(search, f"{name}, ef {ef}", statement(ef), HNSW | {"hnsw.ef_search": ef})

    sql, key = search.store.sql, statement(0)
    sql.execute("CREATE TABLE IF NOT EXISTS peer_tuning (statement text, ef integer)")
    if not (found := sql.column("SELECT ef FROM peer_tuning WHERE statement = %s", key)):
        _require_index(plan(EF_SEARCH[0]), index)
        found = [_least_ef(search, plan)]
        sql.execute("INSERT INTO peer_tuning VALUES (%s, %s)", [key, *found])
    return [plan(ef) for ef in found if ef]


def _require_index(plan: Plan, index: str) -> None:
    with Client(plan) as client:
        lines = client.connection.pgconn.exec_(f"EXPLAIN (GENERIC_PLAN) {plan.statement}".encode())
        text = b"\n".join(lines.get_value(row, 0) or b"" for row in range(lines.ntuples)).decode()
    if f"using {index} " not in text:
        raise AssertionError(f"the peer's plan does not use {index}:\n{text}")


def _vector(search: Search, others: bool) -> Rivals:
    owner, k, size = search.audience.owner, search.k, search.store.corpus.dimensions
    rivals = Rivals(_exact(search), [])
    condition = _owner(search, indexed=False)
    if search.kind == "filter":
        condition += " AND (metadata @> $2) IS TRUE"
    # With so few rows passing, a shared index is a hundred times slower than the scan.
    if _rows_to_walk(search) > LONG_WALK:
        return rivals

    def plain(order: str, condition: str = condition) -> Callable[[int], str]:
        return lambda _: _nearest(condition, order, k)

    def reranked(ef: int) -> str:
        return f"""
            SELECT {COLUMNS}, embedding <=> $1 AS rank FROM (
                SELECT * FROM peer WHERE {condition}
                ORDER BY binary_quantize(embedding)::bit({size}) <~> binary_quantize($1::vector)
                LIMIT {ef}) candidates
            ORDER BY rank LIMIT {k}"""

    rivals.usual.extend(_tuned(search, "HNSW", "peer_hnsw", plain("embedding <=> $1")))
    if others and "peer_halfvec" in peer_table.extra_indexes(search.store.corpus):
        half = plain(f"embedding::halfvec({size}) <=> $1::vector::halfvec({size})")
        rivals.others.extend(_tuned(search, "halfvec HNSW", "peer_halfvec", half))
        if search.kind == "vector":
            rivals.others.extend(_tuned(search, "binary HNSW, reranked", "peer_binary", reranked))
        if owner in peer_table.OWN_INDEX_OWNERS:
            own = plain("embedding <#> $1", _owner(search))
            rivals.others.extend(_tuned(search, "the caller's own HNSW", f"peer_{owner}", own))
    return rivals


def _keyword(search: Search, parameter: str) -> list[Plan]:
    """Any word matches. The subquery makes the server parse the text only once."""
    query = f"(SELECT replace(plainto_tsquery('english', {parameter})::text, '&', '|')::tsquery)"
    matches = f"words @@ {query}"
    conditions = {"GIN": f"{_owner(search, indexed=False)} AND {matches}"}
    if search.audience.owner:
        conditions["btree"] = f"{_owner(search)} AND ({matches}) IS TRUE"
        conditions["GIN and btree"] = f"{_owner(search)} AND {matches}"
    return [
        _plan(search, name, _nearest(condition, f"-ts_rank(words, {query})", search.k), GENERIC)
        for name, condition in conditions.items()
    ]


def fastest(plans: list[Plan]) -> Plan:
    medians = [sample.median for sample in race(plans, 100, 0.1)]
    return plans[medians.index(min(medians))]


def _hybrid(search: Search, vector: Plan, words: Plan) -> Plan:
    """Both searches and their reciprocal rank fusion, in one statement."""
    arms = [
        statement.removesuffix(f"LIMIT {search.k}").replace(COLUMNS, "ctid")
        + f"LIMIT {max(FUSED, search.k)}"
        for statement in (vector.statement, words.statement)
    ]
    ranked = " UNION ALL ".join(
        f"SELECT ctid AS place, row_number() OVER () AS rank FROM ({arm}) arm" for arm in arms
    )
    statement = f"""
        SELECT {COLUMNS}, score FROM (
            SELECT place, sum(1 / (60 + rank)::float8) AS score FROM ({ranked}) ranked
            GROUP BY place ORDER BY score DESC LIMIT {search.k}) best
        JOIN peer ON peer.ctid = place ORDER BY score DESC"""
    return _plan(search, f"{vector.name} + {words.name}", statement, vector.settings)


def rivals(search: Search, others: bool = False) -> Rivals:
    if search.by_vector_alone:
        return _vector(search, others)
    if search.kind == "keyword":
        return Rivals(_keyword(search, "$1"), [])
    vector = fastest(_vector(replace(search, kind="vector"), others=False).usual)
    return Rivals([_hybrid(search, vector, words) for words in _keyword(search, "$2")], [])
