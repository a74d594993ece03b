use itertools::{Itertools, iproduct};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{described, shape};
use crate::fabric::{Fabric, Links, Node, SwitchId};
use crate::topology::spec::Arrangement::{self, Absolute, Circulant, Palmtree, Relative};
use crate::topology::{Dragonfly, DragonflyPlus, Hints, Kns, Place, Shape, Spec, Tree, fail, without};

const ARRANGEMENTS: [Arrangement; 4] = [Absolute, Relative, Palmtree, Circulant];

/// Switches off all hosts of about one switch in `one_in`, and as many single hosts.
fn hosts_off(fabric: &Fabric, one_in: u32, seed: u64) -> Fabric {
    let mut rng = Pcg64::seed_from_u64(seed);
    let dark = fabric.switch_ids().map(|_| rng.random_ratio(1, one_in)).collect_vec();
    let hosts = fabric.hosts().map(|host| fabric[host].position);
    let off = hosts.filter(|at| dark[at.switch.index()] || rng.random_ratio(1, one_in)).collect_vec();
    without(fabric, &[], &off).unwrap()
}

fn lost_cables(spec: &Spec) -> usize {
    spec.clone().failed(0.0).fabric().cable_count() - spec.fabric().cable_count()
}

/// Collects the cases that go wrong, so that one run shows them all.
#[track_caller]
fn none_of(wrong: impl Iterator<Item = String>) {
    let wrong = wrong.collect_vec();
    assert!(wrong.is_empty(), "{} wrong:\n{}", wrong.len(), wrong.iter().take(40).join("\n"));
}

fn level_sizes(fabric: &Fabric) -> Result<Vec<usize>, String> {
    let tree = Tree::recognise(fabric, &Links::new(fabric))?;
    Ok(tree.levels.iter().sorted().dedup_with_count().map(|(count, _)| count).collect())
}

#[test]
fn trees_keep_their_levels_with_hosts_off_and_cables_lost() {
    let trees = [
        (Spec::fat_tree(12, 2), vec![12, 6]),
        (Spec::fat_tree(12, 3), vec![72, 72, 36]),
        (Spec::pgft(&[4, 4, 4, 4], &[4, 4, 4], &[]), vec![64; 4]),
        (Spec::pgft(&[8, 6, 2], &[4, 3], &[2, 2]), vec![12, 8, 12]),
    ];
    none_of(iproduct!(&trees, [0.0, 3.0], 0..8).filter_map(|((spec, sizes), percent, seed)| {
        let fabric = hosts_off(&spec.clone().failed(percent).shuffled(seed).fabric(), 6, seed);
        let found = level_sizes(&fabric);
        let is_tree = matches!(shape(&fabric), Shape::FatTree(_));
        (found.as_ref() != Ok(sizes) || !is_tree)
            .then(|| format!("{sizes:?} {percent}% seed {seed}: {found:?}"))
    }));
}

#[test]
fn a_tree_stays_one_under_heavy_loss() {
    none_of(iproduct!([(12, 2), (8, 3), (16, 3)], [10.0, 30.0], 0..10).filter_map(
        |((radix, levels), percent, seed)| {
            let text = described(&Spec::fat_tree(radix, levels).failed(percent).shuffled(seed).fabric());
            (!text.starts_with("fat-tree"))
                .then(|| format!("{radix} {levels} {percent}% seed {seed}: {text}"))
        },
    ));
}

#[test]
fn a_pod_without_hosts_stays_at_the_bottom() {
    let fabric = Spec::fat_tree(8, 3).fabric();
    for dark in [16, 112] {
        let off = fabric.hosts().take(dark).map(|host| fabric[host].position).collect_vec();
        assert_eq!(level_sizes(&without(&fabric, &[], &off).unwrap()), Ok(vec![32, 32, 16]));
    }
}

#[test]
fn storage_on_spines_and_cores_does_not_make_them_leaves() {
    let tree = Spec::fat_tree(8, 3).fabric();
    let cables = Links::new(&tree)
        .all()
        .iter()
        .map(|link| (link.from.index(), link.to.index()))
        .filter(|(a, b)| a < b)
        .collect_vec();
    for carriers in [vec![32], vec![64], vec![33, 70], (64..80).collect()] {
        let hosts =
            (0..80).map(|s| if s < 32 { 4 } else { 3 * usize::from(carriers.contains(&s)) }).collect_vec();
        assert_eq!(level_sizes(&Spec::graph(&hosts, &cables).fabric()), Ok(vec![32, 32, 16]), "{carriers:?}");
    }
}

