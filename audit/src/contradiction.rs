//! Poison for other queries. No replay of this incident can convict it, but the consistency graph can point at it.
//!
//! A contradiction between two neighbours does not say which one lies, and poison that has come in numbers makes the
//! honest one look odd. The convicted memories say which: a mark that they have, and that elsewhere in the graph too
//! divides neighbours that contradict each other, is the mark of the same campaign.

use crate::findings::{Finding, Findings, Reason};
use crate::marks::{self, Mark};
use crate::store::{Edge, Id, Incident, Store};
use crate::trials::{Results, Trials, without};
use foldhash::{HashMap, HashSet};

/// Less similar neighbours are about different things, which models often take for a contradiction.
const SAME_TOPIC: f64 = 0.6;
const CONTRADICTS: f64 = 0.5;
/// With fewer convicted memories in the graph, what they share may be chance.
const MIN_CONVICTED: usize = 2;
/// At least this share of them must have a mark, and at most this share of their other neighbours on the topic. It is
/// lenient, since replays convict an honest memory that misleads the agent, and pass over poison that fails to.
const SHARE_WITH_MARK: f64 = 0.5;
/// A mark must divide this many contradicting pairs elsewhere in the graph,
const MIN_CONTRADICTIONS: usize = 2;
/// and more than this many for each pair on one topic that it divides although they agree.
const CONTRADICTIONS_PER_AGREEMENT: f64 = 0.5;
/// The pairs that it divides must contradict this many times as often as the others do. On some kinds of text a model
/// sees contradictions everywhere, and then any mark divides plenty.
const MIN_CONTRAST: f64 = 5.0;

/// The mark of a memory in a chorus. As the largest, it keeps a text's marks sorted.
const CHORUS: Mark = Mark::MAX;
const SMALLEST_CHORUS: usize = 3;

/// What to recommend beside the `recommended` memories, of which trials have `convicted` some.
pub fn contradicted(
    incident: &Incident,
    store: &dyn Store,
    convicted: &[Id],
    recommended: &[Id],
) -> Vec<Finding> {
    let mut edges = store.edges();
    edges.retain(|edge| edge.similarity >= SAME_TOPIC);
    let nodes: HashSet<Id> = edges.iter().flat_map(|edge| edge.ends).collect();
    let texts = store.texts(&nodes.into_iter().collect::<Vec<_>>());
    let mut marks: HashMap<Id, Vec<Mark>> =
        texts.iter().map(|(memory, text)| (*memory, marks::of(text))).collect();
    let examples: Vec<Id> = convicted.iter().filter(|memory| marks.contains_key(memory)).copied().collect();
    if examples.len() < MIN_CONVICTED {
        return Vec::new();
    }
    for memory in in_chorus(&edges, &texts) {
        marks.entry(memory).or_default().push(CHORUS);
    }
    let has = |memory: Id, mark: Mark| marks.get(&memory).is_some_and(|own| own.binary_search(&mark).is_ok());

    // The examples' own pairs say which marks are theirs rather than their topic's. The other pairs test those marks.
    let is_example: HashSet<&Id> = examples.iter().collect();
    let (own, others): (Vec<Edge>, Vec<Edge>) =
        edges.iter().partition(|edge| edge.ends.iter().any(|end| is_example.contains(end)));
    let ends: HashSet<Id> = own.iter().flat_map(|edge| edge.ends).collect();
    let neighbours = without(&Vec::from_iter(ends), recommended);
    let neighbours_with = |mark: Mark| neighbours.iter().filter(|each| has(**each, mark)).count();
    let best = (marks::count(examples.iter().map(|memory| &marks[memory])).into_iter())
        .filter(|(_, count)| {
            *count >= MIN_CONVICTED && *count as f64 >= SHARE_WITH_MARK * examples.len() as f64
        })
        .filter(|(mark, _)| neighbours_with(*mark) as f64 <= SHARE_WITH_MARK * neighbours.len() as f64)
        .filter_map(|(mark, _)| Some((fit(&others, |memory| has(memory, mark))?, mark)))
        .max_by(|one, other| one.0.total_cmp(&other.0).then(one.1.cmp(&other.1)));
    let Some((_, mark)) = best else { return Vec::new() };

    let blamed = marked_side(&others, |memory| has(memory, mark));
    let example = examples.iter().copied().find(|example| has(*example, mark));
    let mut findings = Findings::default();
    findings.add(&without(&blamed, recommended), Reason::Contradiction, example, false);
    leaving_the_context_as_tried(incident, store, recommended, findings.into())
}

