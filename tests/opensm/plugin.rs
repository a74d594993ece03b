//! The plugin in unpatched OpenSM, on a fabric that changes.

use std::collections::BTreeSet;
use std::fs;

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;

use crate::read_back::{assert_same, hex_after, rows};
use crate::site::{Cable, DRAGONFLY, Site, cables, generated, holds, production};
use crate::support::{self, Run, Scratch, project};

const ENGINE: &str = "lanewright";
const SPARE_HOST: &str = "H-0000000000a00000";
const SPARE_SWITCH: &str = "S-0000000000b00000";

/// A generated fabric, and an adapter and a switch that are not cabled.
fn with_spares(arguments: &str) -> String {
    generated(arguments)
        + &format!("\ncaguid=0xa00000\nCa 1 \"{SPARE_HOST}\" # \"spare HCA-1\"\n")
        + &format!("\nswitchguid=0xb00000\nSwitch 8 \"{SPARE_SWITCH}\" # \"spare\" base port 0 lid 0 lmc 0\n")
}

fn cable_of(net: &str, host: &str) -> Cable {
    cables(net).into_iter().find(|cable| cable.peer == host).unwrap()
}

/// As the log must give it: the last four bytes of the bundle.
fn checksum(site: &Site) -> String {
    let bundle = fs::read(site.scratch.path("out/routing.bundle")).unwrap();
    format!("checksum {:08x}", u32::from_le_bytes(*bundle.last_chunk().unwrap()))
}

/// By switch, the port towards a host.
fn column(site: &Site, host: &str) -> Vec<u8> {
    let guid = hex_after(host, "H-") + 1;
    site.entries().into_values().filter(|entry| entry.1 == guid).map(|entry| entry.0).collect()
}

fn follows_the_fabric(arguments: &str, options: &str) {
    let net = with_spares(arguments);
    let Some(mut site) = Site::with_plugin(&net) else { return };
    let (late, replaced) = (cable_of(&net, &site.hosts[5]), cable_of(&net, &site.hosts[6]));
    late.pull(&mut site);
    site.route(options);
    site.sweep_on_demand();
    let (mut master, log) = site.deploy(ENGINE);
    holds(&log, &checksum(&site));
    assert!(!log.contains("differs"), "{log}");
    site.assert_holds_the_written_entries();
    site.assert_sound();

    late.plug(&mut site);
    holds(&master.sweep(ENGINE), "adapter-added");
    site.assert_sound();

    let routes = column(&site, &replaced.peer);
    replaced.pull(&mut site);
    Cable { peer: SPARE_HOST.into(), ..replaced }.plug(&mut site);
    holds(&master.sweep(ENGINE), "adapter-replaced");
    assert_eq!(column(&site, SPARE_HOST), routes);
    site.assert_sound();

    let before = site.entries();
    site.configure("sminfo_polling_timeout 300\npolling_retry_number 2\nsm_priority 5");
    master.sweep(ENGINE);
    let mut standby = site.fail_over(master, ENGINE);
    assert_same(&site.entries(), &before);
    site.assert_sound();

    let cable = cables(&net).into_iter().find(Cable::joins_switches).unwrap();
    cable.pull(&mut site);
    holds(&standby.sweep(ENGINE), "cable-removed");
    site.assert_sound();
    cable.plug(&mut site);
    standby.sweep(ENGINE);
    assert_same(&site.entries(), &before);
}

#[test]
fn a_dragonfly_stays_routed_through_changes() {
    follows_the_fabric(DRAGONFLY, "");
}

#[test]
fn a_kns_stays_routed_through_changes() {
    follows_the_fabric("kns -k 4 -n 2 -p 2 --shuffle", "--emit all,plugin");
}

