import { randomUUID } from "node:crypto";
import { invalid } from "./errors.js";
import type { Messages } from "./types.js";

export type PlainMessage = Record<string, unknown>;

/** Copies of a framework's messages. The database decides what each of them is. */
export function asMessages(messages: Messages): PlainMessage[] {
  // With an id of its own, it is new even if the user has said the same before.
  if (typeof messages === "string") return [{ role: "user", content: messages, id: randomUUID() }];
  return [messages].flat().map((message: unknown) => {
    if (typeof message !== "object" || message === null) {
      const hint = "Pass an object with a role and content.";
      throw invalid(`a message cannot be ${message === null ? "null" : typeof message}`, hint);
    }
    // LangChain's messages tell their role only through this.
    const { toJSON } = message as { toJSON?: () => object };
    return { ...(toJSON ? toJSON.call(message) : message) };
  });
}

/** Whether its role shows that there is no turn in it. It may still mark the session. */
export function hasNoTurn({ role, kwargs }: PlainMessage): boolean {
  // LangChain's wrapper has the role that counts inside it.
  return kwargs === undefined && (role === "assistant" || role === "system" || role === "tool");
}

/** The text of a message that has one, as a string or as a part, and no other content. */
export function soleText({ content, parts }: PlainMessage): string | undefined {
  if (content !== undefined && parts !== undefined) return undefined;
  const whole = parts ?? content;
  if (typeof whole === "string") return whole;
  const part = Array.isArray(whole) && whole.length === 1 ? whole[0] : undefined;
  return part?.type === "text" && typeof part.text === "string" ? part.text : undefined;
}

/** Whether it has nothing but a role, an id and a text, so that these say all about it. */
export function isBare(message: PlainMessage): boolean {
  const whole = message.parts ?? message.content;
  return (
    soleText(message) !== undefined &&
    hasOnly(message, ["role", "id", "content", "parts"]) &&
    (!Array.isArray(whole) || hasOnly(whole[0], ["type", "text", "state"]))
  );
}

function hasOnly(object: PlainMessage, fields: readonly string[]): boolean {
  for (const name in object) if (object[name] !== undefined && !fields.includes(name)) return false;
  return true;
}
