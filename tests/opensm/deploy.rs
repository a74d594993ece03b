//! `lanewright deploy`: what it checks, what it refuses, and how it goes back.

use std::fs;

use serde_json::json;

use crate::configured::{LINK_DOWN, logging_links};
use crate::read_back::{assert_same, by_guid};
use crate::service::Service;
use crate::site::{Cable, DRAGONFLY, Site, cables, generated, holds};
use crate::support::Run;

const TREE: &str = "fat-tree --radix 6 --levels 2";
const RESTART: &str = "out --restart=opensm.service";

/// A tree whose site has these options, routed and deployed.
fn running(options: &str) -> Option<(Site, Service)> {
    let mut site = Site::new(&generated(TREE))?;
    site.scratch.write("site.conf", format!("sweep_on_trap FALSE\n{}{options}\n", logging_links(&site)));
    site.route("--opensm-conf site.conf");
    let service = Service::deployed(&site);
    Some((site, service))
}

fn live_bundle(site: &Site) -> Vec<u8> {
    fs::read(site.scratch.path("sm0/live/routing.bundle")).unwrap()
}

#[test]
fn a_dry_run_says_what_would_change_and_changes_nothing() {
    let Some((mut site, _service)) = running("") else { return };
    let (bundle, tables) = (live_bundle(&site), site.entries());
    let dry_run = |site: &Site| site.run_deploy(0, "out --dry-run --json").exits(0).json();
    assert_eq!(dry_run(&site)["changes"]["entries"], 0);
    site.route("--from out --fail leaf3:5");
    let (plan, report) = (site.scratch.read("out/summary.json"), dry_run(&site));
    let plan: serde_json::Value = serde_json::from_str(&plan).unwrap();
    assert_eq!(json!([report["outcome"], report["needs_restart"]]), json!(["checked", false]));
    assert_eq!(report["changes"]["entries"], plan["changes"]["entries"]);
    site.route("--opensm-conf site.conf --queuing dbbm --queues 2");
    let report = dry_run(&site);
    assert_eq!(report["needs_restart"], true);
    holds(&report["changed_options"].to_string(), "qos_sl2vl");
    site.run_deploy(0, "out").exits(2).says("must be restarted");
    assert!(bundle == live_bundle(&site));
    assert_same(&site.entries(), &tables);
}

#[test]
fn a_folder_follows_the_fabric_and_returns_to_its_baseline() {
    let Some((mut site, _service)) = running("") else { return };
    let (whole, trunk) =
        (site.entries(), cables(&generated(TREE)).into_iter().rfind(Cable::joins_switches).unwrap());
    trunk.pull(&mut site);
    site.run_deploy(0, "out").exits(0).says("Missing");
    site.assert_holds_the_written_entries();
    site.assert_sound();
    trunk.plug(&mut site);
    site.run_deploy(0, "out").exits(0);
    assert_same(&site.entries(), &whole);
    site.scratch
        .lanewright("route fabric.topo -o early --opensm-conf site.conf --fail 'node00017 HCA-1'")
        .exits(0);
    site.run_deploy(0, "early").exits(0);
    site.assert_sound();
}

#[test]
fn a_folder_that_does_not_fit_is_refused() {
    let Some((site, _service)) = running("") else { return };
    let bundle = live_bundle(&site);
    site.scratch.write("other.topo", generated(TREE).replace("02000001", "03000001"));
    site.scratch.lanewright("route other.topo -o other").exits(0);
    site.run_deploy(0, "other").exits(1).says("for another fabric");
    site.scratch.lanewright("route fabric.topo -o cut").exits(0);
    site.scratch.write("cut/lfts.dump", "");
    site.run_deploy(0, "cut").exits(1).says("has no table");
    site.run_deploy(0, "out --rollback").exits(2).says("no previous routing");
    site.scratch.lanewright("route fabric.topo -o sm0/live").exits(2).says("only `deploy` writes");
    assert!(bundle == live_bundle(&site));
}

#[test]
fn no_deployment_drops_the_sites_options_in_silence() {
    let Some((site, _service)) = running("sm_priority 14\nsm_key 0x5ec2e7") else { return };
    let options = || site.scratch.read("sm0/live/opensm.conf");
    site.configure("sweep_interval 77\nsm_priority 13");
    site.scratch.lanewright("drain out leaf3:5").exits(0);
    site.run_deploy(0, "out").exits(0).says("overrides `sm_priority`");
    let deployed = options();
    for arguments in ["gone --rollback", "sm0/live"] {
        site.run_deploy(0, arguments).exits(0);
        assert_eq!(options(), deployed);
    }
    site.run_deploy(0, "out/routing.bundle")
        .exits(0)
        .says("`sweep_interval` takes effect when OpenSM next starts");
    holds(&options(), "sm_key 0x5ec2e7");
    site.scratch.write("site.conf", site.scratch.read("site.conf").replace("sm_key", "# sm_key"));
    site.run_deploy(0, "out").exits(2).says("it changes `sm_key`");
}

