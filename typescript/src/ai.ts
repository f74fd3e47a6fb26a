/** Middleware for the Vercel AI SDK. */

import type { LanguageModelMiddleware, ModelMessage, UIMessage } from "ai";
import { sendable } from "./encoding.js";
import { describe } from "./errors.js";
import type { Memory } from "./memory.js";
import { asMessages, isBare, type PlainMessage, soleText } from "./transcript.js";
import { OwnTurns } from "./turns.js";
import type { Chat, Interval } from "./types.js";

export interface MiddlewareOptions extends Chat {
  /**
   * What your application got from the user: the chat so far, or the new message's text. Middleware
   * cannot tell that from the prompt, where summaries and sub-agents' tasks have the user's role.
   */
  messages: readonly UIMessage[] | readonly ModelMessage[] | string;
  /** The most memories to recall. */
  k?: number | undefined;
  /** The most characters of them to add to the prompt. */
  maxChars?: number | undefined;
  /** How long new turns and their facts last. */
  ttl?: Interval | undefined;
}

type Transform = NonNullable<LanguageModelMiddleware["transformParams"]>;
type Prompt = Parameters<Transform>[0]["params"]["prompt"];

const DEFAULT_MAX_CHARS = 8000;
// A pasted document is no better a query for being whole, and the database limits a query's size.
const MAX_QUERY_CHARS = 4000;

const ownTurns = new WeakMap<Memory, OwnTurns>();

/**
 * Memory for one request. It recalls, stores the user's new message, and marks the session before
 * the model reads anything else. What it recalls goes into the request, never into the history.
 */
export function memoryMiddleware(
  memory: Memory,
  options: MiddlewareOptions,
): LanguageModelMiddleware {
  const run = new Run(memory, options);
  return {
    specificationVersion: "v3",
    transformParams: async ({ params }) => ({ ...params, prompt: await run.step(params.prompt) }),
    // A provider's own search and a call of your tools can come in one answer.
    wrapGenerate: async ({ doGenerate }) => {
      const result = await doGenerate();
      if (result.content.some(isProviderResult)) await run.observe("tool_output");
      return result;
    },
    wrapStream: async ({ doStream }) => {
      const result = await doStream();
      return { ...result, stream: observed(result.stream, () => run.observe("tool_output")) };
    },
  };
}

class Run {
  readonly #memory: Memory;
  readonly #options: MiddlewareOptions;
  readonly #chat: Chat;
  readonly #messages: PlainMessage[];
  readonly #userTexts = new Set<string>();
  readonly #replies = new Set<string | undefined>();
  /** Where the user's messages at the end of the chat begin. */
  readonly #firstNew: number;
  #recalled: Promise<string> | undefined;
  #stored: Promise<unknown> | undefined;

  constructor(memory: Memory, options: MiddlewareOptions) {
    this.#memory = memory;
    this.#options = options;
    this.#chat = { subject: options.subject, session: options.session };
    this.#messages = asMessages(options.messages);
    for (const message of this.#messages) {
      if (isUsers(message)) for (const text of texts(message)) this.#userTexts.add(text);
      if (isReply(message)) for (const text of texts(message)) this.#replies.add(text);
    }
    this.#firstNew = this.#messages.findLastIndex((message) => !isUsers(message)) + 1;
  }

