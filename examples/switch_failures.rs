//! Fails each switch of a routed fabric in turn, and says what the repair would cost.

use lanewright::{Audit, Plan};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = std::env::args().nth(1).ok_or("usage: switch_failures FOLDER")?;
    let audit = Audit::of_folder(&folder)?;
    let fabric = audit.routes().fabric();
    println!("whole: at most {} pairs on a link", audit.load().max_load());
    for switch in fabric.switch_guids() {
        let name = fabric.description(switch).unwrap_or("");
        match fabric.without(&[&switch.to_string()]).and_then(|rest| Plan::repair(rest, &folder)) {
            Ok(plan) => println!(
                "without {name:?}: {} hosts lost, at most {} pairs on a link",
                fabric.host_count() - plan.fabric().host_count(),
                plan.load().max_load()
            ),
            Err(error) => println!("without {name:?}: {error}"),
        }
    }
    Ok(())
}
