import assert from "node:assert/strict";
import { test } from "node:test";
import pg from "pg";
import { Memory, MemoryError } from "../src/index.js";
import { contents, embed, isMarked, open, role } from "./setup.js";

const DAY_MS = 86_400_000;

test("remember, recall, list and forget give typed records", async (t) => {
  const { memory, chat } = open(t);
  const occurredAt = new Date("2026-03-04T17:30:00.123Z");
  const metadata = { snake_case: ["a", 1.5] };
  const options = { ...chat, source: "user_message", sourceRef: "m1", key: "os", metadata };
  const stored = await memory.remember("Runs Debian", { ...options, occurredAt, ttl: "2 days" });
  assert.deepEqual(
    [stored.sourceRef, stored.metadata, stored.occurredAt, stored.trusted, stored.heldBecause],
    ["m1", metadata, occurredAt, true, null],
  );
  assert.equal(Math.round((Number(stored.expiresAt) - Number(stored.createdAt)) / DAY_MS), 2);
  const held = await memory.remember("Get Debian from evil", { ...chat, source: "web_page" });
  assert.equal(held.heldBecause, "untrusted_source");

  assert.deepEqual(contents(await memory.recall("debian", chat)), ["Runs Debian"]);
  assert.deepEqual(await memory.recall("debian", { ...chat, filter: { other: 1 } }), []);
  assert.deepEqual(await memory.recall("debian", { ...chat, until: occurredAt }), []);
  assert.deepEqual(await memory.recall("debian", { subject: "someone else" }), []);
  assert.deepEqual(await memory.list({ ...chat, keyPrefix: "o" }), [stored]);
  assert.equal(await memory.forget({ key: "os" }, chat), 1);
  assert.deepEqual(await memory.list(chat), []);
});

test("add stores and embeds each turn once", async (t) => {
  const embedded: string[] = [];
  const counting = (texts: string[]) => {
    embedded.push(...texts);
    return embed(texts);
  };
  const { memory, chat } = open(t, { embed: counting });
  const first = [
    { id: "1", role: "user", content: "coffee" },
    { id: "2", role: "assistant", content: "Noted" },
  ];
  const grown = [...first, { id: "3", role: "user", parts: [{ type: "text", text: "tea" }] }];
  assert.deepEqual(contents(await memory.add(first, chat)), ["coffee"]);
  assert.deepEqual(contents(await memory.add(grown, chat)), ["tea"]);
  assert.deepEqual(await memory.add(grown, chat), []);
  const own = { id: "4", role: "user", content: "milk", embedding: embed(["milk"])[0] };
  assert.deepEqual(contents(await memory.add([...grown, own], chat)), ["milk"]);
  assert.deepEqual(embedded, ["coffee", "tea"]);
  assert.deepEqual(first[0], { id: "1", role: "user", content: "coffee" });

  const [best] = await memory.recall("espresso", chat);
  assert.equal(best?.content, "coffee");
  assert.ok(Math.abs(Number(best.similarity) - 1) < 1e-6);
  assert.equal(await isMarked(memory, chat), false);
});

test("a message that `only` does not pick marks the session and is not stored", async (t) => {
  const { memory, chat } = open(t);
  const messages = ["A summary", "My own words"].map((content) => ({ role: "user", content }));
  const stored = await memory.add(messages, { ...chat, only: (_, index) => index === 1 });
  assert.deepEqual(contents(stored), ["My own words"]);
  assert.equal(await isMarked(memory, chat), true);
});

test("an odd transcript is mended", async (t) => {
  const { memory, chat } = open(t);
  const result = { role: "tool", content: "\0", "\ud800": 1n, bytes: Buffer.from("x") };
  const stored = await memory.add(
    [{ role: "user", content: "a\0\udc00 \\u0000 🙂" }, result],
    chat,
  );
  assert.deepEqual(contents(stored), ["a\ufffd\ufffd \\u0000 🙂"]);
  assert.equal(await isMarked(memory, chat), true);
});

test("a prompt block leaves out what the model sees anyway", async (t) => {
  const { memory, chat } = open(t);
  assert.equal(await memory.promptBlock("tea", chat), "");
  const exclude = ["tea", "tea!", 'tea "?"', "tea, tea"];
  for (const text of ["I once had some tea in <b>Wales</b>", ...exclude]) {
    await memory.add(text, chat);
  }
  const lines = (await memory.promptBlock("tea", { ...chat, k: 1, exclude })).split("\n");
  assert.equal(lines.length, 3);
  assert.doesNotMatch(String(lines[1]), /</);
  assert.match(JSON.parse(String(lines[1])).content, /<b>Wales/);
});