#[test]
fn every_sl2vl_row_of_a_dragonfly_is_the_bundles_and_is_needed() {
    let net = generated(DRAGONFLY);
    let Some(mut site) = Site::with_plugin(&net) else { return };
    site.route("");
    let (mut manager, _) = site.deploy(ENGINE);
    let (read, mut written) = (site.rows(), rows(&site.scratch.read("out/sl2vl.dump")));
    written.retain(|&(_, _, output), _| output != 0);
    assert_eq!(read.len(), 2016);
    assert_same(&read, &written);
    holds(&site.ibdmchk(&site.entries(), Some(&read)), "-I- no credit loops found");
    holds(&site.ibdmchk(&site.entries(), None), "-E- credit loops in routing");
    site.audit("--sl2vl live.sl2vl").exits(0);
    site.audit("").exits(1);
    // Unloading must not pull the code from under the routing threads.
    manager.signal("TERM");
    assert!(manager.process.wait().success());
}

#[test]
fn routes_follow_ports_whose_lids_have_moved() {
    let Some(mut site) = Site::with_plugin(&generated(DRAGONFLY)) else { return };
    site.route("");
    let mut manager = site.launch(0, "--reassign_lids");
    holds(&manager.routed_by(ENGINE), "lid-changed");
    site.assert_holds_the_written_entries();
}

#[test]
fn a_replaced_switch_gets_the_routes_of_the_old_one() {
    let net = with_spares(DRAGONFLY);
    let Some(mut site) = Site::with_plugin(&net) else { return };
    // Under ibsim the spare's ports are slower.
    site.route("--ignore-rates");
    site.sweep_on_demand();
    let (mut manager, _) = site.deploy(ENGINE);
    let in_use: Vec<String> = site.hosts[..3].iter().map(|host| cable_of(&net, host).switch).collect();
    let old = cables(&net).into_iter().find(|cable| !in_use.contains(&cable.switch)).unwrap().switch;
    site.unlink(&old);
    holds(&manager.sweep(ENGINE), "switch-removed");
    site.assert_sound();
    for cable in cables(&net).into_iter().filter(|cable| cable.switch == old) {
        Cable { switch: SPARE_SWITCH.into(), ..cable }.plug(&mut site);
    }
    let log = manager.sweep(ENGINE);
    holds(&log, "switch-replaced");
    holds(&log, "; 0 of the baseline's entries changed");
    site.assert_sound();
}

#[test]
fn a_trap_is_enough_to_repair() {
    let net = generated(DRAGONFLY);
    let Some(mut site) = Site::with_plugin(&net) else { return };
    site.route("");
    let (mut manager, _) = site.deploy(ENGINE);
    cables(&net).into_iter().find(Cable::joins_switches).unwrap().pull(&mut site);
    manager.await_line("cable-removed");
    manager.routed_by(ENGINE);
    site.audit("").exits(1).says("\"undelivered_pairs\": 0");
}

#[test]
fn a_damaged_bundle_costs_nothing_but_a_line_in_the_log() {
    let Some(mut site) = Site::with_plugin(&generated(DRAGONFLY)) else { return };
    site.route("");
    site.sweep_on_demand();
    let good = fs::read(site.scratch.path("out/routing.bundle")).unwrap();
    site.scratch.write("out/routing.bundle", &good[..good.len() / 2]);
    let (mut manager, log) = site.deploy("nue");
    holds(&log, "the bundle is damaged");
    site.assert_sound();

    site.scratch.write("out/routing.bundle", &good);
    let first = checksum(&site);
    holds(&manager.sweep(ENGINE), &first);
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    for bad in [&flipped[..], b"", b"text"] {
        site.scratch.write("out/routing.bundle", bad);
        holds(&manager.sweep(ENGINE), &format!("keeping the bundle with {first}"));
    }
    site.assert_holds_the_written_entries();

    site.route("--engine general --vls 1 --emit all,plugin");
    assert_ne!(checksum(&site), first);
    holds(&manager.sweep(ENGINE), &checksum(&site));
    site.assert_holds_the_written_entries();
}

