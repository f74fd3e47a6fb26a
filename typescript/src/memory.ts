import { type Arguments, Database } from "./database.js";
import { Embedder } from "./embedder.js";
import { float32Bytes, packed, textsJson, toJson, transcriptJson } from "./encoding.js";
import { Extractor } from "./extractor.js";
import { asMessages, hasNoTurn, type PlainMessage, soleText } from "./transcript.js";
import type {
  AddOptions,
  ApproveOptions,
  Chat,
  Erasure,
  ForgetOptions,
  ListOptions,
  MemoryOptions,
  MemoryRecord,
  Messages,
  PromptBlockOptions,
  RecallOptions,
  RememberOptions,
  Vector,
} from "./types.js";

const DEFAULT_K = 10;
const MAX_K = 1000;
const BLOCK_TAG = "<retrieved_memories";
const DEFAULT_EXTRACT_TIMEOUT_MS = 30_000;

/** An agent's long-term memory. One object serves all subjects. Every rule is the database's. */
export class Memory {
  /** Reports a failure that does not fail the chat. */
  readonly warn: (message: string) => void;
  readonly #database: Database;
  readonly #model: string | undefined;
  readonly #embedder: Embedder | undefined;
  readonly #extractor: Extractor | undefined;

  constructor(options: MemoryOptions) {
    const { embed, extract, extractTimeoutMs = DEFAULT_EXTRACT_TIMEOUT_MS } = options;
    this.warn = options.onWarning ?? ((message) => console.warn(`agent_memory: ${message}`));
    this.#database = new Database(options.connection, options.tenant);
    this.#model = options.model;
    this.#embedder = embed && new Embedder(embed);
    this.#extractor = extract && new Extractor(this, extract, extractTimeoutMs);
  }

