//! Building a segment from memories.

use super::format::*;
use super::postings::{self, Occurrence};
use super::{Store, merge};
use crate::Id;
use crate::term::{self, Term};
use crate::text::Token;
use crate::vector::cluster::{self, Directions};
use crate::vector::kernel::GROUP;
use crate::vector::rotation::{Rotation, padded};
use crate::vector::{add_scaled, code};
use bytemuck::{bytes_of, cast_slice};

/// Up to here, comparing every vector exactly is as fast as preparing a scan.
const FEW_VECTORS: usize = 16;
/// Below this, scanning all of a segment takes less than choosing among its clusters saves.
const MANY_VECTORS: usize = 24_000;

pub struct Memory {
    pub id: Id,
    pub row: Hint,
    pub embedding: Option<Hint>,
    /// Ranking may then look it up by id, as another's neighbour.
    pub has_session: bool,
}

pub struct Builder {
    dimensions: usize,
    memories: Vec<Memory>,
    occurrences: Vec<Occurrence>,
    words: u64,
}

pub struct Built {
    pub header: Vec<u8>,
    /// Keys and bytes, in order. A key may repeat.
    pub blocks: Vec<(i64, Vec<u8>)>,
    pub memories: usize,
    pub weight: usize,
    /// It is large enough for clusters, and was built without them.
    pub wants_clusters: bool,
}

/// The codes of the memories that have a vector, in the order that they were added.
#[derive(Default)]
struct Codes {
    mean: Vec<f32>,
    bytes: Vec<u8>,
    cluster_of: Vec<u32>,
    cluster_sums: Vec<f32>,
}

impl Builder {
    pub fn new(dimensions: usize) -> Self {
        Self { dimensions, memories: Vec::new(), occurrences: Vec::new(), words: 0 }
    }

    /// `labels` are the terms that filters look for.
    pub fn add(&mut self, memory: Memory, tokens: &[Token], labels: &[Term]) {
        let words = tokens.iter().filter(|token| token.kind.adds_length()).count();
        let mut terms: Vec<Term> = tokens.iter().map(|token| token.term).collect();
        terms.extend(labels);
        terms.extend(memory.has_session.then(|| term::id(memory.id)));
        terms.sort_unstable();
        let ordinal = self.memories.len();
        let occurrence =
            |run: &[Term]| Occurrence { term: run[0], posting: Posting::new(ordinal, run.len(), words) };
        self.occurrences.extend(terms.chunk_by(Term::eq).map(occurrence));
        self.words += words as u64;
        self.memories.push(memory);
    }

    pub fn weight(&self) -> usize {
        merge::weight(self.memories.len(), self.occurrences.len())
    }

