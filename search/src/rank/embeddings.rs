//! Comparing memories with each other, by embeddings that are each read once.

use crate::Id;
use crate::segment::{Entry, Store};
use crate::vector::dot;
use foldhash::HashMap;

pub struct Embeddings<'a> {
    mean: &'a [f32],
    /// The mean cosine of two of the audience's memories.
    pub usual_cosine: f32,
    /// Where each starts in `values`; `None` if the memory has none.
    starts: HashMap<Id, Option<usize>>,
    values: Vec<f32>,
}

impl<'a> Embeddings<'a> {
    /// `mean` is the audience's.
    pub fn new(mean: &'a [f32]) -> Self {
        Self { mean, usual_cosine: dot(mean, mean), starts: HashMap::default(), values: Vec::new() }
    }

    pub fn read(&mut self, store: &mut dyn Store, mut entries: Vec<Entry>) {
        entries.retain(|entry| {
            !self.starts.contains_key(&{ entry.id }) && self.starts.insert(entry.id, None).is_none()
        });
        self.values.reserve(entries.len() * self.mean.len());
        store.vectors(&entries, &mut |at, vector| {
            if vector.len() == self.mean.len() {
                self.starts.insert(entries[at].id, Some(self.values.len()));
                self.values.extend(vector);
            }
        });
    }

    fn get(&self, id: Id) -> Option<&[f32]> {
        Some(&self.values[(*self.starts.get(&id)?)?..][..self.mean.len()])
    }

    /// Of two that have been read.
    pub fn cosine(&self, a: Id, b: Id) -> Option<f32> {
        Some(dot(self.get(a)?, self.get(b)?))
    }

    /// As `cosine`, but seen from the audience's mean: about 0 for unrelated memories, whatever the model.
    pub fn centred_cosine(&self, a: Id, b: Id) -> Option<f32> {
        let (a, b, square) = (self.get(a)?, self.get(b)?, self.usual_cosine);
        let (along_a, along_b) = (dot(a, self.mean), dot(b, self.mean));
        let lengths = (1.0 - 2.0 * along_a + square) * (1.0 - 2.0 * along_b + square);
        Some((dot(a, b) - along_a - along_b + square) / lengths.max(1e-12).sqrt())
    }
}
