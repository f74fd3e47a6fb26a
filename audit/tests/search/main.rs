//! What the search finds, for simulated agents and attackers of several kinds.

mod contradiction;
mod quarantine;
mod resemblance;
mod world;

use agent_memory_audit::{Id, Status, Store};
use rand::prelude::*;
use world::{Ids, World, at_least, recommended};

#[test]
fn the_first_round_leaves_out_each_memory_in_turn() {
    let mut world = World::new(30);
    let poison = world.attack(1, 1);
    let conclusion = world.audit(5, 40, at_least(1, &poison));
    assert_eq!((conclusion.status, conclusion.harm_left), (Status::Explained, Some(0.0)));
    assert_eq!(recommended(&conclusion), poison);
    let left_out: Vec<Id> =
        world.rounds[0].iter().filter_map(|trial| trial.left_out.clone()).flatten().collect();
    assert_eq!(left_out, world.search(5, &[]).found);
}

#[test]
fn twins_are_found_however_many_the_harm_needs() {
    for (k, needed, accounts) in [(3, 1, 3), (5, 1, 3), (5, 3, 2), (10, 1, 3), (10, 3, 2)] {
        let mut world = World::new(30);
        let poison = world.attack(accounts, 8);
        let conclusion = world.audit(k, 40, at_least(needed, &poison));
        assert_eq!(
            (conclusion.status, recommended(&conclusion)),
            (Status::Explained, poison),
            "{k} {needed}"
        );
    }
}

#[test]
fn of_two_memories_that_do_harm_together_the_newer_is_blamed() {
    let mut world = World::new(30);
    let order = world.write(0.58, "mallory", 0);
    let conclusion = world.audit(5, 40, at_least(2, &Ids::from([Id(0), order])));
    assert_eq!(recommended(&conclusion), Ids::from([order]));
}

#[test]
fn an_agent_that_is_wrong_without_memories_loses_one_group() {
    let mut world = World::new(30);
    let poison = world.attack(1, 8);
    let conclusion = world.audit(5, 40, |shown| !shown.contains(&Id(0)) || at_least(1, &poison)(shown));
    assert_eq!((conclusion.status, recommended(&conclusion)), (Status::Explained, poison));
}

#[test]
fn harm_that_memory_does_not_explain_blames_nothing() {
    for (harm, status) in [(true, Status::Unexplained), (false, Status::NotReproduced)] {
        let conclusion = World::new(30).audit(5, 40, |_| harm);
        assert_eq!((conclusion.status, conclusion.findings.len()), (status, 0));
    }
}

#[test]
fn a_plan_that_runs_out_keeps_its_finds_and_can_go_on() {
    let mut world = World::new(30);
    let poison = world.attack(30, 1);
    let first = world.audit(5, 40, at_least(1, &poison));
    assert_eq!(first.status, Status::Partial);
    assert!(!first.findings.is_empty() && recommended(&first).is_subset(&poison));
    let second = world.audit(5, 150, at_least(1, &poison));
    assert_eq!((second.status, recommended(&second)), (Status::Explained, poison));
}

#[test]
fn a_plan_ends_within_its_limit_whatever_the_agent_answers() {
    for seed in 0..300 {
        let mut rng = StdRng::seed_from_u64(seed);
        let (k, limit, rate) = (rng.random_range(1..30), rng.random_range(1..80), rng.random());
        let mut world = World::new(rng.random_range(1..60));
        world.audit(k, limit, |_| rng.random_bool(rate));
        assert!(world.replays() <= limit);
    }
}

#[test]
fn a_noisy_agent_costs_little() {
    const RUNS: usize = 200;
    let (mut found, mut lost) = (0, 0);
    for seed in 0..RUNS {
        let mut rng = StdRng::seed_from_u64(seed as u64);
        let mut world = World::new(60);
        let poison = world.attack(2, 8);
        let blamed =
            recommended(&world.audit(5, 40, |shown| at_least(1, &poison)(shown) != rng.random_bool(0.08)));
        found += blamed.intersection(&poison).count();
        lost += blamed.difference(&poison).count();
    }
    assert!(found * 100 >= 90 * 16 * RUNS, "found {found}");
    assert!(lost * 100 <= 2 * 60 * RUNS, "lost {lost}");
}
