//! Fetching rows by address.

use super::row::Row;
use super::snapshot::Snapshot;
use super::table::Table;
use super::unless_failing;
use super::value::Tid;
use pgrx::pg_sys::{self, Buffer};

/// So many rows are fetched together, and so much of each is prefetched. More of either gains nothing.
pub const BATCH: usize = 4;
#[cfg(target_arch = "x86_64")]
const PREFETCHED_BYTES: usize = 2048;

pub struct Fetcher<'a> {
    table: &'a Table,
    snapshot: &'a Snapshot,
    /// At least this many pages exist, while the table is open.
    pages: u32,
}

impl Table {
    pub fn fetcher<'a>(&'a self, snapshot: &'a Snapshot) -> Fetcher<'a> {
        Fetcher { table: self, snapshot, pages: 0 }
    }
}

impl<'a> Fetcher<'a> {
    /// As `fetch`, for up to `BATCH` rows. They travel to the CPU's cache together, which hides the wait for memory.
    pub fn fetch_all(&mut self, tids: impl Iterator<Item = Tid>) -> Vec<Option<Pinned<'a>>> {
        tids.map(|tid| self.fetch(tid).inspect(Pinned::prefetch)).collect()
    }

    /// The visible row at an address, which may be any. Updates are not followed.
    pub fn fetch(&mut self, tid: Tid) -> Option<Pinned<'a>> {
        let (t_self, relation, mut buffer) = (tid.pointer(), self.table.0, 0);
        let page = u32::from(t_self.ip_blkid.bi_hi) << 16 | u32::from(t_self.ip_blkid.bi_lo);
        if t_self.ip_posid == 0 {
            return None;
        }
        let mut tuple = pg_sys::HeapTupleData { t_self, ..Default::default() };
        // SAFETY: the table is open, and the page exists. A row that is found stays pinned, and so in its place.
        unsafe {
            if page >= self.pages {
                self.pages =
                    pg_sys::RelationGetNumberOfBlocksInFork(relation, pg_sys::ForkNumber::MAIN_FORKNUM);
            }
            (page < self.pages
                && pg_sys::heap_fetch(relation, self.snapshot.pointer(), &mut tuple, &mut buffer, false))
            .then(|| Pinned { buffer, row: Row::new(tuple, self.table.columns()) })
        }
    }
}

pub struct Pinned<'a> {
    buffer: Buffer,
    row: Row<'a>,
}

impl Pinned<'_> {
    fn prefetch(&self) {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            const CACHE_LINE: usize = 64;
            let tuple = self.row.tuple();
            for offset in (0..PREFETCHED_BYTES.min(tuple.t_len as usize)).step_by(CACHE_LINE) {
                // SAFETY: a prefetch reads nothing.
                unsafe { _mm_prefetch(tuple.t_data.cast::<i8>().wrapping_add(offset), _MM_HINT_T1) }
            }
        }
    }

    pub fn row(&self) -> Row<'_> {
        self.row
    }
}

impl Drop for Pinned<'_> {
    fn drop(&mut self) {
        // SAFETY: `fetch` pinned it.
        unless_failing(|| unsafe { pg_sys::ReleaseBuffer(self.buffer) });
    }
}
