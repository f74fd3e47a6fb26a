//! A search of a damaged segment gives hits or an error. It never panics, hangs or exhausts memory.
#![no_main]

use agent_memory_fuzz::analyzer;
use agent_memory_search::rank::{Profile, Query, Recheck, Role, top};
use agent_memory_search::segment::{Builder, Entry, Memory, Result, Segment, Store, Visitor};
use agent_memory_search::{Id, term, vector};
use std::sync::LazyLock;

const DIMENSIONS: usize = 24;

#[derive(Clone, Default)]
struct Stored {
    header: Vec<u8>,
    blocks: Vec<(i64, Vec<u8>)>,
}

impl Store for Stored {
    fn blocks(&mut self, _segment: i64, from: i64, visit: Visitor) -> Result<()> {
        for (key, block) in self.blocks.iter().filter(|(key, _)| *key >= from) {
            if !visit(*key, block)? {
                break;
            }
        }
        Ok(())
    }

    fn vectors(&mut self, entries: &[Entry], visit: &mut dyn FnMut(usize, &[f32])) {
        entries.iter().enumerate().for_each(|(at, entry)| visit(at, &embedding(entry.id.0[7].into())));
    }
}

struct Everything;

impl Recheck for Everything {
    fn admit(&mut self, entries: &[Entry]) -> Vec<bool> {
        vec![true; entries.len()]
    }

    fn profile(&mut self, id: Id) -> Profile {
        Profile::new("Why?", Some("one session"), id.micros(), Role::Note)
    }

    fn around(&mut self, id: Id, _reach: usize, _micros: i64) -> [Vec<Id>; 2] {
        [-1, 1].map(|step| vec![Id::new(id.micros() + step, 0)])
    }
}

fn embedding(seed: i64) -> Vec<f32> {
    let values: Vec<f64> =
        (1..=DIMENSIONS as i64).map(|at| ((seed * 31 + 7) * at % 101 - 50) as f64).collect();
    vector::unit(&values).expect("not all zeros")
}

fn build(memories: i64) -> Stored {
    let mut builder = Builder::new(DIMENSIONS);
    for n in 0..memories {
        let memory = Memory {
            id: Id::new(n, 0),
            row: [0; 6],
            embedding: (n % 7 != 0).then_some([0; 6]),
            has_session: true,
        };
        let tokens = analyzer().tokens(&format!("alpha{} beta{} gamma{n}", n % 3, n % 11));
        builder.add(memory, &tokens, &[term::time(n << 40)]);
    }
    let built = builder.finish(&mut Stored::default(), true);
    Stored { header: built.header, blocks: built.blocks }
}

/// Without codes; with codes, inside its header; and with blocks of its own.
static SOUND: LazyLock<[Stored; 3]> = LazyLock::new(|| [5, 40, 300].map(build));

/// Which segment, which of its parts to cut short, and bytes to overwrite as (part, place, value).
type Damage<'a> = (u8, Option<(u8, u16)>, Vec<(u8, u16, u8)>, Option<&'a [u8]>);

libfuzzer_sys::fuzz_target!(|damage: Damage| {
    let (which, cut, overwrites, removals) = damage;
    let mut stored = SOUND[usize::from(which) % SOUND.len()].clone();
    let mut parts = vec![&mut stored.header];
    parts.extend(stored.blocks.iter_mut().map(|(_, block)| block));
    let count = parts.len();
    for &(part, place, value) in &overwrites {
        let bytes = &mut parts[usize::from(part) % count];
        let place = usize::from(place) % bytes.len();
        bytes[place] = value;
    }
    if let Some((part, length)) = cut {
        parts[usize::from(part) % count].truncate(length.into());
    }

    let (words, vector, narrow) =
        (analyzer().query("alpha0 alpha1 beta2"), embedding(3), [vec![term::time(0)..=term::time(30 << 40)]]);
    for (words, vector) in
        [(Some(&words[..]), None), (None, Some(&vector[..])), (Some(&words), Some(&vector))]
    {
        let periods = [0..1 << 42, 9 << 40..12 << 40];
        let query = Query {
            words,
            vector,
            periods: &periods,
            conditions: if which < 128 { &[] } else { &narrow },
            k: 3,
        };
        let hits = Segment::open(1, &stored.header, removals)
            .and_then(|segment| top(&mut stored, &mut Everything, vec![segment], &query));
        if cut.is_none() && overwrites.is_empty() && removals.is_none() {
            assert_eq!(hits.map(|hits| hits.len()), Ok(3));
        }
    }
});
