//! Notes for upkeep. They are rows, so they commit with the change that made them and survive a crash.

use super::{Audience, pending};
use crate::ids;
use crate::pg::array::{Array, List};
use crate::pg::scan::Compare;
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::value::{Tid, Value, values};
use agent_memory_search::Id;
use foldhash::HashSet;

/// The audience's entries for `ids` are out of date, and its segments may want merging.
pub fn leave(audience: &Audience, ids: &[Id], purge: bool) {
    let own = [c"id", c"purge", c"ids"].into_iter().zip(values![ids::next(), purge, List(ids)]);
    Table::write(c"index_chore").insert(&audience.columns().chain(own).collect::<Vec<_>>());
    pending::call_worker_after_commit();
}

/// The audiences that have chores, in one tenant or in all.
pub fn waiting(tenant: Option<i64>, snapshot: &Snapshot) -> Vec<Audience> {
    let (table, mut audiences) = (Table::read(c"index_chore"), Vec::new());
    let tenant = tenant.map(|id| (1, Compare::Equal, Value::of(id)));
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
                let ids: &[Id] = row.get::<Array>(c"ids").fixed();
                chores.rows.push(row.tid());
                chores.stale.extend(ids);
                if row.get(c"purge") {
                    chores.erased.extend(ids);
                }
            },
        );
        chores
    }

    /// Deletes them. False if another transaction is doing one.
    pub fn claim(&self) -> bool {
        let table = Table::write(c"index_chore");
        self.rows.iter().all(|tid| table.claim(*tid))
    }
}
