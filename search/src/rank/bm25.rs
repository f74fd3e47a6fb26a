//! BM25, with the statistics of the caller's audience alone.
//!
//! A memory may have a word of the query exactly, loosely (in another spelling, or as the start or a part of a
//! longer word), or have only a relative of it. The closest of these counts, and a relative alone is no match.

use super::scores::Scores;
use super::{Hit, Part, Query, locate};
use crate::Bits;
use crate::segment::{Posting, Result, Store};
use crate::term::{self, Term};
use crate::text::QueryTerm;
use crate::vector::kernel::GROUP;
use std::ops::Range;

const K1: f32 = 0.9;
const B: f32 = 0.4;
/// Any form of a word earns this share of its family's weight. The exact form adds the rest, by its own rarity.
const FAMILY: f32 = 0.5;
const LOOSE: f32 = 0.1;
/// See `Matches::scale`.
const WHOLE_IN_SCALE: f32 = 0.25;
/// A code that so few memories have is what the question is about. They gain a multiple of `Matches::whole` that is
/// more than their length can cost them, or in hybrid recall their embeddings.
const MOST_WITH_RARE_CODE: usize = 3;
const RARE_CODE: f32 = 2.0;
const RARE_CODE_IN_HYBRID: f32 = 20.0;
/// What a memory gains from being said in a period that the question names.
const PERIOD: f32 = 0.5;
/// People tell of things for some days after they happen. Those days gain half as much.
const TOLD_WITHIN_MICROS: i64 = 10 * 86_400_000_000;

/// These bound a recall's memory. Past the first, scores are packed; past the second, postings are read twice.
const MOST_WHOLE_SCORES: usize = 1 << 18;
const MOST_KEPT_POSTINGS: usize = 1 << 16;
const MOST_EXPLAINED_WORDS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Closeness {
    Exact,
    Loose,
    Relative,
}

/// The postings of one term in one part.
struct Span {
    part: usize,
    /// Its place in the query.
    word: usize,
    closeness: Closeness,
    term: Term,
    /// Where they are in `Matches::kept`, if they fit there.
    postings: Range<usize>,
    weight: f32,
    is_rare_code: bool,
}

/// Where the query's words are.
#[derive(Default)]
pub struct Matches {
    /// By part and word, the closest first.
    spans: Vec<Span>,
    kept: Vec<Posting>,
    per_word: f32,
    /// The score of a memory of average length that has each word once.
    whole: f32,
    /// The best score that a memory's words earn.
    best: f32,
    pub average_words: f32,
}

/// Fills each part's `keyword`.
pub fn score(store: &mut dyn Store, parts: &mut [Part], query: &Query) -> Result<Matches> {
    let Some(words) = query.words else { return Ok(Matches::default()) };
    let memories: usize = parts.iter().map(|part| part.segment.memories()).sum();
    let total_words: u64 = parts.iter().map(|part| part.segment.head.words).sum();
    let average_words = total_words.max(1) as f32 / memories.max(1) as f32;
    let mut matches = Matches { per_word: K1 * B / average_words, average_words, ..Matches::default() };
    for (at, word) in words.iter().enumerate() {
        store.check_interrupts();
        matches.find(store, parts, at, word, memories)?;
    }
    matches.spans.sort_unstable_by_key(|span| (span.part, span.word, span.closeness, span.term));

    let mut scores = Vec::new();
    for (at, part) in parts.iter_mut().enumerate() {
        let first_of = |part| matches.spans.partition_point(|span| span.part < part);
        let spans = &matches.spans[first_of(at)..first_of(at + 1)];
        let lifts_by_time_alone = query.vector.is_some() && !query.periods.is_empty();
        if !lifts_by_time_alone && spans.iter().all(|span| span.closeness == Closeness::Relative) {
            continue;
        }
        scores.resize(part.segment.memories().next_multiple_of(GROUP), 0.0);
        matches.add_words(store, part, spans, &mut scores)?;
        matches.best = matches.best.max(super::scores::largest(&scores));
        matches.add_periods(store, part, query, &mut scores)?;
        for span in spans.iter().filter(|span| span.is_rare_code) {
            let bonus = matches.whole * if query.vector.is_some() { RARE_CODE_IN_HYBRID } else { RARE_CODE };
            matches
                .read(store, part, span, |run| run.iter().for_each(|one| scores[one.ordinal()] += bonus))?;
        }
        part.keyword = if memories > MOST_WHOLE_SCORES {
            Scores::packed(&mut scores)
        } else {
            Scores::whole(std::mem::take(&mut scores))
        };
    }
    Ok(matches)
}

