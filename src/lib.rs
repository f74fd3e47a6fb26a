//! Long-term memory for LLM agents, with its rules enforced inside PostgreSQL. `docs/internals.md` is the map.
//!
//! A module imports only those that come before it in this order: pg, ids, tenant, caller, index, write, read, audit, worker.
// A SQL function has as many arguments as its declaration.
#![allow(clippy::too_many_arguments)]

mod audit;
mod caller;
mod ids;
mod index;
mod pg;
mod read;
mod tenant;
mod worker;
mod write;

#[allow(unsafe_code)]
mod entry {
    pgrx::pg_module_magic!();

    #[pgrx::pg_guard]
    pub extern "C-unwind" fn _PG_init() {
        super::load();
    }
}

fn load() {
    pg::error::trace_only_bugs();
    if !pg::shared::request() {
        return;
    }
    pg::settings::define();
    pg::table::watch_names();
    pg::worker::register_launcher();
    read::record::spool::discard_on_standby();
    pg::hooks::install(pg::hooks::Hooks {
        before_commit: || {
            write::parents::before_commit();
            write::observe::store();
            write::known::before_commit();
            index::pending::flush(index::pending::Occasion::Commit);
            read::record::before_commit();
        },
        before_prepare: write::contention::before_prepare,
        after_transaction: |aborted| {
            caller::context::reset();
            write::observe::reset();
            write::known::reset();
            write::parents::reset();
            write::contention::reset();
            read::record::reset();
            index::pending::reset();
            index::chore::call_worker(aborted);
        },
        after_rollback_to: index::pending::roll_back,
    });
    agent_memory_search::flags::prepare();
    agent_memory_conversation::prepare();
}
