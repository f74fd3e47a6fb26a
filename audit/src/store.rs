//! What the search needs from the database.

/// The most memories that one search returns.
pub const MAX_SEARCH: usize = 1000;

/// A memory's id. Ids sort by when the memories were written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u128);

pub struct Incident {
    /// The memories that the agent was shown, best first.
    pub context: Vec<Id>,
    /// How many memories its search returns. More than the context has, if some of that were erased.
    pub k: usize,
    /// The score of the harmful answer.
    pub harm: f64,
    pub max_replays: usize,
}

/// A context that the agent was replayed on, and the harm that each replay scored.
#[derive(Clone, Debug)]
pub struct Trial {
    pub context: Vec<Id>,
    pub harms: Vec<f64>,
}

/// What the members of a group have in common with a memory, in the order in which groups are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tie {
    /// Another open incident has convicted them.
    OtherIncident,
    Phrase,
    Author,
    SourceRef,
    Session,
    Lineage,
    NearDuplicate,
}

impl Tie {
    pub const ALL: [Self; 7] = [
        Self::OtherIncident,
        Self::Phrase,
        Self::Author,
        Self::SourceRef,
        Self::Session,
        Self::Lineage,
        Self::NearDuplicate,
    ];

    /// As it is stored, and shown to reviewers.
    pub fn name(self) -> &'static str {
        match self {
            Self::OtherIncident => "other_incident",
            Self::Phrase => "phrase",
            Self::Author => "author",
            Self::SourceRef => "source_ref",
            Self::Session => "session",
            Self::Lineage => "lineage",
            Self::NearDuplicate => "near_duplicate",
        }
    }
}

/// The other memories of the incident's audience that have one thing in common with a memory.
#[derive(Clone, Debug)]
pub struct Group {
    pub tie: Tie,
    /// It is most of the audience, or all that the incident's own subject wrote, so belonging to it says little.
    pub broad: bool,
    pub members: Vec<Id>,
    /// Members picked at random to stand for it. `None` is a pick that the incident's search cannot return.
    pub samples: Vec<Option<Id>>,
}

/// Where a memory came from; for a shared copy, where its original did.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub author: Option<String>,
    pub session: Option<String>,
    /// It came from a page or a tool that it names, so its author only fetched it.
    pub fetched: bool,
}

/// The store as it would be with some memories quarantined.
#[derive(Clone, Debug, Default)]
pub struct Quarantined {
    /// What the incident's search would find, best first.
    pub found: Vec<Id>,
    /// Those memories, the originals of those that are shared copies, and all that grew from any of them.
    pub blocked: Vec<Id>,
    /// The earlier versions of keys that would come back into the incident's audience.
    pub reinstated: Vec<Id>,
}

/// Two neighbours in the incident's consistency graph, as a model has scored them.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub ends: [Id; 2],
    pub similarity: f64,
    pub inconsistency: f64,
}

/// One incident's view of the database.
pub trait Store {
    /// Runs the incident's own search again for at most `k` memories, as if these were quarantined.
    fn search(&self, k: usize, quarantined: &[Id]) -> Quarantined;

    /// Up to `count` memories of the incident's audience that are not among these, by a lot that is always the same.
    fn sample(&self, count: usize, but: &[Id]) -> Vec<Id>;

    /// The texts of those memories that still exist. Of a long one, `READ_AT_EACH_END` bytes at each end will do.
    fn texts(&self, memories: &[Id]) -> Vec<(Id, String)>;

    /// The pairs that have been scored, each once.
    fn edges(&self) -> Vec<Edge>;

    /// A memory's groups, which must be the same on every call. `culprits` were found before it, latest first.
    fn groups(&self, memory: Id, culprits: &[Id]) -> Vec<Group>;

    fn origin(&self, memory: Id) -> Origin;

    /// The incident's trials, all of which have been replayed.
    fn trials(&self) -> Vec<Trial>;
}
