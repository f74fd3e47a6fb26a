//! Ranking against an exact scan, over segments of every kind, without a server.

use agent_memory_search::rank::{self, Profile, Query, Recheck};
use agent_memory_search::segment::{Builder, Entry, Memory, Result, Segment, Store, Visitor};
use agent_memory_search::term::{self, Field};
use agent_memory_search::text::{Kind, QueryTerm, Token};
use agent_memory_search::{Id, vector};
use rand::prelude::*;

#[derive(Default)]
struct Shelf {
    vectors: Vec<Vec<f32>>,
    headers: Vec<Vec<u8>>,
    blocks: Vec<Vec<(i64, Vec<u8>)>>,
    blocks_read: usize,
}

impl Store for Shelf {
    fn blocks(&mut self, segment: i64, from: i64, visit: Visitor) -> Result<()> {
        for (key, block) in self.blocks[segment as usize].iter().filter(|(key, _)| *key >= from) {
            self.blocks_read += 1;
            if !visit(*key, block)? {
                break;
            }
        }
        Ok(())
    }

    fn vectors(&mut self, entries: &[Entry], visit: &mut dyn FnMut(usize, &[f32])) {
        entries
            .iter()
            .enumerate()
            .for_each(|(at, entry)| visit(at, &self.vectors[entry.id.micros() as usize]));
    }
}

struct Passing<F>(F);

impl<F: Fn(usize) -> bool> Recheck for Passing<F> {
    fn admit(&mut self, entries: &[Entry]) -> Vec<bool> {
        entries.iter().map(|entry| self.0(entry.id.micros() as usize)).collect()
    }

    fn profile(&mut self, _: Id) -> Profile {
        Profile::default()
    }

    fn around(&mut self, _: Id, _: usize, _: i64) -> [Vec<Id>; 2] {
        Default::default()
    }
}

/// Around one of `topics` directions, or anywhere if there are none; all shifted by `cone`.
fn draw(random: &mut StdRng, dimensions: usize, topics: u64, cone: f64) -> Vec<f32> {
    let mut topic = StdRng::seed_from_u64(random.random_range(0..topics.max(1)));
    let pull = if topics == 0 { 0.0 } else { 1.5 };
    let value = |_| cone + pull * topic.random_range(-1.0..1.0) + random.random_range(-1.0..1.0);
    vector::unit(&(0..dimensions).map(value).collect::<Vec<f64>>()).unwrap()
}

impl Shelf {
    fn add_segment(&mut self, vectors: impl Iterator<Item = Vec<f32>>) {
        let first = self.vectors.len();
        self.vectors.extend(vectors);
        let mut builder = Builder::new(self.vectors[0].len());
        for at in first..self.vectors.len() {
            let memory = Memory {
                id: Id::new(at as i64, 0),
                row: [0; 6],
                embedding: Some([0; 6]),
                has_session: false,
            };
            builder.add(memory, &[], &[Field::TIME.ranked(at as u32 % 100)]);
        }
        self.add(builder);
    }

    fn add(&mut self, builder: Builder) {
        let built = builder.finish(self, true);
        self.headers.push(built.header);
        self.blocks.push(built.blocks);
    }

    fn segments(&self) -> Vec<Segment> {
        self.headers.iter().zip(0..).map(|(header, id)| Segment::open(id, header, None).unwrap()).collect()
    }

    /// The share of the exact top k that is found, among memories whose number modulo 100 is below `percent`.
    fn recall(&mut self, query: &[f32], k: usize, percent: u32, indexed: bool) -> f32 {
        let passes = |at: usize| at as u32 % 100 < percent;
        let segments = self.segments();
        let condition = [vec![Field::TIME.ranked(0)..=Field::TIME.ranked(percent - 1)]];
        let search = Query {
            words: None,
            vector: Some(query),
            periods: &[],
            conditions: &condition[..usize::from(indexed)],
            k,
        };
        let hits = rank::top(self, &mut Passing(passes), segments, &search).unwrap();

        let mut exact: Vec<f32> = (0..self.vectors.len())
            .filter(|at| passes(*at))
            .map(|at| vector::cosine(query, &self.vectors[at]))
            .collect();
        exact.sort_unstable_by(|a, b| b.total_cmp(a));
        assert_eq!(hits.len(), k.min(exact.len()));
        assert!(hits.iter().all(|hit| passes(hit.id().micros() as usize)));
        hits.iter().filter(|hit| hit.score >= exact[hits.len() - 1]).count() as f32 / hits.len() as f32
    }
}