impl Matches {
    /// What scores are divided by, to be weighed against cosines. By the best alone, one common word in common
    /// would count as much as the whole question.
    pub fn scale(&self) -> f32 {
        (1.0 - WHOLE_IN_SCALE) * self.best + WHOLE_IN_SCALE * self.whole
    }

    /// Adds the spans of one word. Its weights need its postings in all parts counted.
    fn find(
        &mut self,
        store: &mut dyn Store,
        parts: &[Part],
        at: usize,
        word: &QueryTerm,
        memories: usize,
    ) -> Result<()> {
        let (first, longer, mut counts) = (self.spans.len(), term::starting_with(word.term), [0; 3]);
        for (number, part) in parts.iter().enumerate() {
            part.segment.postings(store, &term::family(word.term), |term, run| {
                let closeness = match term {
                    _ if term == word.term && !word.is_loose => Closeness::Exact,
                    _ if longer.contains(&term) => Closeness::Loose,
                    _ => Closeness::Relative,
                };
                counts[closeness as usize] += run.len();
                let start = self.spans.last().map_or(0, |last| last.postings.end);
                let postings = start..start + run.len();
                self.kept.extend(if postings.end <= MOST_KEPT_POSTINGS { run } else { &[] });
                match self.spans.last_mut() {
                    Some(last) if (last.part, last.word, last.term) == (number, at, term) => {
                        last.postings.end = postings.end;
                    }
                    _ => self.spans.push(Span {
                        part: number,
                        word: at,
                        closeness,
                        term,
                        postings,
                        weight: 0.0,
                        is_rare_code: false,
                    }),
                }
            })?;
        }
        let rarity = |having: usize| {
            let having = having.min(memories) as f32;
            word.weight * ((memories as f32 - having + 0.5) / (having + 0.5)).ln_1p()
        };
        let [exact, loose, relative] = counts;
        let family = FAMILY * rarity(exact + loose + relative);
        let weights =
            [family + (1.0 - FAMILY) * rarity(exact), family + LOOSE * rarity(exact + loose), family];
        let is_rare = [exact, exact + loose, usize::MAX].map(|having| having <= MOST_WITH_RARE_CODE);
        for span in &mut self.spans[first..] {
            span.weight = weights[span.closeness as usize];
            span.is_rare_code = word.is_code && is_rare[span.closeness as usize];
        }
        self.whole += if word.is_loose { 0.0 } else { weights[Closeness::Exact as usize] };
        Ok(())
    }

    fn read(
        &self,
        store: &mut dyn Store,
        part: &Part,
        span: &Span,
        mut visit: impl FnMut(&[Posting]),
    ) -> Result<()> {
        match self.kept.get(span.postings.clone()) {
            Some(run) => visit(run),
            None => part.segment.postings(store, &(span.term..=span.term), |_, run| visit(run))?,
        }
        Ok(())
    }

    #[inline]
    fn earned(&self, span: &Span, posting: Posting) -> f32 {
        let count = posting.count();
        span.weight * (K1 + 1.0) * count / (count + K1 * (1.0 - B) + self.per_word * posting.words())
    }

