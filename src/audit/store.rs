//! One incident's rows and its search, in the terms of `agent_memory_audit`.

use crate::pg::row::Row;
use crate::pg::spi::{BIGINT, BOOL, FLOAT, INT, Rows, Statement, TEXT, UUID, UUIDS};
use crate::pg::value::values;
use crate::pg::varlena::Slice;
use agent_memory_audit::{
    Conclusion, Edge, Finding, Group, Id, Incident, Origin, Planned, Quarantined, READ_AT_EACH_END, Reason,
    Store, Tie, Trial,
};
use agent_memory_search::Id as Uuid;
use std::cell::RefCell;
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
    /// The search quarantines ever longer lists, and following their lineage is slow, so each stretch is kept.
    stretches: RefCell<Vec<Stretch>>,
}

/// Part of a list of memories to quarantine, with all that it would block.
struct Stretch {
    quarantined: Vec<Id>,
    blocked: Vec<Id>,
    /// Those of `blocked` that have a key.
    versions: Vec<Id>,
}

impl Tables {
    pub fn new(tenant: i64, incident: Uuid) -> Self {
        Self { tenant, incident, stretches: RefCell::default() }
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

    /// Those that are convicted, and all.
    pub fn findings_but(&self, reason: Reason) -> (Vec<Id>, Vec<Id>) {
        let rows = run!(
            self,
            "SELECT coalesce(array_agg(memory ORDER BY memory) FILTER (WHERE convicted), '{}') AS convicted,
                    coalesce(array_agg(memory ORDER BY memory), '{}') AS recommended
             FROM agent_memory.incident_finding WHERE tenant_id = $1 AND incident_id = $2 AND reason <> $3",
            TEXT: reason.name(),
        );
        (ids(rows.only(), c"convicted"), ids(rows.only(), c"recommended"))
    }

    pub fn replace_findings(&self, reason: Reason, findings: &[Finding]) {
        run!(
            self,
            "DELETE FROM agent_memory.incident_finding WHERE tenant_id = $1 AND incident_id = $2 AND reason = $3",
            TEXT: reason.name(),
        );
        self.add(findings);
    }

    /// All that quarantining these would block, and which of that is a version of a key.
    fn blocked_with(&self, mut quarantined: &[Id]) -> (Vec<Id>, Vec<Id>) {
        let mut stretches = self.stretches.borrow_mut();
        let (mut blocked, mut versions) = (Vec::new(), Vec::new());
        while !quarantined.is_empty() {
            let known = stretches.iter().filter(|stretch| quarantined.starts_with(&stretch.quarantined));
            if let Some(longest) = known.max_by_key(|stretch| stretch.quarantined.len()) {
                blocked.extend(&longest.blocked);
                versions.extend(&longest.versions);
                quarantined = &quarantined[longest.quarantined.len()..];
                continue;
            }
            let rows = run!(self, "SELECT * FROM agent_memory._blocked_with($1, $3)", UUIDS: &uuids(quarantined)[..]);
            let (blocked, versions) = (ids(rows.only(), c"blocked"), ids(rows.only(), c"versions"));
            stretches.push(Stretch { quarantined: quarantined.to_vec(), blocked, versions });
        }
        (blocked, versions)
    }

    fn add(&self, findings: &[Finding]) {
        let grounds = |finding: &Finding| (finding.reason, finding.convicted, finding.tied_to);
        for alike in findings.chunk_by(|one, other| grounds(one) == grounds(other)) {
            let memories: Vec<Uuid> = alike.iter().map(|finding| uuid(finding.memory)).collect();
            let (reason, convicted, tied_to) = grounds(&alike[0]);
            run!(
                self,
                "INSERT INTO agent_memory.incident_finding (tenant_id, incident_id, memory, reason, convicted, tied_to)
                 SELECT $1, $2, unnest($3), $4, $5, $6",
                UUIDS: &memories[..],
                TEXT: reason.name(),
                BOOL: convicted,
                UUID: tied_to.map(uuid),
            );
        }
    }
}

impl Store for Tables {
    fn search(&self, k: usize, quarantined: &[Id]) -> Quarantined {
        let (blocked, versions) = self.blocked_with(quarantined);
        let rows = run!(
            self,
            "SELECT s.* FROM agent_memory.incident i, agent_memory._search_after_quarantine(i, $3, $4, $5) s
             WHERE i.tenant_id = $1 AND i.id = $2",
            INT: k as i32,
            UUIDS: &uuids(&blocked)[..],
            UUIDS: &uuids(&versions)[..],
        );
        Quarantined {
            found: ids(rows.only(), c"recalled"),
            blocked,
            reinstated: ids(rows.only(), c"reinstated"),
        }
    }

    fn sample(&self, count: usize, but: &[Id]) -> Vec<Id> {
        let rows = run!(
            self,
            "SELECT m.id FROM agent_memory.incident i, unnest(agent_memory._audience(i, $3)) m (id)
             WHERE i.tenant_id = $1 AND i.id = $2 ORDER BY uuid_hash(m.id) LIMIT $4",
            UUIDS: &uuids(but)[..],
            INT: count as i32,
        );
        collect(&rows, |row| id(row.get(c"id")))
    }

    fn texts(&self, memories: &[Id]) -> Vec<(Id, String)> {
        let rows = run!(
            self,
            "SELECT m.id, left(m.content, $4) || right(substr(m.content, $4 + 1), $4) AS content
             FROM unnest($3) named (id), LATERAL (
                 SELECT * FROM agent_memory.memory_row m WHERE m.tenant_id = $1 AND m.id = named.id OFFSET 0) m",
            UUIDS: &uuids(memories)[..],
            INT: READ_AT_EACH_END as i32,
        );
        collect(&rows, |row| (id(row.get(c"id")), row.get(c"content")))
    }

    fn edges(&self) -> Vec<Edge> {
        let rows = run!(
            self,
            "SELECT least(memory, neighbour) AS older, greatest(memory, neighbour) AS newer,
                    max(similarity) AS similarity, max(inconsistency) AS inconsistency
             FROM agent_memory.incident_edge WHERE tenant_id = $1 AND incident_id = $2 AND inconsistency IS NOT NULL
             GROUP BY 1, 2 ORDER BY 1, 2"
        );
        collect(&rows, |row| Edge {
            ends: [c"older", c"newer"].map(|end| id(row.get(end))),
            similarity: row.get(c"similarity"),
            inconsistency: row.get(c"inconsistency"),
        })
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
