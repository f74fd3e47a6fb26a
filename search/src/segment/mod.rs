//! Segments: the immutable parts of an audience's index.

mod build;
mod format;
pub mod merge;
mod postings;
mod read;

pub use build::{Builder, Built, Memory};
pub use format::{Entry, Hint, Posting, VERSION};
pub(crate) use read::EntryBlock;
pub use read::Segment;

/// Stored bytes do not have the shape that their header states.
#[derive(Debug, PartialEq)]
pub struct Corrupt(pub &'static str);

pub type Result<T> = std::result::Result<T, Corrupt>;

/// Is shown a block's key and bytes, and says whether to go on.
pub type Visitor<'a> = &'a mut dyn FnMut(i64, &[u8]) -> Result<bool>;

/// Where blocks and embeddings are kept.
pub trait Store {
    /// Shows a segment's blocks in order, from the first whose key is at least `from`.
    fn blocks(&mut self, segment: i64, from: i64, visit: Visitor) -> Result<()>;

    /// Shows the blocks with exactly these keys, in this order. A store can overlap such reads.
    fn blocks_at(&mut self, segment: i64, keys: &[i64], visit: Visitor) -> Result<()> {
        keys.iter().try_for_each(|key| {
            self.blocks(segment, *key, &mut |key, block| visit(key, block).map(|_| false))
        })
    }

    /// Shows each entry's embedding, with the entry's place in the slice. Skips those that have none now.
    fn vectors(&mut self, entries: &[Entry], visit: &mut dyn FnMut(usize, &[f32]));

    /// Called now and then in long computations, which it may cancel by panicking.
    fn check_interrupts(&mut self) {}
}
