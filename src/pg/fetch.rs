//! Fetching rows by address, several at a time.
//!
//! Reading a row from shared buffers is a chain of cache misses: the buffer table, the buffer's header, the
//! page's header, the row. A backend remembers which buffer last held a page, which skips the first and lets a
//! batch's other misses overlap. The guess is only a hint; PostgreSQL checks it.

use super::row::Row;
use super::snapshot::Snapshot;
use super::table::Table;
use super::unless_failing;
use super::value::Tid;
use pgrx::pg_sys::{self, Buffer};
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};

/// Rows that are pinned together, so that their cache misses overlap.
pub const BATCH: usize = 16;
const GUESSES: usize = 1 << 16;
/// A guessed buffer does not count as used, so every so often a page is read the usual way, to keep it cached.
const USUAL_WAY_EVERY: u32 = 17;
const LINE: usize = 64;

static LAST_BUFFER: [AtomicI32; GUESSES] = [const { AtomicI32::new(0) }; GUESSES];
static READS: AtomicU32 = AtomicU32::new(0);

pub struct Fetcher<'a> {
    table: &'a Table,
    snapshot: &'a Snapshot,
    /// How many bytes of a row are asked for ahead. The processor follows on by itself.
    ahead: usize,
    /// At least this many pages exist, while the table is open.
    pages: u32,
}

impl Table {
    pub fn fetcher<'a>(&'a self, snapshot: &'a Snapshot, ahead: usize) -> Fetcher<'a> {
        Fetcher { table: self, snapshot, ahead, pages: 0 }
    }
}

impl<'a> Fetcher<'a> {
    /// The visible row at each address, which may be any. Updates are not followed.
    pub fn fetch(&mut self, tids: impl Iterator<Item = Tid> + Clone) -> Vec<Pinned<'a>> {
        for buffer in
            tids.clone().map(|tid| self.guess(page_of(tid)).load(Relaxed)).filter(|buffer| *buffer > 0)
        {
            // SAFETY: a guess is a shared buffer's number, and these only compute addresses.
            unsafe {
                prefetch(pg_sys::BufferDescriptors.add(buffer as usize - 1).cast());
                prefetch(pg_sys::BufferGetPage(buffer).cast());
            }
        }
        let mut rows: Vec<Pinned> = tids.clone().map(|tid| self.pin(tid)).collect();
        rows.iter_mut().zip(tids).for_each(|(pinned, tid)| pinned.row = self.visible(pinned.buffer, tid));
        rows
    }

    fn guess(&self, page: u32) -> &'static AtomicI32 {
        &LAST_BUFFER[self.table.file().wrapping_mul(40_503).wrapping_add(page) as usize % GUESSES]
    }

    fn pin(&mut self, tid: Tid) -> Pinned<'a> {
        let (relation, page, offset) = (self.table.0, page_of(tid), tid.pointer().ip_posid);
        if offset == 0 {
            return Pinned { buffer: 0, row: None };
        }
        let (guess, reads) = (self.guess(page), READS.load(Relaxed).wrapping_add(1));
        READS.store(reads, Relaxed);
        let mut buffer = guess.load(Relaxed);
        // SAFETY: the table is open. A page is read only if it is in a buffer or known to exist. Without its lock
        // the line pointer may be stale, so it serves only to prefetch.
        unsafe {
            #[cfg(feature = "pg15")]
            let file = (*relation).rd_node;
            #[cfg(not(feature = "pg15"))]
            let file = (*relation).rd_locator;
            let main = pg_sys::ForkNumber::MAIN_FORKNUM;
            if buffer <= 0
                || reads.is_multiple_of(USUAL_WAY_EVERY)
                || !pg_sys::ReadRecentBuffer(file, main, page, buffer)
            {
                if page >= self.pages {
                    self.pages = pg_sys::RelationGetNumberOfBlocksInFork(relation, main);
                }
                buffer = if page < self.pages { pg_sys::ReadBuffer(relation, page) } else { 0 };
                guess.store(buffer, Relaxed);
            }
            if buffer != 0 && offset < 1000 {
                let start = pg_sys::BufferGetPage(buffer);
                let line = line_pointer(start, offset);
                let row = start.wrapping_add(line.lp_off() as usize);
                (0..self.ahead.min(line.lp_len() as usize))
                    .step_by(LINE)
                    .for_each(|offset| prefetch(row.wrapping_add(offset).cast()));
            }
        }
        Pinned { buffer, row: None }
    }

    fn visible(&self, buffer: Buffer, tid: Tid) -> Option<Row<'a>> {
        let t_self = tid.pointer();
        // SAFETY: as heap_fetch does it, on a pinned buffer. The pin then keeps the row in place.
        (buffer != 0).then(|| unsafe {
            pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_SHARE as i32);
            let page = pg_sys::BufferGetPage(buffer);
            let line = (1..=pg_sys::PageGetMaxOffsetNumber(page))
                .contains(&t_self.ip_posid)
                .then(|| line_pointer(page, t_self.ip_posid));
            let row = line.filter(|line| line.lp_flags() == pg_sys::LP_NORMAL).and_then(|line| {
                let (t_len, t_data) = (line.lp_len(), page.add(line.lp_off() as usize).cast());
                let mut tuple =
                    pg_sys::HeapTupleData { t_len, t_self, t_tableOid: (*self.table.0).rd_id, t_data };
                let visible =
                    pg_sys::HeapTupleSatisfiesVisibility(&mut tuple, self.snapshot.pointer(), buffer);
                visible.then(|| Row::new(tuple, self.table.columns()))
            });
            pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_UNLOCK as i32);
            row
        })?
    }
}

fn page_of(tid: Tid) -> u32 {
    let page = tid.pointer().ip_blkid;
    u32::from(page.bi_hi) << 16 | u32::from(page.bi_lo)
}

/// # Safety
/// The page is pinned, and has room for so many line pointers.
#[inline]
unsafe fn line_pointer(page: pg_sys::Page, offset: u16) -> pg_sys::ItemIdData {
    // SAFETY: by the caller.
    unsafe {
        page.add(size_of::<pg_sys::PageHeaderData>())
            .cast::<pg_sys::ItemIdData>()
            .add(usize::from(offset) - 1)
            .read_volatile()
    }
}

#[inline]
fn prefetch(_address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address, std::arch::x86_64::_MM_HINT_T0);
    }
}

pub struct Pinned<'a> {
    buffer: Buffer,
    row: Option<Row<'a>>,
}

impl Pinned<'_> {
    pub fn row(&self) -> Option<Row<'_>> {
        self.row
    }
}

impl Drop for Pinned<'_> {
    fn drop(&mut self) {
        if self.buffer != 0 {
            // SAFETY: `pin` pinned it.
            unless_failing(|| unsafe { pg_sys::ReleaseBuffer(self.buffer) });
        }
    }
}