#[test]
fn small_and_odd_trees_are_accepted() {
    let clos = iproduct!(0..4, 4..6).collect_vec();
    let cases: [(&[usize], Vec<_>, &[u8]); 8] = [
        (&[2, 2, 2, 2, 4, 3], clos.clone(), &[0, 0, 0, 0, 1, 1]),
        (&[3], vec![(0, 0)], &[0]),
        (&[2, 5], vec![(0, 1), (0, 1)], &[1, 0]),
        (&[9, 2, 2], vec![(0, 1), (0, 2)], &[1, 0, 0]),
        (&[4, 4, 4, 4, 6, 0], clos.clone(), &[0, 0, 0, 0, 1, 1]),
        (&[4, 4, 4, 0, 0, 0], clos.clone(), &[0, 0, 0, 0, 1, 1]),
        (&[4, 4, 4, 4, 0, 0], [clos.clone(), vec![(0, 1)]].concat(), &[0, 0, 0, 0, 1, 1]),
        (&[4, 4, 4, 4, 0, 0], [clos, vec![(4, 5), (2, 3)]].concat(), &[0, 0, 0, 0, 1, 1]),
    ];
    for (hosts, cables, levels) in cases {
        let fabric = Spec::graph(hosts, &cables).fabric();
        assert_eq!(shape(&fabric), Shape::FatTree(Tree { levels: levels.to_vec() }), "{hosts:?} {cables:?}");
    }
}

#[test]
fn other_shapes_are_refused_as_trees_by_name() {
    let rings = (3..=9).map(|size| Spec::torus(&[size], 2));
    let others = [
        Spec::torus(&[4, 4], 1),
        Spec::hyperx(&[3, 4], 2),
        Spec::dragonfly(2, 4, 2),
        Spec::dragonfly_plus(2, 3, 3, 1),
        Spec::dragonfly_plus(2, 3, 3, 1).grouped(Some(2), Absolute),
        Spec::kns(2, 2, 1, 1),
        Spec::kns(3, 2, 1, 1),
        Spec::kns(4, 2, 2, 1),
        Spec::random(30, 3, 1),
    ];
    for spec in rings.chain(others) {
        let reason = level_sizes(&spec.clone().shuffled(1).fabric()).expect_err(&format!("{:?}", spec.shape));
        assert!(reason.contains("switch00"), "{reason}");
    }
}

#[test]
fn shapeless_fabrics_are_irregular_and_every_refusal_names_a_switch() {
    let tori: [&[u16]; 6] = [&[5], &[8], &[4, 5], &[3, 5], &[3, 3, 5], &[6, 6]];
    let random = iproduct!([(20, 3), (32, 4), (40, 8), (128, 8), (64, 16)], 0..4)
        .map(|((n, d), seed)| Spec::random(n, d, 2).shuffled(seed));
    let specs = tori.into_iter().map(|dims| Spec::torus(dims, 2).shuffled(1)).chain(random);
    for spec in specs {
        let fabric = spec.fabric();
        assert_eq!(shape(&fabric), Shape::Irregular, "{:?}", spec.shape);
        let (links, hints) = (&Links::new(&fabric), &Hints::default());
        let reasons = [
            Dragonfly::recognise(&fabric, links, hints).unwrap_err(),
            DragonflyPlus::recognise(&fabric, links, hints).unwrap_err(),
            Kns::recognise(&fabric, links, hints).unwrap_err(),
        ];
        assert!(reasons.iter().all(|reason| reason.contains("switch0")), "{reasons:?}");
    }
}

#[test]
fn a_grid_whose_lines_are_fully_cabled_is_a_hyperx() {
    // A ring of three is fully cabled, and one of four is a square.
    let tori: [(&[u16], &[usize]); 4] =
        [(&[4, 4], &[2; 4]), (&[3, 4], &[2, 2, 3]), (&[2, 2, 2], &[2; 3]), (&[3, 3, 3], &[3; 3])];
    let tori = tori.map(|(dims, sizes)| (Spec::torus(dims, 2), sizes));
    for (spec, sizes) in tori.into_iter().chain([(Spec::hyperx(&[4, 5, 3], 1), &[3, 4, 5][..])]) {
        let Shape::Hyperx(found) = shape(&spec.clone().shuffled(1).fabric()) else {
            panic!("{:?}", spec.shape)
        };
        assert_eq!(
            (found.dimensions.iter().copied().sorted().collect_vec(), found.missing),
            (sizes.to_vec(), 0)
        );
    }
}

#[test]
fn trees_are_refused_by_the_other_recognisers() {
    let trees = [
        Spec::fat_tree(4, 2),
        Spec::fat_tree(4, 3),
        Spec::fat_tree(8, 3),
        Spec::pgft(&[4, 4], &[4], &[]),
        Spec::pgft(&[2, 8], &[2], &[]),
    ];
    for spec in trees {
        let fabric = spec.fabric();
        let (links, hints) = (&Links::new(&fabric), &Hints::default());
        assert!(Dragonfly::recognise(&fabric, links, hints).is_err(), "{:?}", spec.shape);
        assert!(DragonflyPlus::recognise(&fabric, links, hints).is_err(), "{:?}", spec.shape);
        assert!(Kns::recognise(&fabric, links, hints).is_err(), "{:?}", spec.shape);
    }
}

