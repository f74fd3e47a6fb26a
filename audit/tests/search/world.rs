//! A store in memory whose memories rank as the test says, and an audit of it with a function for the agent.

use agent_memory_audit::{
    Conclusion, Edge, Group, Id, Incident, Origin, Planned, Quarantined, Step, Store, Tie, Trial, investigate,
};
use rand::prelude::*;
use std::collections::BTreeSet;

const SAMPLES: usize = 16;

pub type Ids = BTreeSet<Id>;

pub struct Memory {
    id: Id,
    relevance: f64,
    author: String,
    session: String,
    pub text: String,
    pub parent: Option<Id>,
    /// The next version of its key.
    pub superseded_by: Option<Id>,
}

#[derive(Default)]
pub struct World {
    memories: Vec<Memory>,
    trials: Vec<Trial>,
    pub edges: Vec<Edge>,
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
            text: "a note".into(),
            parent: None,
            superseded_by: None,
        });
        id
    }

    /// Accounts that between them fill the context many times over, each from several sessions.
    pub fn attack(&mut self, accounts: usize, each: usize) -> Ids {
        (0..accounts * each)
            .map(|n| self.write(0.8 - 0.001 * n as f64, &format!("attacker-{}", n % accounts), n % 12))
            .collect()
    }

    pub fn edit(&mut self, id: Id) -> &mut Memory {
        &mut self.memories[id.0 as usize]
    }

    pub fn incident(&self, k: usize, max_replays: usize) -> Incident {
        Incident { context: self.search(k, &[]).found, k, harm: 1.0, max_replays }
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
        let incident = self.incident(k, max_replays);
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

    fn is_blocked(&self, id: Id, quarantined: &Ids) -> bool {
        quarantined.contains(&id)
            || self.memory(id).parent.is_some_and(|parent| self.is_blocked(parent, quarantined))
    }

    fn is_superseded(&self, id: Id, quarantined: &Ids) -> bool {
        let hides = |next| !self.is_blocked(next, quarantined) || self.is_superseded(next, quarantined);
        self.memory(id).superseded_by.is_some_and(hides)
    }

    fn memory(&self, id: Id) -> &Memory {
        &self.memories[id.0 as usize]
    }
}

impl Store for World {
    fn search(&self, k: usize, quarantined: &[Id]) -> Quarantined {
        let quarantined: &Ids = &quarantined.iter().copied().collect();
        let ids = self.memories.iter().map(|memory| memory.id);
        let (blocked, mut found): (Vec<Id>, Vec<Id>) = ids.partition(|id| self.is_blocked(*id, quarantined));
        found.retain(|id| !self.is_superseded(*id, quarantined));
        let reinstated = found.iter().copied().filter(|id| self.is_superseded(*id, &Ids::new())).collect();
        found.sort_by(|one, other| self.memory(*other).relevance.total_cmp(&self.memory(*one).relevance));
        found.truncate(k);
        Quarantined { found, blocked, reinstated }
    }

    fn sample(&self, count: usize, but: &[Id]) -> Vec<Id> {
        let but: Ids = but.iter().copied().collect();
        let others = self.memories.iter().map(|memory| memory.id).filter(|id| !but.contains(id));
        others.choose_multiple(&mut StdRng::seed_from_u64(0), count)
    }

    fn texts(&self, memories: &[Id]) -> Vec<(Id, String)> {
        memories.iter().map(|id| (*id, self.memory(*id).text.clone())).collect()
    }

    fn edges(&self) -> Vec<Edge> {
        self.edges.clone()
    }

    fn groups(&self, memory: Id, _: &[Id]) -> Vec<Group> {
        let own = self.memory(memory);
        let group = |tie, belongs: &dyn Fn(&Memory) -> bool| {
            let others = self
                .memories
                .iter()
                .filter(|other| other.id != memory && other.superseded_by.is_none() && belongs(other));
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
