//! The rate laws in a fabric.

use crate::sim::tests::{Bench, flood};

/// The share of the bottleneck that `flows` use, and their fairness.
fn share_a_link(settings: &str, flows: usize) -> (f64, f64) {
    let bench = Bench::chain(&[flows / 2, flows - flows / 2 + 1]);
    let classes = flood("all", &format!("0-{}", flows - 1), &flows.to_string());
    let results = bench.run(settings, &classes);
    assert_eq!(results.counters.get("pfc.headroom_overruns").copied().unwrap_or(0.0), 0.0);
    (results.classes["all"].throughput * flows as f64, results.classes["all"].fairness)
}

#[test]
fn flows_on_one_bottleneck_fill_it_and_share_it_fairly() {
    let mut failures = Vec::new();
    for cc in ["dcqcn", "timely", "hpcc", "recc"] {
        for link in ["rate = 100", "rate = 400, delay = '500ns'"] {
            for flows in [2, 5, 16, 48] {
                let (used, fairness) = share_a_link(
                    &format!("cc = '{cc}'\nlink = {{ {link} }}\nduration = '14ms'\nwarmup = '6ms'"),
                    flows,
                );
                // HPCC's additive step is the same for every flow, and 48 of them overfill the link.
                let least = match cc {
                    "timely" => 0.0,
                    "hpcc" if flows == 48 => 0.75,
                    "recc" if flows == 48 => 0.8,
                    "recc" => 0.9,
                    _ => 0.95,
                };
                if used < 0.9 || fairness < least {
                    failures
                        .push(format!("{cc}, {link}, {flows} flows: {used:.3} used, fairness {fairness:.3}"));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn without_rate_control_the_nearest_flows_get_more() {
    let (used, fairness) = share_a_link("flow_control = 'pfc'", 16);
    assert!(used > 0.99 && fairness < 0.7, "{used} {fairness}");
}

#[test]
fn infiniband_congestion_control_frees_the_victim_as_in_hardware() {
    let settings = "cc = 'ib'\nduration = '300ms'\nlink = { rate = 32, host_rate = 13, mtu = 2048 }\n\
        ib = { threshold = 15, marking_rate = 1, packet_size = 8, ccti_increase = 1, ccti_timer = 150 }";
    let classes = flood("victim", "0", "3") + &flood("hot", "1,2,5,6", "4");
    let classes = Bench::chain(&[3, 4]).run(settings, &classes).classes;
    assert!(classes["victim"].throughput_gbps >= 12.5);
    let hot = &classes["hot"];
    assert!(hot.slowest_source_gbps >= 2.8 && hot.fastest_source_gbps <= 3.6, "{hot:?}");
    let unmarked = Bench::chain(&[3]).run("cc = 'ib'\nib.threshold = 0", &flood("hot", "0-1", "2"));
    assert_eq!(unmarked.counters["ib.becns"], 0.0);
}
