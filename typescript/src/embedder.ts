import { describe, MemoryError } from "./errors.js";
import type { Embed, Vector } from "./types.js";

// A question is recalled with and then stored, and is embedded once for both.
const RECENT_TEXTS = 256;

/** The application's embedding model. */
export class Embedder {
  readonly #embed: Embed;
  readonly #recent = new Map<string, Vector>();

  constructor(embed: Embed) {
    this.#embed = embed;
  }

  async vectors(texts: readonly string[]): Promise<Vector[]> {
    const vectors = new Map(texts.map((text) => [text, this.#recent.get(text)]));
    const missing = [...vectors.keys()].filter((text) => !vectors.get(text));
    const made = missing.length ? await this.#call(missing) : [];
    for (const [at, text] of missing.entries()) {
      vectors.set(text, made[at]);
      this.#recent.set(text, made[at] as Vector);
    }
    for (const oldest of this.#recent.keys()) {
      if (this.#recent.size <= RECENT_TEXTS) break;
      this.#recent.delete(oldest);
    }
    return texts.map((text) => vectors.get(text) as Vector);
  }

  /** Its vector, if that was made a moment ago. */
  recent(text: string): Vector | undefined {
    return this.#recent.get(text);
  }

  async #call(texts: string[]): Promise<readonly Vector[]> {
    try {
      const made = await this.#embed([...texts]);
      if (made?.length === texts.length) return made;
      throw new Error(`it gave no list of ${texts.length} vectors`);
    } catch (cause) {
      const message = `the embedding model failed: ${describe(cause)}`;
      throw new MemoryError(message, undefined, undefined, { cause });
    }
  }
}
