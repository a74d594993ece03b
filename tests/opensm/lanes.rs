//! Path SLs, VL arbitration and LMC, by files and by the plugin.

use std::collections::BTreeSet;

use crate::read_back::{entries, hex_after};
use crate::site::{DRAGONFLY, Site, generated, holds};
use crate::support::{self, Run};

const TREE: &str = "fat-tree --radix 6 --levels 3 --shuffle";

/// Routes and deploys, and checks the forwarding tables.
fn deployed(fabric: &str, options: &str, engine: &str, check: impl FnOnce(&Site)) {
    let net = generated(fabric);
    let Some(mut site) = (if engine == "file" { Site::new(&net) } else { Site::with_plugin(&net) }) else {
        return;
    };
    site.scratch.write(
        "priority.toml",
        "queuing = 'dbbm'\nqueues = 2\n[[lanes]]\nname = 'mpi'\nsl = 5\npriority = true\n",
    );
    site.scratch.write("multicast.toml", "[[lanes]]\nname = 'multicast'\nsl = 7\n");
    site.route(options);
    let _manager = site.deploy(engine);
    site.assert_holds_the_written_entries();
    check(&site);
}

fn path_sl(site: &Site, query: &str) -> u64 {
    let record = site.ask(&format!("saquery -p {query}"));
    hex_after(record.lines().find(|line| line.trim().starts_with("sl.")).expect(query), "0x")
}

fn lid_of(site: &Site, node_guid: u64) -> Option<u16> {
    let written = entries(&site.scratch.read("out/lfts.dump"));
    written.iter().find(|(_, entry)| entry.1 == node_guid + 1).map(|(key, _)| key.1)
}

fn answers_the_written_sls(site: &Site) {
    let written = site.scratch.read("out/path-sl.txt");
    let lines: Vec<&str> = written.lines().filter(|line| line.starts_with("0x")).collect();
    let mut seen = BTreeSet::new();
    for line in lines.iter().step_by((lines.len() / 24) | 1) {
        let words: Vec<&str> = line.split_whitespace().collect();
        let Some(source) = lid_of(site, hex_after(line, "0x")) else { continue };
        let sl = path_sl(site, &format!("--src-to-dst {source}:{}", words[1]));
        assert_eq!(sl.to_string(), words[2], "{line}");
        seen.insert(sl);
    }
    assert!(seen.len() > 1, "the sample holds only {seen:?}");
    site.assert_sound();
    judge(site, "--sl2vl opensm-sl2vl.dump --path-sl out/path-sl.txt");
}

/// The reference checker, which shares no code with the project, passes what OpenSM installed.
fn judge(site: &Site, options: &str) -> Option<serde_json::Value> {
    let judge = support::shared("tools/judge")?;
    site.scratch.write("live.topo", site.ask("ibnetdiscover"));
    let line = format!("live.topo opensm-lfts.dump --rounds 1 {options}");
    Some(Run::of(&mut site.scratch.command(judge, &line)).exits(0).json())
}

#[test]
fn the_policy_file_gives_the_intended_sls() {
    deployed(TREE, "--queuing flow2sl --queues 3", "file", answers_the_written_sls);
    deployed(TREE, "--queuing auto --queues 4", "file", answers_the_written_sls);
}

#[test]
fn the_plugin_gives_the_intended_sls() {
    deployed(TREE, "--queuing vftree --queues 3 --emit all,plugin", "lanewright", answers_the_written_sls);
    deployed(DRAGONFLY, "--queuing auto --queues 2", "lanewright", answers_the_written_sls);
    deployed("kns -k 4 -n 2", "--queuing iodet --queues 2", "lanewright", answers_the_written_sls);
}

#[test]
fn a_multicast_lane_gives_the_broadcast_group_its_sl() {
    deployed(TREE, "--engine multicast.toml", "file", |site| {
        let groups = site.ask("saquery -g").replace('.', "");
        holds(&groups, "Mlid0xC000");
        holds(&groups, "SL0x7");
    });
}

fn has_four_lids_per_host(site: &Site) {
    let guid = hex_after(&site.hosts[0], "H-") + 1;
    let lids: BTreeSet<u16> =
        site.entries().into_iter().filter(|(_, e)| e.1 == guid).map(|(at, _)| at.1).collect();
    assert_eq!(lids.len(), 4);
    site.audit("").exits(0);
    judge(site, "").inspect(|report| assert_eq!(report["lids_per_host"], 4));
}

#[test]
fn lmc_tables_read_back_equal() {
    deployed(TREE, "--lmc 2", "file", has_four_lids_per_host);
    deployed(TREE, "--lmc 2 --emit all,plugin", "lanewright", has_four_lids_per_host);
}

fn serves_the_priority_lane(site: &Site) {
    let [a, b] = [3, 4].map(|host| lid_of(site, hex_after(&site.hosts[host], "H-")).unwrap());
    assert_eq!(path_sl(site, &format!("--src-to-dst {a}:{b} --qos_class 5")), 5);
    let tables = site.ask(&format!("smpquery vlarb {a}")).replace(' ', "");
    let (low, high) = tables.split_once("Highpriority").unwrap();
    holds(low, "VL:|0x0|0x1|0x0|");
    holds(low, "WEIGHT:|0x40|0x40|0x0|");
    holds(high, "VL:|0x2|0x0|");
    holds(high, "WEIGHT:|0x40|0x0|");
}

#[test]
fn a_priority_lane_has_its_sl_and_its_arbitration() {
    deployed(TREE, "--engine priority.toml", "file", serves_the_priority_lane);
    deployed(TREE, "--engine priority.toml --emit all,plugin", "lanewright", serves_the_priority_lane);
}
