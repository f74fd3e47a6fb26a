import { isBare, type PlainMessage, soleText } from "./transcript.js";
import type { MemoryRecord } from "./types.js";

// At most 16 MB of text.
const MAX_CHARS = 8_000_000;
// What an entry takes beside its text.
const ENTRY_CHARS = 100;

/**
 * Trusted turns that this process has stored. They neither are new nor mark a session, so a long
 * chat need not send them again with every message.
 */
export class OwnTurns {
  /** By subject, then by the message's id. */
  readonly #texts = new Map<string | null, Map<unknown, string>>();
  #chars = 0;

  add(turns: readonly MemoryRecord[]): void {
    for (const { subject, sourceRef, content, trusted } of turns) {
      if (!trusted || sourceRef === null) continue;
      if (this.#chars >= MAX_CHARS) {
        this.#texts.clear();
        this.#chars = 0;
      }
      this.#texts.set(subject, (this.#texts.get(subject) ?? new Map()).set(sourceRef, content));
      this.#chars += content.length + ENTRY_CHARS;
    }
  }

  has(subject: string, message: PlainMessage): boolean {
    const text = message.role === "user" && this.#texts.get(subject)?.get(message.id);
    return text === soleText(message) && isBare(message);
  }
}
