// node-postgres's side of drivers.py: jobs on standard input, outcomes on standard output.
import { json } from "node:stream/consumers";
import pg from "pg";

const { address, queues } = await json(process.stdin);

function rollBack(client) {
  const again = (error) => (error.code === "57014" ? rollBack(client) : Promise.reject(error));
  return client.query("ROLLBACK").catch(again);
}

async function run(client, job) {
  try {
    let rows;
    if (job.transaction) await client.query("BEGIN");
    for (const [text, values] of job.statements) {
      ({ rows } = await client.query({ text, values, rowMode: "array" }));
    }
    if (job.transaction) await client.query("COMMIT");
    return { rows: rows.map((row) => row[0]) };
  } catch (error) {
    await rollBack(client);
    return { error: error.code };
  }
}

async function work(jobs) {
  const client = new pg.Client({ ...address, database: address.dbname });
  await client.connect();
  const outcomes = [];
  for (const job of jobs) outcomes.push(await run(client, job));
  await client.end();
  return outcomes;
}

console.log(JSON.stringify(await Promise.all(queues.map(work))));