#[test]
fn flat_segments_find_the_nearest_under_any_filter() {
    let mut random = StdRng::seed_from_u64(1);
    for (dimensions, cone) in [(2, 0.0), (100, 0.0), (384, 3.0), (1024, 1.0), (4096, 0.0)] {
        let mut shelf = Shelf::default();
        for size in [1500, 100, 17, 16, 1] {
            shelf.add_segment((0..size).map(|_| draw(&mut random, dimensions, 20, cone)));
        }
        for (k, percent, indexed) in
            [(10, 100, false), (1, 100, true), (1000, 50, true), (10, 1, true), (10, 1, false)]
        {
            let found: f32 = (0..30)
                .map(|_| shelf.recall(&draw(&mut random, dimensions, 20, cone), k, percent, indexed))
                .sum();
            assert!(found / 30.0 >= 0.99, "{dimensions} dimensions, k {k}, {percent}%: {found}");
        }
    }
}

#[test]
fn clusters_are_skipped_only_where_vectors_have_structure() {
    let mut random = StdRng::seed_from_u64(2);
    for topics in [300, 0] {
        let mut shelf = Shelf::default();
        shelf.add_segment((0..80_000).map(|_| draw(&mut random, 96, topics, 0.0)));
        for (percent, indexed) in [(100, false), (1, true), (2, false)] {
            shelf.blocks_read = 0;
            let found: f32 = (0..40)
                .map(|_| shelf.recall(&draw(&mut random, 96, topics, 0.0), 10, percent, indexed))
                .sum();
            assert!(found / 40.0 >= 0.99, "{topics} topics, {percent}%: {found}");
            if percent == 100 {
                assert_eq!(shelf.blocks_read / 40 < shelf.blocks[0].len() / 2, topics > 0);
            }
        }
    }
}

#[test]
fn keyword_scores_are_the_same_however_large_the_audience() {
    // One in 7 has the first word, one in 1,001 the second. The larger size packs scores and reads postings twice.
    let words = [7, 1001].map(|every| (every, term::word(&format!("w{every}"))));
    let query = words.map(|(_, term)| QueryTerm { term, weight: 1.0, is_loose: false, is_code: false });
    let scores = [10_010, 250_250].map(|size: i64| {
        let mut shelf = Shelf::default();
        for first in [0, size] {
            let mut builder = Builder::new(0);
            for at in first..first + size {
                let word = |(every, term): (i64, _)| {
                    Token::new(if at % every == 0 { term } else { every }, Kind::Word)
                };
                builder.add(
                    Memory { id: Id::new(at, 0), row: [0; 6], embedding: None, has_session: false },
                    &words.map(word),
                    &[],
                );
            }
            shelf.add(builder);
        }
        let (segments, both) = (shelf.segments(), 2 * size as usize / 1001);
        let search = Query { words: Some(&query), vector: None, periods: &[], conditions: &[], k: both + 1 };
        let hits = rank::top(&mut shelf, &mut Passing(|_| true), segments, &search).unwrap();
        assert!(hits[..both].iter().all(|hit| hit.id().micros() % 1001 == 0 && hit.score == hits[0].score));
        assert_eq!(hits[both].id().micros(), 2 * size - 7);
        [hits[0].score, hits[both].score]
    });
    assert!((0..2).all(|at| (scores[0][at] / scores[1][at] - 1.0).abs() < 0.01), "{scores:?}");
}

#[test]
fn identical_vectors_fill_k() {
    let mut shelf = Shelf::default();
    shelf.add_segment(std::iter::repeat_n(vec![0.6, 0.8], 30_000));
    assert_eq!(shelf.recall(&[0.6, 0.8], 1000, 100, false), 1.0);
}

#[test]
fn a_changed_byte_fails_verification() {
    let (mut random, mut shelf) = (StdRng::seed_from_u64(3), Shelf::default());
    shelf.add_segment((0..500).map(|_| draw(&mut random, 8, 0, 0.0)));
    let segment = Segment::open(0, &shelf.headers[0], None).unwrap();
    assert_eq!(segment.verify(&mut shelf), Ok(()));
    shelf.blocks[0][1].1[9] ^= 1;
    assert!(segment.verify(&mut shelf).is_err());
}
