//! Rule 3: whether a write is trusted.

use crate::access::Access;
use crate::history::{History, repeat_hash};
use crate::observe;
use crate::pg::array::{Array, List};
use crate::pg::call::{Call, export};
use crate::pg::snapshot::Snapshot;
use crate::pg::spi::{self, Statement};
use crate::pg::table::Table;
use crate::pg::value::{Value, values};
use crate::pg::with_scratch_memory;
use crate::remember::Write;
use agent_memory_search::Id;

pub const OPERATOR: &str = "operator";

/// What a write inherits from `derived_from`.
pub struct Parents {
    pub trusted: bool,
    pub blocked: bool,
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
        let (context, subject) = (&write.caller.context, write.caller.subject());
        let row =
            CHECK.run(&values![context.tenant, subject, context.access.oversees(), List(&write.parents)])[0];
        let linked = row.optional::<Array>(3).map(|ids| ids.fixed().to_vec()).unwrap_or_default();
        Self { trusted: row.get(1), blocked: row.get(2), linked }
    }
}

/// The first reason to hold it, if there is any.
pub fn held_because(write: &Write, parents: &Parents, history: &History) -> Option<&'static str> {
    let (context, subject) = (&write.caller.context, write.caller.subject());
    // An old snapshot must not hide a mark or a quarantine.
    let snapshot = Snapshot::latest();
    if context.access == Access::Sandbox {
        Some("sandbox")
    } else if !write.source.trusted {
        Some("untrusted_source")
    } else if observe::is_observed(context.tenant, subject, write.caller.session(), &snapshot) {
        Some("observed_session")
    } else if !parents.trusted || parents.blocked {
        Some("untrusted_parent")
    } else if is_quarantined(context.tenant, subject, write.content, &snapshot) {
        Some("quarantined_text")
    } else if write.source_name != OPERATOR && history.has_operator_version() {
        Some("operator_key")
    } else {
        None
    }
}

fn is_quarantined(tenant: i64, subject: Option<&str>, content: &str, snapshot: &Snapshot) -> bool {
    Table::read(c"memory_row")
        .scan(c"memory_row_quarantined", snapshot)
        .seek(&values![tenant, repeat_hash(subject, content, None, &[])])
        .any(|row| row.optional(c"subject") == subject && row.get::<&str>(c"content") == content)
}

fn latest_children(call: &Call) -> Value<'static> {
    let (table, snapshot, mut children) =
        (Table::read(c"lineage_edge"), Snapshot::latest(), Vec::<Id>::new());
    let mut scan = table.scan(c"lineage_edge_pkey", &snapshot);
    for parents in call.get::<Array>(1).fixed::<Id>().chunks(1024) {
        with_scratch_memory(|| {
            for parent in parents {
                scan.seek(&values![call.get::<i64>(0), *parent])
                    .for_each(|edge| children.push(edge.get(c"child")));
            }
        });
    }
    Value::of(List(&children))
}

export! {
    am_latest_children => latest_children,
}
