import { createHash } from "node:crypto";
import pg from "pg";
import { explain, invalid } from "./errors.js";
import type { Erasure, MemoryOptions, MemoryRecord } from "./types.js";

/** A function's arguments, by their names in SQL. Undefined leaves one at its default. */
export type Arguments = Record<string, unknown>;

const CONNECT_TIMEOUT_MS = 10_000;
// The server has lost a prepared statement, as after DISCARD ALL, or a pooler has mixed them up.
const STATEMENT_ERRORS = ["26000", "42P05"];
const LONE_SURROGATE = /\p{Surrogate}/u;

/** Calls the extension's functions for one tenant. */
export class Database {
  readonly #pool: pg.Pool;
  readonly #ownsPool: boolean;
  readonly #tenant: string;
  readonly #names = new Map<string, string>();
  /** Unknown until a connection has been made. */
  #prepares: boolean | undefined;

  constructor(connection: MemoryOptions["connection"], tenant: string) {
    this.#tenant = tenant;
    const given = typeof connection === "string" ? { connectionString: connection } : connection;
    if (given && "query" in given) {
      this.#pool = given;
      this.#ownsPool = false;
      return;
    }
    this.#ownsPool = true;
    this.#pool = new pg.Pool({
      fallback_application_name: "agent-memory",
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      allowExitOnIdle: true,
      ...given,
    });
    // The pool replaces an idle connection that breaks. Unheard, the event would end the process.
    this.#pool.on("error", () => {});
  }

  /** The SQL of a call. Its parameters are appended to `values`. */
  invocation(name: string, args: Arguments, values: unknown[]): string {
    const named = Object.entries({ ...args, tenant: this.#tenant })
      .filter(([, value]) => value !== undefined)
      .map(([argument, value]) => {
        // Encoding would turn each into U+FFFD, and so could make one subject of two.
        if (LONE_SURROGATE.test(typeof value === "string" ? value : "")) {
          throw invalid(`${argument} has a lone surrogate`, "Mend it with toWellFormed().");
        }
        const parameter = `$${values.push(value)}`;
        return argument === "embedding"
          ? `embedding => agent_memory.unpack_embedding(${parameter})`
          : `${argument} => ${parameter}`;
      });
    return `agent_memory.${name}(${named.join(", ")})`;
  }

  /** Rows travel as JSON text, so the application's own type parsers cannot change them. */
  async select<Row>(source: string, values: unknown[]): Promise<Row[]> {
    try {
      const text = `SELECT to_json(r)::text AS json FROM ${source} r`;
      const { rows } = await this.#query(text, values);
      return rows.map(({ json }) => JSON.parse(json));
    } catch (error) {
      throw explain(error);
    }
  }

  async #query(text: string, values: unknown[]): Promise<pg.QueryResult<{ json: string }>> {
    this.#prepares ??= await isDirect(this.#pool);
    if (this.#prepares) {
      try {
        return await this.#pool.query({ name: this.#name(text), text, values });
      } catch (error) {
        if (!STATEMENT_ERRORS.includes((error as pg.DatabaseError).code ?? "")) throw error;
        this.#prepares = false;
      }
    }
    return this.#pool.query(text, values);
  }

  /** Made of the text, so that all users of a pool agree on it. */
  #name(text: string): string {
    let name = this.#names.get(text);
    if (!name) {
      name = `agent_memory_${createHash("sha256").update(text).digest("base64url")}`;
      this.#names.set(text, name);
    }
    return name;
  }

  async rows<Row>(name: string, args: Arguments): Promise<Row[]> {
    const values: unknown[] = [];
    return this.select(this.invocation(name, args, values), values);
  }

  /** For a function that gives exactly one row. */
  async row<Row>(name: string, args: Arguments): Promise<Row> {
    return (await this.rows(name, args))[0] as Row;
  }

  async records(name: string, args: Arguments): Promise<MemoryRecord[]> {
    return (await this.rows<MemoryRow>(name, args)).map(asRecord);
  }

  async erasure(name: string, args: Arguments): Promise<Erasure> {
    const { shared_copies, ...rest } = await this.row<ErasureRow>(name, args);
    return { ...rest, sharedCopies: shared_copies };
  }

  async close(): Promise<void> {
    if (this.#ownsPool && !this.#pool.ending) await this.#pool.end();
  }
}

/** Prepared statements fail behind many poolers, and a pooler makes up the process id it tells. */
async function isDirect(pool: pg.Pool): Promise<boolean> {
  const client: pg.PoolClient & { processID?: number } = await pool.connect();
  // Unheard, the event of a connection that breaks would end the process.
  const ignore = () => {};
  client.on("error", ignore);
  try {
    const { rows } = await client.query("SELECT pg_backend_pid()::text AS pid");
    return rows[0].pid === String(client.processID);
  } finally {
    client.off("error", ignore);
    client.release();
  }
}

type Renamed = "sourceRef" | "writtenBy" | "heldBecause" | "createdAt" | "expiresAt" | "occurredAt";

interface MemoryRow extends Omit<MemoryRecord, Renamed> {
  source_ref: string | null;
  written_by: string;
  held_because: string | null;
  created_at: string;
  expires_at: string | null;
  occurred_at: string;
}

interface ErasureRow extends Omit<Erasure, "sharedCopies"> {
  shared_copies: number;
}

function asRecord(row: MemoryRow): MemoryRecord {
  return {
    id: row.id,
    content: row.content,
    source: row.source,
    sourceRef: row.source_ref,
    subject: row.subject,
    session: row.session,
    writtenBy: row.written_by,
    key: row.key,
    metadata: row.metadata,
    createdAt: new Date(row.created_at),
    expiresAt: row.expires_at === null ? null : new Date(row.expires_at),
    trusted: row.trusted,
    reviewed: row.reviewed,
    heldBecause: row.held_because,
    score: row.score,
    similarity: row.similarity,
    occurredAt: new Date(row.occurred_at),
    outdated: row.outdated,
  };
}
