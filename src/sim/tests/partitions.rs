//! A run in two partitions against the same run in one.

use super::*;

/// They differ only in the order of events within one picosecond.
fn both(bench: &Bench, settings: &str, classes: &str) -> [Results; 2] {
    let classes: BTreeMap<String, traffic::Class> = toml::from_str(classes).unwrap();
    let (classes, files) = (classes.into_iter().collect_vec(), traffic::Files::default());
    [false, true].map(|is_split| {
        let mut model = bench.model(settings).unwrap();
        if is_split {
            model.split_in_two();
            assert!(model.split.is_some());
        }
        let mut mix = Mix::new(Environment::new(&model, &files), &classes, 1).unwrap();
        model.run(&mut mix, 1, Options { has_spare_core: true, ..Options::default() }).unwrap()
    })
}

#[test]
fn both_measure_the_same() {
    let bench = Bench::routed(&Spec::fat_tree(6, 3), "");
    let classes = "all = { load = 0.3, size = '1..20000' }\nhot = { sources = '20-29', destinations = '3', load = 0.5 }";
    for settings in [
        "",
        "switch.queues = 'fifo'",
        "switch.buffer = '16KiB'\nlink.delay = '1us'",
        "adapter.acknowledge = true",
    ] {
        let [one, two] = both(&bench, &format!("duration = '300us'\n{settings}"), classes);
        assert_near(two.total.throughput, one.total.throughput, 0.02);
        assert_near(two.total.latency_ns.mean, one.total.latency_ns.mean, 0.05);
        assert_near(two.packet_hops as f64, one.packet_hops as f64, 0.02);
        assert_near(two.links[0].utilisation, one.links[0].utilisation, 0.03);
        assert!(!settings.is_empty() || !one.congestion_trees.is_empty());
        for (found, expected) in two.congestion_trees.iter().zip(&one.congestion_trees).take(1) {
            assert_eq!(found.root, expected.root, "{settings}");
            assert_near(found.branches.into(), expected.branches.into(), 0.1);
        }
        assert_eq!(two.packets.injected, two.packets.delivered + two.packets.in_flight);
    }
}

#[test]
fn idle_time_is_skipped_and_changes_no_time() {
    let classes = "all = { pattern = 'ring-allreduce', count = 3, compute = '10s' }";
    let [one, two] = both(&Bench::routed(&Spec::fat_tree(4, 3), ""), "", classes);
    assert_eq!((two.finished_ns, two.total), (one.finished_ns, one.total));
}

#[test]
fn a_deadlock_is_found_across_the_border() {
    let ring = (0..11).circular_tuple_windows().collect_vec();
    let bench = Bench::shortest(&Spec::graph(&[2; 11], &ring));
    let [_, two] = both(&bench, "switch.buffer = '16KiB'", "all = { pattern = 'shift:6', load = 1.0 }");
    assert_eq!(two.deadlock.as_ref().map(Vec::len), Some(11));
    assert_is_dependency_cycle(&bench, &two);
}
