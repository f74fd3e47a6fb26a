//! The memories that this transaction has added. They are indexed together, when it commits or recalls, or once
//! they are many: no timeout can cancel a commit, so it must be left little to do.

use super::{Audience, build, chore, segments, upkeep};
use crate::pg::snapshot::Snapshot;
use crate::pg::{owner, system};
use crate::tenant::Tenant;
use agent_memory_search::Id;
use agent_memory_search::segment::merge::{self, MAX_WEIGHT};
use foldhash::HashMap;
use std::cell::{Cell, RefCell};

/// With this many segments the worker is busy or missing, and writers merge the small ones themselves.
const TOO_MANY_SEGMENTS: usize = 96;

/// The most that waits to be indexed.
const MOST_WAITING_MEMORIES: usize = 2048;
const MOST_WAITING_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Queue {
    /// Each with the subtransaction that added it.
    ids: Vec<(Id, u32)>,
    /// How many were indexed after each flush, and in which subtransaction.
    flushes: Vec<(usize, u32)>,
    /// The audience's size without these.
    size_before: Option<i64>,
}

impl Queue {
    fn flushed(&self) -> usize {
        self.flushes.last().map_or(0, |(count, _)| *count)
    }
}

// No borrow is held across a call into PostgreSQL, which might abort the transaction from inside.
thread_local! {
    static QUEUES: RefCell<HashMap<Audience, Queue>> = RefCell::default();
    /// The memories, and the bytes of text, that were added since the last flush.
    static WAITING: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

pub fn add(audience: Audience, id: Id, bytes: usize) {
    WAITING.with(|waiting| waiting.update(|(memories, so_far)| (memories + 1, so_far + bytes)));
    let added = (id, system::subtransaction());
    QUEUES.with_borrow_mut(|queues| queues.entry(audience).or_default().ids.push(added));
}

/// Lags behind other transactions, and behind removals that upkeep has not seen yet.
pub fn size(audience: &Audience) -> i64 {
    let known = QUEUES.with_borrow(|queues| queues.get(audience).and_then(|queue| queue.size_before));
    let indexed = || segments::sizes(audience).iter().map(|size| size.remaining() as i64).sum::<i64>();
    let indexed = if known.is_none() { indexed() } else { 0 };
    QUEUES.with_borrow_mut(|queues| {
        let queue = queues.entry(audience.clone()).or_default();
        *queue.size_before.get_or_insert(indexed - queue.flushed() as i64) + queue.ids.len() as i64
    })
}

/// What was done in a subtransaction, or in a later one inside it, comes last in each list.
pub fn roll_back(subtransaction: u32) {
    QUEUES.with_borrow_mut(|queues| {
        for queue in queues.values_mut() {
            while queue.ids.pop_if(|(_, added)| *added >= subtransaction).is_some() {}
            let indexed = queue.flushed().min(queue.ids.len());
            while queue.flushes.pop_if(|(_, flushed)| *flushed >= subtransaction).is_some() {}
            // Those that were indexed in it, and added before it, wait again.
            WAITING.with(|waiting| {
                waiting.update(|(memories, bytes)| (memories + indexed - queue.flushed(), bytes))
            });
        }
    });
}

pub fn reset() {
    WAITING.take();
    if QUEUES.with_borrow(|queues| !queues.is_empty()) {
        QUEUES.take();
    }
}

/// Why the waiting memories are indexed now.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// The transaction is about to use the index.
    Read,
    Bulk,
    Commit,
}

pub fn flush_if_large() {
    let (memories, bytes) = WAITING.get();
    if memories >= MOST_WAITING_MEMORIES || bytes >= MOST_WAITING_BYTES {
        flush(Occasion::Bulk);
    }
}

pub fn flush(occasion: Occasion) {
    WAITING.take();
    if QUEUES.with_borrow(HashMap::is_empty) {
        return;
    }
    let subtransaction = system::subtransaction();
    let batches: Vec<(Audience, Vec<Id>)> = QUEUES.with_borrow_mut(|queues| {
        let due = queues.iter_mut().filter(|(_, queue)| queue.ids.len() > queue.flushed());
        due.map(|(audience, queue)| {
            let ids = queue.ids[queue.flushed()..].iter().map(|(id, _)| *id).collect();
            queue.flushes.push((queue.ids.len(), subtransaction));
            (audience.clone(), ids)
        })
        .collect()
    });
    if !batches.is_empty() {
        owner::finish_writes(|| {
            batches.into_iter().for_each(|(audience, ids)| index(&audience, ids, occasion))
        });
    }
}

fn index(audience: &Audience, ids: Vec<Id>, occasion: Occasion) {
    let latest = Snapshot::latest();
    let Some(tenant) = Tenant::find(audience.tenant, &latest) else { return };
    build::index(&tenant, audience, ids, &Snapshot::moving(), false);
    let weights = segments::weights(audience);
    if merge::choose(&weights, MAX_WEIGHT).is_empty() {
        return;
    }
    chore::leave(audience, &[], false);
    // A transaction that reads between its writes would otherwise search ever more segments of its own.
    if occasion == Occasion::Read || (occasion == Occasion::Commit && weights.len() >= TOO_MANY_SEGMENTS) {
        upkeep::merge_here(&tenant, audience, occasion == Occasion::Commit);
    }
}
