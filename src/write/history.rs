//! Rule 6: repeats, and the versions of a key.
//!
//! Writers of one text, or of one key, take turns as an exclusion constraint's do: each looks for the others'
//! uncommitted rows and waits for their transactions. The lock covers only the look and the insert, so a
//! transaction that writes a million memories holds none for them.

use super::log::Event;
use super::request::Write;
use crate::index::rows::is_live;
use crate::index::{self, Audience};
use crate::pg::json::Jsonb;
use crate::pg::lock::{Class, Lock};
use crate::pg::row::Row;
use crate::pg::scan::Compare;
use crate::pg::snapshot::{Snapshot, Writer};
use crate::pg::spi::{self, Rows, Statement};
use crate::pg::table::Table;
use crate::pg::time::Timestamp;
use crate::pg::value::{Tid, values};
use crate::pg::varlena::{Slice, Text};
use crate::pg::{Code, fail, system};
use agent_memory_search::Id;
use pgrx::pg_extern;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// An index holds these, so the function is a stored format.
pub fn repeat_hash(subject: Option<&str>, text: &str, metadata: Option<&Jsonb>, parents: &[Id]) -> i64 {
    let parts = [subject.unwrap_or("").as_bytes(), text.as_bytes(), bytemuck::cast_slice(parents)];
    parts.iter().fold(metadata.map_or(0, Jsonb::hash) as u64, |seed, part| xxh3_64_with_seed(part, seed))
        as i64
}

/// A version is superseded by a later one of at least its own rank, so a held write hides nothing trusted.
/// `memory_row.outlived` stores these numbers.
#[pg_extern(sql = false)]
fn version_rank(trusted: bool) -> i16 {
    const HELD: i16 = 1;
    const TRUSTED: i16 = 2;
    if trusted { TRUSTED } else { HELD }
}

#[derive(PartialEq)]
pub struct Earlier {
    tid: Tid,
    id: Id,
    trusted: bool,
    live: bool,
    /// The same as the write in all but perhaps its trust.
    is_twin: bool,
    source: String,
    expires_at: Option<Timestamp>,
}

/// What a write finds before it, while it has the turn.
pub struct History {
    turn: Lock,
    /// For a write without a key.
    twins: Vec<Earlier>,
    /// Those of its key that nothing supersedes yet, locked against reviewers and `forget`.
    versions: Vec<Earlier>,
}

impl History {
    pub fn take_turn(write: &Write) -> Self {
        let subject = write.subject();
        let claim = match write.key {
            Some(key) => repeat_hash(subject, key, None, &[]),
            None => repeat_hash(subject, write.content, Some(&write.metadata), &write.parents),
        };
        let turn = Lock::new(Class::Claim, claim ^ write.tenant.id, true);
        let mut locked = Vec::new();
        // Nobody waits for a row or a transaction during a turn, so turns cause no deadlocks.
        loop {
            turn.acquire();
            let found = match write.key {
                Some(key) => versions(write, key).map(|versions| (Vec::new(), versions)),
                None => twins(write, claim).map(|twins| (twins, Vec::new())),
            };
            match found {
                Ok((twins, versions)) if versions == locked => return Self { turn, twins, versions },
                Ok((_, versions)) => {
                    turn.release();
                    locked = lock(versions);
                }
                Err(writer) => {
                    turn.release();
                    writer.wait();
                }
            }
        }
    }

    pub fn end_turn(&self) {
        self.turn.release();
    }

    /// Whether a write with this trust takes another's place in its audience.
    pub fn replaces(&self, trusted: bool) -> bool {
        self.versions.iter().any(|version| version.live && version.trusted == trusted)
    }

    pub fn latest_version(&self) -> Option<Id> {
        self.versions.iter().map(|version| version.id).max()
    }

    pub fn twin(&self, trusted: bool) -> Option<&Earlier> {
        self.twins.iter().chain(&self.versions).rfind(|one| one.is_twin && one.live && one.trusted == trusted)
    }

    pub fn supersede(&self, write: &Write, trusted: bool) {
        static HIDE: Statement = Statement::new(
            "UPDATE agent_memory.memory_row SET superseded = true WHERE ctid = ANY ($1)",
            &[spi::TIDS],
        );
        for version in
            self.versions.iter().filter(|version| version_rank(trusted) >= version_rank(version.trusted))
        {
            HIDE.run(&values![&[version.tid][..]]);
            let memory = Some((version.id, version.trusted));
            Event { action: "supersede", memory, source: &version.source, held_because: None }
                .append(write.caller);
            let audience = Audience::new(write.tenant.id, write.subject(), version.trusted);
            index::chore::leave(&audience, &[version.id], false);
        }
    }
}

