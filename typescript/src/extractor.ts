/** Runs the application's model on new turns, and stores what it finds. */

import { isDeepStrictEqual } from "node:util";
import { describe, isInvalid } from "./errors.js";
import { Extraction, FACT_SOURCE, type Fact, own, TURN_SOURCE } from "./extraction.js";
import type { Memory } from "./memory.js";
import type { Context, Extract, Interval, MemoryRecord, RememberOptions } from "./types.js";

const LASTING_TTL = "365 days";
// In a fact's metadata, by which `list` finds the newest facts.
const FACT_MARK = { extracted: true };
// A small model loses track of more than this in one prompt.
const TURNS_PER_PROMPT = 10;
const RELATED_PER_TURN = 10;
// "I moved to Bergen" has no word in common with the fact that it replaces.
const NEWEST_FACTS = 20;
const MAX_PENDING = 500;
// After this, a model that never answers no longer holds up the subject's later turns.
const ABANDON_AFTER_MS = 300_000;

/** It works in the background, and in order for each subject, so that keys get reused. */
export class Extractor {
  readonly #newestJobs = new Map<string | null, Promise<unknown>>();
  #pending = 0;

  constructor(
    private readonly memory: Memory,
    private readonly extract: Extract,
    private readonly timeoutMs: number,
  ) {}

  /** Gives the facts, if it may wait for them and they come in time. */
  async start(
    stored: readonly MemoryRecord[],
    ttl: Interval | undefined,
    wait: boolean,
  ): Promise<MemoryRecord[]> {
    const turns = own(stored, TURN_SOURCE);
    if (!turns[0]) return [];
    if (this.#pending >= MAX_PENDING) {
      this.memory.warn(`No facts are extracted: ${MAX_PENDING} earlier calls still wait`);
      return [];
    }
    const { subject, session } = turns[0];
    const context = { subject, session: session ?? undefined };
    const job = this.#enqueue(subject, () => this.#extractAll(turns, context, ttl));
    const facts = wait ? await within(this.timeoutMs, job) : [];
    if (!facts)
      this.memory.warn(`Extraction took over ${this.timeoutMs} ms, and goes on meanwhile`);
    return facts ?? [];
  }

  async flush(): Promise<boolean> {
    return (await within(this.timeoutMs, Promise.all(this.#newestJobs.values()))) !== undefined;
  }

  #enqueue<T>(subject: string | null, work: () => Promise<T>): Promise<T> {
    this.#pending += 1;
    const job = (this.#newestJobs.get(subject) ?? Promise.resolve()).then(work).finally(() => {
      this.#pending -= 1;
      if (this.#newestJobs.get(subject) === job) this.#newestJobs.delete(subject);
    });
    this.#newestJobs.set(subject, job);
    return job;
  }

  async #extractAll(turns: MemoryRecord[], context: Context, ttl: Interval | undefined) {
    const facts: MemoryRecord[] = [];
    for (let start = 0; start < turns.length; start += TURNS_PER_PROMPT) {
      await this.#attempt("The turns are stored, but extraction failed", async () => {
        const found = await this.#ask(turns.slice(start, start + TURNS_PER_PROMPT), context);
        for (const { memory, askedIn } of found.forgets) {
          await this.#attempt("A memory that the user asked to forget is kept", () =>
            this.memory.forget(memory.id, { ...context, askedIn: askedIn.id }),
          );
        }
        for (const fact of found.facts) {
          await this.#attempt("An extracted fact is not stored", async () =>
            facts.push(await this.#store(fact, context, ttl)),
          );
        }
      });
    }
    return facts;
  }

  async #attempt(consequence: string, work: () => Promise<unknown>): Promise<void> {
    await work().catch((error) => this.memory.warn(`${consequence}: ${describe(error)}`));
  }

  async #ask(turns: MemoryRecord[], context: Context) {
    const related = await this.memory.list({ ...context, filter: FACT_MARK, k: NEWEST_FACTS });
    if (related.length === NEWEST_FACTS) {
      const search = { ...context, sources: [FACT_SOURCE], k: RELATED_PER_TURN };
      for (const turn of turns) related.push(...(await this.memory.recall(turn.content, search)));
    }
    const facts = new Map(related.map((fact) => [fact.id, fact]));
    const extraction = new Extraction(turns, [...facts.values()]);
    const reply = await within(ABANDON_AFTER_MS, this.extract(extraction.prompt), "unref");
    if (typeof reply !== "string") throw new Error("the model gave no text");
    return extraction.read(reply);
  }

  async #store(fact: Fact, context: Context, ttl: Interval | undefined): Promise<MemoryRecord> {
    // A filter that finds all of its turns finds the fact too.
    const [first = {}, ...others] = own(fact.parents, TURN_SOURCE).map(({ metadata }) => metadata);
    const common = Object.entries(first).filter(([name, value]) =>
      others.every((other) => isDeepStrictEqual(other[name], value)),
    );
    const options: RememberOptions = {
      ...context,
      source: FACT_SOURCE,
      key: fact.key,
      metadata: { ...Object.fromEntries(common), ...FACT_MARK },
      derivedFrom: fact.parents.map(({ id }) => id),
    };
    // A time that the application chose for the turns also bounds what is made from them.
    const wanted = ttl ?? (fact.lasting ? LASTING_TTL : undefined);
    try {
      return await this.memory.remember(fact.text, { ...options, ttl: wanted });
    } catch (error) {
      // The tenant may allow less. Any other bad value fails again.
      if (!wanted || !isInvalid(error)) throw error;
      return this.memory.remember(fact.text, options);
    }
  }
}

/** Gives undefined if the time runs out first. With "unref", waiting keeps no process alive. */
async function within<T>(ms: number, work: T | PromiseLike<T>, hold: "ref" | "unref" = "ref") {
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise<undefined>((resolve) => {
    timer = setTimeout(resolve, ms, undefined)[hold]();
  });
  return Promise.race([work, timeout]).finally(() => clearTimeout(timer));
}
