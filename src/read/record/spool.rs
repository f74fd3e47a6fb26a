//! The spool's files: `<database>.<generation>` in one folder of the data directory.
//!
//! Once a file is loaded, an empty `<database>.<generation>.<transaction>` says so. The file itself stays for a
//! while, because a snapshot from before the load finds its records nowhere else.

use crate::pg::shared::SPOOL_GENERATION;
use crate::pg::{Code, fail, system, time};
use std::cell::Cell;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

/// A server's processes run in its data directory.
const FOLDER: &str = "agent_memory";

#[derive(Clone, Copy)]
pub struct SpoolFile {
    pub database: u32,
    /// When it was begun.
    pub generation: time::Timestamp,
    pub loaded_by: Option<u32>,
}

fn path(name: &str) -> PathBuf {
    Path::new(FOLDER).join(name)
}

fn failed(verb: &str, error: &io::Error) -> ! {
    let code =
        if error.kind() == ErrorKind::StorageFull { Code::ERRCODE_DISK_FULL } else { Code::ERRCODE_IO_ERROR };
    let hint = format!("Check the free space, and the folder \"{FOLDER}\" in the data directory.");
    fail(code, format!("could not {verb} the recall record: {error}"), hint)
}

/// Nothing is there until the first recall, and a loaded file may go at any time.
fn unless_missing<T>(verb: &str, result: io::Result<T>) -> Option<T> {
    result
        .map_err(|error| {
            if error.kind() != ErrorKind::NotFound {
                failed(verb, &error)
            }
        })
        .ok()
}

pub fn append(bytes: &[u8]) {
    thread_local!(static OPEN: Cell<Option<(i64, File)>> = const { Cell::new(None) });
    // Held to the end, so that a closed file gets nothing more.
    let generation = SPOOL_GENERATION.share();
    let open = || {
        fs::create_dir_all(FOLDER)?;
        let name =
            SpoolFile { database: system::database(), generation: *generation, loaded_by: None }.name();
        OpenOptions::new().append(true).create(true).open(path(&name))
    };
    let kept = OPEN.take().filter(|(kept, _)| *kept == *generation);
    let written = kept.map_or_else(open, |(_, file)| Ok(file)).and_then(|mut file| {
        // A second write for the rest could land after another backend's record.
        let whole = file.write(bytes)? == bytes.len();
        OPEN.set(Some((*generation, file)));
        if whole { Ok(()) } else { Err(ErrorKind::StorageFull.into()) }
    });
    drop(generation);
    written.unwrap_or_else(|error| failed("write", &error));
}

/// Closes the files that are being appended to.
pub fn rotate() {
    let mut generation = SPOOL_GENERATION.exclusive();
    let now = time::now();
    *generation = if now == *generation { now + 1 } else { now };
}

/// A base backup copies the primary's spool. The primary loads its own and a standby never would, so the copy would keep
/// the names of subjects that are erased later. Called by the postmaster at its start.
pub fn discard_on_standby() {
    if Path::new("standby.signal").exists() {
        all().into_iter().for_each(SpoolFile::delete);
    }
}

pub fn read(name: &str) -> Vec<u8> {
    crate::pg::memory::require_room(fs::metadata(path(name)).map_or(0, |file| file.len() as usize));
    unless_missing("read", fs::read(path(name))).unwrap_or_default()
}

/// Oldest first.
pub fn all() -> Vec<SpoolFile> {
    let entries = unless_missing("list", fs::read_dir(FOLDER)).into_iter().flatten().flatten();
    let parse = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let mut parts = name.to_str()?.split('.');
        let (database, generation) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(SpoolFile { database, generation, loaded_by: parts.next().map(str::parse).transpose().ok()? })
    };
    let mut files: Vec<SpoolFile> = entries.filter_map(parse).collect();
    files.sort_unstable_by_key(|file| (file.generation, file.database, std::cmp::Reverse(file.loaded_by)));
    files.dedup_by_key(|file| (file.generation, file.database));
    files
}

pub fn of_database(database: u32) -> impl Iterator<Item = SpoolFile> {
    all().into_iter().filter(move |file| file.database == database)
}

impl SpoolFile {
    pub fn name(self) -> String {
        format!("{}.{}", self.database, self.generation)
    }

    /// In microseconds. A file from before the clock was set back counts as old, not as young for as long.
    pub fn age(self) -> i64 {
        (time::now() - self.generation).abs()
    }

    pub fn bytes(self) -> u64 {
        fs::metadata(path(&self.name())).map_or(0, |metadata| metadata.len())
    }

    pub fn is_closed(self) -> bool {
        self.generation != *SPOOL_GENERATION.share()
    }

    fn marker(self, transaction: u32) -> PathBuf {
        path(&format!("{}.{transaction}", self.name()))
    }

    /// If this fails, the file is loaded again.
    pub fn mark_loaded(self, transaction: u32) {
        _ = File::create(self.marker(transaction));
    }

    /// If this fails, the next round tries again.
    pub fn delete(self) {
        _ = fs::remove_file(path(&self.name()));
        _ = self.loaded_by.map(|transaction| fs::remove_file(self.marker(transaction)));
    }
}

/// This database's files that wait to be loaded.
fn backlog() -> impl Iterator<Item = SpoolFile> {
    of_database(system::database()).filter(|file| file.loaded_by.is_none())
}

#[pgrx::pg_extern(sql = false)]
fn spool_bytes() -> i64 {
    backlog().filter_map(|file| fs::metadata(path(&file.name())).ok()).map(|file| file.len() as i64).sum()
}

/// A file's name says when its generation began, which may be long before its first record.
#[pgrx::pg_extern(sql = false)]
fn spool_since() -> Option<time::SqlTime> {
    let changed = fs::metadata(path(&backlog().next()?.name())).ok()?.modified().ok()?;
    Some(time::to_sql(
        time::from_unix(changed.duration_since(std::time::UNIX_EPOCH).ok()?.as_micros() as i64),
    ))
}
