use serde_json::json;

use super::statistics::{combine, field};
use super::*;
use crate::fabric::{Links, Port};
use crate::routing::Vl;
use crate::sim::results::FullBuffer;
use crate::traffic::{Bytes, Picos};
use crate::verify::{self, Channel};

fn runs(scenario: &Scenario) -> Vec<Run> {
    scenario.study().unwrap().runs
}

fn names(scenario: &Scenario) -> Vec<String> {
    runs(scenario).into_iter().map(|run| run.name).collect()
}

const NESTED: &str = r#"
fabric = "fat-tree-128"
duration = "1ms"
switch = { buffer = "64KiB", queues = "fifo" }
variants = [
    { name = "a" },
    { name = "b", switch.buffer = "32KiB", grid.traffic.load = [0.9], full.duration = "3ms" },
]
[grid]
traffic.load = [0.1, 0.2]
delay = [{ name = "near", link.delay = "5ns" }]
[full]
duration = "2ms"
"#;

#[test]
fn variants_and_grids_override_key_by_key() {
    let scenario = Scenario::from_toml(NESTED);
    assert_eq!(names(&scenario), ["a, load=0.1, near", "a, load=0.2, near", "b, load=0.9, near"]);
    let last = runs(&scenario).remove(2);
    assert_eq!(
        (last.settings.switch.buffer, last.settings.link.delay),
        (Some(Bytes(32 << 10)), Picos::ns(5))
    );
    assert_eq!(last.settings.switch.queues.to_string(), "fifo");
    assert_eq!(last.classes[0].1.load, Some(0.9));
    let durations = runs(&scenario.choose(true, &[])).into_iter().map(|run| run.settings.duration.unwrap());
    assert!(durations.eq([2000, 2000, 3000].map(Picos::us)));
}

#[test]
fn the_command_line_comes_last() {
    let scenario = Scenario::from_toml(NESTED).set("traffic.load", "0.5").set("switch.buffer", "1MiB");
    assert_eq!(names(&scenario), ["a, near", "b, near"]);
    assert!(runs(&scenario).iter().all(|run| run.settings.switch.buffer == Some(Bytes(1 << 20))));
    let varied =
        Scenario::from_toml(NESTED).vary("traffic.load", "0.1:0.3:0.1").unwrap().choose(false, &["b".into()]);
    assert_eq!(names(&varied), ["b, near, load=0.1", "b, near, load=0.2", "b, near, load=0.3"]);
}

