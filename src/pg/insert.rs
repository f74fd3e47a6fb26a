//! `INSERT ... VALUES` of one row, by the executor's own routines but without starting it each time.
//!
//! Defaults, generated columns, constraints, indexes and policies all apply. A table that has triggers or rules, as while
//! pg_repack copies it, gets the statement itself.

use super::arena::scratch;
use super::compiled::{Compiled, expression_context, items, node, only, slot_for};
use super::row::{Columns, Row};
use super::rows::Rows;
use super::spi::Statement;
use super::table::Table;
use super::value::Value;
use pgrx::PgBox;
use pgrx::pg_sys::{self, EState, NodeTag, Oid, Plan, ResultRelInfo, WithCheckOption};
use std::ffi::CStr;
use std::ptr::null_mut;

pub struct Insert {
    table: &'static CStr,
    statement: Statement,
    compiled: Compiled<Parts>,
}

#[derive(Clone, Copy)]
struct Parts {
    /// Makes the row from the parameters.
    projection: *mut pg_sys::ProjectionInfo,
    /// Its relations are open only during an insert.
    target: *mut ResultRelInfo,
    indexes: *mut Oid,
    is_returning: bool,
}

impl Insert {
    /// The statement may end in `RETURNING *`.
    pub const fn new(table: &'static CStr, sql: &'static str, parameters: &'static [Oid]) -> Self {
        Self { table, statement: Statement::new(sql, parameters), compiled: Compiled::new() }
    }

    pub fn run(&self, arguments: &[Value]) -> Rows {
        let table = Table::read_to_write(self.table);
        let compile = |plan: &Plan, executor| self.compile(plan, executor, &table);
        let Some(mut lent) = self.compiled.lend(&self.statement, compile) else {
            return self.statement.run(arguments);
        };
        super::system::require_writable(c"INSERT");
        // SAFETY: the parts were made for this table as it is now, and there is an argument of each parameter's type.
        scratch(|| unsafe {
            lent.run(|parts, executor, context| {
                let parameters = (*(*context).ecxt_param_list_info).params.as_mut_ptr();
                for (at, (datum, ptype)) in self.statement.datums(arguments).enumerate() {
                    let (value, isnull) = (datum.unwrap_or(pg_sys::Datum::null()), datum.is_none());
                    parameters.add(at).write(pg_sys::ParamExternData { value, isnull, pflags: 0, ptype });
                }
                let slot = pg_sys::ExecProject(parts.projection);
                parts.open(&table);
                pg_sys::ExecSimpleRelationInsert(parts.target, executor, slot);
                // The policies read generated columns, which are known only now. Their error undoes the insert.
                pg_sys::ExecWithCheckOptions(
                    pg_sys::WCOKind::WCO_RLS_INSERT_CHECK,
                    parts.target,
                    slot,
                    executor,
                );
                pg_sys::ExecCloseIndices(parts.target);
                pg_sys::CommandCounterIncrement();
                let mut rows = Rows::changed(1);
                if parts.is_returning {
                    let columns = Columns::new((*table.0).rd_att);
                    rows = Rows::copy_of(Row::new(*pg_sys::ExecCopySlotHeapTuple(slot), columns));
                }
                pg_sys::ExecClearTuple(slot);
                rows
            })
        })
    }

    fn compile(&self, plan: &Plan, executor: *mut EState, table: &Table) -> Option<Parts> {
        // SAFETY: what ExecInitModifyTable does for such a plan. All of it is in the executor's memory.
        unsafe {
            let insert = node::<pg_sys::ModifyTable>(plan, NodeTag::T_ModifyTable)?;
            let values = node::<pg_sys::Result>(plan.lefttree.as_ref()?, NodeTag::T_Result)?;
            // A rule that redirects the row gives a plan for another table.
            if !(*table.0).trigdesc.is_null() || !(*table.0).rd_rules.is_null() {
                return None;
            }
            assert_eq!(insert.onConflictAction, pg_sys::OnConflictAction::ONCONFLICT_NONE);
            (*executor).es_param_list_info = pg_sys::makeParamList(self.statement.parameter_count() as i32);
            let (slot, context) =
                (slot_for(table.0, &raw const pg_sys::TTSOpsVirtual), expression_context(executor));
            let projection = pg_sys::ExecBuildProjectionInfo(
                values.plan.targetlist,
                context,
                slot,
                null_mut(),
                null_mut(),
            );

            let target = PgBox::<ResultRelInfo>::alloc0().into_pg();
            pg_sys::InitResultRelInfo(target, table.0, 0, null_mut(), 0);
            let checks = only::<pg_sys::List>(insert.withCheckOptionLists);
            (*target).ri_WithCheckOptions = checks.map_or(null_mut(), |list| &raw mut *list);
            for check in items::<WithCheckOption>((*target).ri_WithCheckOptions) {
                let condition = pg_sys::ExecInitQual(check.qual.cast(), null_mut());
                (*target).ri_WithCheckOptionExprs =
                    pg_sys::lappend((*target).ri_WithCheckOptionExprs, condition.cast());
            }
            pg_sys::ExecOpenIndices(target, false);
            let count = (*target).ri_NumIndices as usize;
            let indexes = pg_sys::palloc(count * size_of::<Oid>()).cast::<Oid>();
            (0..count)
                .for_each(|at| indexes.add(at).write((**(*target).ri_IndexRelationDescs.add(at)).rd_id));
            pg_sys::ExecCloseIndices(target);
            Some(Parts { projection, target, indexes, is_returning: !insert.returningLists.is_null() })
        }
    }
}

impl Parts {
    /// Renews all that points into the relation cache, or that can change while the plan stays.
    ///
    /// # Safety
    /// They were made for this table.
    unsafe fn open(self, table: &Table) {
        // SAFETY: by the caller; the three arrays have an element for each index.
        unsafe {
            let target = &mut *self.target;
            target.ri_RelationDesc = table.0;
            for at in 0..target.ri_NumIndices as usize {
                let index = pg_sys::index_open(*self.indexes.add(at), pg_sys::RowExclusiveLock as _);
                *target.ri_IndexRelationDescs.add(at) = index;
                let info = &mut **target.ri_IndexRelationInfo.add(at);
                info.ii_ReadyForInserts = (*(*index).rd_index).indisready;
                (info.ii_AmCache, info.ii_Context) = (null_mut(), pg_sys::CurrentMemoryContext);
            }
        }
    }
}
