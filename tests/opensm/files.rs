//! Deployment by files alone, with the command and the options that `route` gives.

use crate::read_back::{assert_same, by_guid, entries, hex_after};
use crate::site::{DRAGONFLY, Site, cables, generated, production};

fn loads_exactly(net: &str, options: &str) {
    let Some(mut site) = Site::new(net) else { return };
    site.route(options);
    let _manager = site.deploy("file");
    site.assert_holds_the_written_entries();
    site.assert_sound();
    site.scratch.lanewright("diff out live.lfts").exits(0);
}

#[test]
fn a_generated_tree_loads_entry_for_entry() {
    loads_exactly(&generated("fat-tree --radix 8 --levels 3 --fail 3 --shuffle"), "");
}

#[test]
fn a_kns_loads_entry_for_entry() {
    loads_exactly(&generated("kns -k 4 -n 2 --shuffle"), "--engine kns");
}

#[test]
fn a_production_tree_loads_entry_for_entry() {
    production().inspect(|net| loads_exactly(net, ""));
}

/// Routes a tree, and switches off the hosts above the first block of LIDs.
fn with_the_top_hosts_off() -> Option<(Site, Vec<u64>)> {
    let mut site = Site::new(&generated("fat-tree --radix 12 --levels 2"))?;
    site.route("");
    let written = entries(&site.scratch.read("out/lfts.dump"));
    let is_high = |guid: u64| written.iter().any(|(key, entry)| entry.1 == guid && key.1 >= 64);
    let port_guid = |host: &String| hex_after(host, "H-") + 1;
    let off: Vec<String> = site.hosts.iter().filter(|host| is_high(port_guid(host))).cloned().collect();
    assert!(off.len() > 20);
    off.iter().for_each(|host| site.unlink(host));
    Some((site, off.iter().map(port_guid).collect()))
}

#[test]
fn opensm_starts_with_the_highest_hosts_off_and_routes_them_when_they_return() {
    let Some((mut site, off)) = with_the_top_hosts_off() else { return };
    let (mut manager, _) = site.deploy("file");
    let (mut read, mut written) = (site.entries(), entries(&site.scratch.read("out/lfts.dump")));
    read.retain(|_, entry| entry.1 != 0);
    written.retain(|_, entry| !off.contains(&entry.1));
    assert_same(&by_guid(&read), &by_guid(&written));
    site.assert_sound();
    site.sweep_on_demand();
    manager.sweep("file");
    off.iter().for_each(|guid| site.subnet.console(&format!("ReLink \"H-{:016x}\"[1]", guid - 1)));
    manager.sweep("file");
    site.assert_holds_the_written_entries();
}

#[test]
fn reading_back_shows_a_table_that_opensm_accepts_in_silence() {
    let Some(mut site) = Site::new(&generated("fat-tree --radix 4 --levels 2")) else { return };
    site.route("");
    let tables = site.scratch.read("out/lfts-by-guid.dump");
    let last_host = format!("portguid {:#018x}", hex_after(site.hosts.last().unwrap(), "H-") + 1);
    let kept = tables.lines().filter(|line| !line.contains(&last_host));
    site.scratch.write("out/lfts-by-guid.dump", kept.map(|line| format!("{line}\n")).collect::<String>());
    let _manager = site.deploy("file");
    site.audit("").exits(1);
    assert!(site.ibdmchk(&site.entries(), None).contains("-E-"));
}

#[test]
fn a_missing_or_garbled_file_ends_in_routes_without_a_credit_loop() {
    let Some(mut site) = Site::new(&generated(DRAGONFLY)) else { return };
    site.route("--vls 1");
    site.sweep_on_demand();
    let tables = site.scratch.read("out/lfts-by-guid.dump");
    std::fs::remove_file(site.scratch.path("out/lfts-by-guid.dump")).unwrap();
    site.scratch.lanewright("verify out").exits(1).says("lfts-by-guid.dump, which is missing");
    let (mut manager, _) = site.deploy("nue");
    site.assert_sound();
    assert_eq!(site.audit("").json()["verdict"]["switch_lids_deadlock_free"], true);
    site.scratch.write("out/lfts-by-guid.dump", &tables);
    manager.sweep("file");
    site.scratch.write("out/lfts-by-guid.dump", tables.replacen("\n0x0000 ", "\n0x0000 x", 1));
    manager.sweep("nue");
    site.assert_sound();
}

#[test]
fn a_folder_that_opensm_reads_refuses_what_it_could_not_load_safely() {
    let net = generated(DRAGONFLY);
    let Some(mut site) = Site::new(&net) else { return };
    site.route("--vls 1");
    site.sweep_on_demand();
    let (mut manager, _) = site.deploy("file");
    site.scratch
        .write("other.topo", generated("fat-tree --radix 4 --levels 2").replace("02000001", "03000001"));
    for (arguments, sign) in [
        ("fabric.topo", "it needs the plugin"),
        ("fabric.topo --emit all,plugin", "it needs the plugin"),
        ("fabric.topo --vls 1 --emit all,plugin", "changes between files and the plugin"),
        ("fabric.topo --vls 1 --emit lfts,conf,bundle --lmc 1", "OpenSM runs with 0"),
        ("other.topo", "another fabric"),
    ] {
        site.scratch.lanewright(&format!("route {arguments} -o out")).exits(2).says(sign);
    }
    let host = cables(&net).into_iter().rfind(|cable| !cable.joins_switches()).unwrap();
    host.pull(&mut site);
    manager.sweep("file");
    host.plug(&mut site);
    manager.sweep("file");
    site.assert_holds_the_written_entries();
    site.assert_sound();
}

#[test]
fn a_folder_keeps_the_files_that_a_running_opensm_reads() {
    let Some(mut site) = Site::new(&generated("fat-tree --radix 4 --levels 2")) else { return };
    site.route("--queuing dbbm --queues 2");
    let _manager = site.deploy("file");
    for (flags, file) in [("", "qos-policy.conf"), ("--emit bundle", "lfts-by-guid.dump")] {
        let run = site.scratch.lanewright(&format!("route fabric.topo -o out {flags}"));
        run.exits(2).says(&format!("{file}, which OpenSM reads"));
    }
    site.scratch.lanewright("route fabric.topo -o out --from out").exits(0).says("runs from this folder");
}
