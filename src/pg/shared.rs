//! What backends, workers and the launcher share.

use super::{Code, fail};
use pgrx::{PGRXSharedMemory, PgLwLock, pg_guard, pg_shmem_init, pg_sys};

/// Names the spool files that are being appended to. An append holds it shared.
// SAFETY: the name is unique, and `request` sets the lock up before any use.
pub static SPOOL_GENERATION: PgLwLock<i64> = unsafe { PgLwLock::new(c"agent_memory_spool") };
// SAFETY: as above.
static CALLS: PgLwLock<Calls> = unsafe { PgLwLock::new(c"agent_memory_calls") };

/// The databases that have asked for a worker. One that finds no room waits for the reaper's next run.
struct Calls {
    databases: [u32; 256],
    launcher: usize,
}

// SAFETY: plain integers. The launcher's latch is in shared memory, at one address in every process.
unsafe impl PGRXSharedMemory for Calls {}

/// Raises unless the library is being preloaded. False for pg_upgrade, which loads it only to see that it is there.
#[allow(unexpected_cfgs)]
pub fn request() -> bool {
    // SAFETY: variables of this process.
    match unsafe { (pg_sys::process_shared_preload_libraries_in_progress, pg_sys::IsBinaryUpgrade) } {
        (true, _) => {}
        (false, true) => return false,
        (false, false) => fail(
            Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            "agent_memory is not preloaded",
            "Add agent_memory to shared_preload_libraries in postgresql.conf, and restart the server.",
        ),
    }
    pg_shmem_init!(SPOOL_GENERATION = super::time::now());
    pg_shmem_init!(CALLS = Calls { databases: [0; 256], launcher: 0 });
    true
}

pub fn become_launcher() {
    // SAFETY: a variable of this process.
    CALLS.exclusive().launcher = unsafe { pg_sys::MyLatch } as usize;
}

/// Never fails, so it may follow a commit.
pub fn call_worker(database: u32) {
    let mut calls = CALLS.exclusive();
    if calls.databases.contains(&database) {
        return;
    }
    if let Some(free) = calls.databases.iter_mut().find(|slot| **slot == 0) {
        *free = database;
    }
    if calls.launcher != 0 {
        // SAFETY: a latch in shared memory. If the launcher has gone, its successor in that slot wakes for nothing.
        unsafe { pg_sys::SetLatch(calls.launcher as *mut pg_sys::Latch) }
    }
}

/// Removes the calls that are wanted, and gives their databases.
pub fn take_calls(wanted: impl Fn(u32) -> bool) -> Vec<u32> {
    let mut calls = CALLS.exclusive();
    calls.databases.iter_mut().filter(|slot| **slot != 0 && wanted(**slot)).map(std::mem::take).collect()
}
