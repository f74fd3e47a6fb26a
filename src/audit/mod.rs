//! Runs the audit's search, which is the crate `agent_memory_audit`, on an incident. The caller has locked the
//! incident and opened the maintenance scope.

mod store;

use crate::pg::call;
use agent_memory_audit::Step;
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
            conclusion.status.name()
        }
    }
}
