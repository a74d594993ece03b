//! Path SLs, VL arbitration and LMC, by files and by the plugin.

use std::collections::BTreeSet;

use crate::read_back::{entries, hex_after};
use crate::site::{DRAGONFLY, Site, emit_for, generated, holds};
use crate::support::{self, Run};

const TREE: &str = "fat-tree --radix 6 --levels 3 --shuffle";

/// Routes and deploys, and checks the forwarding tables.
fn deployed(fabric: &str, options: &str, engine: &str, check: impl FnOnce(&Site)) {
    let net = generated(fabric);
    let Some(mut site) = Site::for_engine(&net, engine) else { return };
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
        let sl = site.path_sl(&format!("--src-to-dst {source}:{}", words[1])).unwrap();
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
        let [a, b] = [3, 4].map(|host| site.lid_of(&site.hosts[host]));
        assert_eq!(site.path_sl(&format!("--src-to-dst {a}:{b}")), Some(0));
        assert_eq!(site.path_sl(&format!("--src-to-dst {a}:{b} --sl 3")), Some(3));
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
    let [a, b] = [3, 4].map(|host| site.lid_of(&site.hosts[host]));
    assert_eq!(site.path_sl(&format!("--src-to-dst {a}:{b} --qos_class 5")), Some(5));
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

fn folds_eight_queues_for_adapters(site: &Site) {
    let row = site.ask(&format!("smpquery sl2vl {}", site.lid_of(&site.hosts[3]))).replace(' ', "");
    holds(&row, "|0|1|2|3|0|1|2|3|");
    assert!(site.rows().values().any(|row| row.contains(&7)));
}

#[test]
fn lanes_beyond_an_adapters_four_vls_are_folded_onto_them() {
    let tree = "fat-tree --radix 4 --levels 2";
    deployed(tree, "--queuing dbbm --queues 8", "file", folds_eight_queues_for_adapters);
    deployed(
        tree,
        "--queuing dbbm --queues 8 --emit all,plugin",
        "lanewright",
        folds_eight_queues_for_adapters,
    );
}

#[test]
fn queries_and_partitions_get_the_sls_that_they_name() {
    let queues = "queuing = 'dbbm'\nqueues = 2\n";
    for (engine, queues) in [("file", ""), ("file", queues), ("lanewright", ""), ("lanewright", queues)] {
        let Some(mut site) = Site::for_engine(&generated("fat-tree --radix 4 --levels 2"), engine) else {
            return;
        };
        site.scratch.write("lanes.toml", format!("{queues}lanes = [{{ name = 'mpi', sl = 5 }}]"));
        site.scratch
            .write("partitions.conf", "Default=0x7fff : ALL=full;\nblue=0x8011, sl=3 :\n  ALL=full;\n");
        let partitions = site.scratch.path("partitions.conf");
        site.scratch
            .write("site.conf", format!("qos TRUE\npartition_config_file {}\n", partitions.display()));
        site.route(&format!("--engine lanes.toml --opensm-conf site.conf {}", emit_for(engine)));
        site.scratch.lanewright("verify out").exits(0);
        let _manager = site.deploy(engine);
        let [a, b] = [3, 4].map(|host| site.lid_of(&site.hosts[host]));
        let sls = ["--pkey 0x8011", "--pkey 0xffff", "--sl 5", "--qos_class 5 --pkey 0xffff"];
        let sls = sls.map(|query| site.path_sl(&format!("--src-to-dst {a}:{b} {query}")));
        let expected = match (engine, queues) {
            ("file", "") => [Some(3), Some(0), Some(5), Some(0)],
            ("file", _) => [Some(3), Some(1), None, Some(5)],
            (_, "") => [Some(3), Some(0), Some(5), Some(5)],
            _ => [Some(3), Some(1), Some(5), Some(5)],
        };
        assert_eq!(sls, expected, "{engine} {queues}");
    }
}
