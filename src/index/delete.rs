//! Deleting the index's rows by address.

use crate::pg::snapshot::Snapshot;
use crate::pg::spi::{self, Statement};
use crate::pg::table::Table;
use crate::pg::value::{Tid, Value, values};
use std::ffi::CStr;

pub struct IndexTable {
    name: &'static CStr,
    primary_key: &'static CStr,
    claim: Statement,
}

macro_rules! index_table {
    ($name:literal, $table:literal, $primary_key:literal) => {
        IndexTable {
            name: $table,
            primary_key: $primary_key,
            claim: Statement::new(
                concat!(
                    "DELETE FROM agent_memory.",
                    $name,
                    " WHERE ctid = ANY (ARRAY(SELECT ctid FROM agent_memory.",
                    $name,
                    " WHERE ctid = ANY ($1) FOR UPDATE SKIP LOCKED))"
                ),
                &[spi::TIDS],
            ),
        }
    };
}

pub static SEGMENTS: IndexTable = index_table!("index_segment", c"index_segment", c"index_segment_pkey");
pub static BLOCKS: IndexTable = index_table!("index_block", c"index_block", c"index_block_pkey");
pub static CHORES: IndexTable = index_table!("index_chore", c"index_chore", c"index_chore_pkey");

impl IndexTable {
    /// Deletes rows that were read in `snapshot`, without waiting. False if another transaction has any of them.
    pub fn claim(&self, rows: &[Tid], snapshot: &Snapshot) -> bool {
        rows.is_empty() || self.claim.run_in(snapshot, &values![rows]).count == rows.len()
    }

    /// Deletes the rows whose key starts with `prefix`, which nobody else may be changing.
    pub fn delete_all(&self, prefix: &[Value], snapshot: &Snapshot) {
        let mut rows = Vec::new();
        Table::read(self.name)
            .scan(self.primary_key, snapshot)
            .seek(prefix)
            .for_each(|row| rows.push(row.tid()));
        assert!(self.claim(&rows, snapshot), "another transaction is changing {:?}", self.name);
    }
}
