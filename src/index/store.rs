//! Blocks and embeddings, read where they lie in shared buffers.

use crate::pg::scan::{Compare, Scan};
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::value::{Array, Tid, Value, values};
use crate::pg::{pause, system, with_scratch_memory};
use agent_memory_search::Id;
use agent_memory_search::segment::{Entry, Hint, Result, Store, Visitor};
use xxhash_rust::xxh3::xxh3_64;

/// Rows that are pinned together, so that their cache misses overlap.
const BATCH: usize = 16;

pub struct Storage {
    blocks: Table,
    embeddings: Table,
}

impl Storage {
    pub fn open() -> Self {
        Self { blocks: Table::read(c"index_block"), embeddings: Table::read(c"memory_embedding") }
    }

    /// Changes when hints stop being right, or stems may have: after a restore, an upgrade or VACUUM FULL.
    pub fn stamp(&self) -> i64 {
        xxh3_64(bytemuck::bytes_of(&[system::cluster(), self.embeddings.file().into()])) as i64
    }

    pub fn reader<'a>(&'a self, tenant: i64, snapshot: &'a Snapshot) -> Reader<'a> {
        Reader {
            tenant,
            storage: self,
            snapshot,
            blocks: self.blocks.scan(c"index_block_pkey", snapshot),
            block_columns: [c"key", c"data"].map(|name| self.blocks.column(name)),
            embeddings: self.embeddings.scan(c"memory_embedding_pkey", snapshot),
            embedding_columns: [c"tenant_id", c"id", c"vector"].map(|name| self.embeddings.column(name)),
            pages: None,
        }
    }
}

pub struct Reader<'a> {
    tenant: i64,
    storage: &'a Storage,
    snapshot: &'a Snapshot,
    blocks: Scan<'a>,
    block_columns: [i32; 2],
    embeddings: Scan<'a>,
    embedding_columns: [i32; 3],
    pages: Option<u32>,
}

impl Reader<'_> {
    /// `None` if the memory has no embedding.
    pub fn hint(&mut self, id: Id) -> Option<Hint> {
        self.embeddings.seek(&values![self.tenant, id]).next().map(|row| row.tid().0)
    }
}

impl Store for Reader<'_> {
    fn blocks(&mut self, segment: i64, from: i64, visit: Visitor) -> Result<()> {
        let [key, data] = self.block_columns;
        self.blocks.seek_where(&values![self.tenant, segment], &[(3, Compare::AtLeast, Value::of(from))]);
        while let Some(row) = self.blocks.next() {
            if !row.value(data).with_bytes(|bytes| visit(row.get(key), bytes))? {
                break;
            }
        }
        Ok(())
    }

    fn vectors(&mut self, entries: &[Entry], visit: &mut dyn FnMut(usize, &[f32])) {
        let (table, [tenant, id, vector]) = (&self.storage.embeddings, self.embedding_columns);
        for (number, batch) in entries.chunks(BATCH).enumerate() {
            pause();
            let pages = *self.pages.get_or_insert_with(|| table.pages());
            let pinned = table.fetch(batch.iter().map(|entry| Tid(entry.hint)), pages, self.snapshot);
            // A vector too long for a page is read into memory.
            with_scratch_memory(|| {
                for ((at, entry), pinned) in (number * BATCH..).zip(batch).zip(&pinned) {
                    let hinted = pinned
                        .row()
                        .filter(|row| row.get::<Id>(id) == entry.id && row.get::<i64>(tenant) == self.tenant);
                    if let Some(row) =
                        hinted.or_else(|| self.embeddings.seek(&values![self.tenant, entry.id]).next())
                    {
                        visit(at, row.get::<Array>(vector).fixed());
                    }
                }
            });
        }
    }

    fn pause(&mut self) {
        pause();
    }
}
