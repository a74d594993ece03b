//! Routes a dump, writes the folder for OpenSM, and shows one route.

use lanewright::{Fabric, Plan, Preset};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [dump, folder] = &arguments[..] else { return Err("usage: route FABRIC FOLDER".into()) };
    let plan = Plan::new(Fabric::read(dump)?, &Preset::default())?;
    plan.write(folder)?;
    println!("{}: at most {} pairs on a link", plan.engine(), plan.load().max_load());

    let fabric = plan.fabric();
    let source = fabric.host_guids().next().ok_or("the fabric has no host")?;
    let lid = fabric.host_guids().last().and_then(|host| fabric.base_lid(host)).ok_or("no LID")?;
    let route = plan.routes().trace(source, lid).ok_or("no such source")?;
    println!("from {source} to LID {lid}, on SL {}:", route.sl());
    for hop in route.hops() {
        println!(
            "  {:?} port {}, VL {}",
            fabric.description(hop.switch()).unwrap_or(""),
            hop.port(),
            hop.vl()
        );
    }
    Ok(())
}