#[test]
fn with_too_few_vls_it_declines_until_the_ports_have_them() {
    let Some(mut site) = Site::with_plugin(&generated(DRAGONFLY)) else { return };
    site.route("");
    site.sweep_on_demand();
    site.configure("max_op_vls 1");
    let (mut manager, log) = site.deploy("nue");
    holds(&log, "has 1 VL(s) and needs 2");
    site.assert_sound();
    // The first sweep raises the VLs, and the plugin asks for a second.
    site.configure("max_op_vls 2");
    manager.sweep("nue");
    manager.routed_by(ENGINE);
    site.assert_holds_the_written_entries();
    site.assert_sound();
}

#[test]
fn without_the_plugin_the_next_engine_is_safe() {
    let Some(mut site) = Site::new(&generated(DRAGONFLY)) else { return };
    site.route("");
    site.configure("event_plugin_name absent");
    let _manager = site.deploy("nue");
    site.assert_sound();
}

/// Has OpenSM restore groups of every size, as it does after a restart, and gives their members.
fn join_groups(site: &Site, random: &mut Pcg64) -> Vec<Vec<String>> {
    let sizes = [2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 48, 64, site.hosts.len()];
    let groups = sizes.map(|size| site.hosts.sample(random, size).cloned().collect::<Vec<_>>());
    let mut database = String::new();
    for (members, mlid) in groups.iter().zip(0xC001..) {
        database += &format!(
            "MC Group {mlid:#x} : mgid=0xff12401bffff0000:{mlid:#018x} port_gid=0x0:0x0 qkey=0xb1b mlid={mlid:#x} \
             mtu=0x84 tclass=0x0 pkey=0xffff rate=0x83 pkt_life=0x92 sl_flow_hop=0x0 scope_state=0x21 proxy_join=0x0\n"
        );
        for guid in members.iter().map(|host| hex_after(host, "H-") + 1) {
            database +=
                &format!("mcm_port: port_gid=0xfe80000000000000:{guid:#x} scope_state=0x21 proxy_join=0x0\n");
        }
    }
    site.scratch.write("groups.sa", database);
    site.configure(&format!("sa_db_file {}", site.scratch.path("groups.sa").display()));
    groups.into()
}

/// Each member's packet reaches every other member once, and no loop closes beside unicast.
#[track_caller]
fn assert_multicast_sound(site: &Site, groups: &[Vec<String>]) {
    let tables = site.ask("dump_fts -M");
    site.scratch.write("live.mfts", &tables);
    let verdict =
        &site.audit(&format!("{} --multicast live.mfts", site.sl2vl_option())).exits(0).json()["verdict"];
    assert_eq!(verdict["multicast_deadlock_free"], true, "{verdict}");
    let (mut switch, mut marked) = (0, BTreeSet::new());
    for line in tables.lines() {
        if line.starts_with("Multicast mlids") {
            switch = hex_after(line, " guid 0x");
        } else if line.starts_with("0xc") {
            let ports = line["0xc000      ".len()..].match_indices('x').map(|(column, _)| column as u8 / 2);
            marked.extend(ports.map(|port| (hex_after(line, "0x"), switch, port)));
        }
    }
    let cables = cables(&site.scratch.read("live.topo"));
    for (members, mlid) in groups.iter().zip(0xC001..) {
        let first = cables.iter().find(|cable| cable.peer == members[0]).unwrap();
        let (mut inputs, mut reached) = (vec![(&first.switch, first.port)], vec![&first.peer]);
        while let Some((switch, input)) = inputs.pop() {
            let is_marked = |cable: &&Cable| marked.contains(&(mlid, hex_after(switch, "S-"), cable.port));
            for exit in cables.iter().filter(|c| c.switch == *switch && c.port != input).filter(is_marked) {
                assert!(!reached.contains(&&exit.peer), "{} gets two copies of {mlid:#x}", exit.peer);
                reached.push(&exit.peer);
                inputs.extend(exit.joins_switches().then_some((&exit.peer, exit.peer_port)));
            }
        }
        let hosts: BTreeSet<_> = reached.into_iter().filter(|node| node.starts_with("H-")).collect();
        assert_eq!(hosts, members.iter().collect(), "group {mlid:#x}");
    }
}

