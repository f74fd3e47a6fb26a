import pg from "pg";
import { explain, invalid } from "./errors.js";
import type { MemoryOptions, MemoryRecord } from "./types.js";

/** A function's arguments, by their names in SQL. Undefined leaves one at its default. */
export type Arguments = Record<string, unknown>;

const CONNECT_TIMEOUT_MS = 10_000;
const TIME_FIELDS = ["createdAt", "expiresAt", "occurredAt"] as const;
const LONE_SURROGATE = /\p{Surrogate}/u;

/** Calls the extension's functions for one tenant. */
export class Database {
  readonly #pool: pg.Pool;
  readonly #ownsPool: boolean;
  readonly #tenant: string;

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
        return `${argument} => $${values.push(value)}`;
      });
    return `agent_memory.${name}(${named.join(", ")})`;
  }

  /** Rows travel as JSON text, so the application's own type parsers cannot change them. */
  async select<Row>(source: string, values: unknown[]): Promise<Row[]> {
    try {
      const text = `SELECT to_json(r)::text AS json FROM ${source} r`;
      const { rows } = await this.#pool.query<{ json: string }>(text, values);
      return rows.map(({ json }) => camelCased(JSON.parse(json)) as Row);
    } catch (error) {
      throw explain(error);
    }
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
    const rows = await this.rows<Record<string, unknown>>(name, args);
    for (const row of rows) {
      for (const field of TIME_FIELDS) row[field] &&= new Date(row[field] as string);
    }
    return rows as unknown as MemoryRecord[];
  }

  async close(): Promise<void> {
    if (this.#ownsPool && !this.#pool.ending) await this.#pool.end();
  }
}

function camelCased(row: unknown): unknown {
  if (typeof row !== "object" || row === null) return row;
  const rename = (name: string) => name.replace(/_(.)/g, (_, first: string) => first.toUpperCase());
  return Object.fromEntries(Object.entries(row).map(([name, value]) => [rename(name), value]));
}