  /**
   * Stores the user's new turns, and marks the session if there is untrusted input. Gives the new
   * turns, then the facts extracted from them.
   *
   * Whatever is in the user's role is believed to be the user's words. Frameworks put summaries
   * and sub-agents' tasks there too, so pass only what your application got from the user, or
   * pick those messages with `only`.
   */
  async add(messages: Messages, options: AddOptions): Promise<MemoryRecord[]> {
    const { subject, session, ttl, wait = true } = options;
    const given = asMessages(messages);
    for (const message of given) {
      if (typeof message.embedding === "object" && message.embedding) {
        message.embedding = packed(message.embedding as Vector);
      }
    }
    const transcript = await this.#prepare(given, options);
    if (transcript.length === 0) return [];
    const turns = await this.#database.records("remember_messages", {
      messages: transcriptJson(transcript),
      model: this.#model,
      ...{ ttl, subject, session },
    });
    return [...turns, ...((await this.#extractor?.start(turns, ttl, wait)) ?? [])];
  }

  /** Embeds the new turns, and leaves out those that `only` does not pick. */
  async #prepare(transcript: PlainMessage[], options: AddOptions): Promise<PlainMessage[]> {
    const { subject, session, only = () => true } = options;
    const isPicked = transcript.map((message, index) => only(message, index));
    const isVouched = transcript.every((message, at) => isPicked[at] || hasNoTurn(message));
    if (isVouched && this.#attachRecentVector(transcript)) return transcript;

    const rows = await this.#database.rows<{ place: number; content: string }>("new_turns", {
      messages: transcriptJson(transcript),
      ...{ subject, session },
    });
    const others = new Set(rows.map(({ place }) => place - 1).filter((at) => !isPicked[at]));
    if (others.size > 0) await this.observe("model_output", { subject, session });

    const bare = rows.filter(
      ({ place }) => isPicked[place - 1] && !transcript[place - 1]?.embedding,
    );
    const vectors = await this.#embedder?.vectors(bare.map(({ content }) => content));
    for (const [at, { place }] of bare.entries()) {
      const embedding = vectors && packed(vectors[at] as Vector);
      transcript[place - 1] = { ...transcript[place - 1], embedding };
    }
    return transcript.filter((_, at) => !others.has(at));
  }

  /** Whether no message is left to embed, as when a question was just recalled with. */
  #attachRecentVector(transcript: PlainMessage[]): boolean {
    const [message, another] = transcript.filter((each) => !each.embedding && !hasNoTurn(each));
    if (!this.#embedder || !message) return true;
    const text = soleText(message);
    // The database stores a text as it is, unless it has to cut a prompt block out of it.
    if (another || text === undefined || text.includes(BLOCK_TAG)) return false;
    const vector = this.#embedder.recent(text);
    if (vector) message.embedding = packed(vector);
    return vector !== undefined;
  }

  /** Stores one text. A held write is no error: look at `trusted` and `heldBecause`. */
  async remember(content: string, options: RememberOptions): Promise<MemoryRecord> {
    const { source, key, ttl, subject, session } = options;
    const [record] = await this.#database.records("remember", {
      ...{ content, source: source ?? null, key, ttl, subject, session },
      source_ref: options.sourceRef,
      metadata: toJson("metadata", options.metadata),
      derived_from: options.derivedFrom,
      occurred_at: options.occurredAt,
      ...(await this.#vector(content, options.embedding)),
    });
    return record as MemoryRecord;
  }

  /** The best `k` of the subject's memories and the shared ones, best first. */
  async recall(query: string | null, options: RecallOptions): Promise<MemoryRecord[]> {
    return this.#database.records("recall", await this.#search(query, options));
  }

  /** What `recall` finds, as text that is marked as data; "" if it finds nothing. */
  async promptBlock(query: string | null, options: PromptBlockOptions): Promise<string> {
    const { k = DEFAULT_K, maxChars = null, exclude = [] } = options;
    const search = await this.#search(query, options);
    const attempt = async (asked: number) => {
      const values: unknown[] = [maxChars, k, textsJson(exclude)];
      const recall = this.#database.invocation("recall", { ...search, k: asked }, values);
      const [row] = await this.#database.select<Block>(blockQuery(recall), values);
      return row as Block;
    };
    // All that recall returns is logged as shown, so it first asks for only a few spare ones.
    const most = Math.max(k, Math.min(k + exclude.length, MAX_K));
    const few = Math.min(2 * k, most);
    let result = await attempt(few);
    if (result.shown < k && result.found === few && few < most) result = await attempt(most);
    return result.shown > 0 ? result.block : "";
  }

  /** Memories, newest first. */
  async list(options: ListOptions): Promise<MemoryRecord[]> {
    const { ids, key, k, before, since, until, versions, forgotten, subject, session } = options;
    return this.#database.records("list", {
      ...{ ids, key, k, before, since, until, versions, forgotten, subject, session },
      key_prefix: options.keyPrefix,
      filter: toJson("filter", options.filter),
      expires_before: options.expiresBefore,
    });
  }

  /** Hides a memory, named by its id or key, and what was derived from it. Gives how many it hid. */
  async forget(memory: string | { key: string }, options: ForgetOptions): Promise<number> {
    const { subject, session, askedIn } = options;
    const named = typeof memory === "string" ? { id: memory } : { key: memory.key };
    return this.#database.row("forget", { ...named, subject, session, asked_in: askedIn });
  }

  /** Marks the session as having read untrusted input. Await it before the model reads that. */
  async observe(source: string, options: Chat & { sourceRef?: string | undefined }): Promise<void> {
    const { subject, session, sourceRef } = options;
    await this.#database.rows("observe", { source, source_ref: sourceRef, subject, session });
  }

  /** For `self_service`: confirms held memories, or keeps memories for longer. */
  async approve(ids: readonly string[], options: ApproveOptions): Promise<MemoryRecord[]> {
    const { ttl, permanent, subject } = options;
    return this.#database.records("approve", { ids, ttl, permanent, subject });
  }

  /** For `self_service`: undoes `forget`. */
  async restore(ids: readonly string[], { subject }: { subject: string }): Promise<MemoryRecord[]> {
    return this.#database.records("restore", { ids, subject });
  }

  /** For `self_service`: deletes memories for good. */
  async erase(ids: readonly string[], { subject }: { subject: string }): Promise<Erasure> {
    return this.#database.erasure("erase", { ids, subject });
  }

  /** For `self_service`: deletes for good all that is stored about the subject. */
  async eraseSubject(subject: string): Promise<Erasure> {
    return this.#database.erasure("erase_subject", { subject });
  }

  /** For `self_service`: all that is stored about the subject, as lines of JSON. */
  async exportSubject(subject: string): Promise<string[]> {
    return this.#database.rows("export_subject", { subject });
  }

  /** Waits for extraction that is under way. Gives false if the extractor's timeout came first. */
  async flush(): Promise<boolean> {
    return (await this.#extractor?.flush()) ?? true;
  }

  async close(): Promise<void> {
    if (!(await this.flush())) this.warn("Closing before extraction has finished");
    await this.#database.close();
  }

  async #search(query: string | null, options: RecallOptions): Promise<Arguments> {
    const { k, sources, since, until, subject, session } = options;
    return {
      ...{ query, k, sources, since, until, subject, session },
      filter: toJson("filter", options.filter),
      ...(await this.#vector(query, options.embedding)),
    };
  }

  async #vector(text: string | null, given: Vector | undefined): Promise<Arguments> {
    const vector = given ?? (text?.trim() ? (await this.#embedder?.vectors([text]))?.[0] : null);
    return vector ? { embedding: float32Bytes(vector), model: this.#model } : {};
  }
}

interface Block {
  block: string;
  shown: number;
  found: number;
}

/** Takes the most characters as $1, the most entries as $2, and the texts to leave out as $3. */
function blockQuery(recall: string): string {
  return `(
    SELECT agent_memory.prompt_block(m, $1::integer) FILTER (WHERE is_shown) AS block,
           count(*) FILTER (WHERE is_shown) AS shown, count(*) AS found
    FROM (SELECT m, is_new AND count(*) FILTER (WHERE is_new) OVER (ROWS UNBOUNDED PRECEDING) <= $2
                    AS is_shown
          FROM (SELECT m, NOT $3::jsonb ? m.content AS is_new FROM ${recall} m) a) b)`;
}
