//! Rule 7: what a write inherits from `derived_from`.

use super::request::Write;
use crate::pg::call::{Call, Returned};
use crate::pg::snapshot::Snapshot;
use crate::pg::spi::{self, Statement};
use crate::pg::table::Table;
use crate::pg::value::values;
use crate::pg::varlena::Slice;
use agent_memory_search::Id;
use pgrx::pg_extern;

pub struct Parents {
    pub trusted: bool,
    pub blocked: bool,
    /// Those that get an edge in the lineage.
    pub linked: Vec<Id>,
}

impl Parents {
    /// Locks them, so that a quarantine either comes first or finds the child.
    pub fn check(write: &Write) -> Self {
        static CHECK: Statement = Statement::new(
            "SELECT trusted, blocked, linked FROM agent_memory._check_parents($1, $2, $3, $4)",
            &[spi::BIGINT, spi::TEXT, spi::BOOL, spi::UUIDS],
        );
        if write.parents.is_empty() {
            return Self { trusted: true, blocked: false, linked: Vec::new() };
        }
        let any_subject = write.caller.context.access.oversees();
        let rows = CHECK.run(&values![write.tenant.id, write.subject(), any_subject, &write.parents[..]]);
        let row = rows.only();
        Self {
            trusted: row.get(c"trusted"),
            blocked: row.get(c"blocked"),
            linked: row.get::<Slice<Id>>(c"linked").to_vec(),
        }
    }
}

#[pg_extern(sql = false)]
fn latest_children<'a>(call: Call<'a>, tenant: i64, parents: Slice<'a, Id>) -> Option<Returned<'a>> {
    let (table, snapshot, mut children) =
        (Table::read(c"lineage_edge"), Snapshot::latest(), Vec::<Id>::new());
    let mut scan = table.scan(c"lineage_edge_pkey", &snapshot);
    for parent in parents.iter() {
        scan.seek(&values![tenant, *parent]).for_each(|edge| children.push(edge.get(c"child")));
    }
    call.value(children[..].into())
}
