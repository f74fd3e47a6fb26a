//! Long-term memory for LLM agents, with its rules enforced inside PostgreSQL. `docs/internals.md` is the map.

mod access;
mod context;
mod gate;
mod history;
mod ids;
mod index;
mod input;
mod list;
mod log;
mod observe;
mod pg;
mod prompt;
mod recall;
mod remember;
mod scope;
mod source;
mod spool;
mod tenant;
mod trust;
mod worker;

#[allow(unsafe_code)]
mod entry {
    pgrx::pg_module_magic!();

    #[pgrx::pg_guard]
    pub extern "C-unwind" fn _PG_init() {
        super::load();
    }
}

/// Loading without preloading must succeed, because pg_upgrade does it. Each function then says what to add.
fn load() {
    pg::trace_only_bugs();
    if !pg::shared::request() {
        return;
    }
    pg::settings::define();
    pg::worker::register_launcher();
    pg::hooks::install(pg::hooks::Hooks {
        before_commit: || {
            observe::store();
            index::pending::flush(true);
            spool::before_commit();
        },
        after_transaction: |aborted| {
            context::reset();
            scope::reset();
            observe::reset();
            spool::reset();
            index::pending::reset(aborted);
        },
        after_rollback_to: index::pending::roll_back,
        enter_function: scope::save,
        leave_function: scope::restore,
    });
    agent_memory_search::flags::prepare();
}

pg::call::export! {
    am_require_preload => |_| (),
}
