//! A site that has its own priority, prefix, keys, partitions and QoS keeps them all.

use std::collections::BTreeMap;
use std::fs;

use itertools::Itertools;

use crate::read_back::{assert_same, by_guid, field, hex_after};
use crate::service::Service;
use crate::site::{Cable, Site, cables, emit_for, holds};
use crate::support::{self, Run};

const LUSTRE: &str = "--service_id 0x10603DB";
/// By their place in `Site::hosts`: two members of the first tenant, and two of the second.
const TENANTS: [usize; 4] = [4, 9, 13, 20];
pub const LINK_DOWN: &str = "Sending Link Down";

/// The options that make OpenSM log each link that it takes down.
pub fn logging_links(site: &Site) -> String {
    site.scratch.write("modules.conf", "osm_lid_mgr.c 0x0b\n");
    format!("per_module_logging_file {}\n", site.scratch.path("modules.conf").display())
}

/// The subnet of a dump in `../shared`, with the options of `cases/site` in `site/`.
fn configured(dump: &str, engine: &str) -> Option<Site> {
    let case = support::shared("cases/site")?;
    let site = Site::for_engine(&fs::read_to_string(support::shared(dump)?).unwrap(), engine)?;
    let read = |name: &str| fs::read_to_string(case.join(name)).unwrap();
    fs::create_dir(site.scratch.path("site")).unwrap();
    let options = read("opensm.conf").replace("SITE", site.scratch.path("site").to_str().unwrap());
    site.scratch.write("site/opensm.conf", options.clone() + &logging_links(&site));
    site.scratch.write("site/standby.conf", options + "sm_priority 3\n");
    site.scratch.write("site/qos-policy.conf", read("qos-policy.conf"));
    // The case lists the ports of one fabric, so the tenants get members in this one too.
    let guids = TENANTS.map(|host| format!("{:#018x}", hex_after(&site.hosts[host], "H-") + 1));
    let mut members = guids.chunks(2);
    let with_members = |line: &str| match line.starts_with("tenant") {
        true => line.replace(';', &format!(", {};", members.next().unwrap().join(", "))),
        false => line.to_owned(),
    };
    site.scratch
        .write("site/partitions.conf", read("partitions.conf").lines().map(with_members).join("\n") + "\n");
    Some(site)
}

/// Everything that is the site's, as the fabric and the subnet manager report it.
fn settings(site: &Site) -> BTreeMap<String, String> {
    let ask = |line: &str| Run::of(&mut site.subnet.client(&site.hosts[0], line)).exits(0).stdout;
    let mut found = BTreeMap::new();
    for host in [0, 1] {
        let info = ask(&format!("sminfo {}", site.lid_of(&site.hosts[host])));
        found.insert(format!("manager {host}"), info[info.find("priority").unwrap()..].trim().to_owned());
    }
    let dump = ask("ibnetdiscover -p");
    let lids = dump.lines().map(|line| line.split_whitespace().take(4).join(" ")).sorted();
    found.insert("LIDs".into(), lids.collect());
    let lids = TENANTS.map(|host| site.lid_of(&site.hosts[host]));
    let cables = cables(&site.scratch.read("ibsim.net"));
    for (host, lid) in TENANTS.into_iter().zip(lids) {
        let info = ask(&format!("smpquery -K portinfo {lid}"));
        let fields =
            ["GidPrefix", "Mkey", "OperVLs", "VLHighLimit", "LinkState"].map(|name| field(&info, name));
        found.insert(format!("port {lid}"), fields.join(" "));
        let cable = cables.iter().find(|cable| cable.peer == site.hosts[host]).unwrap();
        let guid = format!("{:#018x}", hex_after(&cable.switch, "S-"));
        let line = dump.lines().find(|line| line.split_whitespace().nth(3) == Some(&guid)).unwrap();
        let leaf = format!("{} {}", line.split_whitespace().nth(1).unwrap(), cable.port);
        for (table, place) in
            ["pkeys", "sl2vl", "vlarb"].into_iter().cartesian_product([lid.to_string(), leaf])
        {
            found.insert(format!("{table} {place}"), ask(&format!("smpquery {table} {place}")));
        }
    }
    let [a, b, c, d] = lids;
    let queries =
        [(a, b, ""), (a, b, LUSTRE), (c, d, ""), (c, d, "--pkey 0x8020"), (a, b, "--sl 2"), (a, c, "")];
    for (number, (source, destination, more)) in queries.into_iter().enumerate() {
        let sl = site.path_sl(&format!("--src-to-dst {source}:{destination} {more}"));
        found.insert(format!("path {number}"), format!("{sl:?}"));
    }
    found
}

