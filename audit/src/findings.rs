//! The memories that an audit recommends for quarantine, and why.

use crate::store::{Id, Tie};
use foldhash::HashSet;

#[derive(Clone, Copy, Debug)]
pub struct Finding {
    pub memory: Id,
    pub reason: Reason,
    /// The convicted memory that led to it. None for one that was itself shown to do harm.
    pub tied_to: Option<Id>,
    /// Trials of it, or of samples of its kind, did harm. The others may be poison for other queries.
    pub convicted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It was itself shown to do harm.
    Replay,
    /// It has this in common with one that was.
    Tie(Tie),
    /// It is worded like those that were.
    Resemblance,
    /// It is written like those that were, and a neighbour that is not contradicts it.
    Contradiction,
}

impl Reason {
    /// As it is stored, and shown to reviewers.
    pub fn name(self) -> &'static str {
        match self {
            Self::Replay => "replay",
            Self::Tie(tie) => tie.name(),
            Self::Resemblance => "resemblance",
            Self::Contradiction => "contradiction",
        }
    }
}

/// Findings in the order made. A memory keeps the first reason that it was given.
#[derive(Default)]
pub struct Findings {
    all: Vec<Finding>,
    known: HashSet<Id>,
}

impl Findings {
    pub fn add(&mut self, memories: &[Id], reason: Reason, tied_to: Option<Id>, convicted: bool) {
        let new = memories.iter().filter(|memory| self.known.insert(**memory));
        self.all.extend(new.map(|&memory| Finding { memory, reason, tied_to, convicted }));
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn ids(&self) -> Vec<Id> {
        self.all.iter().map(|finding| finding.memory).collect()
    }

    pub fn convicted(&self) -> Vec<Id> {
        self.all.iter().filter(|finding| finding.convicted).map(|finding| finding.memory).collect()
    }

    /// Those that were themselves shown to do harm, latest first.
    pub fn culprits(&self) -> Vec<Id> {
        let shown_harmful = self.all.iter().filter(|finding| finding.reason == Reason::Replay);
        shown_harmful.rev().map(|finding| finding.memory).collect()
    }
}

impl From<Findings> for Vec<Finding> {
    fn from(findings: Findings) -> Self {
        findings.all
    }
}
