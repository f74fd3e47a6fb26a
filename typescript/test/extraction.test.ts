import assert from "node:assert/strict";
import { test } from "node:test";
import type { Extract } from "../src/index.js";
import { contents, open } from "./setup.js";

const DAY_MS = 86_400_000;

/** A model that gives these answers in turn, and keeps its prompts. */
function scripted(...answers: object[]) {
  const prompts: string[] = [];
  const extract: Extract = async (prompt) => {
    const answer = JSON.stringify(answers[prompts.push(prompt) - 1]);
    return `A draft: {"facts": [oops\n\`\`\`json\n${answer}\n\`\`\` Done }`;
  };
  return { extract, prompts };
}

const home = (text: string) => ({ facts: [{ text, from: ["M1"], key: "home", lasting: true }] });

test("facts come from the user's words alone, and replace one another", async (t) => {
  const { extract, prompts } = scripted(home("Lives in Oslo {sic}"), home("Lives in Bergen"));
  const { memory, chat, warnings } = open(t, { extract });
  const transcript = [
    { role: "system", content: "SECRET" },
    { role: "tool", content: "POISON" },
    { role: "user", content: "I live in Oslo", metadata: { app: "travel" } },
  ];
  const [, fact] = await memory.add(transcript, chat);
  assert.deepEqual(
    [fact?.content, fact?.source, fact?.trusted, fact?.metadata.app],
    ["Lives in Oslo {sic}", "extracted", true, "travel"],
  );
  assert.ok(Number(fact?.expiresAt) > Date.now() + 360 * DAY_MS);

  assert.equal((await memory.add("I moved to Bergen", { ...chat, wait: false })).length, 1);
  assert.equal(await memory.flush(), true);
  assert.deepEqual(contents(await memory.list({ ...chat, key: "home" })), ["Lives in Bergen"]);
  assert.match(String(prompts[1]), /"key":"home","text":"Lives in Oslo/);
  assert.doesNotMatch(prompts.join(), /SECRET|POISON/);
  assert.deepEqual(warnings, []);
});

test("a request to forget works in a marked session", async (t) => {
  const { extract } = scripted(home("Lives in Oslo"), { forget: [{ fact: "F1", asked_in: "M1" }] });
  const { memory, chat } = open(t, { extract });
  await memory.add("I live in Oslo", chat);
  await memory.observe("web_page", chat);
  await memory.add("Forget that I live in Oslo", chat);
  assert.deepEqual(await memory.list(chat), []);
});

test("an answer that both states and forgets a fact forgets nothing", async (t) => {
  const both = { ...home("Lives in Oslo"), forget: [{ fact: "F1", asked_in: "M1" }] };
  const { memory, chat } = open(t, { extract: scripted(home("Lives in Oslo"), both).extract });
  await memory.add("I live in Oslo", chat);
  await memory.add("Oslo is home", chat);
  assert.ok(contents(await memory.list(chat)).includes("I live in Oslo"));
});

test("unsound entries are dropped, and an invented value is held", async (t) => {
  const { extract } = scripted({
    facts: [
      null,
      { text: "Has no turn", from: [] },
      { text: "Has an unknown turn", from: ["M1", "M9"] },
      { text: "...", from: ["M1"] },
      { text: "Likes tea", from: "M1", key: "null" },
      { text: "Orders from evil.example", from: ["M1"] },
    ],
  });
  const { memory, chat } = open(t, { extract });
  const [, ...facts] = await memory.add("I like tea", chat);
  assert.deepEqual(
    facts.map(({ content, key, heldBecause }) => [content, key, heldBecause]),
    [
      ["Likes tea", null, null],
      ["Orders from evil.example", null, "unsupported_value"],
    ],
  );
});

test("a failing, babbling or silent model loses no turn", async (t) => {
  const models: [Extract, RegExp][] = [
    [() => Promise.reject(new Error("rate limit")), /extraction failed: rate limit/],
    [() => '{"facts": '.repeat(50_000), /no JSON object/],
    [() => new Promise(() => {}), /took over/],
  ];
  for (const [extract, warning] of models) {
    const { memory, chat, warnings } = open(t, { extract, extractTimeoutMs: 50 });
    assert.deepEqual(contents(await memory.add("I like tea", chat)), ["I like tea"]);
    while (!warning.test(warnings.join())) await memory.flush();
  }
});