#[test]
fn tables_that_do_not_arrive_are_taken_back() {
    let Some((mut site, mut service)) = running("") else { return };
    let (bundle, tables) = (live_bundle(&site), by_guid(&site.entries()));
    site.route("--from out --fail leaf3:5");
    service.signal(&site, "STOP");
    site.run_deploy(0, "out --timeout 0").exits(1).says("rolled back").says("should have port");
    service.signal(&site, "CONT");
    service.sweep(&site, "file");
    assert!(bundle == live_bundle(&site));
    assert_same(&by_guid(&site.entries()), &tables);
}

#[test]
fn it_fails_if_it_signals_no_opensm_or_reaches_no_standby() {
    let Some(mut site) = Site::new(&generated(TREE)) else { return };
    site.route("");
    let mut service = Service::start(&site, 0, "absent.conf", "SUBNET UP");
    site.run_deploy(0, "out").exits(2).says("no OpenSM was signalled").says("sm0/live/opensm.conf");
    service.use_live_folder(&site);
    site.run_deploy(0, "out --restart=other.service").exits(2).says("systemctl failed");
    site.run_deploy(0, &format!("{RESTART} --standby nowhere")).exits(2).says("Could not resolve hostname");
    site.run_deploy(0, "out").exits(2).says("a standby did not get the routing");
    site.run_deploy(0, "out --standby none").exits(0);
    site.assert_holds_the_written_entries();
}

#[test]
fn more_vls_take_no_link_down() {
    let Some((mut site, mut service)) = running("") else { return };
    let start = service.manager.skip_log();
    site.route("--opensm-conf site.conf --queuing dbbm --queues 2");
    site.run_deploy(0, RESTART).exits(0);
    assert!(site.rows().values().all(|row| row[..2] == [0, 1]));
    assert!(!service.manager.log()[start..].contains(LINK_DOWN));
}

#[test]
fn a_sites_new_max_op_vls_waits_for_a_restart_and_its_vls_for_a_second_sweep() {
    let Some((mut site, mut service)) = running("max_op_vls 1") else { return };
    let queues = "--opensm-conf site.conf --queuing dbbm --queues 2";
    let refused = site.scratch.lanewright(&format!("route fabric.topo -o out {queues}"));
    refused.exits(2).says("site.conf:3: the site's `max_op_vls` conflicts");
    site.scratch.write("site.conf", site.scratch.read("site.conf").replace("max_op_vls 1", "max_op_vls 2"));
    site.run_deploy(0, "out").exits(2).says("takes every host's link down");
    site.route(queues);
    service.manager.skip_log();
    site.run_deploy(0, RESTART).exits(0);
    service.manager.await_line(LINK_DOWN);
    assert!(site.rows().values().all(|row| row[..2] == [0, 1]));
}

#[test]
fn a_dragonfly_goes_from_files_to_the_plugin_and_back() {
    let Some(mut site) = Site::with_plugin(&generated(DRAGONFLY)) else { return };
    site.route("--vls 1");
    let mut service = Service::deployed(&site);
    let by_files = by_guid(&site.entries());
    site.route("--emit all,plugin");
    site.run_deploy(0, "out").exits(2).says("it needs the plugin");
    site.run_deploy(0, RESTART).exits(0);
    service.sweep(&site, "lanewright");
    site.assert_holds_the_written_entries();
    site.assert_sound();
    site.run_deploy(0, &format!("{RESTART} --rollback")).exits(0);
    assert_same(&by_guid(&site.entries()), &by_files);
}

#[test]
fn an_opensm_that_reads_the_folder_itself_is_signalled_and_read_back() {
    let Some(mut site) = Site::new(&generated(TREE)) else { return };
    site.route("");
    site.sweep_on_demand();
    let _manager = site.deploy("file");
    let repair = "route fabric.topo -o out --from out --fail leaf3:5";
    site.scratch.lanewright(repair).exits(2).says("only in stages");
    Run::of(&mut site.on_host(0, &format!("lanewright {repair}"))).exits(0);
    site.run_deploy(0, "out").exits(0).says("runs straight from this folder");
    site.assert_holds_the_written_entries();
}