impl Earlier {
    fn from_row(row: Row, write: &Write) -> Self {
        let is_twin = row.optional::<Text>(c"subject").as_deref() == write.subject()
            && *row.get::<Text>(c"source") == write.source.name
            && *row.get::<Text>(c"content") == *write.content
            && *row.optional::<Slice<Id>>(c"derived_from").as_deref().unwrap_or_default() == write.parents
            && write.metadata.equals(&row.get(c"metadata"));
        Self {
            tid: row.tid(),
            id: row.get(c"id"),
            trusted: row.get(c"trusted"),
            live: is_live(row),
            is_twin,
            source: row.get(c"source"),
            expires_at: row.optional(c"expires_at"),
        }
    }

    /// Gives the memory, with the later of the two expiries. `None` if it has changed, and the write must look again.
    pub fn repeat(&self, write: &Write, expires_at: Option<Timestamp>) -> Option<Rows> {
        static EXTEND: Statement = Statement::new(
            "UPDATE agent_memory.memory_row SET expires_at = $2
             WHERE ctid = ANY ($1) AND expires_at < coalesce($2, 'infinity') AND NOT hidden RETURNING *",
            &[spi::TIDS, spi::TIMESTAMP],
        );
        let tids = [self.tid];
        let rows = if self.expires_at.is_some_and(|old| expires_at.is_none_or(|new| new > old)) {
            EXTEND.run(&values![&tids[..], expires_at])
        } else {
            index::rows::FETCH.run(&values![&tids[..]])
        };
        found_all(rows.count > 0).then_some(())?;
        let memory = Some((self.id, self.trusted));
        Event { action: "repeat", memory, source: &self.source, held_because: None }.append(write.caller);
        Some(rows)
    }
}

/// Gives them back, or nothing if one has changed meanwhile. It stops at that one, or the next attempt would lock it
/// after a later one, against the order that everyone keeps.
fn lock(versions: Vec<Earlier>) -> Vec<Earlier> {
    static LOCK: Statement = Statement::new(
        "SELECT FROM agent_memory.memory_row WHERE ctid = ANY ($1) FOR NO KEY UPDATE",
        &[spi::TIDS],
    );
    let is_locked = |version: &Earlier| LOCK.run(&values![&[version.tid][..]]).count > 0;
    if found_all(versions.iter().all(is_locked)) { versions } else { Vec::new() }
}

/// A transaction that keeps its snapshot will never find what was committed after it, so it cannot look again.
fn found_all(found: bool) -> bool {
    if !found && system::is_repeatable() {
        fail(
            Code::ERRCODE_T_R_SERIALIZATION_FAILURE,
            "could not serialize access due to a concurrent write of the same memory or key",
            "Retry the transaction.",
        );
    }
    found
}

/// Fails with a transaction that is writing one of them.
fn twins(write: &Write, hash: i64) -> Result<Vec<Earlier>, Writer> {
    let (table, snapshot) = (Table::read(c"memory_row"), Snapshot::dirty());
    table.scan(c"memory_row_repeat", &snapshot).until_stable(|scan| {
        let mut found = Vec::new();
        scan.seek(&values![write.tenant.id, hash]);
        while let Some(earlier) = scan.next().map(|row| Earlier::from_row(row, write)) {
            if earlier.is_twin {
                snapshot.writer().map_or(Ok(()), Err)?;
                found.push(earlier);
            }
        }
        Ok(found)
    })
}

/// Oldest first; fails as `twins` does. Behind a version that is not blocked all are superseded, so the walk stops
/// there. It would otherwise pass the dead row of every version that this transaction has replaced.
fn versions(write: &Write, key: &str) -> Result<Vec<Earlier>, Writer> {
    let (table, snapshot) = (Table::read(c"memory_row"), Snapshot::dirty());
    table.scan(c"memory_row_key", &snapshot).until_stable(|scan| {
        let (mut found, mut after) = (Vec::new(), Id::default());
        for trusted in [true, false] {
            let prefix = values![write.tenant.id, write.subject(), key, false, trusted];
            scan.seek_where(&prefix, &[(6, Compare::Above, after.into())]);
            while let Some(row) = scan.previous() {
                snapshot.writer().map_or(Ok(()), Err)?;
                found.push(Earlier::from_row(row, write));
                if !row.get::<bool>(c"blocked") {
                    after = row.get(c"id");
                    break;
                }
            }
        }
        found.sort_unstable_by_key(|version| version.id);
        Ok(found)
    })
}

#[pg_extern(sql = false)]
fn repeat_hash_of<'a>(
    subject: Option<&str>,
    content: Option<&str>,
    metadata: Option<Jsonb<'a>>,
    parents: Option<Slice<'a, Id>>,
) -> i64 {
    repeat_hash(subject, content.unwrap_or(""), metadata.as_ref(), parents.as_deref().unwrap_or_default())
}