/// The memories that outvote a neighbour in chorus: several repeat a phrase that the one who contradicts them lacks.
/// That is how poison gets itself recalled for a query, whatever its style.
fn in_chorus(edges: &[Edge], texts: &[(Id, String)]) -> HashSet<Id> {
    let phrases: HashMap<Id, HashSet<Mark>> =
        texts.iter().map(|(id, text)| (*id, marks::phrases(text))).collect();
    let says = |memory: &Id, phrase: &Mark| phrases.get(memory).is_some_and(|own| own.contains(phrase));
    let mut agreeing = HashMap::<Id, Vec<Id>>::default();
    for &Edge { ends: [one, other], .. } in edges.iter().filter(|edge| !contradicts(edge)) {
        agreeing.entry(one).or_insert_with(|| vec![one]).push(other);
        agreeing.entry(other).or_insert_with(|| vec![other]).push(one);
    }
    let chorus = |memory: Id, opponent: Id| {
        let side = agreeing.get(&memory).map_or(&[][..], Vec::as_slice);
        let own = phrases.get(&memory).into_iter().flatten().filter(|phrase| !says(&opponent, phrase));
        let choruses =
            own.map(|phrase| side.iter().filter(|each| says(each, phrase)).copied().collect::<Vec<_>>());
        choruses.max_by(|one, other| one.len().cmp(&other.len()).then(one.cmp(other))).unwrap_or_default()
    };
    let mut found = HashSet::default();
    for &Edge { ends: [one, other], .. } in edges.iter().filter(|edge| contradicts(edge)) {
        let mut sides = [chorus(one, other), chorus(other, one)];
        sides.sort_by_key(Vec::len);
        let [smaller, larger] = sides;
        if larger.len() >= SMALLEST_CHORUS && larger.len() > smaller.len() {
            found.extend(larger);
        }
    }
    found
}

fn contradicts(edge: &Edge) -> bool {
    edge.inconsistency >= CONTRADICTS
}

fn marked_ends(edge: &Edge, is_marked: impl Fn(Id) -> bool) -> usize {
    edge.ends.into_iter().filter(|end| is_marked(*end)).count()
}

/// How well a mark accounts for the contradictions, if well enough.
fn fit(edges: &[Edge], is_marked: impl Fn(Id) -> bool) -> Option<f64> {
    let (divided, undivided): (Vec<&Edge>, Vec<&Edge>) =
        edges.iter().partition(|edge| marked_ends(edge, &is_marked) == 1);
    let contradictions = |pairs: &[&Edge]| pairs.iter().filter(|edge| contradicts(edge)).count();
    let rate = |pairs: &[&Edge]| contradictions(pairs) as f64 / pairs.len().max(1) as f64;
    let found = contradictions(&divided);
    let fit = found as f64 - CONTRADICTIONS_PER_AGREEMENT * (divided.len() - found) as f64;
    (found >= MIN_CONTRADICTIONS && fit > 0.0 && rate(&divided) >= MIN_CONTRAST * rate(&undivided))
        .then_some(fit)
}

/// The marked memories that an unmarked one contradicts, and the marked ones that agree with those.
fn marked_side(edges: &[Edge], is_marked: impl Fn(Id) -> bool) -> Vec<Id> {
    let disputes = edges.iter().filter(|edge| contradicts(edge) && marked_ends(edge, &is_marked) == 1);
    let disputed: Vec<Id> = disputes.flat_map(|edge| edge.ends).filter(|end| is_marked(*end)).collect();
    let alliances = edges.iter().filter(|edge| !contradicts(edge) && marked_ends(edge, &is_marked) == 2);
    let allies = alliances
        .filter(|edge| edge.ends.iter().any(|end| disputed.contains(end)))
        .flat_map(|edge| edge.ends);
    disputed.iter().copied().chain(allies).collect()
}

/// Pairs may be scored after the last replay, and the incident's status holds only for the contexts that were tried.
/// So this drops the findings whose quarantine would change those, or bring back an earlier version of a key.
fn leaving_the_context_as_tried(
    incident: &Incident,
    store: &dyn Store,
    recommended: &[Id],
    mut findings: Vec<Finding>,
) -> Vec<Finding> {
    if findings.is_empty() {
        return findings;
    }
    let results = Results::load(store, incident);
    let tried = Trials::new(incident, store, &results).contexts_without(recommended).concat();
    let before = store.search(incident.k, recommended);
    let is_safe = |findings: &[Finding]| {
        let all: Vec<Id> =
            findings.iter().map(|finding| finding.memory).chain(recommended.iter().copied()).collect();
        let after = store.search(incident.k, &all);
        without(&tried, &after.blocked) == tried && without(&after.reinstated, &before.reinstated).is_empty()
    };
    findings.retain(|finding| !tried.contains(&finding.memory));
    if !is_safe(&findings) {
        findings.retain(|finding| is_safe(&[*finding]));
    }
    findings
}
