//! Rule 6: repeats, and the versions of a key.
//!
//! Writers of one text, or of one key, exclude each other as an exclusion constraint does: each looks for the others'
//! uncommitted rows and waits for their transactions. The lock covers only the look and the insert, so a
//! transaction that writes a million memories holds none for them.

use super::contention;
use super::log::Event;
use super::request::{Kind, Write};
use crate::caller::access::Access;
use crate::index::rows::is_live;
use crate::index::{self, Audience};
use crate::pg::holder::Holder;
use crate::pg::json::Jsonb;
use crate::pg::lock::{Class, Lock};
use crate::pg::row::Row;
use crate::pg::scan::Compare;
use crate::pg::snapshot::{Snapshot, Writer};
use crate::pg::spi::{self, Rows, Statement};
use crate::pg::table::Table;
use crate::pg::time::{self, Timestamp};
use crate::pg::value::{Tid, values};
use crate::pg::varlena::{Slice, Text};
use crate::pg::{Code, fail, system};
use crate::tenant::source::OPERATOR;
use agent_memory_search::{Id, term};
use pgrx::pg_extern;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// An index holds these, so the function is a stored format.
pub fn repeat_hash(subject: Option<&str>, text: &str, metadata: Option<&Jsonb>, parents: &[Id]) -> i64 {
    let parts = [subject.unwrap_or("").as_bytes(), text.as_bytes(), bytemuck::cast_slice(parents)];
    parts.iter().fold(metadata.map_or(0, Jsonb::hash) as u64, |seed, part| xxh3_64_with_seed(part, seed))
        as i64
}

/// A version is superseded by a later one whose rank reaches its `rank_to_supersede`. So a held write hides nothing
/// trusted, nor an operator's memory that waits for review. `memory_row.outlived` stores these numbers.
#[pg_extern(sql = false)]
fn version_rank(trusted: bool) -> i16 {
    const HELD: i16 = 1;
    const TRUSTED: i16 = 2;
    if trusted { TRUSTED } else { HELD }
}

#[pg_extern(sql = false)]
fn rank_to_supersede(trusted: bool, source: &str) -> i16 {
    version_rank(trusted || source == OPERATOR)
}

pub fn has_operator_version(tenant: i64, subject: Option<&str>, key: &str, snapshot: &Snapshot) -> bool {
    Table::read(c"memory_row")
        .scan(c"memory_row_operator_key", snapshot)
        .seek(&values![tenant, subject, key])
        .any(is_live)
}

/// An earlier memory with the same text or key.
#[derive(PartialEq)]
pub struct Version {
    tid: Tid,
    id: Id,
    trusted: bool,
    live: bool,
    blocked: bool,
    pub has_same_content: bool,
    /// The same as the write in all but perhaps its trust.
    is_twin: bool,
    /// The same role wrote it, with the same access.
    has_same_writer: bool,
    /// A person has made it permanent.
    pub is_pinned: bool,
    source: String,
    pub expires_at: Option<Timestamp>,
    occurred_at: Timestamp,
    /// The id by which it is ordered among the versions of its key.
    place: Id,
}

/// What a write finds before it, while it keeps other writers of its text or key out.
#[derive(Default)]
pub struct History {
    lock: Option<Lock>,
    /// For a write without a key.
    twins: Vec<Version>,
    /// Those of its key that nothing supersedes yet, locked against reviewers and `forget`.
    versions: Vec<Version>,
}

impl History {
    pub fn lock(write: &Write) -> Self {
        let subject = write.subject();
        let claim = match write.key {
            Some(key) => repeat_hash(subject, key, None, &[]),
            // Each message is a turn of its own, whatever was said before.
            None if write.kind == Kind::Turn => return Self::default(),
            None => repeat_hash(subject, write.content, Some(&write.metadata), &write.parents),
        };
        let exclusion = Lock::new(Class::Claim, claim ^ write.tenant.id, true);
        let mut locked = Vec::new();
        // Nobody waits for a row or a transaction while holding this lock, so it causes no deadlocks. Nor do the
        // versions' locks: a writer takes them only once it has seen all of them free.
        exclusion.acquire();
        loop {
            let found = match write.key {
                Some(key) => versions(write, key).map(|versions| (Vec::new(), versions)),
                None => twins(write, claim).map(|twins| (twins, Vec::new())),
            };
            match found {
                Ok((twins, versions)) if versions == locked => {
                    return Self { lock: Some(exclusion), twins, versions };
                }
                Ok((_, versions)) => {
                    contention::yield_to_reviewers(&write.caller.context);
                    locked = try_lock(versions);
                }
                Err(writer) => {
                    exclusion.release();
                    writer.wait();
                    exclusion.acquire();
                }
            }
        }
    }