    fn add_words(
        &self,
        store: &mut dyn Store,
        part: &Part,
        spans: &[Span],
        scores: &mut [f32],
    ) -> Result<()> {
        let relatives = || spans.iter().filter(|span| span.closeness == Closeness::Relative);
        let mut matched = relatives().next().map(|_| Bits::none(scores.len()));
        for forms in spans.chunk_by(|a, b| a.word == b.word) {
            store.check_interrupts();
            let mut counted = (forms.len() > 1).then(|| Bits::none(scores.len()));
            for span in forms {
                let mut matched = matched.as_mut().filter(|_| span.closeness != Closeness::Relative);
                self.read(store, part, span, |run| {
                    for posting in run {
                        let ordinal = posting.ordinal();
                        if counted.as_mut().is_none_or(|counted| counted.insert_new(ordinal)) {
                            scores[ordinal] += self.earned(span, *posting);
                        }
                        if let Some(matched) = &mut matched {
                            matched.insert(ordinal);
                        }
                    }
                })?;
            }
        }
        let Some(matched) = matched else { return Ok(()) };
        relatives().try_for_each(|span| {
            self.read(store, part, span, |run| {
                let unmatched =
                    run.iter().map(|one| one.ordinal()).filter(|ordinal| !matched.contains(*ordinal));
                unmatched.for_each(|ordinal| scores[ordinal] = 0.0);
            })
        })
    }

    /// A period favours the memories that match anyway, by a word or by having an embedding.
    fn add_periods(
        &self,
        store: &mut dyn Store,
        part: &Part,
        query: &Query,
        scores: &mut [f32],
    ) -> Result<()> {
        if query.periods.is_empty() {
            return Ok(());
        }
        let during = query.periods.iter().map(|period| (period.clone(), PERIOD));
        let after = |end: i64| (end..end.saturating_add(TOLD_WITHIN_MICROS), PERIOD / 2.0);
        let mut favoured = Bits::none(scores.len());
        for (micros, gain) in during.chain(query.periods.iter().map(|period| after(period.end))) {
            let terms = term::time(micros.start)..=term::time(micros.end.saturating_sub(1));
            part.segment.postings(store, &terms, |_, run| {
                for ordinal in run.iter().map(|one| one.ordinal()).filter(|at| favoured.insert_new(*at)) {
                    let score = &mut scores[ordinal];
                    if query.vector.is_none() {
                        *score *= 1.0 + gain;
                    } else if *score > 0.0 || part.segment.has_vector(ordinal) {
                        *score += gain * self.whole;
                    }
                }
            })?;
        }
        Ok(())
    }

    /// For each of the query's weightiest words, what it earns each of these memories, over `scale`.
    pub fn by_word(&self, store: &mut dyn Store, parts: &[Part], hits: &[Hit]) -> Result<Vec<Vec<f32>>> {
        let mut ordinals = vec![Vec::new(); parts.len()];
        for (at, hit) in hits.iter().enumerate() {
            let (part, ordinal) = locate(parts, hit.place);
            ordinals[part].push((at, ordinal));
        }
        let mut spans: Vec<&Span> =
            self.spans.iter().filter(|span| !ordinals[span.part].is_empty()).collect();
        spans.sort_unstable_by(|a, b| b.weight.total_cmp(&a.weight).then(a.word.cmp(&b.word)));
        let (mut words, mut earnings) = (Vec::new(), Vec::new());
        for span in spans {
            if !words.contains(&span.word) && words.len() < MOST_EXPLAINED_WORDS {
                words.push(span.word);
                earnings.push(vec![0.0f32; hits.len()]);
            }
            let Some(row) = words.iter().position(|word| *word == span.word) else { continue };
            self.read(store, &parts[span.part], span, |run| {
                for (at, ordinal) in ordinals[span.part].iter().filter(|(at, _)| hits[*at].keyword > 0.0) {
                    if let Ok(found) = run.binary_search_by_key(ordinal, |one| one.ordinal()) {
                        let earned = &mut earnings[row][*at];
                        *earned = earned.max(self.earned(span, run[found]) / self.scale());
                    }
                }
            })?;
        }
        Ok(earnings)
    }
}
