//! The executor's state for a statement, kept from one transaction to the next.
//!
//! The executor compiles a statement's policies, generated columns and index conditions each time that it starts, which
//! costs several times more than running them on a few rows. So the simplest plans are compiled once, and again whenever
//! PostgreSQL replaces the plan. That covers any change to the table, its policies, indexes or triggers, or the role.

use super::spi::Statement;
use super::unless_failing;
use pgrx::PgMemoryContexts;
use pgrx::pg_sys::{self, EState, ExprContext, List, NodeTag, Plan};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// It lies in the memory of its own `executor`.
struct State<T> {
    /// Of the plan.
    generation: i32,
    executor: *mut EState,
    parts: Option<T>,
}

/// Empty while its state is lent, so a call within a call compiles its own.
pub(super) struct Compiled<T>(AtomicPtr<State<T>>);

impl<T: Copy> Compiled<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    /// Locks the statement's table as running it would. `compile` gets a copy of a plan that has no subqueries, and
    /// what it allocates is kept. `None` if it declines, and the statement must be run.
    pub fn lend(
        &self,
        statement: &Statement,
        compile: impl FnOnce(&Plan, *mut EState) -> Option<T>,
    ) -> Option<Lent<'_, T>> {
        // SAFETY: the plan is held while it is read. A state that is lent belongs to the transaction, so an abort frees it.
        unsafe {
            let state = statement.with_plan(|plan| {
                let kept = self.0.swap(null_mut(), Relaxed);
                if kept.as_ref().is_some_and(|kept| kept.generation == plan.generation) {
                    pg_sys::MemoryContextSetParent(
                        (*(*kept).executor).es_query_cxt,
                        pg_sys::CurTransactionContext,
                    );
                    return kept;
                }
                free(kept);
                let executor =
                    PgMemoryContexts::CurTransactionContext.switch_to(|_| pg_sys::CreateExecutorState());
                PgMemoryContexts::For((*executor).es_query_cxt).switch_to(|memory| {
                    let planned =
                        only::<pg_sys::PlannedStmt>(plan.stmt_list).filter(|one| one.subplans.is_null());
                    let tree = planned
                        .and_then(|one| pg_sys::copyObjectImpl(one.planTree.cast()).cast::<Plan>().as_ref());
                    let parts = tree.and_then(|tree| compile(tree, executor));
                    let state = memory.palloc_struct::<State<T>>();
                    state.write(State { generation: plan.generation, executor, parts });
                    state
                })
            });
            Some(Lent { home: self, state }).filter(|lent| (*lent.state).parts.is_some())
        }
    }
}

pub(super) struct Lent<'a, T> {
    home: &'a Compiled<T>,
    state: *mut State<T>,
}

impl<T: Copy> Lent<'_, T> {
    /// `work` gets the parts, and a context for expressions that is emptied afterwards.
    pub fn run<R>(&mut self, work: impl FnOnce(T, *mut EState, *mut ExprContext) -> R) -> R {
        // SAFETY: the state is ours until the drop.
        unsafe {
            let State { executor, parts, .. } = *self.state;
            let context = expression_context(executor);
            let result = work(parts.expect("a state that is lent"), executor, context);
            pg_sys::MemoryContextReset((*context).ecxt_per_tuple_memory);
            result
        }
    }
}

impl<T> Drop for Lent<'_, T> {
    fn drop(&mut self) {
        // SAFETY: the state is ours, and no longer used.
        unless_failing(|| unsafe {
            pg_sys::MemoryContextSetParent((*(*self.state).executor).es_query_cxt, pg_sys::TopMemoryContext);
            free(self.home.0.swap(self.state, Relaxed));
        });
    }
}

/// # Safety
/// Nothing else has the state, which may be null.
unsafe fn free<T>(state: *mut State<T>) {
    // SAFETY: by the caller. A state holds nothing but memory.
    unsafe {
        state.as_ref().map(|state| state.executor).into_iter().for_each(|one| pg_sys::FreeExecutorState(one))
    }
}

/// The one that the executor's own functions use.
///
/// # Safety
/// The executor's state is live.
pub(super) unsafe fn expression_context(executor: *mut EState) -> *mut ExprContext {
    // SAFETY: by the caller.
    unsafe {
        let made = (*executor).es_per_tuple_exprcontext;
        if made.is_null() { pg_sys::MakePerTupleExprContext(executor) } else { made }
    }
}

/// A slot for a table's rows. It has its own copy of their descriptor, and so pins nothing.
///
/// # Safety
/// The table is open.
pub(super) unsafe fn slot_for(
    table: pg_sys::Relation,
    kind: *const pg_sys::TupleTableSlotOps,
) -> *mut pg_sys::TupleTableSlot {
    // SAFETY: by the caller.
    unsafe { pg_sys::MakeSingleTupleTableSlot(pg_sys::CreateTupleDescCopyConstr((*table).rd_att), kind) }
}

/// # Safety
/// The list, which may be null, holds pointers to `T` that live for `'a`.
pub(super) unsafe fn items<'a, T: 'a>(list: *mut List) -> impl ExactSizeIterator<Item = &'a mut T> {
    // SAFETY: by the caller.
    unsafe {
        let count = list.as_ref().map_or(0, |list| list.length as usize);
        (0..count).map(move |at| &mut *(*(*list).elements.add(at)).ptr_value.cast())
    }
}

/// # Safety
/// As for `items`.
pub(super) unsafe fn only<'a, T>(list: *mut List) -> Option<&'a mut T> {
    // SAFETY: by the caller.
    Some(unsafe { items(list) }).filter(|all| all.len() == 1)?.next()
}

/// # Safety
/// `T` is the type of the nodes that have this tag.
pub(super) unsafe fn node<T>(plan: &Plan, tag: NodeTag) -> Option<&T> {
    // SAFETY: by the caller.
    (plan.type_ == tag).then(|| unsafe { &*(&raw const *plan).cast() })
}
