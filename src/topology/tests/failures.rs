use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rustc_hash::FxHashMap;

use crate::fabric::{Fabric, Guid, Links, Port};
use crate::progress::SILENT;
use crate::topology::{Spec, fail, pieces, single_failures};

/// Host pairs by switch port, worked out from nothing.
fn loads(fabric: &Fabric) -> FxHashMap<(Guid, Port), f64> {
    let links = Links::new(fabric);
    let mut loads: FxHashMap<_, _> =
        links.all().iter().map(|link| ((fabric[link.from].guid, link.port), 0.0)).collect();
    for target in fabric.switch_ids() {
        let hops = links.distances([target]);
        let pairs = |source| (fabric.hosts_of(source).count() * fabric.hosts_of(target).count()) as f64;
        let mut flow = fabric.switch_ids().map(pairs).collect_vec();
        for switch in fabric.switch_ids().sorted_by_key(|switch| hops[switch.index()]).rev() {
            let ways =
                links.leaving(switch).iter().filter(|link| hops[link.to.index()] < hops[switch.index()]);
            let share = flow[switch.index()] / ways.clone().count() as f64;
            for link in ways {
                flow[link.to.index()] += share;
                *loads.entry((fabric[switch].guid, link.port)).or_default() += share;
            }
        }
    }
    loads
}

fn multigraphs() -> impl Strategy<Value = Fabric> {
    let switches = prop::collection::vec((0..4usize, any::<usize>()), 2..12);
    (switches, prop::collection::vec(any::<(usize, usize)>(), 0..14)).prop_map(|(switches, more)| {
        let count = switches.len();
        let tree = (1..count).map(|switch| (switch, switches[switch].1 % switch));
        let cables = tree.chain(more.into_iter().map(|(a, b)| (a % count, b % count))).collect_vec();
        Spec::graph(&switches.iter().map(|&(hosts, _)| hosts).collect_vec(), &cables).fabric()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_impact_equals_that_of_really_failing_the_part(fabric in multigraphs()) {
        let links = Links::new(&fabric);
        let impacts = single_failures(&fabric, &links, SILENT).unwrap().failures;
        prop_assert_eq!(impacts.len(), fabric.switch_count() + links.len() / 2);
        prop_assert!(impacts.is_sorted_by(|a, b| (a.hosts_cut_off, a.load_added) >= (b.hosts_cut_off, b.load_added)));
        let before = loads(&fabric);
        for impact in impacts {
            let failed = fail(&fabric, std::slice::from_ref(&impact.target)).unwrap();
            let reached = failed.host_count() - pieces(&failed, &Links::new(&failed)).hosts.len();
            prop_assert_eq!(impact.hosts_cut_off as usize, fabric.host_count() - reached, "{:?}", impact);
            let after = loads(&failed);
            let added = after.iter().map(|(port, load)| load - before[port]).fold(0.0, f64::max);
            let highest = after.into_values().fold(0.0, f64::max);
            prop_assert!((impact.load_added - added).abs() < 0.051, "{:?} but {}", impact, added);
            prop_assert!((impact.max_load - highest).abs() < 0.051, "{:?} but {}", impact, highest);
        }
    }
}

#[test]
fn parts_are_found_by_name_and_guid() {
    let mut builder = Spec::pgft(&[2, 3], &[2], &[2]).fabric().to_builder();
    builder.switches[1].name = "MF0;ib,1:MQM8700/U1".into();
    let fabric = builder.build().unwrap();
    let lost = |target: &str| {
        let failed = fail(&fabric, &[target.into()]).unwrap_or_else(|error| panic!("{error}"));
        [Fabric::switch_count, Fabric::host_count, Fabric::cable_count]
            .map(|count| count(&fabric) - count(&failed))
    };
    for switch in ["leaf0", "0x0200000100000010", "S-0200000100000010", "MF0;ib,1:MQM8700/U1", "ib,1"] {
        assert_eq!(lost(switch), [1, 2, 6], "{switch}");
    }
    for cable in ["leaf0:3", "leaf0 port 3", "leaf0[3]", "0x200000100000010/3", "MF0;ib,1:MQM8700/U1:3"] {
        assert_eq!(lost(cable), [0, 0, 1], "{cable}");
    }
    for host in
        ["leaf0:1", "node00000 HCA-1", "node00000 HCA-1:1", "0x0200000200000011", "0x0200000200000010"]
    {
        assert_eq!(lost(host), [0, 1, 1], "{host}");
    }
    assert_eq!(lost("ib,1,spine0"), [0, 0, 2]);
}

#[test]
fn an_unclear_part_is_refused() {
    let mut builder = Spec::fat_tree(4, 2).fabric().to_builder();
    builder.switches[3].name = "leaf2".into();
    builder.endpoints[1].0.name = "node00000 HCA-1".into();
    let fabric = builder.build().unwrap();
    for (target, reason) in [
        (
            "leaf2",
            "\"leaf2\" names 2 ports; give a whole description or a GUID instead, such as 0x0200000100000030",
        ),
        ("leaf2:1", "names 2 ports"),
        ("node00000 HCA-1", "names 2 ports"),
        ("spien0", "did you mean \"spine0\"?"),
        ("leaf0:300", "leaf0 has no cable on port 300"),
        ("leaf0:0", "leaf0 has no cable on port 0"),
        ("leaf0,leaf1", "no cable joins those switches"),
        ("", "no switch or adapter \"\""),
    ] {
        let message = fail(&fabric, &[target.into()]).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn the_main_piece_has_the_most_hosts() {
    let fabric = Spec::graph(&[1, 0, 1, 3], &[(0, 1), (1, 2)]).fabric();
    let pieces = pieces(&fabric, &Links::new(&fabric));
    assert_eq!(pieces.hosts.iter().map(|&host| fabric[host].name.as_str()).collect_vec(), ["h0-0", "h2-0"]);
    assert_eq!(pieces.main(&fabric).unwrap().switches()[0].name, "s3");
}
