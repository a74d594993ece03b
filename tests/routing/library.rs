//! The public library alone, from a dump to a folder.

use lanewright::{Error, Fabric, Plan, Preset, Scenario, Scheduler};

use crate::support::{Scratch, project_path};

#[test]
fn it_parses_routes_verifies_writes_and_repairs() {
    let scratch = Scratch::new();
    let fabric = Fabric::read(project_path("ibnetdiscover-samples/dragonfly.topo")).unwrap();
    let plan = Plan::new(fabric.clone(), &Preset::read("dragonfly").unwrap()).unwrap();
    assert!(plan.verdict().passes() && plan.verdict().any_sl());
    assert_eq!((plan.engine(), plan.fabric().host_count()), ("dragonfly", fabric.host_count()));
    plan.write(scratch.path("out")).unwrap();
    assert_eq!(
        scratch.lanewright("verify out --json").exits(0).json()["load"]["max_load"],
        plan.load().max_load()
    );
    assert_eq!(Plan::repair(fabric.clone(), scratch.path("out")).unwrap().load(), plan.load());
    assert_eq!(Scheduler::new(&plan).unwrap().schedule(&[(0, 1, 64)]).unwrap().groups(), [[0]]);
    let cut_short = Scenario::from_toml("duration = '1us'\ntraffic.pattern = 'all-to-all'");
    let comparison = cut_short.with_fabric(scratch.path("out")).run().unwrap();
    assert!(comparison.passes() && comparison.notes().any(|note| note.contains("had not finished")));
    let deserialized: Preset = toml::from_str("roles = [{ name = 'io', guid_file = 'absent.txt' }]").unwrap();
    assert!(matches!(Plan::new(fabric.clone(), &deserialized), Err(Error::Io { .. })));
    let unfit = Plan::new(fabric, &Preset::from_toml("engine = 'fat-tree'").unwrap());
    assert!(matches!(unfit, Err(Error::Unfit { .. })));
}
