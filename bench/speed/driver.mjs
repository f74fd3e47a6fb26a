// Times the call on standard input (see calls.py), and prints the seconds of each repetition.
import { json } from "node:stream/consumers";
import pg from "pg";

const call = await json(process.stdin);
const client = new pg.Client();
await client.connect();
if (call.prelude) await client.query(`BEGIN; ${call.prelude}`);
const seconds = [];
for (const values of call.rows) {
  const start = performance.now();
  await client.query({ name: "call", text: call.statement, values });
  seconds.push((performance.now() - start) / 1000);
}
await client.end();
console.log(JSON.stringify(seconds));
