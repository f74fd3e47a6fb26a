/**
 * What the extracting model is shown, and what its answer means. Its facts are trusted because it
 * sees only the subject's own trusted turns and facts, and `Extraction` takes nothing else.
 */

import { INSTRUCTIONS } from "./instructions.js";
import type { MemoryRecord } from "./types.js";

export const TURN_SOURCE = "user_message";
export const FACT_SOURCE = "extracted";

// An answer past these limits is babble.
const MAX_FACTS = 40;
const MAX_FACT_CHARS = 1000;
const MAX_KEY_CHARS = 100;
const MAX_ANSWER_CHARS = 100_000;
const MAX_DRAFTS = 20;
// Taken as a key, a word for "no key" would make unrelated facts replace each other.
const NO_KEY = ["", "null", "none", "n/a", "..."];
const ANSWER_START = /\{\s*"(?:facts|forget)"\s*:/g;
const STRING_OR_BRACE = /"(?:[^"\\]|\\.)*"?|[{}]/gs;

type Entry = Record<string, unknown>;

export interface Fact {
  text: string;
  parents: MemoryRecord[];
  key: string | undefined;
  lasting: boolean;
}

export interface Forget {
  memory: MemoryRecord;
  askedIn: MemoryRecord;
}

/** Those that an extractor may see: of this source, trusted, and not shared. */
export function own(records: readonly MemoryRecord[], source: string): MemoryRecord[] {
  return records.filter((each) => each.source === source && each.trusted && each.subject !== null);
}

/** One question to the model. It knows memories by short ids, and so can name no others. */
export class Extraction {
  readonly #turns: Map<string, MemoryRecord>;
  readonly #facts: Map<string, MemoryRecord>;

  constructor(turns: readonly MemoryRecord[], facts: readonly MemoryRecord[]) {
    this.#turns = new Map(own(turns, TURN_SOURCE).map((turn, at) => [`M${at + 1}`, turn]));
    this.#facts = new Map(own(facts, FACT_SOURCE).map((fact, at) => [`F${at + 1}`, fact]));
  }

  get prompt(): string {
    const facts = [...this.#facts].map(([id, { key, content }]) => ({ id, key, text: content }));
    const turns = [...this.#turns].map(([id, { occurredAt, content }]) => {
      return { id, date: occurredAt.toISOString().slice(0, "yyyy-mm-dd".length), text: content };
    });
    const lines = (entries: object[]) => entries.map((entry) => JSON.stringify(entry)).join("\n");
    const known = lines(facts) || "none";
    return `${INSTRUCTIONS}\n\nKnown facts:\n${known}\n\nNew messages:\n${lines(turns)}`;
  }

  /** The sound entries of the model's reply. Throws if it has no answer in it. */
  read(reply: string): { facts: Fact[]; forgets: Forget[] } {
    const answer = lastAnswer(reply);
    const facts = entries(answer.facts).flatMap((entry) => this.#fact(entry) ?? []);
    // A small model lists a fact under both. To forget it would also hide the user's turns.
    const asserted = entries(answer.facts).map(({ text }) => text);
    const forgets = entries(answer.forget).flatMap((entry) => {
      const memory = this.#facts.get(`${entry.fact}`);
      const askedIn = this.#turns.get(`${entry.asked_in}`);
      return memory && askedIn && !asserted.includes(memory.content) ? { memory, askedIn } : [];
    });
    return { facts: facts.slice(0, MAX_FACTS), forgets };
  }

  #shown(id: unknown): MemoryRecord | undefined {
    return this.#turns.get(`${id}`) ?? this.#facts.get(`${id}`);
  }

  #fact({ text, key, from, lasting }: Entry): Fact | undefined {
    if (typeof text !== "string" || text.length > MAX_FACT_CHARS || !/\p{L}/u.test(text)) return;
    const ids = [...new Set([from].flat())];
    const parents = ids.flatMap((id) => this.#shown(id) ?? []);
    if (parents.length < ids.length || own(parents, TURN_SOURCE).length === 0) return;
    const name = typeof key === "string" && key.length <= MAX_KEY_CHARS ? key.trim() : "";
    const usableKey = NO_KEY.includes(name.toLowerCase()) ? undefined : name;
    return { text: text.trim(), parents, key: usableKey, lasting: lasting === true };
  }
}

function entries(list: unknown): Entry[] {
  return Array.isArray(list) ? list.filter((entry) => entry && typeof entry === "object") : [];
}

/** A reply may have reasoning, drafts or a code fence around its answer. */
function lastAnswer(reply: string): Entry {
  const text = reply.slice(-MAX_ANSWER_CHARS);
  for (const { index } of [...text.matchAll(ANSWER_START)].slice(-MAX_DRAFTS).reverse()) {
    try {
      return JSON.parse(toClosingBrace(text.slice(index)));
    } catch {
      // An earlier draft may be whole.
    }
  }
  // The reply is not quoted, since it may repeat the user's words into a log.
  throw new Error('its reply has no JSON object with "facts" or "forget"');
}

function toClosingBrace(text: string): string {
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(STRING_OR_BRACE)) {
    if (token === "{") depth += 1;
    if (token === "}") depth -= 1;
    if (depth === 0) return text.slice(0, index + 1);
  }
  return text;
}
