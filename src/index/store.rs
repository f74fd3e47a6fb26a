//! Blocks and embeddings, read where they lie in shared buffers.

use super::directory::{self, Directory};
use crate::pg::fetch::{BATCH, Fetcher, Pinned};
use crate::pg::row::Row;
use crate::pg::scan::Scan;
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::value::{Tid, values};
use crate::pg::varlena::{Bytes, Slice};
use crate::pg::{check_interrupts, system};
use agent_memory_search::Id;
use agent_memory_search::segment::{Corrupt, Entry, Hint, Result, Store, VERSION, Visitor};
use xxhash_rust::xxh3::xxh3_64;

pub struct Storage {
    blocks: Table,
    embeddings: Table,
}

impl Storage {
    pub fn open() -> Self {
        Self { blocks: Table::read(c"index_block"), embeddings: Table::read(c"memory_embedding") }
    }

    /// Changes when segments need building again: after a restore, an upgrade, an update or VACUUM FULL.
    pub fn stamp(&self) -> i64 {
        let files = [Table::read(c"memory_row").file(), self.embeddings.file()].map(i64::from);
        xxh3_64(bytemuck::bytes_of(&[
            system::cluster(),
            files[0],
            files[1],
            VERSION.into(),
            system::MAJOR_VERSION.into(),
        ])) as i64
    }

    pub fn reader<'a>(&'a self, tenant: i64, snapshot: &'a Snapshot) -> Reader<'a> {
        Reader {
            tenant,
            storage: self,
            snapshot,
            blocks: self.blocks.fetcher(snapshot),
            block_columns: [c"segment", c"key", c"data"].map(|name| self.blocks.column(name)),
            embeddings: self.embeddings.fetcher(snapshot),
            embedding_columns: [c"tenant_id", c"id", c"vector"].map(|name| self.embeddings.column(name)),
            by_id: None,
            in_memory: Vec::new(),
        }
    }
}

type Blocks = Vec<(i64, Vec<u8>)>;

pub struct Reader<'a> {
    tenant: i64,
    storage: &'a Storage,
    snapshot: &'a Snapshot,
    blocks: Fetcher<'a>,
    block_columns: [usize; 3],
    embeddings: Fetcher<'a>,
    embedding_columns: [usize; 3],
    by_id: Option<Scan<'a>>,
    /// Segments that are not stored, and their blocks.
    in_memory: Vec<(i64, Blocks)>,
}

impl Reader<'_> {
    fn embedding(&mut self, id: Id) -> Option<Row<'_>> {
        let scan = || self.storage.embeddings.scan(c"memory_embedding_pkey", self.snapshot);
        self.by_id.get_or_insert_with(scan).seek(&values![self.tenant, id]).next()
    }

    /// `None` if the memory has no embedding.
    pub fn hint(&mut self, id: Id) -> Option<Hint> {
        self.embedding(id).map(|row| row.tid().0)
    }

    /// Serves these blocks as those of the segment whose id it gives.
    pub fn keep_in_memory(&mut self, blocks: Blocks) -> i64 {
        let segment = rand::random();
        self.in_memory.push((segment, blocks));
        segment
    }

    fn kept(&self, segment: i64, from: i64) -> Option<&[(i64, Vec<u8>)]> {
        let (_, blocks) = self.in_memory.iter().find(|(kept, _)| *kept == segment)?;
        Some(&blocks[blocks.partition_point(|(key, _)| *key < from)..])
    }

    fn directory(&self, segment: i64) -> Directory {
        directory::of(&self.storage.blocks, self.tenant, segment, self.snapshot)
    }

    /// Says whether the visitor wants more.
    fn show(&self, segment: i64, key: i64, pinned: Option<Pinned>, visit: Visitor) -> Result<bool> {
        let [segment_column, key_column, data] = self.block_columns;
        check_interrupts();
        let is_it = |row: &Row| (row.get(segment_column), row.get(key_column)) == (segment, key);
        let Some(row) = pinned.as_ref().map(Pinned::row).filter(is_it) else {
            directory::forget_all();
            return Err(Corrupt("a block is missing"));
        };
        visit(key, &row.get::<Bytes>(data))
    }
}

impl Store for Reader<'_> {
    fn blocks(&mut self, segment: i64, from: i64, visit: Visitor) -> Result<()> {
        if let Some(blocks) = self.kept(segment, from) {
            for (key, block) in blocks {
                if !visit(*key, block)? {
                    break;
                }
            }
            return Ok(());
        }
        let directory = self.directory(segment);
        for (key, tid) in &directory[directory.partition_point(|(key, _)| *key < from)..] {
            let pinned = self.blocks.fetch(*tid);
            if !self.show(segment, *key, pinned, visit)? {
                break;
            }
        }
        Ok(())
    }

    fn blocks_at(&mut self, segment: i64, keys: &[i64], visit: Visitor) -> Result<()> {
        if self.kept(segment, 0).is_some() {
            let mut blocks = keys.iter().filter_map(|key| self.kept(segment, *key)?.first());
            return blocks.try_for_each(|(key, block)| visit(*key, block).map(drop));
        }
        let directory = self.directory(segment);
        // Entry blocks come first and are numbered without gaps, so the search seldom runs.
        let find = |key: &i64| {
            let guess = directory
                .get(key.wrapping_sub(directory.first()?.0) as usize)
                .filter(|(found, _)| found == key);
            guess.or_else(|| directory.iter().find(|(found, _)| found == key)).copied()
        };
        for batch in keys.iter().filter_map(find).collect::<Vec<_>>().chunks(BATCH) {
            let rows = self.blocks.fetch_all(batch.iter().map(|(_, tid)| *tid));
            for ((key, _), pinned) in batch.iter().zip(rows) {
                self.show(segment, *key, pinned, visit)?;
            }
        }
        Ok(())
    }

    fn vectors(&mut self, entries: &[Entry], visit: &mut dyn FnMut(usize, &[f32])) {
        let ([tenant, id, vector], own) = (self.embedding_columns, self.tenant);
        for (first, batch) in (0..).step_by(BATCH).zip(entries.chunks(BATCH)) {
            check_interrupts();
            let rows = self.embeddings.fetch_all(batch.iter().map(|entry| Tid(entry.embedding)));
            for (at, (entry, pinned)) in batch.iter().zip(&rows).enumerate() {
                let is_it = |row: &Row| (row.get(tenant), row.get(id)) == (own, entry.id);
                let hinted = pinned.as_ref().map(Pinned::row).filter(is_it);
                if let Some(row) = hinted.or_else(|| self.embedding(entry.id)) {
                    visit(first + at, &row.get::<Slice<f32>>(vector));
                }
            }
        }
    }

    fn check_interrupts(&mut self) {
        check_interrupts();
    }
}
