//! A tenant's settings.

pub mod source;

use crate::pg::error::invalid;
use crate::pg::lock::{Class, Lock};
use crate::pg::row::Row;
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::value::values;
use crate::pg::version::require_same_version;
use crate::pg::{Code, fail};
use agent_memory_search::Id;
use pgrx::pg_extern;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The id under which grants and sources for every tenant are kept.
pub const ALL_TENANTS: i64 = 0;

pub struct Tenant {
    pub id: i64,
    pub dimensions: Option<i32>,
    pub language: Option<String>,
    pub tool_names: Vec<String>,
    pub max_trusted: i64,
    pub max_held: i64,
    /// The name of its embedding model.
    model: Option<String>,
    pub max_turn_chars: i32,
    /// For the hashes of its messages.
    pub salt: Id,
    /// The running transaction made or changed it, so nobody else may know of it yet.
    pub is_uncommitted: bool,
}

/// Every call reads this table first, so here is where a library that does not fit the SQL is noticed.
fn table() -> Table {
    static CHECKED: AtomicU32 = AtomicU32::new(0);
    let table = Table::read(c"tenant");
    if CHECKED.load(Relaxed) != table.file() {
        require_same_version();
        CHECKED.store(table.file(), Relaxed);
    }
    table
}

pub fn id_of(name: &str, snapshot: &Snapshot) -> Option<i64> {
    table().scan(c"tenant_name_key", snapshot).seek(&values![name]).next().map(|row| row.get(c"id"))
}

pub fn all(snapshot: &Snapshot) -> Vec<i64> {
    let mut ids = Vec::new();
    table().scan(c"tenant_pkey", snapshot).seek(&[]).for_each(|row| ids.push(row.get(c"id")));
    ids
}

/// Writers share this lock. Whoever drops or reshapes the tenant has it alone.
pub fn lock(id: i64, exclusive: bool) {
    Lock::new(Class::Writes, id, exclusive).acquire();
}

impl Tenant {
    pub fn find(id: i64, snapshot: &Snapshot) -> Option<Self> {
        table()
            .scan(c"tenant_pkey", snapshot)
            .seek(&values![id])
            .next()
            .map(|row| row.taken_apart(Self::from_row))
    }

    pub fn get(id: i64, snapshot: &Snapshot) -> Self {
        let gone = || {
            fail(
                Code::ERRCODE_UNDEFINED_OBJECT,
                "the tenant has been dropped",
                "An admin can create it again.",
            )
        };
        Self::find(id, snapshot).unwrap_or_else(gone)
    }

    /// Another model's vectors of the same length would silently find nothing.
    pub fn require_model(&self, named: Option<&str>) {
        if let Some((own, named)) = self.model.as_deref().zip(named).filter(|(own, named)| own != named) {
            invalid(
                format!("the tenant's embedding model is \"{own}\", not \"{named}\""),
                "Use that model, or have an admin change it with alter_tenant(name, model => ..., drop_embeddings => true).",
            );
        }
    }

    fn from_row(row: Row) -> Self {
        Self {
            id: row.get(c"id"),
            dimensions: row.optional(c"dimensions"),
            language: row.optional(c"language"),
            tool_names: row.get(c"tool_names"),
            max_trusted: row.get(c"max_trusted"),
            max_held: row.get(c"max_held"),
            model: row.optional(c"model"),
            max_turn_chars: row.get(c"max_turn_chars"),
            salt: row.get(c"salt"),
            is_uncommitted: row.is_own(),
        }
    }
}

#[pg_extern(sql = false)]
fn require_model(tenant: i64, model: Option<&str>) {
    Tenant::get(tenant, &Snapshot::latest()).require_model(model);
}
