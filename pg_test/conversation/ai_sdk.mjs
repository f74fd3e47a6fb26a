// Runs one exchange through the Vercel AI SDK, and prints its transcript as model messages and as UI messages.
// Arguments: what the user says, what the assistant answers, and what a tool gives it first, if anything.
import { convertToModelMessages, jsonSchema, readUIMessageStream, stepCountIs, streamText, tool } from "ai";
import { convertArrayToReadableStream, MockLanguageModelV3 } from "ai/test";

const [said, answer, result] = process.argv.slice(2);
const finish = (unified) => ({ type: "finish", finishReason: { unified }, usage: { inputTokens: {}, outputTokens: {} } });
const part = (kind, delta) => [
  { type: `${kind}-start`, id: kind },
  { type: `${kind}-delta`, id: kind, delta },
  { type: `${kind}-end`, id: kind },
];
const steps = [[...part("reasoning", "Thinking."), ...part("text", answer), finish("stop")]];
if (result) {
  steps.unshift([{ type: "tool-call", toolCallId: "call_1", toolName: "fetch", input: "{}" }, finish("tool-calls")]);
}

const question = { id: "message_1", role: "user", parts: [{ type: "text", text: said }] };
const messages = await convertToModelMessages([question]);
const run = streamText({
  model: new MockLanguageModelV3({ doStream: async () => ({ stream: convertArrayToReadableStream(steps.shift()) }) }),
  tools: { fetch: tool({ inputSchema: jsonSchema({ type: "object" }), execute: async () => result }) },
  stopWhen: stepCountIs(2),
  messages,
});
let reply;
for await (reply of readUIMessageStream({ stream: run.toUIMessageStream() }));
console.log(JSON.stringify({ model: [...messages, ...(await run.response).messages], ui: [question, reply] }));
