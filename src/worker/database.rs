//! One visit to one database. Each step is a transaction of its own, and one that fails stops no other.

use crate::index::store::Storage;
use crate::index::upkeep::{self, Depth, Tended};
use crate::index::{Audience, chore, segments, verify};
use crate::pg::lock::Lock;
use crate::pg::settings::REAP_INTERVAL;
use crate::pg::snapshot::Snapshot;
use crate::pg::spi::{self, Statement};
use crate::pg::table::Table;
use crate::pg::value::values;
use crate::pg::{Code, fail, owner, shared, system, time, version, worker};
use crate::read::record::spool;
use crate::tenant;
use std::time::{Duration, Instant};

/// Under a steady stream of writes one worker stays, and looks this often.
const POLL: Duration = Duration::from_millis(10);
const LINGER: Duration = Duration::from_millis(250);
/// Then other databases get their turn.
const LONGEST_STAY: Duration = Duration::from_secs(10);
/// How long reaping goes on before the spool and the chores are looked at again.
const SLICE: Duration = Duration::from_secs(1);
/// After so many errors in a row the database is at fault, not a tenant.
const MOST_FAILURES: usize = 3;
const CONTENDED: &str = "a writer is merging the same segments";

struct Visit {
    database: u32,
    failures: usize,
}

/// Whose job the upkeep of this database's rows is.
enum Upkeep {
    Ours,
    /// This is a logical subscriber, to which the publisher's workers' changes are sent.
    Publishers,
}

pub fn run(database: u32, reap: bool) {
    worker::connect(Some(database));
    match worker::transaction(system::installed_version) {
        Ok(Some(_)) => {}
        // An uncommitted CREATE EXTENSION spools its records again when it commits.
        Ok(None) => {
            return spool::of_database(database)
                .filter(|file| file.is_closed())
                .for_each(|file| file.delete());
        }
        Err(error) => return pgrx::warning!("agent_memory worker: {error}"),
    }
    let (mut visit, arrived) = (Visit { database, failures: 0 }, Instant::now());
    if visit.step(version::require_same_version).is_none() {
        return;
    }
    match visit.step(prepare) {
        Some(Upkeep::Ours) => {}
        Some(Upkeep::Publishers) => {
            visit.load_spool();
            return visit.record_run(time::now(), 0);
        }
        None => return,
    }
    if visit.settle_after_restore().is_none() {
        return visit.load_spool();
    }
    let mut last_chore = visit.serve().then(Instant::now);
    if reap {
        visit.reap();
    }
    let stay = LONGEST_STAY.min(Duration::from_secs(REAP_INTERVAL.get() as u64));
    while arrived.elapsed() < stay {
        if !shared::take_calls(|called| called == database).is_empty() && visit.serve() {
            last_chore = Some(Instant::now());
        }
        if last_chore.is_none_or(|last| last.elapsed() > LINGER) {
            break;
        }
        worker::sleep(POLL);
    }
}

impl Visit {
    fn step<T: Send>(&mut self, work: impl FnOnce() -> T) -> Option<T> {
        static RECORD: Statement = Statement::new("SELECT agent_memory._record_error($1)", &[spi::TEXT]);
        let result = worker::transaction(|| {
            // Taken first, so that DROP EXTENSION waits for this step and cannot deadlock with it.
            Lock::extension().acquire();
            owner::as_owner(work)
        });
        self.failures = if result.is_ok() { 0 } else { self.failures + 1 };
        match &result {
            Err(error) if error == CONTENDED => shared::call_worker(self.database),
            Err(error) => {
                pgrx::warning!("agent_memory worker in database {}: {error}", self.database);
                _ = worker::transaction(|| owner::as_owner(|| RECORD.run(&values![error.as_str()]).count));
            }
            Ok(_) => {}
        }
        result.ok()
    }

    /// Nothing may be reaped or merged while a restore has loaded only some of the tables, which shows as an index
    /// that disagrees with the memories. Afterwards, as after VACUUM FULL, the segments are built again.
    fn settle_after_restore(&mut self) -> Option<()> {
        static LAST_STAMP: Statement = Statement::new("SELECT stamp FROM agent_memory.reaper_run", &[]);
        static SET_STAMP: Statement =
            Statement::new("UPDATE agent_memory.reaper_run SET stamp = $1", &[spi::BIGINT]);
        self.step(|| {
            let snapshot = Snapshot::latest();
            let (last, now) =
                (LAST_STAMP.read(&snapshot, &[]).only().optional::<i64>(c"stamp"), Storage::open().stamp());
            if last == Some(now) {
                return;
            }
            let tenants = tenant::all(&snapshot);
            if last.is_none() {
                tenants.iter().for_each(|tenant| {
                    verify::problems(*tenant, &snapshot, |_, _, problem| unrestored(problem))
                });
                // Nothing disagrees while these tables are still empty.
                if tenants.is_empty()
                    || !Table::read(c"memory_row").scan(c"memory_row_pkey", &snapshot).seek(&[]).any(|_| true)
                {
                    return;
                }
            }
            upkeep::note_outdated(&snapshot);
            SET_STAMP.run(&values![now]);
        })
    }

