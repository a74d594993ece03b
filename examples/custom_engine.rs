//! A routing engine of one's own: shortest paths on a ring, made safe by a dateline.
//!
//! Shortest paths around a ring close a credit loop, and the verifier shows it. With a second VL
//! for the packets that pass through one chosen switch, the same routes pass.

use std::error::Error;

use lanewright::{Engine, Fabric, FabricBuilder, Guid, Plan, Port, Tables};

const SWITCHES: usize = 5;
const HOST: Port = Port::new(1);
const CLOCKWISE: Port = Port::new(2);
const ANTICLOCKWISE: Port = Port::new(3);

fn ring() -> Result<Fabric, lanewright::Error> {
    let mut builder = FabricBuilder::new();
    let switches: Vec<Guid> = (0..SWITCHES).map(|i| builder.switch(&format!("switch{i}"), 3)).collect();
    for (i, &switch) in switches.iter().enumerate() {
        builder.host(&format!("host{i}"), (switch, HOST));
        builder.cable((switch, CLOCKWISE), (switches[(i + 1) % SWITCHES], ANTICLOCKWISE));
    }
    builder.build()
}

struct Ring {
    has_dateline: bool,
}

impl Engine for Ring {
    fn name(&self) -> &str {
        "ring"
    }

    fn route(&self, tables: &mut Tables) -> Result<(), Box<dyn Error>> {
        let switches: Vec<Guid> = tables.fabric().switch_guids().collect();
        for (from, &switch) in switches.iter().enumerate() {
            for ahead in 1..switches.len() {
                let port = if ahead <= switches.len() / 2 { CLOCKWISE } else { ANTICLOCKWISE };
                for lid in tables.lids_at(switches[(from + ahead) % switches.len()]) {
                    tables.set_port(switch, lid, port)?;
                }
            }
        }
        if self.has_dateline {
            // No route has more than two hops, so a packet that passes this switch ends at the next.
            tables.set_vl(switches[0], ANTICLOCKWISE, CLOCKWISE, 1)?;
            tables.set_vl(switches[0], CLOCKWISE, ANTICLOCKWISE, 1)?;
        }
        Ok(())
    }
}

pub fn main() -> Result<(), Box<dyn Error>> {
    let broken = Plan::with_engine(ring()?, &Ring { has_dateline: false })?;
    println!("On one VL, the verifier refuses the tables for this credit loop:");
    for channel in broken.verdict().credit_loop().ok_or("no credit loop was found")? {
        let (switch, (source, destination)) =
            (broken.fabric().description(channel.switch()), channel.traffic());
        println!("  {} port {}, held by {source} to {destination}", switch.unwrap_or(""), channel.port());
    }

    let plan = Plan::with_engine(ring()?, &Ring { has_dateline: true })?;
    if broken.passes() || !plan.passes() {
        return Err("the verdicts are not as the comment says".into());
    }
    println!("With the dateline they pass, with at most {} pairs on a link.", plan.load().max_load());
    Ok(())
}
