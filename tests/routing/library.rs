//! The public library alone, from a dump to a folder.

use lanewright::{Error, Fabric, Plan, Preset};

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
    let unfit = Plan::new(fabric, &Preset::from_toml("engine = 'fat-tree'").unwrap());
    assert!(matches!(unfit, Err(Error::Unfit { .. })));
}