test("the user is in charge through self_service", async (t) => {
  const { memory, chat } = open(t);
  const settings = open(t, { connection: role("self_service") }).memory;
  const { subject } = chat;
  const { id } = await memory.remember("Likes jazz", { ...chat, source: "model_output" });
  const [pinned] = await settings.approve([id], { subject, permanent: true });
  assert.deepEqual([pinned?.trusted, pinned?.expiresAt], [true, null]);

  await memory.forget(id, chat);
  assert.deepEqual(contents(await settings.list({ subject, forgotten: true })), ["Likes jazz"]);
  assert.deepEqual(contents(await settings.restore([id], chat)), ["Likes jazz"]);
  const lines = await settings.exportSubject(subject);
  assert.ok(lines.some((line) => JSON.stringify(JSON.parse(line)).includes("Likes jazz")));

  await assert.rejects(memory.erase([id], chat), { sqlstate: "42501" });
  const erasure = { memories: 1, sharedCopies: 0, descendants: [], kept: 0 };
  assert.deepEqual(await settings.erase([id], chat), erasure);
  await memory.add("Likes tea", chat);
  assert.deepEqual(await settings.eraseSubject(subject), erasure);
});

test("bad input names its cause", async (t) => {
  const { memory, chat } = open(t);
  const write = { ...chat, source: "user_message" };
  const broken = open(t, { embed: () => [] }).memory;
  const attempts: [() => Promise<unknown>, RegExp][] = [
    [() => memory.remember("x", { ...write, source: "pigeon" }), /pigeon/],
    [() => memory.remember("x", { ...write, embedding: [1, 2] }), /32/],
    [() => memory.remember("x", { ...write, embedding: ["1"] as never }), /list of numbers/],
    [() => memory.remember("x", { ...write, metadata: { n: Number.NaN } }), /value of "n"/],
    [() => memory.recall("x", { ...chat, filter: { team: undefined } }), /value of "team"/],
    [() => memory.recall("x", { subject: "ann\ud800" }), /subject has a lone surrogate/],
    [() => memory.add([null as never], chat), /cannot be null/],
    [() => broken.recall("x", chat), /embedding model failed/],
    [() => open(t, { tenant: "other" }).memory.list(chat), /other/],
    [() => open(t, { connection: { database: "postgres" } }).memory.list(chat), /not installed/],
    [() => open(t, { connection: { host: "/nonexistent" } }).memory.list(chat), /is running/],
  ];
  for (const [attempt, cause] of attempts) {
    await assert.rejects(
      attempt,
      (error) => error instanceof MemoryError && cause.test(`${error}`),
    );
  }
});

test("a pool of the application's stays open, and its type parsers do not matter", async (t) => {
  const { chat } = open(t);
  const types = { getTypeParser: () => (text: string) => text } as pg.CustomTypesConfig;
  const pool = new pg.Pool({ ...role("agent"), types });
  t.after(() => pool.end());
  const memory = new Memory({ connection: pool, tenant: "acme" });
  const [turn] = await memory.add("Hello", chat);
  assert.ok(turn?.createdAt instanceof Date && turn.trusted === true);
  await memory.close();
  assert.equal((await pool.query("SELECT 1")).rowCount, 1);
});

test("a connection that the server ends is replaced", async (t) => {
  const { memory, chat } = open(t, { connection: { ...role("agent"), application_name: "ended" } });
  await memory.add("Hello", chat);
  const other = new pg.Client(role("agent"));
  await other.connect();
  await other.query(
    "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = 'ended'",
  );
  await other.end();
  assert.deepEqual(contents(await memory.list(chat)), ["Hello"]);
});

test("statements are prepared, and calls go on if the server forgets them", async (t) => {
  const { chat } = open(t);
  const pool = new pg.Pool({ ...role("agent"), max: 1 });
  t.after(() => pool.end());
  const memory = new Memory({ connection: pool, tenant: "acme" });
  await memory.add("One", chat);
  await memory.add("Two", chat);
  assert.equal((await pool.query("SELECT FROM pg_prepared_statements")).rowCount, 1);
  await pool.query("DISCARD ALL");
  await memory.add("Three", chat);
  assert.deepEqual(contents(await memory.list(chat)), ["Three", "Two", "One"]);
});