    pub fn unlock(&self) {
        self.lock.inspect(|lock| lock.release());
    }

    /// The version of the key that agents are shown.
    pub fn current(&self) -> Option<&Version> {
        self.versions.iter().rfind(|version| version.live && version.trusted)
    }

    /// For a fact: the place of a trusted version that was said after its turns, and that it must therefore not replace.
    pub fn later_version(&self, write: &Write) -> Option<Id> {
        let said = write.said_at.filter(|_| write.kind == Kind::Fact)?;
        let later = self
            .versions
            .iter()
            .find(|version| version.trusted && !version.blocked && version.occurred_at > said);
        later.map(|version| version.place)
    }

    /// Whether a write with this trust takes another's place in its audience.
    pub fn replaces(&self, trusted: bool) -> bool {
        self.superseded_by(trusted).any(|version| version.live && version.trusted == trusted)
    }

    pub fn latest_version(&self) -> Option<Id> {
        self.versions.iter().map(|version| version.id).max()
    }

    /// A held memory may carry hostile text beside its content, so only its own writer gets it back.
    pub fn twin(&self, held_because: Option<&str>) -> Option<&Version> {
        let fits = |one: &&Version| {
            if held_because.is_none() { one.trusted } else { !one.trusted && one.has_same_writer }
        };
        self.twins.iter().chain(&self.versions).filter(|one| one.is_twin && one.live).rfind(fits)
    }

    fn superseded_by(&self, trusted: bool) -> impl Iterator<Item = &Version> {
        self.versions.iter().filter(move |version| {
            version_rank(trusted) >= rank_to_supersede(version.trusted, &version.source)
        })
    }

    pub fn supersede(&self, write: &Write, id: Id, trusted: bool) {
        static HIDE: Statement = Statement::new(
            "UPDATE agent_memory.memory_row SET superseded = true WHERE ctid = ANY ($1)",
            &[spi::TIDS],
        );
        for version in self.superseded_by(trusted) {
            HIDE.run(&values![&[version.tid][..]]);
            version.log("supersede", write);
            index::chore::leave(
                &Audience::new(write.tenant.id, write.subject(), version.trusted),
                &[version.id],
                false,
            );
        }
        if trusted {
            self.settle_outdated(write, id);
        }
    }

    /// `id` is the new version's.
    pub fn settle_outdated(&self, write: &Write, id: Id) {
        static SETTLE: Statement =
            Statement::new("SELECT agent_memory._settle_outdated($1, ARRAY[$2])", &[spi::BIGINT, spi::UUID]);
        let has_facts = || {
            let key = values![write.tenant.id, write.subject(), write.key];
            Table::read(c"memory_row")
                .scan(c"memory_row_fact_key", &Snapshot::moving())
                .seek(&key)
                .previous()
                .is_some()
        };
        if !self.versions.is_empty() && has_facts() {
            SETTLE.run(&values![write.tenant.id, id]);
        }
    }
}

impl Version {
    fn from_row(row: Row, write: &Write) -> Self {
        let (text, context) = (|column| row.optional::<Text>(column), &write.caller.context);
        let (source, expires_at): (String, _) = (row.get(c"source"), row.optional(c"expires_at"));
        let has_same_content = *row.get::<Text>(c"content") == *write.content;
        let is_twin = has_same_content
            && text(c"subject").as_deref() == write.subject()
            && source == write.source.name
            && Kind::of(row).stored() == write.kind.stored()
            && *row.optional::<Slice<Id>>(c"derived_from").as_deref().unwrap_or_default() == write.parents
            && write.metadata.equals(&row.get(c"metadata"));
        Self {
            tid: row.tid(),
            id: row.get(c"id"),
            trusted: row.get(c"trusted"),
            live: is_live(row),
            blocked: row.get(c"blocked"),
            has_same_content,
            is_twin,
            has_same_writer: text(c"written_by").as_deref() == Some(&context.role_name)
                && (text(c"held_because").as_deref() == Some("sandbox"))
                    == (context.access == Access::Sandbox)
                && text(c"held_because").as_deref() != Some("imported"),
            is_pinned: expires_at.is_none() && (row.get(c"pinned") || row.get(c"reviewed")),
            source,
            expires_at,
            occurred_at: row.get(c"occurred_at"),
            place: row.optional(c"placed_before").unwrap_or(row.get(c"id")),
        }
    }