    /// Loads the spool and does the chores. Says whether there were chores.
    fn serve(&mut self) -> bool {
        self.load_spool();
        let audiences = self.step(|| chore::waiting(None, &Snapshot::latest())).unwrap_or_default();
        let mut last_load = Instant::now();
        for audience in &audiences {
            self.step(|| tend(audience));
            self.step(|| bookmark(audience));
            if last_load.elapsed() > SLICE {
                self.load_spool();
                last_load = Instant::now();
            }
        }
        !audiences.is_empty()
    }

    fn load_spool(&mut self) {
        static LOAD: Statement = Statement::new("SELECT agent_memory._load_recalls($1)", &[spi::TEXT]);
        for file in
            spool::of_database(self.database).filter(|file| file.loaded_by.is_none() && file.is_closed())
        {
            let load = || {
                LOAD.run(&values![&*file.name()]);
                worker::commit_durably()
            };
            match self.step(load) {
                Some(transaction) => file.mark_loaded(transaction),
                None if self.failures >= MOST_FAILURES => return,
                None => {}
            }
        }
    }

    fn reap(&mut self) {
        static REAP: Statement = Statement::new(
            "SELECT agent_memory._reap_batch($1), agent_memory._tidy_batch($1), agent_memory._recount($1, now => false)",
            &[spi::BIGINT],
        );
        static GRANTS: Statement = Statement::new("SELECT agent_memory._tidy_grants()", &[]);
        // Otherwise the writer that fills the list would have to merge it.
        static MERGE_PENDING: Statement =
            Statement::new("SELECT pg_catalog.gin_clean_pending_list('agent_memory.memory_row_search')", &[]);
        let (started, mut deleted, mut served) = (time::now(), 0, Instant::now());
        self.step(|| GRANTS.run(&[]).count);
        let mut tenants = self.step(|| tenant::all(&Snapshot::latest())).unwrap_or_default();
        // A run that gives up must not give up on the same tenants each time.
        rand::seq::SliceRandom::shuffle(&mut tenants[..], &mut rand::rng());
        // Tenants take turns, so that one backlog holds up no other tenant.
        while !tenants.is_empty() && self.failures < MOST_FAILURES {
            tenants.retain(|tenant| {
                let batch =
                    || REAP.run(&values![*tenant]).get(0).map(|row| (row.get::<i64>(0), row.get::<i64>(1)));
                let counts = (self.failures < MOST_FAILURES).then(|| self.step(batch)).flatten().flatten();
                deleted += counts.map_or(0, |(memories, _)| memories);
                if served.elapsed() > SLICE && self.failures == 0 {
                    self.serve();
                    served = Instant::now();
                }
                counts.is_some_and(|counts| counts != (0, 0))
            });
        }
        self.step(|| MERGE_PENDING.run(&[]).count);
        self.record_run(started, deleted);
    }

    fn record_run(&mut self, started: time::Timestamp, deleted: i64) {
        static RECORD: Statement = Statement::new(
            "SELECT agent_memory._record_run($1, $2, $3)",
            &[spi::TIMESTAMP, spi::TIMESTAMP, spi::BIGINT],
        );
        let next = time::now().max(started + i64::from(REAP_INTERVAL.get()) * 1_000_000);
        self.step(|| RECORD.run(&values![started, next, deleted]).count);
    }
}

/// Puts the reaper's row back if somebody has deleted it.
fn prepare() -> Upkeep {
    static RESTORE_ROW: Statement = Statement::new(
        "INSERT INTO agent_memory.reaper_run SELECT WHERE NOT EXISTS (SELECT FROM agent_memory.reaper_run)",
        &[],
    );
    static IS_SUBSCRIBER: Statement = Statement::new("SELECT agent_memory._is_subscriber()", &[]);
    RESTORE_ROW.run(&[]);
    if IS_SUBSCRIBER.run(&[]).only().get(0) { Upkeep::Publishers } else { Upkeep::Ours }
}

fn unrestored(problem: &str) -> ! {
    let message = format!(
        "waiting for a restore to finish ({problem}); if it has, call verify_index and rebuild_index"
    );
    fail(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message, "Restore all of the extension's tables.")
}

fn tend(audience: &Audience) {
    // Whoever has the lock alone leaves a chore, or the reaper's next run finds these.
    if upkeep::lock(audience.tenant, false).try_acquire()
        && matches!(upkeep::tend(audience, Depth::Routine), Tended::Contended)
    {
        fail(Code::ERRCODE_LOCK_NOT_AVAILABLE, CONTENDED, "It is tried again.");
    }
}

fn bookmark(audience: &Audience) {
    if upkeep::lock(audience.tenant, false).try_acquire() {
        segments::bookmark_if_cluttered(audience);
    }
}
