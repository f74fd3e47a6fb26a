// The TypeScript half of turn.py, which sends the work as a line of JSON and reads the times.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { convertToModelMessages, generateText, wrapLanguageModel } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import pg from "pg";
import pgvector from "pgvector/pg";
import { memoryMiddleware } from "../../typescript/dist/src/ai.js";
import { Memory } from "../../typescript/dist/src/index.js";

const REPLY = {
  content: [{ type: "text", text: "ok" }],
  finishReason: { unified: "stop", raw: undefined },
  usage: { inputTokens: { total: 1 }, outputTokens: { total: 1 } },
  warnings: [],
};

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const work = JSON.parse((await lines.next()).value);
const { k, rounds, turnsPerRound } = work;
const vectors = new Map(Object.entries(work.vectors));
const embed = (texts) => texts.map((text) => vectors.get(text));

/** pgvector through its node-postgres adapter: pooled and prepared. */
class Peer {
  pool = new pg.Pool({
    user: "postgres",
    options: "-c plan_cache_mode=force_generic_plan",
    onConnect: pgvector.registerTypes,
  });

  async turn(user, text) {
    const values = [user, text, pgvector.toSql(embed([text])[0])];
    const client = await this.pool.connect();
    try {
      const { rows } = await client.query({ name: "recall", text: work.peerRecall, values });
      await client.query({ name: "insert", text: work.peerInsert, values });
      return rows;
    } finally {
      client.release();
    }
  }

  /** The least that gives a model the peer's memory. It looks only at the last message. */
  middleware(user) {
    const transformParams = async ({ params }) => {
      const last = params.prompt.at(-1);
      const found = await this.turn(user, last.content[0].text);
      const text = found.map(({ content }) => JSON.stringify(content)).join("\n");
      const shown = { ...last, content: [{ type: "text", text }, ...last.content] };
      return { ...params, prompt: [...params.prompt.slice(0, -1), shown] };
    };
    return { specificationVersion: "v3", transformParams };
  }
}

const peer = new Peer();
const memory = new Memory({ tenant: "acme", embed, onWarning: assert.fail });
const ours = (subject, messages) => memoryMiddleware(memory, { subject, session: "chat", messages });
const message = (role, text) => ({ id: randomUUID(), role, parts: [{ type: "text", text }] });

async function generate(messages, middleware) {
  const model = new MockLanguageModelV4({ doGenerate: async () => REPLY });
  await generateText({ model: wrapLanguageModel({ model, middleware }), messages });
}

const threads = new Map();
for (const [user, texts] of Object.entries(work.threads)) {
  const shown = [];
  for (const text of texts) {
    const said = message("user", text);
    await generate([{ role: "user", content: text }], ours(user, [said]));
    shown.push(said, message("assistant", text));
  }
  threads.set(user, { shown, history: await convertToModelMessages(shown) });
}
console.log("stored");
await lines.next();

function request(middleware) {
  return (user, text) => {
    const { shown, history } = threads.get(user);
    const messages = [...shown, message("user", text)];
    return generate([...history, { role: "user", content: text }], middleware(user, messages));
  };
}

const contenders = {
  async Memory(subject, text) {
    assert.equal((await memory.recall(text, { subject, session: "chat", k })).length, k);
    await memory.add(text, { subject, session: "chat" });
  },
  peer: (user, text) => peer.turn(user, text),
  agent: request(() => []),
  middleware: request(ours),
  "peer's middleware": request((user) => peer.middleware(user)),
};

const users = [...threads.keys()];
const times = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
let at = 0;
for (let round = 0; round < rounds; round++) {
  for (const [name, turn] of Object.entries(contenders)) {
    for (const end = at + turnsPerRound; at < end; at++) {
      const start = performance.now();
      await turn(users[at % users.length], work.unsaid[at]);
      times[name].push(performance.now() - start);
    }
  }
}
await Promise.all([memory.close(), peer.pool.end()]);
console.log(JSON.stringify(times));