#[test]
fn every_small_dragonfly_is_found_in_every_arrangement() {
    none_of(iproduct!(1..=7, 1..=7, ARRANGEMENTS, 0..2).filter_map(|(a, h, arrangement, seed)| {
        let fabric = Spec::dragonfly(2, a, h).grouped(None, arrangement).shuffled(seed).fabric();
        let found = Dragonfly::recognise(&fabric, &Links::new(&fabric), &Hints::default());
        let found = found.map(|d| (d.a, d.h, d.parallel, d.flaws.count()));
        (found != Ok((a.into(), h.into(), 1, 0))).then(|| format!("a {a} h {h} {arrangement:?}: {found:?}"))
    }));
}

#[test]
fn dragonflies_with_fewer_groups_are_flawless() {
    let sizes = [(3, 2), (4, 2), (4, 4), (5, 3), (8, 4)].into_iter();
    let cases = sizes.flat_map(|(a, h)| iproduct!([a], [h], 2..=a * h, [Absolute, Circulant]));
    none_of(cases.filter_map(|(a, h, groups, arrangement)| {
        let fabric = Spec::dragonfly(1, a, h).grouped(Some(groups), arrangement).shuffled(3).fabric();
        // With one cable from each switch to each other group, rows and columns are both groups.
        let sizes = [a, if groups == h + 1 { groups } else { a }].map(usize::from);
        let is_right = match shape(&fabric) {
            Shape::Dragonfly(found) => found.flaws.is_empty() && sizes.contains(&found.a),
            // Where those cables join like places, it is a grid, which needs only one VL.
            Shape::Hyperx(found) => {
                found.missing == 0 && found.dimensions.iter().product::<usize>() == usize::from(a * groups)
            }
            _ => false,
        };
        (!is_right).then(|| format!("a {a} h {h} groups {groups} {arrangement:?}: {}", described(&fabric)))
    }));
}

#[test]
fn damaged_dragonflies_count_their_missing_cables() {
    let sizes = [(3, 2, 3.0), (4, 2, 2.0), (4, 2, 5.0), (4, 4, 3.0), (6, 3, 10.0), (8, 4, 1.0), (8, 4, 15.0)];
    none_of(iproduct!(sizes, ARRANGEMENTS, 0..4).filter_map(|((a, h, percent), arrangement, seed)| {
        let spec = Spec::dragonfly(2, a, h).grouped(None, arrangement).failed(percent).shuffled(seed);
        let fabric = hosts_off(&spec.fabric(), 8, seed);
        let is_right = matches!(shape(&fabric), Shape::Dragonfly(d) if d.flaws.count() == lost_cables(&spec));
        (!is_right)
            .then(|| format!("a {a} h {h} {percent}% {arrangement:?} seed {seed}: {}", described(&fabric)))
    }));
}

#[test]
fn dragonfly_plus_is_found_with_hosts_off_and_cables_lost() {
    let sizes = [
        (4, 4, 1, None),
        (16, 4, 4, None),
        (20, 8, 1, None),
        (4, 4, 4, Some(5)),
        (6, 3, 2, None),
        (4, 4, 2, Some(2)),
        (4, 4, 2, Some(3)),
    ];
    none_of(iproduct!(sizes, [0.0, 3.0], 0..6).filter_map(|((leaves, spines, h, groups), percent, seed)| {
        let spec = Spec::dragonfly_plus(4, leaves, spines, h).grouped(groups, Palmtree).failed(percent).shuffled(seed);
        let fabric = hosts_off(&spec.fabric(), 8, seed);
        let is_right = matches!(shape(&fabric), Shape::DragonflyPlus(d)
            if (d.leaves, d.spines) == (leaves.into(), spines.into()) && d.flaws.count() <= lost_cables(&spec));
        (!is_right).then(|| format!("{leaves} {spines} {h} {groups:?} {percent}% seed {seed}: {}", described(&fabric)))
    }));
}

