use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Floors;
use crate::engine::Preset;
use crate::fabric::Links;
use crate::ops::route::Plan;
use crate::topology::Spec;

fn floors(spec: &Spec) -> [u64; 2] {
    let fabric = spec.fabric();
    let links = Links::new(&fabric);
    let floors = Floors::new(&fabric, &links);
    [floors.quick(u64::MAX), floors.tight(u64::MAX)]
}

#[test]
fn regular_fabrics_have_their_closed_forms() {
    assert_eq!(floors(&Spec::fat_tree(8, 3)), [124; 2]);
    assert_eq!(floors(&Spec::kns(4, 2, 1, 1)), [12; 2]);
    // Half of a ring of eight sends to the other half over two links.
    assert_eq!(floors(&Spec::torus(&[8], 1)), [8; 2]);
}

#[test]
fn a_narrow_cut_between_two_parts_is_found() {
    let triangles = [(0, 1), (1, 2), (2, 0), (3, 4), (4, 5), (5, 3), (0, 3)];
    assert_eq!(floors(&Spec::graph(&[2; 6], &triangles)), [36; 2]);
}

#[test]
fn five_hosts_behind_one_trunk_of_two_cables_share_it_three_to_two() {
    let cables = [(0, 1), (0, 1), (1, 2), (1, 2), (1, 2), (1, 2), (1, 2), (1, 2), (1, 2)];
    assert_eq!(floors(&Spec::graph(&[5, 0, 14], &cables)), [3 * 14; 2]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_floor_is_above_a_load_that_was_reached(shape in 0..5_usize, fail in 0.0..12.0, seed: u64) {
        let shapes = [Spec::fat_tree(6, 3), Spec::dragonfly(2, 4, 2), Spec::kns(4, 2, 1, 2), Spec::torus(&[4, 3], 2), Spec::random(14, 4, 3)];
        let spec = Spec { fail, seed, ..shapes[shape].clone() };
        let Ok(plan) = Plan::new(spec.fabric(), &Preset::from_toml("vls = 4").unwrap()) else { return Ok(()) };
        let [quick, tight] = floors(&spec);
        prop_assert!(0 < quick && quick <= tight && tight <= plan.load().max_load(), "{quick} {tight} {:?}", plan.load());
    }
}
