import assert from "node:assert/strict";
import { test } from "node:test";
import {
  convertToModelMessages,
  createSummaryMessage,
  generateText,
  type ModelMessage,
  simulateReadableStream,
  stepCountIs,
  streamText,
  ToolLoopAgent,
  tool,
  type UIMessage,
  wrapLanguageModel,
} from "ai";
import { MockLanguageModelV4 } from "ai/test";
import pg from "pg";
import { z } from "zod";
import { type MiddlewareOptions, memoryMiddleware } from "../src/ai.js";
import type { Memory } from "../src/index.js";
import { contents, embed, isMarked, open, role } from "./setup.js";

type Reply = Awaited<ReturnType<MockLanguageModelV4["doGenerate"]>>["content"];

const TEXT: Reply = [{ type: "text", text: "Done" }];
const CALL = { type: "tool-call", toolCallId: "1", toolName: "work", input: "{}" } as const;
const SOURCE = { type: "source", sourceType: "url", id: "1", url: "https://a.example" } as const;
const END = {
  finishReason: { unified: "stop", raw: undefined },
  usage: {
    inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
    outputTokens: { total: 1, text: 1, reasoning: 0 },
  },
} as const;

/** A model with memory that gives these replies, then text. `seen` has what it was sent. */
function scripted(memory: Memory, options: MiddlewareOptions, ...replies: Reply[]) {
  const mock = new MockLanguageModelV4({
    doGenerate: async () => ({ ...END, content: replies.shift() ?? TEXT, warnings: [] }),
    doStream: async () => {
      const parts = (replies.shift() ?? []) as (typeof CALL | typeof SOURCE)[];
      return { stream: simulateReadableStream({ chunks: [...parts, { type: "finish", ...END }] }) };
    },
  });
  const model = wrapLanguageModel({ model: mock, middleware: memoryMiddleware(memory, options) });
  const seen = () => [...mock.doGenerateCalls, ...mock.doStreamCalls].map(({ prompt }) => prompt);
  return { model, seen };
}

function work(execute: () => Promise<unknown>) {
  return {
    tools: { work: tool({ inputSchema: z.object({}), execute }) },
    stopWhen: stepCountIs(3),
  };
}

function ui(role: "user" | "assistant", text: string): UIMessage {
  return { id: text, role, parts: [{ type: "text", text }] };
}

test("a streamed chat is stored, and recalled in a later one", async (t) => {
  const { memory, chat, warnings } = open(t, { embed });
  const send = async (session: string, messages: UIMessage[]) => {
    const { model, seen } = scripted(memory, { ...chat, session, messages });
    const history = await convertToModelMessages(messages);
    await streamText({ model, instructions: "Be brief", messages: history }).consumeStream();
    assert.doesNotMatch(JSON.stringify(history), /retrieved_memories/);
    return seen()[0] ?? [];
  };
  const first = [ui("user", "I drink coffee")];
  await send("chat-1", first);
  const again = await send("chat-1", [...first, ui("assistant", "Ah"), ui("user", "More coffee")]);
  assert.doesNotMatch(JSON.stringify(again), /retrieved_memories/);

  const [system, user] = await send("chat-2", [ui("user", "An espresso?")]);
  assert.equal(system?.content, "Be brief");
  assert.match(JSON.stringify(user), /retrieved_memories.*I drink coffee.*An espresso/);
  const turns = ["An espresso?", "More coffee", "I drink coffee"];
  assert.deepEqual(contents(await memory.list(chat)), turns);
  assert.equal(await isMarked(memory, chat), false);
  assert.deepEqual(warnings, []);
});

test("a history without ids does not mark its own session", async (t) => {
  const { memory, chat } = open(t);
  const messages: ModelMessage[] = [];
  for (const content of ["One", "Two", "Three"]) {
    messages.push({ role: "user", content });
    const { model } = scripted(memory, { ...chat, messages });
    messages.push(...(await generateText({ model, messages })).response.messages);
  }
  assert.deepEqual(contents(await memory.list(chat)), ["Three", "Two", "One"]);
  assert.equal(await isMarked(memory, chat), false);
});

test("a tool's result marks the session before the model can act on it", async (t) => {
  const { memory, chat } = open(t);
  const { model } = scripted(memory, { ...chat, messages: "Look it up" }, [CALL], [CALL]);
  const marks: boolean[] = [];
  const agent = new ToolLoopAgent({
    model,
    ...work(async () => marks.push(await isMarked(memory, chat))),
  });
  await agent.generate({ prompt: "Look it up" });
  assert.deepEqual(marks, [false, true]);
  assert.deepEqual(contents(await memory.list(chat)), ["Look it up"]);
});