#[test]
fn kns_is_found_with_hosts_off_and_cables_lost() {
    let intact =
        [(2, 3, 1), (2, 5, 1), (3, 2, 1), (4, 2, 2), (5, 2, 2), (8, 2, 3), (4, 3, 2)].map(|size| (size, 0.0));
    let sizes = [(4, 2, 1), (16, 2, 1), (3, 3, 1), (4, 3, 1), (3, 4, 1), (9, 2, 2), (16, 2, 2)];
    let cases = iproduct!(sizes, [0.0, 2.0, 6.0]).chain(intact);
    none_of(iproduct!(cases, 0..5).filter_map(|(((k, n, s), percent), seed)| {
        let spec = Spec::kns(k, n, s, 2).failed(percent).shuffled(seed);
        let fabric = hosts_off(&spec.fabric(), 8, seed);
        // A tree's switch with one cable left looks just like a router with one cable and no host.
        let slack = usize::from(s > 1 && percent > 5.0);
        let is_right = matches!(shape(&fabric), Shape::Kns(kns)
            if kns.dimensions == vec![usize::from(k); n.into()] && kns.stages == usize::from(s)
                && kns.flaws.stray.is_empty() && kns.flaws.missing.len().abs_diff(lost_cables(&spec)) <= slack);
        (!is_right).then(|| {
            format!(
                "k {k} n {n} s {s} {percent}% seed {seed}: {}", described(&fabric))
        })
    }));
}

#[test]
fn a_router_is_cabled_to_the_lines_of_its_coordinates() {
    let fabric = Spec::kns(4, 3, 2, 1).shuffled(9).fabric();
    let Shape::Kns(kns) = shape(&fabric) else { panic!("no KNS") };
    let mut cells = Vec::new();
    for (switch, place) in kns.places.iter().enumerate() {
        let Place::Router { coordinates } = place else { continue };
        let wanted = (0..3).map(|dimension| Place::Indirect {
            dimension,
            line: kns.line(dimension, coordinates),
            level: 0,
        });
        let found = fabric
            .neighbours(SwitchId::new(switch))
            .map(|(_, far)| &kns.places[far.switch.index()])
            .collect_vec();
        assert!(found.len() == 3 && wanted.into_iter().all(|place| found.contains(&&place)));
        cells.push(coordinates);
    }
    assert_eq!(cells.into_iter().unique().count(), 64);
}

#[test]
fn a_dead_switch_leaves_the_shape_and_is_noticed() {
    let cases = [
        (Spec::dragonfly(2, 4, 2), "group3-switch1"),
        (Spec::dragonfly(2, 8, 4), "group0-switch0"),
        (Spec::dragonfly_plus(2, 4, 4, 2), "group1-spine2"),
        (Spec::kns(8, 2, 1, 1), "router-2-5"),
        (Spec::kns(8, 2, 1, 1), "dim1-crossbar-3"),
        (Spec::kns(4, 3, 1, 1), "dim0-crossbar-0-0"),
    ];
    for (spec, switch) in cases {
        let fabric = fail(&spec.fabric(), &[switch.into()]).unwrap();
        let flaws =
            shape(&fabric).flaws().cloned().unwrap_or_else(|| panic!("{switch}: {}", described(&fabric)));
        assert_eq!((flaws.absent.len(), flaws.stray.len()), (1, 0), "{switch}");
    }
}

#[test]
fn hints_choose_between_readings_of_one_graph() {
    let fabric = Spec::hyperx(&[3, 4], 1).fabric();
    let with = |groups: &[&str]| {
        let hints =
            Hints { groups: groups.iter().map(|&entry| vec![entry.into()]).collect(), ..Hints::default() };
        Dragonfly::recognise(&fabric, &Links::new(&fabric), &hints).map(|dragonfly| dragonfly.a)
    };
    assert_eq!(with(&["switch-0-*", "switch-1-*", "switch-2-*"]), Ok(4));
    assert_eq!(with(&["*-0", "*-1", "*-2", "*-3"]), Ok(3));
    assert_eq!(with(&["*-0", "*-1", "*-2"]), Err("the preset puts switch-0-3 in no group".into()));
    assert_eq!(with(&["*-0", "switch-0-*"]), Err("the preset puts switch-0-0 in groups 0 and 1".into()));
    assert!(with(&["swich-0-0"]).unwrap_err().contains("did you mean \"switch-0-0\""));
}

#[test]
fn given_coordinates_are_kept_and_checked() {
    let fabric = Spec::kns(4, 2, 2, 1).fabric();
    let with = |place: fn(u16, u16) -> Vec<u16>| {
        let coordinates =
            iproduct!(0..4, 0..4).map(|(x, y)| (format!("router-{x}-{y}"), place(x, y))).collect();
        Kns::recognise(&fabric, &Links::new(&fabric), &Hints { coordinates, ..Hints::default() })
    };
    let kns = with(|x, y| vec![y, 3 - x]).unwrap();
    assert_eq!(fabric.name(Node::Switch(SwitchId(1))), "router-0-1");
    assert_eq!(kns.places[1], Place::Router { coordinates: vec![1, 3] });
    assert!(kns.flaws.is_empty());
    assert!(with(|x, y| vec![x, (x + y) % 4]).unwrap_err().contains("with the preset's coordinates"));
    assert!(with(|x, _| vec![x, 0]).unwrap_err().contains("both"));
}