#[test]
fn no_override_hides_behind_a_label() {
    let nested = || Scenario::from_toml(NESTED);
    assert_eq!(names(&nested().set("traffic", "{ load = 0.5 }")), ["a, near", "b, near"]);
    let varied = || nested().vary("traffic.load", "0.3,0.4").unwrap();
    for (scenario, message) in [
        (varied().set("traffic", "{ load = 0.5 }"), "`traffic.load` is varied"),
        (varied().vary("traffic.load", "0.5").unwrap(), "`traffic.load` is varied"),
        (nested().set("full.duration", "1ms"), "set `duration` itself"),
        (Scenario::from_toml("shape.kns = { k = 3, n = 2 }"), "this is a fabric preset"),
    ] {
        let error = scenario.study().err().unwrap().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert!(varied().study().unwrap().warnings.is_empty());
    let warnings = varied().set("switch.buffer", "1MiB").study().unwrap().warnings;
    assert!(
        warnings[0].contains(r#""a, near, load=0.3" and "b, near, load=0.3" are the same"#),
        "{warnings:?}"
    );
}

#[test]
fn a_fault_is_named_with_the_line_that_holds_it() {
    for (from, to, message) in [
        ("switch.buffer =", "switch.bufer =", "scenario:7: unknown field `bufer`"),
        ("link.delay = \"5ns\"", "link.delay = 5", "scenario:11: \"5\" is no time"),
        ("variants", "variant", "did you mean `variants`?"),
        ("[0.1, 0.2]", "0.1", "scenario:10: `traffic.load` must be a list"),
        ("name = \"b\"", "name = \"a\"", "lists \"a\" twice"),
        ("name = \"a\"", "seeds = 2", "scenario:6: each table of `variant` needs a `name`"),
        ("fat-tree-128", "fat-tre-128", "did you mean `fat-tree-128`?"),
        ("duration = \"1ms\"", "version = 2", "from a newer lanewright"),
        ("duration = \"1ms\"", "routing.qeues = 2", "did you mean `queues`?"),
    ] {
        let error = Scenario::from_toml(&NESTED.replace(from, to)).study().err().unwrap().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_preset_can_be_amended() {
    let hosts = |keys: &str| {
        let scenario =
            Scenario::from_toml(&format!("fabric = 'fat-tree-128'\n[[variants]]\nname = 'v'\n{keys}"));
        runs(&scenario)[0].network.build(SILENT).unwrap().routed.fabric.host_count()
    };
    assert_eq!(hosts("fabric.rate = 'HDR'"), 128);
    assert_eq!(hosts("fabric.shape.fat-tree.radix = 4"), 16);
    assert_eq!(hosts("fabric.shape.kns = { k = 3, n = 2 }"), 9);
}

#[test]
fn the_large_versions_of_the_built_in_scenarios_parse() {
    for (name, _) in SCENARIOS.list() {
        assert!(runs(&Scenario::open(name).unwrap().choose(true, &[])).len() >= 2, "{name}");
    }
}

#[test]
fn intervals_follow_students_t() {
    let error = |samples: &[f64]| Estimate::of(samples.iter().copied().map(Some)).unwrap().error;
    assert!((error(&[1.0, 2.0, 3.0, 4.0, 5.0]).unwrap() - 1.963).abs() < 0.001);
    // With 19 degrees of freedom t is 2.093, and these have a standard error of 1 / √19.
    assert!((error(&[-1.0, 1.0].repeat(10)).unwrap() * 19_f64.sqrt() - 2.093).abs() < 0.001);
    assert_eq!(error(&[1.0]), None);
}

#[test]
fn seeds_combine_by_the_kind_of_field() {
    let (means, errors) = combine(&[
        json!({"packet_hops": 3, "counters": {"pfc.pause_ns": 1.0}, "deadlock": null, "finished_ns": 5.0}),
        json!({"packet_hops": 4, "counters": {"pfc.pause_ns": 2.0}, "deadlock": [1], "finished_ns": null}),
    ]);
    let means = means.into();
    assert_eq!(field(&means, "counters.pfc.pause_ns"), Some(&json!(1.5)));
    assert_eq!(
        means,
        json!({"packet_hops": 7, "counters": {"pfc.pause_ns": 1.5}, "deadlock": [1], "finished_ns": null})
    );
    assert_eq!(errors["counters"]["pfc.pause_ns"], 6.353);
}

#[test]
fn a_dragonfly_deadlocks_on_the_verifiers_dependencies_and_only_without_shifting() {
    let study = Scenario::open("dragonfly-deadlock").unwrap().set("duration", "300us").study().unwrap();
    let comparison = Runner::new(&study, &study.trials(), SILENT).unwrap().compare(SILENT).unwrap();
    assert_eq!(comparison.runs.iter().map(|run| run.deadlocks).collect_vec(), [5, 0]);
    let [flat, shifting] = [0, 1].map(|run| study.runs[run].network.build(SILENT).unwrap().routed);
    let (fabric, links) = (&flat.fabric, Links::new(&flat.fabric));
    assert!(shifting.routing.lft == flat.routing.lft);
    assert!(verify::dependencies(fabric, &shifting.routing).is_acyclic(&links));
    let dependencies = verify::dependencies(fabric, &flat.routing);
    let channel = |buffer: FullBuffer| {
        let switch =
            fabric.switch_ids().find(|&switch| fabric[switch].guid.to_string() == buffer.guid).unwrap();
        Channel { link: links.at(switch, Port(buffer.port)).unwrap(), vl: Vl(buffer.vl) }
    };
    for result in comparison.runs[0].results().iter() {
        let cycle: Vec<FullBuffer> = serde_json::from_value(result["deadlock"].clone()).unwrap();
        let cycle = cycle.into_iter().map(channel).collect_vec();
        assert!(cycle.len() >= 4);
        assert!(
            cycle.iter().circular_tuple_windows().all(|(&from, &to)| dependencies.contains(&links, from, to))
        );
    }
}
