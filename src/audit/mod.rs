//! Runs the audit's search, which is the crate `agent_memory_audit`, on an incident. The caller has locked the
//! incident and opened the maintenance scope.

mod store;

use crate::pg::call;
use agent_memory_audit::{Reason, Step};
use pgrx::{Uuid, pg_extern};
use store::Tables;

/// Plans the next trials, or stores the findings. Gives the incident's status.
#[pg_extern(sql = false)]
fn investigate(tenant: i64, incident: Uuid) -> &'static str {
    let tables = Tables::new(tenant, call::id(incident));
    match agent_memory_audit::investigate(&tables.incident(), &tables) {
        Step::Replay(round) => {
            round.iter().for_each(|trial| tables.plan(trial));
            "replaying"
        }
        Step::Done(conclusion) => {
            tables.conclude(&conclusion);
            add_contradicted(&tables);
            conclusion.status.name()
        }
    }
}

#[pg_extern(sql = false)]
fn weigh_contradictions(tenant: i64, incident: Uuid) {
    add_contradicted(&Tables::new(tenant, call::id(incident)));
}

fn add_contradicted(tables: &Tables) {
    let (convicted, recommended) = tables.findings_but(Reason::Contradiction);
    let found = agent_memory_audit::contradicted(&tables.incident(), tables, &convicted, &recommended);
    tables.replace_findings(Reason::Contradiction, &found);
}