    /// Clustering takes seconds, so it is for upkeep and not for a writer's commit.
    pub fn finish(mut self, store: &mut dyn Store, may_cluster: bool) -> Built {
        let (count, weight) = (self.memories.len(), self.weight());
        let (with, without): (Vec<usize>, Vec<usize>) =
            (0..count).partition(|at| self.memories[*at].embedding.is_some());
        let large = with.len() >= MANY_VECTORS;
        let codes = match with.len() {
            ..=FEW_VECTORS => Codes::default(),
            _ => self.encode(store, &with, large && may_cluster),
        };
        let mut by_cluster: Vec<usize> = (0..with.len()).collect();
        by_cluster.sort_by_key(|at| codes.cluster_of.get(*at));
        let order: Vec<usize> = by_cluster.iter().map(|at| with[*at]).chain(without).collect();
        let entries = self.renumber(&order);

        let mut head = Head {
            version: VERSION,
            memories: count as u32,
            vectors: with.len() as u32,
            dimensions: self.dimensions as u32,
            words: self.words,
            oldest: self.memories.iter().map(|memory| memory.id.micros()).min().unwrap_or(0),
            newest: self.memories.iter().map(|memory| memory.id.micros()).max().unwrap_or(0),
            clusters: (codes.cluster_sums.len() / padded(self.dimensions)) as u32,
            coded: u8::from(!codes.mean.is_empty()),
            inline: 0,
            checksum: 0,
        };
        let mut blocks = entry_blocks(&head, &entries, &codes.bytes, &by_cluster[..head.coded_vectors()]);
        blocks.extend(centroid_blocks(&head, &codes));
        store.check_interrupts();
        postings::write(self.occurrences, |key, block| blocks.push((key, block)));

        let mut body = cast_slice::<_, u8>(&codes.mean).to_vec();
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&body);
        for (key, block) in &blocks {
            checksum.update(&key.to_le_bytes());
            checksum.update(block);
        }
        head.checksum = checksum.finalize();
        let block_bytes: usize = blocks.iter().map(|(_, block)| size_of::<Inline>() + block.len()).sum();
        if size_of::<Head>() + body.len() + block_bytes <= INLINE_BYTES {
            head.inline = 1;
            for (key, block) in blocks.drain(..) {
                body.extend(bytes_of(&Inline { key, bytes: block.len() as u32 }));
                body.extend(block);
            }
        }
        let header = [bytes_of(&head), &body].concat();
        Built { header, blocks, memories: count, weight, wants_clusters: large && !may_cluster }
    }

    /// Reads the vectors from the store again for each pass, so as never to hold them all.
    fn encode(&self, store: &mut dyn Store, with: &[usize], cluster: bool) -> Codes {
        let entries = self.entries(with);
        let rotation = Rotation::of(self.dimensions);
        let mut sum = vec![0.0f64; self.dimensions];
        store.vectors(&entries, &mut |_, vector| {
            sum.iter_mut().zip(vector).for_each(|(s, v)| *s += f64::from(*v))
        });
        let mean: Vec<f32> = sum.iter().map(|sum| (sum / with.len() as f64) as f32).collect();
        let centre = rotation.apply(&mean);
        let width = centre.len();
        let residuals = |store: &mut dyn Store, entries: &[Entry]| {
            let mut residuals = vec![0.0; entries.len() * width];
            store.vectors(entries, &mut |at, vector| {
                let residual = &mut residuals[at * width..][..width];
                rotation.apply_into(vector, residual);
                add_scaled(residual, &centre, -1.0);
            });
            residuals
        };

        let directions = cluster.then(|| {
            let size = cluster::sample_size(entries.len(), width);
            let sample: Vec<Entry> = (0..size).map(|at| entries[at * entries.len() / size]).collect();
            Directions::train(&residuals(store, &sample), width, || store.check_interrupts())
        });
        let mut codes = Codes::default();
        codes.cluster_sums.resize(directions.as_ref().map_or(0, |all| all.count() * width), 0.0);
        for batch in entries.chunks(cluster::BATCH) {
            let batch = residuals(store, batch);
            batch.chunks_exact(width).for_each(|residual| code::encode(residual, &mut codes.bytes));
            if let Some(directions) = &directions {
                codes.cluster_of.extend(directions.assign(&batch, &mut codes.cluster_sums));
            }
        }
        Codes { mean, ..codes }
    }

    fn entries(&self, order: &[usize]) -> Vec<Entry> {
        let entry = |memory: &Memory| Entry {
            id: memory.id,
            row: memory.row,
            embedding: memory.embedding.unwrap_or_default(),
        };
        order.iter().map(|at| entry(&self.memories[*at])).collect()
    }

    /// Gives each memory its final ordinal.
    fn renumber(&mut self, order: &[usize]) -> Vec<Entry> {
        let mut ordinal_of = vec![0; order.len()];
        order.iter().enumerate().for_each(|(ordinal, at)| ordinal_of[*at] = ordinal);
        for one in &mut self.occurrences {
            one.posting = one.posting.at(ordinal_of[one.posting.ordinal()]);
        }
        self.entries(order)
    }
}

fn entry_blocks(head: &Head, entries: &[Entry], codes: &[u8], code_order: &[usize]) -> Vec<(i64, Vec<u8>)> {
    let code_bytes = code::group_bytes(head.padded()) / GROUP;
    let mut coded = code_order.chunks(head.per_block());
    let blocks = entries.chunks(head.per_block()).map(|entries| {
        let mut block = Vec::with_capacity(BLOCK_BYTES);
        for group in coded.next().unwrap_or_default().chunks(GROUP) {
            let codes = group.iter().map(|at| &codes[at * code_bytes..][..code_bytes]);
            code::interleave(codes, head.padded(), &mut block);
        }
        block.extend(cast_slice(entries));
        block
    });
    (FIRST_ENTRY_BLOCK..).zip(blocks).collect()
}

fn centroid_blocks(head: &Head, codes: &Codes) -> Vec<(i64, Vec<u8>)> {
    let mut sizes = vec![0u32; head.clusters as usize];
    codes.cluster_of.iter().for_each(|cluster| sizes[*cluster as usize] += 1);
    let (mut rows, mut start) = (Vec::<u8>::new(), 0);
    for (sum, size) in codes.cluster_sums.chunks_exact(head.padded()).zip(sizes).filter(|(_, size)| *size > 0)
    {
        let step = sum.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs())) / 127.0;
        rows.extend(bytes_of(&Centroid { start, end: start + size, scale: step / size as f32 }));
        rows.extend(sum.iter().map(|value| (value / step).round() as i8 as u8));
        start += size;
    }
    let row_bytes = size_of::<Centroid>() + head.padded();
    (FIRST_CENTROID_BLOCK..)
        .zip(rows.chunks(BLOCK_BYTES / row_bytes * row_bytes).map(<[u8]>::to_vec))
        .collect()
}