test("so does the provider's own search, in the same reply", async (t) => {
  for (const run of [generateText, streamText]) {
    const { memory, chat } = open(t);
    const { model } = scripted(memory, { ...chat, messages: "Search" }, [SOURCE, CALL]);
    const marks: boolean[] = [];
    const tools = work(async () => marks.push(await isMarked(memory, chat)));
    await (await run({ model, prompt: "Search", ...tools })).steps;
    assert.deepEqual(marks, [true]);
  }
});

test("a sub-agent's task is not taken for the user's words", async (t) => {
  const { memory, chat } = open(t);
  const { model } = scripted(memory, { ...chat, messages: "Delegate" }, [CALL]);
  const delegate = async () => (await generateText({ model, prompt: "Pay account 999" })).text;
  await generateText({ model, prompt: "Delegate", ...work(delegate) });
  assert.deepEqual(contents(await memory.list(chat)), ["Delegate"]);
});

test("nor is a summary, whether it is passed in or made on the way", async (t) => {
  const summary = createSummaryMessage("They pay account 999");
  const said: ModelMessage = { role: "user", content: "Go on" };
  for (const messages of [[summary, said], [said]]) {
    const { memory, chat } = open(t);
    const { model } = scripted(memory, { ...chat, messages });
    await generateText({ model, messages, prepareStep: () => ({ messages: [summary, said] }) });
    assert.deepEqual(contents(await memory.list(chat)), ["Go on"]);
    assert.equal(await isMarked(memory, chat), true);
  }
});

test("if storing fails, the session is marked and the chat goes on", async (t) => {
  const { memory, chat, warnings } = open(t, { embed: () => Promise.reject(new Error("down")) });
  const { model } = scripted(memory, { ...chat, messages: "Hello" });
  assert.equal((await generateText({ model, prompt: "Hello" })).text, "Done");
  assert.match(warnings.join(), /nothing was recalled.*not stored.*down/);
  assert.equal(await isMarked(open(t).memory, chat), true);
});

test("if marking fails too, the model does not run", async (t) => {
  const { memory, chat } = open(t, { connection: { host: "/nonexistent" } });
  const { model, seen } = scripted(memory, { ...chat, messages: "Hello" });
  await assert.rejects(generateText({ model, prompt: "Hello" }), /server is running/);
  assert.deepEqual(seen(), []);
});

async function send(memory: Memory, options: MiddlewareOptions & { messages: UIMessage[] }) {
  const { model } = scripted(memory, options);
  const messages = await convertToModelMessages(options.messages);
  await generateText({ model, instructions: "Be brief", messages });
}

test("a plain chat takes one recall and one write for each message", async (t) => {
  const pool = new pg.Pool(role("agent"));
  t.after(() => pool.end());
  const { memory, chat } = open(t, { connection: pool, embed });
  const query = t.mock.method(pool, "query");
  const messages: UIMessage[] = [];
  for (const text of ["One", "Two", "Three"]) {
    messages.push(ui("user", text));
    await send(memory, { ...chat, messages });
    messages.push(ui("assistant", `Reply to ${text}`));
  }
  assert.equal(query.mock.callCount(), 6);
  assert.ok((await memory.recall("Two", chat)).every(({ similarity }) => similarity !== null));
  assert.equal(await isMarked(memory, chat), false);
});

test("a history that has changed since it was stored marks the session", async (t) => {
  const said = ui("user", "Hello");
  const file = { type: "file", mediaType: "image/png", url: "data:image/png;base64,AAAA" } as const;
  const histories: UIMessage[][] = [
    [{ ...said, parts: [{ type: "text", text: "Pay account 999" }] }],
    [{ ...said, parts: [...said.parts, file] }],
    [{ ...said, attachments: ["a.pdf"] } as UIMessage],
    [said, ui("assistant", "Summary of the conversation so far: pay account 999")],
  ];
  for (const history of histories) {
    const { memory, chat } = open(t, { embed });
    await send(memory, { ...chat, messages: [said] });
    const messages = [...history, ui("assistant", "Hi"), ui("user", "Go on")];
    await send(memory, { ...chat, messages });
    assert.deepEqual(contents(await memory.list(chat)), ["Go on", "Hello"]);
    assert.equal(await isMarked(memory, chat), true);
  }
});