fn keeps_the_sites_settings(dump: &str, engine: &str) {
    let Some(mut site) = configured(dump, engine) else { return };
    let mut master = Service::start(&site, 0, "site/opensm.conf", "SUBNET UP");
    let mut standby = Service::start(&site, 1, "site/standby.conf", "Entering STANDBY state");
    let before = settings(&site);
    assert_eq!(before["manager 0"], "priority 14 state 3 SMINFO_MASTER");
    assert_eq!(before["manager 1"], "priority 3 state 2 SMINFO_STANDBY");
    assert_eq!([&before["path 1"], &before["path 5"]], ["Some(1)", "None"]);
    holds(&before.values().join(" "), "0xfe80000000000042");

    site.route(&format!("--opensm-conf site/opensm.conf {}", emit_for(engine)));
    master.use_live_folder(&site);
    standby.use_live_folder(&site);
    site.run_deploy(1, "out --standby-only --opensm-conf site/standby.conf --restart=opensm.service")
        .exits(0);
    standby.manager.await_line("Entering STANDBY state");
    let mut deploy = |site: &Site, arguments: &str| {
        master.manager.skip_log();
        site.run_deploy(0, &format!("out {arguments}")).exits(0).says("sm1: installed");
        master.manager.await_line(&format!(" {engine} tables configured on all switches"));
        master.manager.await_line("SUBNET UP");
        let [own, standbys] =
            [0, 1].map(|host| fs::read(site.scratch.path(&format!("sm{host}/live/routing.bundle"))));
        assert!(own.unwrap() == standbys.unwrap());
    };
    deploy(&site, "--standby sm1 --restart=opensm.service");
    assert_same(&settings(&site), &before);
    site.assert_holds_the_written_entries();
    let first = by_guid(&site.entries());

    let cable = cables(&site.scratch.read("ibsim.net")).into_iter().rfind(Cable::joins_switches).unwrap();
    site.route(&format!("--from out --fail {:#x}:{}", hex_after(&cable.switch, "S-"), cable.port));
    cable.pull(&mut site);
    deploy(&site, "");
    assert!(by_guid(&site.entries()) != first);
    site.audit("").exits(0);
    let without_lids = |mut all: BTreeMap<String, String>| all.remove("LIDs").map(|_| all).unwrap();
    assert_same(&without_lids(settings(&site)), &without_lids(before.clone()));

    cable.plug(&mut site);
    deploy(&site, "--rollback");
    assert_same(&by_guid(&site.entries()), &first);
    assert_same(&settings(&site), &before);

    let log = master.manager.log();
    assert!(!log[master.manager.ours_from.unwrap()..].contains(LINK_DOWN));
    assert!(!standby.manager.log().contains("Entering MASTER state"));
    holds(&site.scratch.read("sm1/live/opensm.conf"), "sm_priority 3");
}

#[test]
fn a_small_tree_by_files() {
    keeps_the_sites_settings("cases/small-tree.topo", "file");
}

#[test]
fn a_small_tree_by_plugin() {
    keeps_the_sites_settings("cases/small-tree.topo", "lanewright");
}

#[test]
fn a_production_fabric_by_files() {
    keeps_the_sites_settings("fabrics/selene-storage.topo", "file");
}

#[test]
fn a_production_fabric_by_plugin() {
    keeps_the_sites_settings("fabrics/selene-storage.topo", "lanewright");
}

#[test]
fn the_printed_command_keeps_them_too_and_a_repair_loads() {
    let Some(mut site) = configured("cases/small-tree.topo", "file") else { return };
    let master = Service::start(&site, 0, "site/opensm.conf", "SUBNET UP");
    let _standby = Service::start(&site, 1, "site/standby.conf", "Entering STANDBY state");
    let before = settings(&site);
    Run::of(&mut site.on_host(0, "systemctl stop -- opensm.service")).exits(0);
    drop(master);
    site.route("--opensm-conf site/opensm.conf");
    let (mut manager, _) = site.deploy("file");
    assert_same(&settings(&site), &before);
    Run::of(&mut site.on_host(0, "lanewright route fabric.topo -o out --from out --fail leaf3:5")).exits(0);
    site.run_deploy(0, "out").exits(0);
    manager.routed_by("file");
    site.assert_holds_the_written_entries();
}

#[test]
fn reserved_lanes_go_beside_the_sites_partitions_and_policy() {
    for engine in ["file", "lanewright"] {
        let Some(mut site) = configured("cases/small-tree.topo", engine) else { return };
        let mut master = Service::start(&site, 0, "site/opensm.conf", "SUBNET UP");
        let _standby = Service::start(&site, 1, "site/standby.conf", "Entering STANDBY state");
        let before = settings(&site);
        site.scratch
            .write("lanes.toml", "lanes = [{ name = 'multicast', sl = 7 }, { name = 'mpi', sl = 6 }]");
        site.route(&format!("--opensm-conf site/opensm.conf --engine lanes.toml {}", emit_for(engine)));
        master.use_live_folder(&site);
        site.run_deploy(0, "out --restart=opensm.service")
            .exits(0)
            .says("name each other host with --standby");
        master.manager.await_line("SUBNET UP");
        let without_lanes = |mut all: BTreeMap<String, String>| {
            all.retain(|name, _| !name.starts_with("sl2vl") && !name.starts_with("vlarb"));
            all
        };
        assert_same(&without_lanes(settings(&site)), &without_lanes(before));
        let rows = site.rows();
        assert!(
            rows.values().any(|row| row[..] == [0, 1, 2, 3, 0, 1, 6, 7, 0, 1, 2, 3, 0, 1, 2, 3]),
            "{rows:?}"
        );
        let [a, b] = [0, 1].map(|member| site.lid_of(&site.hosts[TENANTS[member]]));
        assert_eq!(site.path_sl(&format!("--src-to-dst {a}:{b} --qos_class 6")), Some(6));
        let groups = Run::of(&mut site.subnet.client(&site.hosts[0], "saquery -g")).stdout.replace('.', "");
        holds(&groups, "SL0x7");
    }
}
