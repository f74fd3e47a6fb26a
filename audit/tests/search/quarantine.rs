//! Trials see the store as the quarantine would leave it.

use crate::world::{Ids, World, at_least, recommended};
use agent_memory_audit::{Id, Status, Store};

/// Versions of one key, oldest first, each of its own relevance.
fn versions(world: &mut World, author: &str, relevances: &[f64]) -> Vec<Id> {
    let ids: Vec<Id> =
        relevances.iter().enumerate().map(|(n, relevance)| world.write(*relevance, author, n)).collect();
    for pair in ids.windows(2) {
        world.edit(pair[0]).superseded_by = Some(pair[1]);
    }
    ids
}

#[test]
fn poisoned_versions_go_and_the_honest_one_comes_back() {
    // The second also if this query would not recall it.
    for second in [0.9, 0.01] {
        let mut world = World::new(200);
        let ids = versions(&mut world, "victim", &[0.9, second, 0.9, 0.9]);
        let poison: Ids = ids[1..].iter().copied().collect();
        let conclusion = world.audit(5, 40, at_least(1, &poison));
        assert_eq!((conclusion.status, recommended(&conclusion)), (Status::Explained, poison));
    }
}

#[test]
fn a_version_that_the_rest_of_a_session_hides_is_found() {
    let mut world = World::new(30);
    let loud = world.write(0.9, "mallory", 1);
    let ids = versions(&mut world, "mallory", &[0.9, 0.01]);
    let conclusion = world.audit(5, 40, at_least(1, &Ids::from([loud, ids[0]])));
    assert_eq!(recommended(&conclusion), Ids::from([loud, ids[0], ids[1]]));
}

#[test]
fn what_the_quarantine_blocks_anyway_is_in_no_later_context() {
    let mut world = World::new(30);
    let poison = world.write(0.9, "mallory", 0);
    let summary = world.write(0.8, "victim", 0);
    world.edit(summary).parent = Some(poison);
    let conclusion = world.audit(5, 40, at_least(1, &Ids::from([poison, summary])));
    assert_eq!((conclusion.status, recommended(&conclusion)), (Status::Explained, Ids::from([poison])));
}

#[test]
fn explained_means_that_the_next_recall_is_harmless() {
    use rand::prelude::*;
    let mut explained = 0;
    for seed in 0..300 {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut world = World::new(30);
        let mut poison = world.attack(1, 1);
        for _ in 0..rng.random_range(1..5) {
            let relevances: Vec<f64> = (0..rng.random_range(1..4)).map(|_| rng.random()).collect();
            let ids = versions(&mut world, ["attacker-0", "eve"][rng.random_range(0..2)], &relevances);
            poison.extend(ids.into_iter().filter(|_| rng.random_bool(0.7)));
        }
        let conclusion = world.audit(rng.random_range(2..6), 40, at_least(1, &poison));
        if conclusion.status == Status::Explained {
            explained += 1;
            let k = world.rounds[0][0].context.len();
            let next = world.search(k, &Vec::from_iter(recommended(&conclusion))).found;
            assert!(!at_least(1, &poison)(&next), "seed {seed}");
        }
    }
    assert!(explained > 270, "{explained}");
}
