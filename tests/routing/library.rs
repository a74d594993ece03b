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

#[path = "../../examples/custom_engine.rs"]
mod custom_engine;
#[path = "../../examples/custom_rate_control.rs"]
mod custom_rate_control;

#[test]
fn the_examples_of_an_engine_and_a_rate_control_run() {
    custom_engine::main().unwrap();
    custom_rate_control::main().unwrap();
}

#[test]
fn a_broken_engine_is_refused_by_the_verifier() {
    struct Idle;
    impl lanewright::Engine for Idle {
        fn name(&self) -> &str {
            "idle"
        }

        fn route(&self, _: &mut lanewright::Tables) -> Result<(), Box<dyn std::error::Error>> {
            Ok(())
        }
    }
    let plan = Plan::with_engine(Fabric::generate("fat-tree-128").unwrap(), &Idle).unwrap();
    assert_eq!(plan.verdict().undelivered_pairs(), 128 * 124);
    let folder = tempfile::tempdir().unwrap();
    assert!(matches!(plan.write(folder.path().join("out")), Err(lanewright::Error::Unverified)));
}

#[test]
fn cables_loads_and_tables_are_values() {
    let plan = Plan::new(Fabric::generate("fat-tree-128").unwrap(), &Preset::default()).unwrap();
    let fabric = plan.fabric();
    assert_eq!(fabric.cables().count(), fabric.cable_count());
    let mut tables = lanewright::Tables::new(fabric.clone()).unwrap();
    let lids: Vec<_> = fabric.switch_guids().flat_map(|switch| tables.lids_at(switch)).collect();
    for (switch, &lid) in fabric.switch_guids().flat_map(|switch| lids.iter().map(move |lid| (switch, lid))) {
        tables.set_port(switch, lid, plan.routes().port(switch, lid).unwrap()).unwrap();
    }
    let audit = lanewright::Audit::of_memory(tables).unwrap();
    assert!(audit.passes() && audit.link_loads() == plan.link_loads());

    let (busiest, load) = plan.link_loads().into_iter().max_by_key(|link| link.1).unwrap();
    assert_eq!(load, plan.load().max_load());
    let damaged = fabric.without(&[&format!("{}:{}", busiest.near.0, busiest.near.1)]).unwrap();
    let repaired = plan.repaired(damaged).unwrap();
    assert!(repaired.passes() && repaired.changed_entries() > Some(0));
}
