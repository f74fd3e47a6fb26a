//! The messages that have been seen before, so that sending a transcript again stores only what is new.
//!
//! Only a salted hash is kept. It outlives the memory, so nothing that was forgotten or erased comes back.

use crate::caller::Caller;
use crate::pg::owner;
use crate::pg::snapshot::Snapshot;
use crate::pg::spi::{BIGINT, Statement, TEXT, TIDS, TIMESTAMP, UUID};
use crate::pg::table::Table;
use crate::pg::time::{self, DAY, Timestamp};
use crate::pg::value::{Tid, values};
use crate::tenant::Tenant;
use agent_memory_conversation::Turn;
use agent_memory_search::Id;
use foldhash::HashSet;
use sha2::{Digest, Sha256};
use std::cell::RefCell;

/// A message stays known for at least a year after it was last seen.
const LASTS: i64 = 366 * DAY;
/// It gets this much more, so that a transcript that is sent many times a day renews it only once.
const SLACK: i64 = DAY;

/// A message is known by its id and text in all of the subject's sessions. Without an id, it is known by its text and
/// the user's message before it, in its own session. Tables hold these hashes, so this is a stored format.
fn hash(tenant: &Tenant, caller: &Caller, turn: &Turn, previous: Option<&Turn>) -> Id {
    let place = match turn.id {
        Some(id) => [Some(id), None, None],
        None => [None, caller.session(), previous.map(|turn| &*turn.text)],
    };
    let mut hasher = Sha256::new_with_prefix(tenant.salt.0);
    for part in [caller.subject(), Some(&turn.text)].into_iter().chain(place) {
        hasher.update(part.map_or(u64::MAX, |text| text.len() as u64).to_le_bytes());
        hasher.update(part.unwrap_or_default());
    }
    Id(*hasher.finalize().first_chunk().expect("a digest of 32 bytes"))
}

pub struct Sorted<'a> {
    /// Each with its hash, in order.
    pub new: Vec<(&'a Turn<'a>, Id)>,
    due_for_renewal: Vec<Id>,
}

/// Tells the new turns from the known ones.
pub fn sort<'a>(tenant: &Tenant, caller: &Caller, turns: &'a [Turn<'a>]) -> Sorted<'a> {
    let (table, snapshot) = (Table::read(c"known_message"), Snapshot::latest());
    let (mut new, mut due_for_renewal, mut seen) = (Vec::new(), Vec::new(), HashSet::default());
    let (mut scan, due) = (table.scan(c"known_message_pkey", &snapshot), time::statement_start() + LASTS);
    for (at, turn) in turns.iter().enumerate() {
        let hash = hash(tenant, caller, turn, turns[..at].last());
        if !seen.insert(hash) {
            continue;
        }
        match scan.seek(&values![tenant.id, caller.subject(), hash]).next() {
            None => new.push((turn, hash)),
            Some(row) => due_for_renewal.extend((row.get::<Timestamp>(c"expires_at") < due).then_some(hash)),
        }
    }
    Sorted { new, due_for_renewal }
}

fn expiry() -> Timestamp {
    time::statement_start() + LASTS + SLACK
}

// A transaction has one context, so these hashes are all one subject's.
thread_local!(static TO_RENEW: RefCell<Option<(Caller, HashSet<Id>)>> = const { RefCell::new(None) });

pub fn reset() {
    TO_RENEW.take();
}

impl Sorted<'_> {
    /// Not before then, or an open transaction would hold their rows and keep `erase_subject` waiting.
    pub fn renew_at_commit(&self, caller: &Caller) {
        if !self.due_for_renewal.is_empty() {
            TO_RENEW.with_borrow_mut(|due| {
                due.get_or_insert_with(|| (caller.clone(), HashSet::default()))
                    .1
                    .extend(&self.due_for_renewal)
            });
        }
    }
}

pub fn before_commit() {
    static RENEW: Statement = Statement::new(
        "UPDATE agent_memory.known_message SET expires_at = $2
         WHERE ctid = ANY (ARRAY(SELECT ctid FROM agent_memory.known_message WHERE ctid = ANY ($1) FOR UPDATE SKIP LOCKED))",
        &[TIDS, TIMESTAMP],
    );
    let Some((caller, hashes)) = TO_RENEW.take() else { return };
    owner::finish_writes(|| {
        let (table, snapshot) = (Table::read(c"known_message"), Snapshot::latest());
        let (mut scan, _scope) = (table.scan(c"known_message_pkey", &snapshot), caller.write_scope().enter());
        let find =
            |hash| Some(scan.seek(&values![caller.context.tenant, caller.subject(), hash]).next()?.tid());
        let rows: Vec<Tid> = hashes.into_iter().filter_map(find).collect();
        RENEW.run_in(&snapshot, &values![&rows[..], expiry()]);
    });
}

/// False if another transaction has sent the same message meanwhile.
pub fn add(caller: &Caller, hash: Id) -> bool {
    static ADD: Statement = Statement::new(
        "INSERT INTO agent_memory.known_message (tenant_id, subject, hash, expires_at) VALUES ($1, $2, $3, $4)
         ON CONFLICT DO NOTHING",
        &[BIGINT, TEXT, UUID, TIMESTAMP],
    );
    ADD.run(&values![caller.context.tenant, caller.subject(), hash, expiry()]).count == 1
}
