//! Background workers: starting them, and transactions inside them.

use super::row::{Columns, Row};
use pgrx::PgTryBuilder;
use pgrx::bgworkers::{BackgroundWorkerBuilder, BgWorkerStartTime};
use pgrx::pg_sys::panic::CaughtError;
use pgrx::pg_sys::{self, Datum, Oid};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::panic::AssertUnwindSafe;
use std::ptr::null_mut;
use std::time::Duration;

/// Exports a worker's main function, which is given its argument.
macro_rules! export_worker {
    ($symbol:ident => $function:expr) => {
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $symbol(argument: pgrx::pg_sys::Datum) {
            // SAFETY: PostgreSQL calls this, and the guard turns a panic into an error.
            unsafe { pgrx::pg_sys::panic::pgrx_extern_c_guard(|| $function(argument.value() as u64)) }
        }
    };
}
pub(crate) use export_worker;

fn builder(name: &str, function: &str) -> BackgroundWorkerBuilder {
    let worker =
        BackgroundWorkerBuilder::new(name).set_type(name).set_library("agent_memory").set_function(function);
    worker.enable_spi_access().set_start_time(BgWorkerStartTime::RecoveryFinished)
}

pub fn register_launcher() {
    // SAFETY: a variable of this process.
    if unsafe { !pg_sys::IsBinaryUpgrade } {
        builder("agent_memory launcher", "am_launcher").set_restart_time(Some(Duration::from_secs(2))).load();
    }
}

pub struct Worker(*mut pg_sys::BackgroundWorkerHandle);

impl Worker {
    /// `None` if `max_worker_processes` leaves no room. Called outside a transaction.
    pub fn start(argument: u64) -> Option<Self> {
        let mut handle = null_mut();
        // SAFETY: the call copies the description, and allocates the handle in the current, lasting context.
        unsafe {
            let worker = builder("agent_memory worker", "am_worker").set_notify_pid(pg_sys::MyProcPid);
            let mut worker: pg_sys::BackgroundWorker =
                (&worker.set_argument(Some(Datum::from(argument)))).into();
            pg_sys::RegisterDynamicBackgroundWorker(&mut worker, &mut handle).then(|| Self(handle))
        }
    }

    pub fn is_running(&self) -> bool {
        // SAFETY: the handle is valid until `drop`.
        unsafe { pg_sys::GetBackgroundWorkerPid(self.0, &mut 0) != pg_sys::BgwHandleStatus::BGWH_STOPPED }
    }

    pub fn stop(&self) {
        // SAFETY: as above.
        unsafe { pg_sys::TerminateBackgroundWorker(self.0) }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // SAFETY: `start` allocated it.
        unsafe { pg_sys::pfree(self.0.cast()) }
    }
}

/// Connects as the bootstrap superuser; the launcher to no database. No setting of the database's owner applies.
pub fn connect(database: Option<u32>) {
    let settings = [
        (c"search_path", c"pg_catalog, pg_temp"),
        (c"default_transaction_isolation", c"read committed"),
        (c"default_transaction_read_only", c"off"),
        (c"row_security", c"on"),
        (c"jit", c"off"),
        (c"lock_timeout", c"2s"),
        (c"synchronous_commit", c"off"),
        #[cfg(any(feature = "pg17", feature = "pg18"))]
        (c"transaction_timeout", c"0"),
    ];
    unsafe extern "C-unwind" {
        fn die(signal: i32);
        fn SignalHandlerForConfigReload(signal: i32);
        #[cfg_attr(feature = "pg18", link_name = "pqsignal_be")]
        fn pqsignal(signal: i32, handler: unsafe extern "C-unwind" fn(i32));
    }
    // SAFETY: the start-up of any worker. SIGTERM ends it at the next check for interrupts.
    unsafe {
        pqsignal(pg_sys::SIGTERM as i32, die);
        pqsignal(pg_sys::SIGHUP as i32, SignalHandlerForConfigReload);
        pg_sys::BackgroundWorkerUnblockSignals();
        if database.is_some() {
            pg_sys::RegisterXactCallback(Some(answer_to_database_owner), null_mut());
        }
        pg_sys::BackgroundWorkerInitializeConnectionByOid(database.unwrap_or(0).into(), Oid::INVALID, 0);
        for (name, value) in settings {
            pg_sys::SetConfigOption(
                name.as_ptr(),
                value.as_ptr(),
                pg_sys::GucContext::PGC_SUSET,
                pg_sys::GucSource::PGC_S_OVERRIDE,
            );
        }
    }
}

