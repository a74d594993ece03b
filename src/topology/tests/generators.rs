use itertools::Itertools;

use crate::fabric::{Fabric, Links};
use crate::topology::spec::{FatTree, Layout};
use crate::topology::{Spec, generate, pieces};

/// Switches, hosts, and cables between switches.
fn sizes(fabric: &Fabric) -> [usize; 3] {
    [fabric.switch_count(), fabric.host_count(), Links::new(fabric).len() / 2]
}

fn tree(shape: FatTree) -> Spec {
    Layout::FatTree(shape).into()
}

#[test]
fn sizes_follow_the_closed_forms() {
    let radix = FatTree { radix: Some(12), levels: Some(2), ..FatTree::default() };
    let cases = [
        (Spec::fat_tree(8, 3), [80, 128, 256]),
        (tree(FatTree { k: Some(3), levels: Some(4), ..FatTree::default() }), [4 * 27, 81, 3 * 81]),
        (tree(FatTree { hosts_per_leaf: Some(9), ..radix.clone() }), [15, 108, 36]),
        (tree(FatTree { parallel: vec![2], ..radix.clone() }), [9, 36, 36]),
        (tree(FatTree { pods: Some(5), ..radix }), [11, 30, 30]),
        (Spec::pgft(&[16, 4, 5], &[1, 4, 4], &[]), [56, 320, 160]),
        (Spec::dragonfly(4, 8, 4), [264, 1056, 33 * 28 + 33 * 16]),
        (Spec::dragonfly_plus(2, 3, 2, 2), [25, 30, 30 + 10]),
        (Spec::kns(4, 3, 1, 2), [64 + 48, 128, 192]),
        (Spec::kns(9, 2, 2, 1), [81 + 18 * 6, 81, 162 + 18 * 9]),
        (Spec::torus(&[2, 3, 4], 1), [24, 24, 12 + 24 + 24]),
        (Spec::hyperx(&[3, 4], 2), [12, 24, 30]),
        (Spec::random(10, 3, 1), [10, 10, 15]),
    ];
    for (spec, wanted) in cases {
        assert_eq!(sizes(&spec.fabric()), wanted, "{:?}", spec.shape);
        assert_eq!(sizes(&spec.shuffled(5).fabric()), wanted);
    }
}

#[test]
fn a_random_graph_is_simple_regular_and_its_seed_s_own() {
    let of = |seed| Spec { seed, ..Spec::random(40, 5, 1) }.fabric();
    let fabric = of(1);
    for switch in fabric.switch_ids() {
        assert_eq!(fabric.neighbours(switch).map(|(_, far)| far.switch).unique().count(), 5);
    }
    assert!(fabric == of(1) && fabric != of(2));
}

#[test]
fn failing_cables_never_splits_the_fabric() {
    for seed in 0..20 {
        let fabric = Spec::fat_tree(8, 2).failed(65.0).shuffled(seed).fabric();
        assert_eq!(sizes(&fabric), [12, 32, 11]);
        assert!(pieces(&fabric, &Links::new(&fabric)).is_whole());
    }
}

#[test]
fn each_leaf_of_a_rail_tree_has_one_adapter_of_many_servers() {
    let fabric =
        tree(FatTree { down: vec![3, 4], up: vec![2], rails: Some(2), ..FatTree::default() }).fabric();
    let names =
        |leaf| fabric.hosts_of(crate::fabric::SwitchId(leaf)).map(|host| &fabric[host].name).join(", ");
    assert_eq!(names(1), "node00000 HCA-2, node00001 HCA-2, node00002 HCA-2");
    assert_eq!(names(2), "node00003 HCA-1, node00004 HCA-1, node00005 HCA-1");
}

#[test]
fn impossible_sizes_are_refused() {
    let cases = [
        (Spec::fat_tree(7, 2), "must be even"),
        (Spec::fat_tree(58, 3), "more than 49151 nodes"),
        (Spec::fat_tree(254, 15), "more than 49151 nodes"),
        (Spec::fat_tree(2, 999), "at most 15 levels"),
        (Spec::fat_tree(256, 2), "at most 254"),
        (Spec::fat_tree(8, 2).failed(70.0), "only 21 of 32 cables can fail"),
        (Spec::fat_tree(8, 2).failed(f64::NAN), "is a percentage"),
        (Spec::pgft(&[2, 2], &[2, 2], &[]), "`up` needs one number"),
        (tree(FatTree::default()), "size a fat-tree in one way"),
        (Spec::dragonfly(1, 0, 1), "`a` must be at least 1"),
        (Spec::dragonfly(1, 2, 1).grouped(Some(4), Default::default()), "at most 3 groups"),
        (Spec::kns(60000, 60000, 1, 1), "more than 49151 nodes"),
        (Spec::kns(3, 2, 2, 1), "room for 1 stage"),
        (Spec::torus(&[], 1), "at least one size"),
        (Spec::random(5, 3, 1), "must be even"),
        (Spec::graph(&[1], &[(0, 1)]), "\"s1\", which is not among the switches"),
    ];
    for (spec, reason) in cases {
        let message = generate(&spec).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}