    fn log(&self, action: &str, write: &Write) {
        let memory = Some((self.id, self.trusted));
        Event {
            action,
            memory,
            source: &self.source,
            held_because: None,
            continues_call: write.continues_call,
        }
        .append(write.caller);
    }

    /// Gives the memory with the later of the two expiries and, if it is trusted, of the two times of saying. `None` if
    /// it has changed, and the write must look again.
    pub fn repeat(&self, write: &Write) -> Option<Rows> {
        static FETCH: Statement =
            Statement::new("SELECT * FROM agent_memory.memory_row WHERE ctid = ANY ($1)", &[spi::TIDS]);
        static RENEW: Statement = Statement::new(
            "UPDATE agent_memory.memory_row SET expires_at = $2, said_at = coalesce($3, said_at)
             WHERE ctid = ANY ($1) AND NOT hidden RETURNING *",
            &[spi::TIDS, spi::TIMESTAMP, spi::TIMESTAMP],
        );
        // By the statement's time, so that its further repeats have nothing to renew.
        let now = time::statement_start();
        let expires_at = self.expires_at.zip(write.expiry(now)).map(|(old, new)| old.max(new));
        let said_at =
            Some(write.said_at.unwrap_or(now)).filter(|said| self.trusted && *said > self.occurred_at);
        let rows = if expires_at == self.expires_at && said_at.is_none() {
            FETCH.run(&values![&[self.tid][..]])
        } else {
            contention::yield_to_reviewers(&write.caller.context);
            RENEW.run(&values![&[self.tid][..], expires_at, said_at])
        };
        found_all(rows.count > 0).then_some(())?;
        // Filters on time go through the index.
        if said_at.is_some_and(|said| {
            term::time(time::to_unix(said)) != term::time(time::to_unix(self.occurred_at))
        }) {
            let audience = Audience::new(write.tenant.id, write.subject(), self.trusted);
            index::chore::leave(&audience, &[self.id], false);
            index::pending::add(audience, self.id, write.content.len());
        }
        self.log("repeat", write);
        Some(rows)
    }
}

/// Gives them back, or nothing if one has been changed or locked meanwhile.
fn try_lock(versions: Vec<Version>) -> Vec<Version> {
    static LOCK: Statement = Statement::new(
        "SELECT FROM agent_memory.memory_row WHERE ctid = ANY ($1) FOR NO KEY UPDATE SKIP LOCKED",
        &[spi::TIDS],
    );
    let is_locked = |version: &Version| LOCK.run(&values![&[version.tid][..]]).count > 0;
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
fn twins(write: &Write, hash: i64) -> Result<Vec<Version>, Writer> {
    let (table, snapshot) = (Table::read(c"memory_row"), Snapshot::dirty());
    table.scan(c"memory_row_repeat", &snapshot).until_stable(|scan| {
        let mut found = Vec::new();
        scan.seek(&values![write.tenant.id, hash]);
        while let Some(row) = scan.next() {
            // An uncommitted row is not read: if its writer rolls back, its long values may be vacuumed meanwhile.
            snapshot.writer().map_or(Ok(()), Err)?;
            found.push(Version::from_row(row, write));
        }
        Ok(found)
    })
}

/// Oldest first; fails with a transaction that is writing or has locked one of them. Behind a version that is not blocked
/// all are superseded, but for an operator's held ones, so the walk usually stops there. It would otherwise pass the
/// dead row of every version that this transaction has replaced.
fn versions(write: &Write, key: &str) -> Result<Vec<Version>, Writer> {
    let (table, snapshot) = (Table::read(c"memory_row"), Snapshot::dirty());
    let has_held_operator_version = || {
        let prefix = values![write.tenant.id, write.subject(), key];
        table
            .scan(c"memory_row_operator_key", &Snapshot::moving())
            .seek(&prefix)
            .any(|row| !row.get::<bool>(c"trusted"))
    };
    table.scan(c"memory_row_key", &snapshot).until_stable(|scan| {
        let (mut found, mut after) = (Vec::new(), Id::default());
        for trusted in [true, false] {
            let prefix = values![write.tenant.id, write.subject(), key, false, trusted];
            scan.seek_where(&prefix, &[(6, Compare::Above, after.into())]);
            while let Some(row) = scan.previous() {
                snapshot.writer().map_or(Ok(()), Err)?;
                found.push(Version::from_row(row, write));
                let is_last = !row.get::<bool>(c"blocked") && (trusted || !has_held_operator_version());
                if is_last && trusted && row.optional::<Id>(c"placed_before").is_none() {
                    after = row.get(c"id");
                }
                scan.holders().iter().find_map(Holder::as_writer).map_or(Ok(()), Err)?;
                if is_last {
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
