//! The reservation protocols in a fabric.

use proptest::prelude::*;

use crate::sim::tests::{Bench, assert_near, cases, devices};
use crate::topology::Spec;

proptest! {
    #![proptest_config(cases(80))]

    #[test]
    fn each_message_arrives_exactly_once_under_heavy_drops(
        devices in devices(),
        cc in prop::sample::select(vec!["srp", "smsrp", "lhrp", "hybrid"]),
        chunk in 1..20u32,
        bypass in prop::sample::select(vec![0, 100]),
        seed: u64,
    ) {
        let drops = format!("timeout = '20ns', threshold = 0, fabric_drops = true, chunk = {chunk}, bypass = {bypass}");
        let settings = format!("{devices}cc = '{cc}'\nreservation = {{ {drops} }}");
        let results = Bench::shortest(&Spec::fat_tree(4, 3)).conserves(&settings, seed);
        prop_assert!(results.packets.dropped > 50, "{:?}", results.packets);
        prop_assert_eq!(results.counters["reservation.resent"], results.packets.dropped as f64);
    }
}

#[test]
fn control_packets_set_the_ceilings_for_four_flit_messages() {
    let both_ways = "all = { pattern = 'shift:1', load = 1.0, size = 230 }";
    for (mechanism, ceiling) in [
        ("adapter.acknowledge = true", 0.8),
        ("cc = 'srp'", 4.0 / 7.0),
        ("cc = 'smsrp'", 0.8),
        ("cc = 'lhrp'", 0.8),
    ] {
        let results = Bench::chain(&[2]).run(&format!("duration = '100us'\n{mechanism}"), both_ways);
        assert_near(results.total.throughput, ceiling, 0.01);
    }
}
