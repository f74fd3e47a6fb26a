//! One score from BM25 and the cosine. Its weights are fixed before the scan, so the scan can bound it.
//!
//! With m the audience's mean vector, a hybrid score is `bm25 / scale + VECTOR · (q - m)·(x - m) / spread`.
//! Centring takes out what all memories have in common. The spread makes it the same for a model whose vectors lie
//! in a narrow cone as for one whose do not.

use super::{Part, Query};
use crate::segment::{Entry, Result, Store};
use crate::vector::rotation::Rotation;
use crate::vector::{add_scaled, dot};

const VECTOR: f32 = 1.8;

pub struct Fusion<'a> {
    pub has_words: bool,
    pub vector: Option<&'a [f32]>,
    /// What vectors are measured along: the query, less the mean in hybrid recall.
    pub direction: Vec<f32>,
    pub rotated: Vec<f32>,
    per_keyword: f32,
    pub per_cosine: f32,
    mean_along: f32,
    /// Empty but in hybrid recall.
    pub mean: Vec<f32>,
}

impl<'a> Fusion<'a> {
    /// `scale` is that of the keyword scores.
    pub fn new(store: &mut dyn Store, parts: &[Part], query: &Query<'a>, scale: f32) -> Result<Self> {
        let mut fusion = Self {
            has_words: query.words.is_some(),
            vector: query.vector,
            direction: query.vector.unwrap_or_default().to_vec(),
            rotated: Vec::new(),
            per_keyword: 1.0,
            per_cosine: 1.0,
            mean_along: 0.0,
            mean: Vec::new(),
        };
        let Some(vector) = query.vector else { return Ok(fusion) };
        if query.words.is_some() {
            let mean = mean(store, parts, vector.len())?;
            let square = dot(&mean, &mean);
            let spread = ((1.0 - 2.0 * dot(vector, &mean) + square) * (1.0 - square)).max(1e-4).sqrt();
            add_scaled(&mut fusion.direction, &mean, -1.0);
            fusion.mean_along = dot(&fusion.direction, &mean);
            fusion.per_cosine = VECTOR / spread;
            fusion.per_keyword = if scale > 0.0 { scale.recip() } else { 0.0 };
            fusion.mean = mean;
        }
        fusion.rotated = Rotation::of(vector.len()).apply(&fusion.direction);
        Ok(fusion)
    }

    pub fn is_hybrid(&self) -> bool {
        !self.mean.is_empty()
    }

    /// `along` is the vector's product with `direction`. A memory without one counts as averagely similar.
    #[inline(always)]
    pub fn score(&self, keyword: f32, along: Option<f32>) -> f32 {
        self.per_keyword * keyword + along.map_or(0.0, |along| self.per_cosine * (along - self.mean_along))
    }
}

/// Exact, so that scores do not depend on how the audience happens to be cut into segments.
fn mean(store: &mut dyn Store, parts: &[Part], dimensions: usize) -> Result<Vec<f32>> {
    let mut uncoded: Vec<Entry> = Vec::new();
    let segments = || parts.iter().map(|part| &part.segment);
    for segment in segments().filter(|segment| segment.mean.is_empty()) {
        segment.entries(store, 0..segment.head.vectors as usize, |_, entry| uncoded.push(*entry))?;
    }
    let share = 1.0 / segments().map(|segment| segment.head.vectors).sum::<u32>().max(1) as f32;
    let mut mean = vec![0.0; dimensions];
    store.vectors(&uncoded, &mut |_, vector| add_scaled(&mut mean, vector, share));
    segments().for_each(|segment| add_scaled(&mut mean, &segment.mean, segment.head.vectors as f32 * share));
    Ok(mean)
}
