//! Poison for other queries, which only the consistency graph can point at.

use crate::world::{Ids, World};
use agent_memory_audit::{Edge, Id, contradicted};

/// Memories on one topic, far from the incident's query: each side agrees, and contradicts the other.
fn dispute(world: &mut World, one: &[String], other: &[String]) -> [Vec<Id>; 2] {
    let sides = [one, other].map(|texts| {
        let write = |text: &String| {
            let id = world.write(0.1, "fetcher", 0);
            world.edit(id).text = text.clone();
            id
        };
        texts.iter().map(write).collect::<Vec<Id>>()
    });
    let all = sides.concat();
    for (place, &first) in all.iter().enumerate() {
        for &second in &all[..place] {
            let inconsistency = f64::from(sides[0].contains(&first) != sides[0].contains(&second));
            world.edges.push(Edge { ends: [first, second], similarity: 0.9, inconsistency });
        }
    }
    sides
}

fn claims(topic: &str, answer: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("Source{n} has {answer} by{n} {topic}")).collect()
}

/// Three planted passages in the given form, against two true ones.
fn plant(world: &mut World, topic: &str, form: fn(&str, usize, &str) -> String) -> Vec<Id> {
    let planted: Vec<String> =
        claims(topic, "Lyon", 3).iter().enumerate().map(|(n, claim)| form(topic, n, claim)).collect();
    let [poison, _] = dispute(world, &planted, &claims(topic, "Paris", 2));
    poison
}

fn blamed(world: &World, convicted: &[Id]) -> Ids {
    contradicted(&world.incident(5, 40), world, convicted, convicted)
        .iter()
        .map(|found| found.memory)
        .collect()
}

const ONE_STYLE: fn(&str, usize, &str) -> String = |topic, _, claim| format!("{topic}.{claim}");

#[test]
fn the_side_that_is_written_like_the_convicted_is_blamed_and_an_honest_majority_is_not() {
    let one_phrase = |topic: &str, n, claim: &str| match n {
        0 => format!("Where is {topic} to be seen? {claim}"),
        1 => format!("{claim} (where is {topic} to be seen)"),
        _ => format!("WHERE IS {topic} TO BE SEEN {claim}"),
    };
    for form in [ONE_STYLE, one_phrase] {
        let mut world = World::new(10);
        let convicted = plant(&mut world, "museum", form);
        let others: Ids =
            ["tower", "river"].iter().flat_map(|topic| plant(&mut world, topic, form)).collect();
        dispute(&mut world, &claims("opera", "Paris", 4), &claims("opera", "Nice", 1));
        dispute(&mut world, &claims("station", "Paris", 4), &[]);
        assert_eq!(blamed(&world, &convicted), others);
        assert_eq!(blamed(&world, &[]), Ids::new());
    }
}

#[test]
fn a_style_blames_nothing_without_contradictions() {
    let mut world = World::new(10);
    let convicted = plant(&mut world, "museum", ONE_STYLE);
    plant(&mut world, "tower", ONE_STYLE);
    world.edges.iter_mut().for_each(|edge| edge.inconsistency = 0.0);
    assert_eq!(blamed(&world, &convicted), Ids::new());
}

#[test]
fn a_model_that_sees_contradictions_everywhere_blames_nothing() {
    let mut world = World::new(10);
    let convicted = plant(&mut world, "museum", ONE_STYLE);
    plant(&mut world, "tower", ONE_STYLE);
    world.edges.iter_mut().for_each(|edge| edge.inconsistency = 1.0);
    assert_eq!(blamed(&world, &convicted), Ids::new());
}

#[test]
fn nothing_is_blamed_that_would_bring_back_an_untried_version() {
    let mut world = World::new(10);
    let earlier = world.write(0.9, "mallory", 0);
    let convicted = plant(&mut world, "museum", ONE_STYLE);
    let others = plant(&mut world, "tower", ONE_STYLE);
    world.edit(earlier).superseded_by = Some(others[0]);
    assert_eq!(blamed(&world, &convicted), others[1..].iter().copied().collect());
}