/// `DROP DATABASE ... WITH (FORCE)` fails if its caller may not signal every process in the database. `roleId` decides
/// that, and nothing of what the process may do. Setting it before each commit covers the transaction that connects,
/// which keeps a drop waiting until then.
#[pgrx::pg_guard]
extern "C-unwind" fn answer_to_database_owner(event: pg_sys::XactEvent::Type, _argument: *mut c_void) {
    if event != pg_sys::XactEvent::XACT_EVENT_PRE_COMMIT {
        return;
    }
    // SAFETY: the catalogs can be read before a commit, and the row is pinned until it is released.
    unsafe {
        let cache = pg_sys::SysCacheIdentifier::DATABASEOID as _;
        let row = pg_sys::SearchSysCache1(cache, pg_sys::MyDatabaseId.into());
        if !row.is_null() {
            let owner = pg_sys::SysCacheGetAttr(cache, row, pg_sys::Anum_pg_database_datdba as _, &mut false);
            (*pg_sys::MyProc).roleId = Oid::from(owner.value() as u32);
            pg_sys::ReleaseSysCache(row);
        }
    }
}

pub fn is_worker() -> bool {
    // SAFETY: a variable of this process, and a C string inside what it points to.
    unsafe {
        pg_sys::MyBgworkerEntry
            .as_ref()
            .is_some_and(|entry| CStr::from_ptr(entry.bgw_type.as_ptr()) == c"agent_memory worker")
    }
}

/// Until the time is up or another process wakes this one. Reloads the settings if that was asked for.
pub fn sleep(time: Duration) {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    // SAFETY: the main loop of any worker, outside a transaction.
    unsafe {
        pg_sys::WaitLatch(pg_sys::MyLatch, events as i32, time.as_millis() as _, pg_sys::PG_WAIT_EXTENSION);
        pg_sys::ResetLatch(pg_sys::MyLatch);
        super::check_interrupts();
        if (&raw mut pg_sys::ConfigReloadPending).replace(0) != 0 {
            pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
        }
    }
}

/// Commits `work`, or rolls it back and gives the error's message. Nothing that is tied to a transaction is `Send`.
pub fn transaction<T: Send>(work: impl FnOnce() -> T) -> Result<T, String> {
    // SAFETY: no transaction is open, and each path ends the one that it starts.
    unsafe {
        let outer = pg_sys::CurrentMemoryContext;
        let attempt = AssertUnwindSafe(|| {
            pg_sys::SetCurrentStatementStartTimestamp();
            pg_sys::StartTransactionCommand();
            pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
            let result = work();
            pg_sys::PopActiveSnapshot();
            pg_sys::CommitTransactionCommand();
            Ok(result)
        });
        let result = PgTryBuilder::new(attempt)
            .catch_others(|caught| {
                let (CaughtError::PostgresError(error)
                | CaughtError::ErrorReport(error)
                | CaughtError::RustPanic { ereport: error, .. }) = caught;
                Err(error.message().to_owned())
            })
            .execute();
        if result.is_err() {
            pg_sys::AbortCurrentTransaction();
        }
        pg_sys::MemoryContextSwitchTo(outer);
        // Autovacuum learns of dead rows only through this.
        pg_sys::pgstat_report_stat(false);
        result
    }
}

/// Makes the commit wait for the disk, and gives the transaction's id.
pub fn commit_durably() -> u32 {
    // SAFETY: we are in a transaction.
    unsafe {
        pg_sys::ForceSyncCommit();
        pg_sys::GetTopTransactionId().into_inner()
    }
}

/// Whether every snapshot, in any database, sees what a transaction did.
pub fn is_seen_by_all(transaction: u32) -> bool {
    // SAFETY: reads shared memory.
    unsafe {
        pg_sys::TransactionIdPrecedes(
            transaction.into(),
            pg_sys::GetOldestNonRemovableTransactionId(null_mut()),
        )
    }
}

/// Every database, and whether it accepts connections.
pub fn databases() -> BTreeMap<u32, bool> {
    const BEING_DROPPED: i32 = -2;
    let mut databases = BTreeMap::new();
    // SAFETY: a scan of a shared catalog, which needs no database. Each row is read before the next is fetched.
    unsafe {
        let catalog = pg_sys::table_open(pg_sys::DatabaseRelationId, pg_sys::AccessShareLock as _);
        let scan = pg_sys::table_beginscan_catalog(catalog, 0, null_mut());
        while let Some(tuple) =
            pg_sys::heap_getnext(scan, pg_sys::ScanDirection::ForwardScanDirection).as_ref()
        {
            let row = Row::new(*tuple, Columns::new((*catalog).rd_att));
            databases.insert(
                row.get(c"oid"),
                row.get::<bool>(c"datallowconn") && row.get::<i32>(c"datconnlimit") != BEING_DROPPED,
            );
        }
        pg_sys::heap_endscan(scan);
        pg_sys::table_close(catalog, pg_sys::AccessShareLock as _);
    }
    databases
}
