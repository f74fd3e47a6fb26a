// node-postgres. A second write under a key replaces the first.
import pg from "pg";

const pool = new pg.Pool({ user: "example_agent" });
const subject = "barbara";

for (const content of ["Lives in Boston", "Lives in Lisbon"]) {
  await pool.query(
    `SELECT agent_memory.remember($1, 'user_message', key => 'city', metadata => $2,
         tenant => 'example', subject => $3)`,
    [content, { topic: "home" }, subject],
  );
}

const { rows } = await pool.query(
  `SELECT content FROM agent_memory.recall($1, filter => $2, tenant => 'example', subject => $3)`,
  ["where does she live?", { topic: "home" }, subject],
);
console.log(rows.map((row) => row.content).join("\n"));
await pool.end();
