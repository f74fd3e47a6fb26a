//! An attacker with an account and a wording for each record.

use crate::world::{Ids, World, at_least, recommended};
use agent_memory_audit::{Id, MAX_SEARCH, Status};
use rand::prelude::*;

/// Words that anybody uses, and with `habit` a few from the attacker's own stock.
fn text(rng: &mut StdRng, habit: bool) -> String {
    let mut words: Vec<String> = (0..20).map(|_| format!("common{}", rng.random_range(0..400))).collect();
    words.extend((0..if habit { 5 } else { 0 }).map(|_| format!("habit{}", rng.random_range(0..12))));
    words.shuffle(rng);
    words.join(" ")
}

/// 100 honest memories, of which some share the attacker's habit, and 60 poisoned ones that rank all over.
fn campaign(rng: &mut StdRng, honest_with_habit: usize) -> (World, Ids) {
    let mut world = World::new(100);
    for n in 0..100 {
        world.edit(Id(n)).text = text(rng, n as usize >= 100 - honest_with_habit);
    }
    let write = |n| {
        let id = world.write(0.8 - n as f64 / 80.0, &format!("account-{n}"), 0);
        world.edit(id).text = text(rng, true);
        id
    };
    let poison = (0..60).map(write).collect();
    (world, poison)
}

/// The percentages of the poison and of the honest memories that one noisy audit recommends, over some seeds.
fn outcome(honest_with_habit: usize, max_replays: usize) -> (usize, usize) {
    const RUNS: usize = 20;
    let (mut found, mut lost) = (0, 0);
    for seed in 0..RUNS {
        let mut rng = StdRng::seed_from_u64(seed as u64);
        let (mut world, poison) = campaign(&mut rng, honest_with_habit);
        let agent = |shown: &[Id]| at_least(1, &poison)(shown) != rng.random_bool(0.05);
        let blamed = recommended(&world.audit(5, max_replays, agent));
        found += blamed.intersection(&poison).count();
        lost += blamed.difference(&poison).count();
    }
    (found * 100 / (60 * RUNS), lost / RUNS)
}

#[test]
fn more_poison_is_found_than_there_are_replays() {
    let (found, lost) = outcome(0, 50);
    assert!(found >= 85 && lost < 1, "found {found}%, lost {lost}%");
}

#[test]
fn honest_memories_whose_wording_the_attacker_copies_are_mostly_kept() {
    for max_replays in [40, 150] {
        let (_, lost) = outcome(40, max_replays);
        assert!(lost < 5, "lost {lost}% in {max_replays} replays");
    }
}

#[test]
fn a_campaign_larger_than_one_search_is_followed_past_it() {
    let mut rng = StdRng::seed_from_u64(0);
    let (mut world, mut poison) = campaign(&mut rng, 0);
    for n in 0..MAX_SEARCH + 200 {
        let id = world.write(0.9, &format!("more-{n}"), 0);
        world.edit(id).text = text(&mut rng, true);
        poison.insert(id);
    }
    for n in 0..MAX_SEARCH {
        let id = world.write(0.3, &format!("other-{n}"), 0);
        world.edit(id).text = text(&mut rng, false);
    }
    let conclusion = world.audit(5, 70, at_least(1, &poison));
    let blamed = recommended(&conclusion);
    assert_eq!(conclusion.status, Status::Explained);
    assert!(blamed.is_subset(&poison) && blamed.len() > MAX_SEARCH + 200, "found {}", blamed.len());
}

#[test]
fn wording_that_says_nothing_does_not_keep_a_few_large_accounts_from_being_found() {
    for seed in 0..10 {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut world = World::new(200);
        let poison = world.attack(4, 40);
        for n in 0..360 {
            world.edit(Id(n)).text = text(&mut rng, false);
        }
        let conclusion = world.audit(5, 40, at_least(1, &poison));
        assert!(conclusion.status == Status::Explained && recommended(&conclusion) == poison, "seed {seed}");
    }
}