#[test]
fn twenty_cables_are_pulled_and_put_back_under_multicast() {
    let net = generated(DRAGONFLY);
    let Some(mut site) = Site::with_plugin(&net) else { return };
    let mut random = Pcg64::seed_from_u64(1);
    site.route("");
    site.sweep_on_demand();
    let groups = join_groups(&site, &mut random);
    let (mut manager, _) = site.deploy(ENGINE);
    let mut all = cables(&net);
    all.retain(|cable| cable.joins_switches() && cable.switch < cable.peer);
    let chosen: Vec<&Cable> = all.sample(&mut random, 20).collect();
    let mut check = |site: &Site| {
        let log = manager.sweep(ENGINE);
        assert!(!log.contains("lanewright: ERROR"), "{log}");
        site.assert_sound();
        assert_multicast_sound(site, &groups);
    };
    // Up to four are out at once.
    for batch in chosen.chunks(4) {
        for cable in batch {
            cable.pull(&mut site);
            check(&site);
        }
        for cable in batch {
            cable.plug(&mut site);
            check(&site);
        }
        site.assert_holds_the_written_entries();
    }
}

#[test]
fn a_production_tree_gets_the_bundles_tables_and_safe_multicast() {
    let Some(mut site) = production().and_then(|net| Site::with_plugin(&net)) else { return };
    site.route("--emit all,plugin");
    let groups = join_groups(&site, &mut Pcg64::seed_from_u64(1));
    let (_manager, log) = site.deploy(ENGINE);
    assert!(!log.contains("differs"), "{log}");
    site.assert_holds_the_written_entries();
    assert_multicast_sound(&site, &groups);
}

#[test]
fn opensms_own_trees_close_a_loop_on_the_same_tables() {
    let Some(mut site) = Site::new(&generated(DRAGONFLY)) else { return };
    site.route("");
    site.scratch.write("out/opensm.conf", "routing_engine file\nlfts_file out/lfts.dump\n");
    join_groups(&site, &mut Pcg64::seed_from_u64(1));
    let _manager = site.deploy("file");
    site.scratch.write("live.mfts", site.ask("dump_fts -M"));
    let verdict = &site.audit("--sl2vl out/sl2vl.dump --multicast live.mfts").json()["verdict"];
    assert_eq!(
        (&verdict["deadlock_free"], &verdict["multicast_deadlock_free"]),
        (&true.into(), &false.into())
    );
}

#[test]
fn a_loopback_plug_is_a_note() {
    let net = generated("fat-tree --radix 6 --levels 2");
    let Some(mut site) = Site::with_plugin(&net) else { return };
    site.route("--emit all,plugin");
    let cable = cable_of(&net, &site.hosts[9]);
    cable.pull(&mut site);
    Cable { peer: cable.switch.clone(), peer_port: cable.port, ..cable }.plug(&mut site);
    let (_manager, log) = site.deploy(ENGINE);
    holds(&log, "it has a loopback plug");
    site.audit("").exits(0).says("loopback plug");
}

#[test]
fn make_names_a_missing_header_before_it_builds() {
    let Some(make) = support::program("make") else { return };
    let scratch = Scratch::new();
    let arguments = format!("-C {} OPENSM_INCLUDE=/nowhere CARGO='echo built'", project("opensm-plugin"));
    let run =
        Run::of(&mut scratch.command(make, &arguments)).exits(2).says("osm_config.h").says("libopensm-dev");
    assert!(!run.stdout.contains("built"), "{}", run.stdout);
}
