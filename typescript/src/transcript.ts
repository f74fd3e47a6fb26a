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
