//! Notes for upkeep. They are rows, so they commit with the change that made them and survive a crash.

use super::Audience;
use super::delete::CHORES;
use crate::ids;
use crate::pg::insert::Insert;
use crate::pg::scan::Compare;
use crate::pg::snapshot::Snapshot;
use crate::pg::spi;
use crate::pg::table::Table;
use crate::pg::value::{Tid, values};
use crate::pg::varlena::Slice;
use crate::pg::{shared, system};
use agent_memory_search::Id;
use foldhash::HashSet;
use std::cell::Cell;

thread_local!(static WANTS_WORKER: Cell<bool> = const { Cell::new(false) });

/// The audience's entries for `ids` are out of date, and its segments may want merging.
pub fn leave(audience: &Audience, ids: &[Id], purge: bool) {
    static INSERT: Insert = Insert::new(
        c"index_chore",
        "INSERT INTO agent_memory.index_chore (tenant_id, subject, trusted, id, purge, ids) VALUES ($1, $2, $3, $4, $5, $6)",
        &[spi::BIGINT, spi::TEXT, spi::BOOL, spi::UUID, spi::BOOL, spi::UUIDS],
    );
    let (_scope, [tenant, subject, trusted]) = (audience.enter(), audience.key());
    INSERT.run(&values![tenant, subject, trusted, ids::next(), purge, ids]);
    WANTS_WORKER.set(true);
}

/// For the end of a transaction, which may have left chores.
pub fn call_worker(aborted: bool) {
    if WANTS_WORKER.take() && !aborted {
        shared::call_worker(system::database());
    }
}

/// The audiences that have chores, in one tenant or in all.
pub fn waiting(tenant: Option<i64>, snapshot: &Snapshot) -> Vec<Audience> {
    let (table, mut audiences) = (Table::read(c"index_chore"), Vec::new());
    let tenant = tenant.map(|id| (1, Compare::Equal, id.into()));
    table.scan(c"index_chore_pkey", snapshot).seek_where(&[], tenant.as_slice()).for_each(|row| {
        let audience = Audience::of(row);
        if audiences.last() != Some(&audience) {
            audiences.push(audience);
        }
    });
    audiences
}

/// All of one audience's chores.
#[derive(Default)]
pub struct Chores {
    rows: Vec<Tid>,
    pub stale: HashSet<Id>,
    pub erased: HashSet<Id>,
}

impl Chores {
    pub fn read(audience: &Audience, snapshot: &Snapshot) -> Self {
        let mut chores = Self::default();
        Table::read(c"index_chore").scan(c"index_chore_pkey", snapshot).seek(&audience.key()).for_each(
            |row| {
                let ids: Slice<Id> = row.get(c"ids");
                chores.rows.push(row.tid());
                chores.stale.extend(ids.iter());
                if row.get(c"purge") {
                    chores.erased.extend(ids.iter());
                }
            },
        );
        chores
    }

    /// Deletes them. False if another transaction is doing one.
    pub fn claim(&self, audience: &Audience, snapshot: &Snapshot) -> bool {
        let _scope = audience.enter();
        CHORES.claim(&self.rows, snapshot)
    }
}
