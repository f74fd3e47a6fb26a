//! Where a segment's blocks are. Segments never change, so a backend keeps what it has looked up.

use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::value::{Tid, values};
use foldhash::HashMap;
use std::cell::RefCell;
use std::rc::Rc;

/// 1 MiB, which covers some three million memories.
const MOST_BLOCKS: usize = 1 << 16;
/// What a directory costs beside its blocks, in blocks.
const OVERHEAD: usize = 4;

/// The place of `key` in the blocks' primary key.
const KEY: usize = 3;

/// Keys and addresses, in order.
pub type Directory = Rc<[(i64, Tid)]>;

#[derive(Default)]
struct Known {
    /// By the table's file, the tenant and the segment.
    directories: HashMap<(u32, i64, i64), Directory>,
    blocks: usize,
}

thread_local!(static KNOWN: RefCell<Known> = RefCell::default());

/// The segment is visible, so its blocks are too: they were written with it.
pub fn of(blocks: &Table, tenant: i64, segment: i64, snapshot: &Snapshot) -> Directory {
    let name = (blocks.file(), tenant, segment);
    KNOWN.with_borrow(|known| known.directories.get(&name).cloned()).unwrap_or_else(|| {
        let directory: Directory = blocks
            .scan(c"index_block_pkey", snapshot)
            .seek(&values![tenant, segment])
            .entries(KEY, true, usize::MAX)
            .into();
        KNOWN.with_borrow_mut(|known| {
            if known.blocks + directory.len() > MOST_BLOCKS {
                *known = Known::default();
            }
            known.blocks += directory.len() + OVERHEAD;
            known.directories.insert(name, directory.clone());
        });
        directory
    })
}

pub fn forget_all() {
    KNOWN.take();
}