  /** The prompt for one call of the model. */
  async step(prompt: Prompt): Promise<Prompt> {
    this.#recalled ??= this.#recall(prompt);
    const block = await this.#recalled;
    try {
      const unlabelled = this.#unlabelled(prompt);
      if (!this.#stored) {
        this.#stored = this.#store(unlabelled);
        await this.#stored;
      } else {
        await this.#stored;
        await this.#memory.add(unlabelled, { ...this.#chat, wait: false });
      }
      if (this.#hasOthersText(prompt)) await this.observe("model_output");
    } catch (error) {
      this.#stored = undefined;
      // If this fails too, the model does not run: its writes would pass for an unmarked session's.
      await this.observe("tool_output");
      this.#memory.warn(`The chat goes on, but it was not stored: ${describe(error)}`);
    }
    return block ? withBlock(prompt, block) : prompt;
  }

  observe(source: string): Promise<void> {
    return this.#memory.observe(source, this.#chat);
  }

  async #recall(prompt: Prompt): Promise<string> {
    const { k, maxChars = DEFAULT_MAX_CHARS } = this.#options;
    const exclude = prompt.filter(isUsers).map((message) => texts(message).join("\n"));
    const asked = texts(this.#messages.findLast(isUsers) ?? {});
    const query = sendable(asked.join("\n").slice(0, MAX_QUERY_CHARS));
    if (!query.trim()) return "";
    try {
      return await this.#memory.promptBlock(query, { ...this.#chat, k, maxChars, exclude });
    } catch (error) {
      this.#memory.warn(`The chat goes on, but nothing was recalled: ${describe(error)}`);
      return "";
    }
  }

  /** Stores the new turns, and has the database label `unlabelled` in the same call. */
  async #store(unlabelled: PlainMessage[]): Promise<void> {
    const own = ownTurns.get(this.#memory) ?? new OwnTurns();
    ownTurns.set(this.#memory, own);
    let earlier = this.#messages.slice(0, this.#firstNew);
    // A message without an id is known by the one before it, which then has to be sent.
    if (this.#messages.every((message) => !isUsers(message) || message.id)) {
      earlier = earlier.filter((message) => !own.has(this.#chat.subject, message));
    }
    const messages = [...earlier, ...this.#messages.slice(this.#firstNew), ...unlabelled];
    const only = (_: unknown, index: number) => index >= earlier.length;
    const { ttl } = this.#options;
    own.add(await this.#memory.add(messages, { ...this.#chat, ttl, only, wait: false }));
  }

  /** What the model is about to read beyond the application's messages, with no text to store. */
  #unlabelled(prompt: Prompt): PlainMessage[] {
    return prompt.flatMap((message): PlainMessage[] => {
      if (message.role === "user") {
        const content = message.content.filter(({ type }) => type !== "text");
        return content.length > 0 ? [{ ...message, content }] : [];
      }
      const isKnown = isReply(message) && isBare(message) && this.#replies.has(soleText(message));
      return isKnown ? [] : [message];
    });
  }

  #hasOthersText(prompt: Prompt): boolean {
    const isOwn = (text: string) => this.#userTexts.has(text);
    return !prompt.every((message) => !isUsers(message) || texts(message).every(isOwn));
  }
}

function isReply(message: PlainMessage): boolean {
  return message.role === "assistant";
}

function isUsers(message: PlainMessage): boolean {
  return message.role === "user";
}

/** The text parts of a UI message, a model message or a prompt's message. */
function texts(message: PlainMessage): string[] {
  const content = message.parts ?? message.content;
  if (!Array.isArray(content)) return typeof content === "string" ? [content] : [];
  return content.filter((part) => part.type === "text").map((part) => part.text);
}

function withBlock(prompt: Prompt, text: string): Prompt {
  const last = prompt.findLastIndex(isUsers);
  return prompt.map((message, index) =>
    index === last && message.role === "user"
      ? { ...message, content: [{ type: "text", text }, ...message.content] }
      : message,
  );
}

function isProviderResult({ type }: { type: string }): boolean {
  return type === "tool-result" || type === "source";
}

/** Holds back the first of a provider's results until `observe` has committed. */
function observed<Part extends { type: string }>(
  stream: ReadableStream<Part>,
  observe: () => Promise<void>,
): ReadableStream<Part> {
  let marked: Promise<void> | undefined;
  return stream.pipeThrough(
    new TransformStream<Part, Part>({
      async transform(part, controller) {
        if (isProviderResult(part)) marked ??= observe();
        await marked;
        controller.enqueue(part);
      },
    }),
  );
}
