//! The extension's settings. Only the configuration file changes them.

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum, pg_sys};

#[derive(Clone, Copy, PartialEq, PostgresGucEnum)]
pub enum StandbyRecallLog {
    #[name = c"refuse"]
    Refuse,
    #[name = c"server_log"]
    ServerLog,
}

/// In seconds.
pub static REAP_INTERVAL: GucSetting<i32> = GucSetting::<i32>::new(60);
/// In milliseconds. SQL reads it by its name.
static AGENT_GRACE: GucSetting<i32> = GucSetting::<i32>::new(2000);
pub static STANDBY_RECALL_LOG: GucSetting<StandbyRecallLog> =
    GucSetting::<StandbyRecallLog>::new(StandbyRecallLog::Refuse);

pub fn define() {
    GucRegistry::define_int_guc(
        c"agent_memory.reap_interval",
        c"Time between runs of the reaper in each database.",
        c"Expired memories are unreadable at once; the reaper deletes them.",
        &REAP_INTERVAL,
        1,
        86_400,
        GucContext::Sighup,
        GucFlags::UNIT_S,
    );
    GucRegistry::define_int_guc(
        c"agent_memory.agent_grace",
        c"How long a quarantine or an erasure waits for an agent's transaction before it ends that session.",
        c"Zero waits for ever.",
        &AGENT_GRACE,
        0,
        i32::MAX,
        GucContext::Sighup,
        GucFlags::UNIT_MS,
    );
    GucRegistry::define_enum_guc(
        c"agent_memory.standby_recall_log",
        c"What a standby does with recall and list, whose record it cannot store.",
        c"refuse raises an error; server_log writes each record to the server log.",
        &STANDBY_RECALL_LOG,
        GucContext::Sighup,
        GucFlags::default(),
    );
    // SAFETY: called while the library loads, after its settings are defined.
    unsafe { pg_sys::MarkGUCPrefixReserved(c"agent_memory".as_ptr()) }
}

/// Writes a line to the server log alone, whatever the log level, and without the statement, which holds the query.
pub fn log_record(line: &str) {
    let line = std::ffi::CString::new(line).expect("JSON without a zero byte");
    unsafe extern "C-unwind" {
        fn errstart(level: i32, domain: *const std::ffi::c_char) -> bool;
        fn errmsg_internal(format: *const std::ffi::c_char, ...) -> i32;
        fn errhidestmt(hide: bool) -> i32;
        fn errhidecontext(hide: bool) -> i32;
        fn errfinish(file: *const std::ffi::c_char, line: i32, function: *const std::ffi::c_char);
    }
    // SAFETY: the expansion of ereport, behind the guard that catches an error on its way out.
    unsafe {
        let level = (&raw mut pg_sys::log_min_messages).replace(pg_sys::LOG as i32);
        let started = errstart(pg_sys::LOG_SERVER_ONLY as i32, std::ptr::null());
        pg_sys::log_min_messages = level;
        pg_sys::ffi::pg_guard_ffi_boundary(|| {
            if started {
                errmsg_internal(c"%s".as_ptr(), line.as_ptr());
                errhidestmt(true);
                errhidecontext(true);
                errfinish(c"agent_memory".as_ptr(), 0, c"recall".as_ptr());
            }
        });
    }
}
