//! BM25, with the statistics of the caller's audience alone.

use super::Part;
use crate::segment::{Posting, Result, Store};
use crate::text::QueryTerm;

const K1: f32 = 0.9;
const B: f32 = 0.4;

/// Fills each part's `keyword`.
pub fn score(store: &mut dyn Store, parts: &mut [Part], words: &[QueryTerm]) -> Result<()> {
    let memories: usize = parts.iter().map(|part| part.segment.memories()).sum();
    let total_words: u64 = parts.iter().map(|part| part.segment.head.words).sum();
    let per_word = K1 * B * memories as f32 / total_words.max(1) as f32;
    let mut postings: Vec<Posting> = Vec::new();
    let mut ends = Vec::with_capacity(parts.len());
    for word in words {
        store.pause();
        postings.clear();
        ends.clear();
        for part in parts.iter() {
            part.segment.postings(store, &(word.term..=word.term), |run| postings.extend(run))?;
            ends.push(postings.len());
        }
        let having = postings.len().min(memories) as f32;
        let weight = word.weight * (K1 + 1.0) * ((memories as f32 - having + 0.5) / (having + 0.5)).ln_1p();
        let mut start = 0;
        for (part, end) in parts.iter_mut().zip(&ends) {
            if start < *end && part.keyword.is_empty() && !word.is_prefix {
                part.keyword = vec![0.0; part.segment.memories().next_multiple_of(16)];
            }
            for posting in &postings[start..*end] {
                let Some(score) = part.keyword.get_mut(posting.ordinal()) else { break };
                let count = if word.is_prefix && *score == 0.0 { 0.0 } else { posting.count() };
                *score += weight * count / (count + K1 * (1.0 - B) + per_word * posting.words());
            }
            start = *end;
        }
    }
    Ok(())
}
