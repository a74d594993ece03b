//! Runs a hot spot on a routed fabric under each rate control.

use lanewright::Scenario;

const STUDY: &str = r#"
duration = "400us"
traffic = { pattern = "hotspot:0.2", load = 0.4 }
variants = [{ name = "none" }, { name = "ib", cc = "ib" }, { name = "dcqcn", cc = "dcqcn" }, { name = "hpcc", cc = "hpcc" }]
"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = std::env::args().nth(1).ok_or("usage: compare_mechanisms FOLDER")?;
    let comparison = Scenario::from_toml(STUDY).with_fabric(folder).set("seeds", "2").run()?;
    for run in ["none", "ib", "dcqcn", "hpcc"] {
        let throughput = comparison.value(run, "classes.background.throughput").ok_or("no such figure")?;
        println!("{run:6} background traffic gets {throughput:.2} of the line rate");
    }
    Ok(())
}
