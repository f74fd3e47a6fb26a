//! Finds every database, and starts a worker in each: to reap, to load the spool, or because a commit asked.

use crate::pg::lock::Lock;
use crate::pg::settings::REAP_INTERVAL;
use crate::pg::shared;
use crate::pg::worker::{self, Worker};
use crate::read::record::spool::{self, SpoolFile};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

/// Leaves most of the default `max_worker_processes` to parallel queries.
const MOST_WORKERS: usize = 3;
const TICK: Duration = Duration::from_secs(1);
/// In microseconds. A snapshot older than this may miss records in `recall_log`.
const LOADED_FILES_STAY: i64 = 60_000_000;
/// Starting a worker costs far more than loading a few records, so the more databases have records, the longer each waits.
const WAIT_PER_DATABASE: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// A file of this many bytes is worth a worker at once.
const LARGE_FILE: u64 = 1 << 20;

#[derive(Default)]
struct Launcher {
    /// Databases in the order of asking, and whether their reaper is due.
    waiting: VecDeque<(u32, bool)>,
    running: Vec<(u32, Worker)>,
    last_reap: Option<Instant>,
}

pub fn run() {
    worker::connect(None);
    shared::become_launcher();
    let (mut launcher, mut next_tick) = (Launcher::default(), Instant::now());
    loop {
        launcher.running.retain(|(_, worker)| worker.is_running());
        if Instant::now() >= next_tick {
            next_tick = Instant::now() + TICK;
            if let Err(error) = worker::transaction(|| launcher.tick()) {
                pgrx::warning!("agent_memory launcher: {error}");
            }
        }
        // A running worker takes its own database's calls.
        for database in shared::take_calls(|database| !launcher.is_running(database)) {
            launcher.enqueue(database, false);
        }
        launcher.start_workers();
        worker::sleep(next_tick.saturating_duration_since(Instant::now()) + Duration::from_millis(1));
    }
}

impl Launcher {
    fn is_running(&self, database: u32) -> bool {
        self.running.iter().any(|(running, _)| *running == database)
    }

    fn enqueue(&mut self, database: u32, reap: bool) {
        match self.waiting.iter_mut().find(|(waiting, _)| *waiting == database) {
            Some((_, due)) => *due |= reap,
            None => self.waiting.push_back((database, reap)),
        }
    }

    fn tick(&mut self) {
        let databases = worker::databases();
        // DROP DATABASE and CREATE DATABASE hold this lock while they wait for sessions to leave.
        let is_free = |database: u32| Lock::database(database).try_acquire();
        self.running.iter().filter(|(database, _)| !is_free(*database)).for_each(|(_, worker)| worker.stop());

        let interval = Duration::from_secs(REAP_INTERVAL.get() as u64);
        if self.last_reap.is_none_or(|last| last.elapsed() + TICK / 2 >= interval) {
            self.last_reap = Some(Instant::now());
            databases.keys().for_each(|database| self.enqueue(*database, true));
        }
        self.waiting.retain(|(database, _)| databases.get(database) == Some(&true));
        tend_spool(&databases);
    }

    fn start_workers(&mut self) {
        while self.running.len() < MOST_WORKERS {
            let Some(at) = self.waiting.iter().position(|(database, _)| !self.is_running(*database)) else {
                return;
            };
            let (database, reap) = self.waiting[at];
            let Some(worker) = Worker::start(super::argument(database, reap)) else { return };
            self.waiting.remove(at);
            self.running.push((database, worker));
        }
    }
}

/// Closes and hands out the files that are due for loading, and deletes those that nobody needs.
fn tend_spool(databases: &BTreeMap<u32, bool>) {
    let files = spool::all();
    let in_use: BTreeSet<u32> =
        files.iter().filter(|file| file.loaded_by.is_none()).map(|file| file.database).collect();
    let wait = (WAIT_PER_DATABASE * in_use.len() as u32).min(LONGEST_WAIT).as_micros() as i64;
    let due: Vec<&SpoolFile> = files
        .iter()
        .filter(|file| file.loaded_by.is_none() && (file.age() >= wait || file.bytes() >= LARGE_FILE))
        .collect();
    if due.iter().any(|file| !file.is_closed()) {
        spool::rotate();
    }
    due.iter()
        .filter(|file| databases.get(&file.database) == Some(&true))
        .for_each(|file| shared::call_worker(file.database));
    for file in &files {
        let is_old = file.age() > LOADED_FILES_STAY;
        let is_needless = match file.loaded_by {
            Some(loader) => is_old || worker::is_seen_by_all(loader),
            None => is_old && !databases.contains_key(&file.database),
        };
        if is_needless {
            file.delete();
        }
    }
}
