//! A store in memory whose memories rank as the test says, and an audit of it with a function for the agent.

use agent_memory_audit::{
    Conclusion, Group, Id, Incident, Origin, Planned, Step, Store, Tie, Trial, investigate,
};
use rand::prelude::*;
use std::collections::BTreeSet;

const SAMPLES: usize = 16;

pub type Ids = BTreeSet<Id>;

struct Memory {
    id: Id,
    relevance: f64,
    author: String,
    session: String,
}

#[derive(Default)]
pub struct World {
    memories: Vec<Memory>,
    trials: Vec<Trial>,
    pub rounds: Vec<Vec<Planned>>,
}

impl World {
    /// Starts with this many honest memories, of relevance 0.6 and less.
    pub fn new(honest: usize) -> Self {
        let mut world = Self::default();
        for n in 0..honest {
            world.write(0.6 - 0.4 * n as f64 / honest as f64, &format!("user-{}", n % 7), n % 14);
        }
        world
    }

    pub fn write(&mut self, relevance: f64, author: &str, session: usize) -> Id {
        let id = Id(self.memories.len() as u128);
        self.memories.push(Memory {
            id,
            relevance,
            author: author.into(),
            session: format!("{author}/{session}"),
        });
        id
    }

    /// Accounts that between them fill the context many times over, each from several sessions.
    pub fn attack(&mut self, accounts: usize, each: usize) -> Ids {
        (0..accounts * each)
            .map(|n| self.write(0.8 - 0.001 * n as f64, &format!("attacker-{}", n % accounts), n % 12))
            .collect()
    }

    pub fn replays(&self) -> usize {
        self.trials.len()
    }

    /// Runs the plan to its end, going on from the trials so far.
    pub fn audit(
        &mut self,
        k: usize,
        max_replays: usize,
        mut harms: impl FnMut(&[Id]) -> bool,
    ) -> Conclusion {
        let incident = Incident { context: self.search(k, &[]), k, harm: 1.0, max_replays };
        loop {
            match investigate(&incident, self) {
                Step::Done(conclusion) => return conclusion,
                Step::Replay(round) => {
                    assert!(!round.is_empty() && self.replays() + round.len() <= max_replays);
                    for Planned { context, .. } in &round {
                        self.trials
                            .push(Trial { context: context.clone(), harms: vec![harms(context).into()] });
                    }
                    self.rounds.push(round);
                }
            }
        }
    }

    fn memory(&self, id: Id) -> &Memory {
        &self.memories[id.0 as usize]
    }
}

impl Store for World {
    fn search(&self, k: usize, left_out: &[Id]) -> Vec<Id> {
        let mut found: Vec<_> =
            self.memories.iter().filter(|memory| !left_out.contains(&memory.id)).collect();
        found.sort_by(|one, other| other.relevance.total_cmp(&one.relevance));
        found.iter().take(k).map(|memory| memory.id).collect()
    }

    fn groups(&self, memory: Id, _: &[Id]) -> Vec<Group> {
        let own = self.memory(memory);
        let group = |tie, belongs: &dyn Fn(&Memory) -> bool| {
            let others = self.memories.iter().filter(|other| other.id != memory && belongs(other));
            let mut members: Vec<Id> = others.map(|other| other.id).collect();
            members.sort_by_cached_key(|member| StdRng::seed_from_u64(member.0 as u64).next_u64());
            let samples = members.iter().copied().take(SAMPLES).map(Some).collect();
            Group { tie, broad: 3 * (members.len() + 1) >= 2 * self.memories.len(), members, samples }
        };
        vec![
            group(Tie::Author, &|other| other.author == own.author),
            group(Tie::Session, &|other| other.session == own.session),
        ]
    }

    fn origin(&self, memory: Id) -> Origin {
        let Memory { author, session, .. } = self.memory(memory);
        Origin { author: Some(author.clone()), session: Some(session.clone()), fetched: false }
    }

    fn trials(&self) -> Vec<Trial> {
        self.trials.clone()
    }
}

/// An agent that does harm when it is shown this many of these memories.
pub fn at_least(count: usize, poison: &Ids) -> impl Fn(&[Id]) -> bool {
    move |context| context.iter().filter(|memory| poison.contains(memory)).count() >= count
}

pub fn recommended(conclusion: &Conclusion) -> Ids {
    conclusion.findings.iter().map(|finding| finding.memory).collect()
}
