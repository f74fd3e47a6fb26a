/** pg_test/cluster/test_typescript.py runs these tests, in a database that it has prepared. */

import { randomUUID } from "node:crypto";
import type { TestContext } from "node:test";
import { Memory, type MemoryOptions } from "../src/index.js";

const DIMENSIONS = 32;

export function role(access: "agent" | "self_service"): { user: string } {
  const user = process.env[`ROLE_${access.toUpperCase()}`];
  if (!user) throw new Error("run: make pytest T=pg_test/cluster/test_typescript.py");
  return { user };
}

/** An agent's memory, and a subject and a session that no other test has. */
export function open(t: TestContext, options: Partial<MemoryOptions> = {}) {
  const warnings: string[] = [];
  const onWarning = (message: string) => warnings.push(message);
  const memory = new Memory({ connection: role("agent"), tenant: "acme", onWarning, ...options });
  t.after(() => memory.close());
  return { memory, warnings, chat: { subject: randomUUID(), session: "chat-1" } };
}

/** Hashed words, with "espresso" and "coffee" as one, which no keyword search could know. */
export function embed(texts: string[]): Float32Array[] {
  return texts.map((text) => {
    const vector = new Float32Array(DIMENSIONS).fill(0.01);
    for (const word of text.toLowerCase().replace("espresso", "coffee").split(/\W+/)) {
      vector[[...word].reduce((sum, each) => (sum * 31 + each.charCodeAt(0)) % DIMENSIONS, 0)] = 1;
    }
    return vector;
  });
}

export function contents(records: readonly { content: string }[]): string[] {
  return records.map(({ content }) => content);
}

/** Only in a marked session is a write from a trusted source held. */
export async function isMarked(memory: Memory, chat: { subject: string; session: string }) {
  const probe = await memory.remember(randomUUID(), { ...chat, source: "user_message" });
  if (probe.trusted) await memory.forget(probe.id, chat);
  return probe.heldBecause === "observed_session";
}
