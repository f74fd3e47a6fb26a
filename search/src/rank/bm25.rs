//! BM25, with the statistics of the caller's audience alone.

use super::Part;
use super::scores::Scores;
use crate::segment::{Posting, Result, Store};
use crate::text::QueryTerm;
use crate::vector::kernel::GROUP;

const K1: f32 = 0.9;
const B: f32 = 0.4;

/// These bound a recall's memory. Past the first, scores are packed; past the second, postings are read twice.
const MOST_WHOLE_SCORES: usize = 1 << 18;
const MOST_KEPT_POSTINGS: usize = 1 << 16;

/// Fills each part's `keyword`.
pub fn score(store: &mut dyn Store, parts: &mut [Part], words: &[QueryTerm]) -> Result<()> {
    let memories: usize = parts.iter().map(|part| part.segment.memories()).sum();
    let total_words: u64 = parts.iter().map(|part| part.segment.head.words).sum();
    let per_word = K1 * B * memories as f32 / total_words.max(1) as f32;

    // A word's weight needs its postings in all parts counted. `spans` has their places in one long list.
    let (mut kept, mut count, mut spans) = (Vec::<Posting>::new(), 0, Vec::new());
    let mut weights = Vec::with_capacity(words.len());
    for word in words {
        store.check_interrupts();
        let before = count;
        for part in parts.iter() {
            let start = count;
            part.segment.postings(store, &(word.term..=word.term), |run| {
                count += run.len();
                kept.extend(if count <= MOST_KEPT_POSTINGS { run } else { &[] });
            })?;
            spans.push(start..count);
        }
        let having = (count - before).min(memories) as f32;
        weights.push(word.weight * (K1 + 1.0) * ((memories as f32 - having + 0.5) / (having + 0.5)).ln_1p());
    }

    let (stride, mut scores) = (parts.len(), Vec::new());
    for (at, part) in parts.iter_mut().enumerate() {
        let own = || words.iter().zip(&weights).zip(spans.iter().skip(at).step_by(stride));
        if own().all(|((word, _), span)| word.is_prefix || span.is_empty()) {
            continue;
        }
        scores.resize(part.segment.memories().next_multiple_of(GROUP), 0.0);
        for ((word, weight), span) in own().filter(|(_, span)| !span.is_empty()) {
            let mut add = |run: &[Posting]| {
                for posting in run {
                    let score = &mut scores[posting.ordinal()];
                    let count = if word.is_prefix && *score == 0.0 { 0.0 } else { posting.count() };
                    *score += weight * count / (count + K1 * (1.0 - B) + per_word * posting.words());
                }
            };
            match kept.get(span.clone()) {
                Some(run) => add(run),
                None => part.segment.postings(store, &(word.term..=word.term), add)?,
            }
        }
        part.keyword = if memories > MOST_WHOLE_SCORES {
            Scores::packed(&mut scores)
        } else {
            Scores::whole(std::mem::take(&mut scores))
        };
    }
    Ok(())
}
