//! Asking a table's row security policies about rows that were read directly.

use super::compiled::{Compiled, Lent, slot_for};
use super::row::Row;
use super::snapshot::Snapshot;
use super::spi::{Statement, TIDS};
use super::table::Table;
use super::value::values;
use pgrx::pg_sys::{self, NodeTag};
use std::ffi::CStr;
use std::ptr::null_mut;

pub struct Policies {
    table: &'static CStr,
    by_address: Statement,
    compiled: Compiled<Filter>,
}

/// What the planner has left for a scan by address to check.
#[derive(Clone, Copy)]
struct Filter {
    condition: *mut pg_sys::ExprState,
    slot: *mut pg_sys::TupleTableSlot,
    table: pg_sys::Oid,
}

impl Policies {
    /// `by_address` selects from the table `WHERE ctid = ANY ($1)`.
    pub const fn new(table: &'static CStr, by_address: &'static str) -> Self {
        Self { table, by_address: Statement::new(by_address, &[TIDS]), compiled: Compiled::new() }
    }

    /// For rows that were read in this snapshot.
    pub fn judge<'a>(&'a self, snapshot: &'a Snapshot) -> Judge<'a> {
        let filter = self.compiled.lend(&self.by_address, |plan, _| {
            let table = Table::read(self.table);
            // SAFETY: the table is open, and a scan's conditions read nothing but its rows.
            (plan.type_ == NodeTag::T_TidScan).then(|| unsafe {
                Filter {
                    condition: pg_sys::ExecInitQual(plan.qual, null_mut()),
                    slot: slot_for(table.0, &raw const pg_sys::TTSOpsHeapTuple),
                    table: (*table.0).rd_id,
                }
            })
        });
        Judge { by_address: &self.by_address, snapshot, filter }
    }
}

pub struct Judge<'a> {
    by_address: &'a Statement,
    snapshot: &'a Snapshot,
    /// `None` if an administrator has added a policy that needs the executor, such as one with a subquery.
    filter: Option<Lent<'a, Filter>>,
}

impl Judge<'_> {
    /// Whether a SELECT would show this row of the table.
    pub fn shows(&mut self, row: Row) -> bool {
        let Some(filter) = &mut self.filter else {
            return self.by_address.read(self.snapshot, &values![&[row.tid()][..]]).count > 0;
        };
        filter.run(|Filter { condition, slot, table }, _, context| {
            let mut tuple = row.tuple();
            assert_eq!(tuple.t_tableOid, table);
            // SAFETY: the row is the table's, and the slot gives it up again.
            unsafe {
                (*context).ecxt_scantuple = pg_sys::ExecStoreHeapTuple(&mut tuple, slot, false);
                let passes = pg_sys::ExecQual(condition, context);
                pg_sys::ExecClearTuple(slot);
                passes
            }
        })
    }
}
