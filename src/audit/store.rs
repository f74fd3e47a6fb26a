//! One incident's rows and its search, in the terms of `agent_memory_audit`.

use crate::pg::row::Row;
use crate::pg::spi::{BIGINT, BOOL, FLOAT, INT, Rows, Statement, TEXT, UUID, UUIDS};
use crate::pg::value::values;
use crate::pg::varlena::Slice;
use agent_memory_audit::{Conclusion, Finding, Group, Id, Incident, Origin, Planned, Store, Tie, Trial};
use agent_memory_search::Id as Uuid;
use std::ffi::CStr;

/// Runs a statement whose first two parameters are the tenant and the incident.
macro_rules! run {
    ($tables:expr, $sql:literal $(, $type:ident: $value:expr)* $(,)?) => {{
        static STATEMENT: Statement = Statement::new($sql, &[BIGINT, UUID $(, $type)*]);
        STATEMENT.run(&values![$tables.tenant, $tables.incident $(, $value)*])
    }};
}

pub struct Tables {
    tenant: i64,
    incident: Uuid,
}

impl Tables {
    pub fn new(tenant: i64, incident: Uuid) -> Self {
        Self { tenant, incident }
    }

    pub fn incident(&self) -> Incident {
        let rows = run!(
            self,
            "SELECT context, k, harm, max_replays FROM agent_memory.incident WHERE tenant_id = $1 AND id = $2"
        );
        let row = rows.only();
        Incident {
            context: ids(row, c"context"),
            k: row.get::<i32>(c"k") as usize,
            harm: row.get(c"harm"),
            max_replays: row.get::<i32>(c"max_replays") as usize,
        }
    }

    pub fn plan(&self, trial: &Planned) {
        run!(
            self,
            "SELECT agent_memory._plan_trial(i, $3, $4) FROM agent_memory.incident i WHERE tenant_id = $1 AND id = $2",
            UUIDS: &uuids(&trial.context)[..],
            UUIDS: trial.left_out.as_deref().map(uuids).as_deref(),
        );
    }

    pub fn conclude(&self, conclusion: &Conclusion) {
        run!(
            self,
            "UPDATE agent_memory.incident SET harm_left = $3 WHERE tenant_id = $1 AND id = $2",
            FLOAT: conclusion.harm_left,
        );
        run!(self, "DELETE FROM agent_memory.incident_finding WHERE tenant_id = $1 AND incident_id = $2");
        self.add(&conclusion.findings);
    }

    fn add(&self, findings: &[Finding]) {
        let grounds = |finding: &Finding| (finding.reason, finding.convicted);
        for alike in findings.chunk_by(|one, other| grounds(one) == grounds(other)) {
            let memories: Vec<Uuid> = alike.iter().map(|finding| uuid(finding.memory)).collect();
            let (reason, convicted) = grounds(&alike[0]);
            run!(
                self,
                "INSERT INTO agent_memory.incident_finding (tenant_id, incident_id, memory, reason, convicted)
                 SELECT $1, $2, unnest($3), $4, $5",
                UUIDS: &memories[..],
                TEXT: reason.name(),
                BOOL: convicted,
            );
        }
    }
}

impl Store for Tables {
    fn search(&self, k: usize, left_out: &[Id]) -> Vec<Id> {
        let rows = run!(
            self,
            "SELECT agent_memory._search_again(i, $3, $4) AS found
             FROM agent_memory.incident i WHERE tenant_id = $1 AND id = $2",
            INT: k as i32,
            UUIDS: &uuids(left_out)[..],
        );
        ids(rows.only(), c"found")
    }

    fn groups(&self, memory: Id, culprits: &[Id]) -> Vec<Group> {
        // A `Slice` skips NULLs, so the nil id stands in for them.
        let rows = run!(
            self,
            "SELECT g.kind, g.broad, g.members, array_replace(g.samples, NULL, $5) AS samples
             FROM agent_memory.incident i, agent_memory._groups(i, $3, $4) g WHERE i.tenant_id = $1 AND i.id = $2",
            UUID: uuid(memory),
            UUIDS: &uuids(culprits)[..],
            UUID: uuid(NIL),
        );
        let mut groups = collect(&rows, |row| {
            let kind: String = row.get(c"kind");
            Group {
                tie: Tie::ALL.into_iter().find(|tie| tie.name() == kind).expect("a known kind of group"),
                broad: row.get(c"broad"),
                members: ids(row, c"members"),
                samples: ids(row, c"samples").into_iter().map(|id| (id != NIL).then_some(id)).collect(),
            }
        });
        groups.sort_by_key(|group| group.tie);
        groups
    }

    fn origin(&self, memory: Id) -> Origin {
        let rows = run!(
            self,
            "SELECT o.author, o.session, m.source <> 'user_message' AND o.source_ref IS NOT NULL AS fetched
             FROM agent_memory.memory_row m, agent_memory._origin(m) o WHERE m.tenant_id = $1 AND m.id = $3",
            UUID: uuid(memory),
        );
        let origin = |row: Row| Origin {
            author: row.optional(c"author"),
            session: row.optional(c"session"),
            fetched: row.get(c"fetched"),
        };
        rows.get(0).map(origin).unwrap_or_default()
    }

    fn trials(&self) -> Vec<Trial> {
        let rows = run!(
            self,
            "SELECT context, harms FROM agent_memory.incident_trial WHERE tenant_id = $1 AND incident_id = $2 ORDER BY id"
        );
        collect(&rows, |row| Trial {
            context: ids(row, c"context"),
            harms: row.get::<Slice<f64>>(c"harms").to_vec(),
        })
    }
}

const NIL: Id = Id(0);

fn id(uuid: Uuid) -> Id {
    Id(u128::from_be_bytes(uuid.0))
}

fn uuid(id: Id) -> Uuid {
    Uuid(id.0.to_be_bytes())
}

fn uuids(ids: &[Id]) -> Vec<Uuid> {
    ids.iter().copied().map(uuid).collect()
}

fn ids(row: Row, column: &CStr) -> Vec<Id> {
    row.get::<Slice<Uuid>>(column).iter().copied().map(id).collect()
}

fn collect<T>(rows: &Rows, read: impl Fn(Row) -> T) -> Vec<T> {
    rows.iter().map(read).collect()
}
