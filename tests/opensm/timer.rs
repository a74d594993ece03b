//! `deploy --timer`, with the settings of `/etc/default/lanewright`, and the metrics.

use std::fs::File;

use crate::read_back::{assert_same, by_guid};
use crate::service::Service;
use crate::site::{Cable, Site, cables, emit_for, generated, holds};
use crate::support::{self, Run, Scratch, project};

const TREE: &str = "fat-tree --radix 6 --levels 3";

/// Runs the unit's command on the manager's host.
fn timer(site: &Site, settings: &[(&str, &str)]) -> Run {
    let unit = include_str!("../../contrib/systemd/lanewright-reroute.service");
    let line = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let mut command = site.on_host(0, line);
    command.env("LANEWRIGHT_ROUTES", "out").env("LANEWRIGHT_DEPLOY_OPTIONS", "--live sm0/live");
    Run::of(command.envs(settings.iter().copied()))
}

fn a_trunk(net: &str) -> Cable {
    cables(net).into_iter().rfind(Cable::joins_switches).unwrap()
}

#[test]
fn it_deploys_when_something_has_changed_and_only_then() {
    let net = generated(TREE);
    let Some(mut site) = Site::new(&net) else { return };
    let late = cables(&net).into_iter().find(|cable| cable.peer == site.hosts[20]).unwrap();
    late.pull(&mut site);
    site.route("");
    site.sweep_on_demand();
    let mut service = Service::deployed(&site);
    let start = service.manager.skip_log();
    assert_eq!(timer(&site, &[]).exits(0).stdout, "");
    assert!(!service.manager.log()[start..].contains("tables configured"));

    late.plug(&mut site);
    a_trunk(&net).pull(&mut site);
    service.sweep(&site, "file");
    site.audit("").exits(1);
    timer(&site, &[("LANEWRIGHT_DISCOVER", "exit 9")]).exits(2);
    timer(&site, &[("LANEWRIGHT_OPTIONS", "--nonsense")]).exits(2).says("LANEWRIGHT_OPTIONS");
    site.scratch.write("names", format!("0x{} \"named-leaf\"\n", &late.switch[2..]));
    timer(&site, &[("LANEWRIGHT_OPTIONS", "--node-name-map names")]).exits(0).says("hold the routing");
    holds(&site.scratch.read("out/lfts.dump"), "named-leaf");
    site.assert_holds_the_written_entries();
    site.assert_sound();
    assert_eq!(timer(&site, &[]).exits(0).stdout, "");

    // A leaf that answers no query has not gone, although the dump lacks it.
    let (tables, leaf) = (site.scratch.read("out/lfts.dump"), late.switch);
    site.subnet.console(&format!("Error \"{leaf}\" 100"));
    assert!(!site.ask("ibnetdiscover").contains(&leaf));
    assert_eq!(timer(&site, &[]).exits(0).says("the dump has time-outs").stdout, "");
    assert!(site.scratch.read("out/lfts.dump") == tables);
}

#[test]
fn it_does_not_undo_a_rollback() {
    let Some(mut site) = Site::new(&generated(TREE)) else { return };
    site.route("");
    let (_service, whole) = (Service::deployed(&site), by_guid(&site.entries()));
    site.scratch.lanewright("drain out leaf3:5").exits(0);
    timer(&site, &[]).exits(0).says("Drained");
    site.run_deploy(0, "out --rollback").exits(0);
    assert_eq!(timer(&site, &[]).exits(0).stdout, "");
    assert_same(&by_guid(&site.entries()), &whole);
    site.run_deploy(0, "out").exits(0).says("Drained");
}

#[test]
fn a_folder_that_opensm_reads_is_staged_in_place_through_the_sites_command() {
    let net = generated(TREE);
    let Some(mut site) = Site::new(&net) else { return };
    site.route("");
    site.sweep_on_demand();
    let (manager, _) = site.deploy("file");
    site.scratch.lanewright("route fabric.topo -o first --opensm-conf none").exits(0);
    a_trunk(&net).pull(&mut site);
    // What a failed run has left is finished by the next.
    timer(&site, &[("LANEWRIGHT_RELOAD", "exit 9")]).exits(2);
    assert!(site.scratch.path("out/stage.bundle").exists());
    let reload = format!("test -d \"$LANEWRIGHT_ROUTES\" && kill -HUP {}", manager.process.id());
    timer(&site, &[("LANEWRIGHT_RELOAD", &reload)]).exits(0).says("hold the routing");
    site.scratch.lanewright("verify out").exits(0);
    site.assert_holds_the_written_entries();
    site.assert_sound();

    // Whoever writes such a folder leads OpenSM through the stages.
    Run::of(&mut site.on_host(0, "lanewright drain out leaf3:5"))
        .exits(0)
        .says("OpenSM has loaded the folder in");
    site.assert_holds_the_written_entries();
}

fn value(metrics: &str, series: &str) -> f64 {
    let line = metrics.lines().find(|line| line.starts_with(series));
    line.unwrap_or_else(|| panic!("no {series} in\n{metrics}")).rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn deploy_and_the_plugin_write_metrics_and_hold_out_a_flapping_cable() {
    let net = generated(TREE);
    for (engine, source) in [("file", "deploy"), ("lanewright", "plugin")] {
        let (Some(mut site), Some(promtool)) = (Site::for_engine(&net, engine), support::program("promtool"))
        else {
            return;
        };
        let (trunk, whole) = (a_trunk(&net), |site: &Site| site.scratch.read("first/lfts.dump"));
        site.scratch.write("names", format!("0x{} \"a\\b}} 7\"\n", &trunk.switch[2..]));
        site.route(&format!("--node-name-map names {}", emit_for(engine)));
        site.sweep_on_demand();
        site.scratch.lanewright("route out -o first --from out").exits(0);
        let mut service = Service::deployed(&site);
        let checksum = site.run_deploy(0, "out --metrics ib.prom --json").exits(0).json()["checksum"].clone();
        let mut metrics = |site: &Site| {
            service.sweep(site, engine);
            (engine == "file").then(|| timer(site, &[]).exits(0));
            let mut check = site.scratch.command(&promtool, "check metrics");
            Run::of(check.stdin(File::open(site.scratch.path("ib.prom")).unwrap())).exits(0);
            site.scratch.read("ib.prom")
        };
        let healthy = metrics(&site);
        holds(
            &healthy,
            &format!(r#"checksum={checksum},engine="fat-tree",opensm_engine="{engine}",source="{source}""#),
        );
        assert_eq!(
            ["lanewright_tables_installed", "lanewright_lost_pairs"].map(|name| value(&healthy, name)),
            [1.0, 0.0]
        );
        assert_eq!(
            ["lanewright_max_load", "lanewright_load_floor"].map(|name| value(&healthy, name)),
            [51.0; 2]
        );
        assert!(value(&healthy, "lanewright_last_read_back") > 1e9);

        let flapping = r#"lanewright_parts{kind="cable",state="flapping"}"#;
        for failure in 1..=3 {
            trunk.pull(&mut site);
            let damaged = metrics(&site);
            assert_eq!(value(&damaged, r#"lanewright_parts{kind="cable",state="missing"}"#), 1.0);
            holds(&damaged, r"a\\b} 7");
            trunk.plug(&mut site);
            assert_eq!(value(&metrics(&site), flapping), f64::from(failure == 3));
        }
        let switch = u64::from_str_radix(&trunk.switch[2..], 16).unwrap();
        assert!(site.entries().iter().all(|(key, entry)| (key.0, entry.0) != (switch, trunk.port)));
        site.assert_sound();

        // The plugin sweeps by itself once the cable has been stable.
        site.scratch.lanewright("route first -o out --from first --hold-down 4").exits(0);
        site.run_deploy(0, "out").exits(0);
        let is_back = |_| {
            std::thread::sleep(std::time::Duration::from_millis(300));
            (engine == "file").then(|| timer(&site, &[]).exits(0));
            let now = site.scratch.read("ib.prom");
            [flapping, "lanewright_tables_installed"].map(|name| value(&now, name)) == [0.0, 1.0]
        };
        assert!((0..200).any(is_back));
        assert_same(&by_guid(&site.entries()), &by_guid(&crate::read_back::entries(&whole(&site))));
    }
}

#[test]
fn each_alert_fires_for_its_fault_and_none_without() {
    let Some(promtool) = support::program("promtool") else { return };
    for (verb, file) in [("check", "rules"), ("test", "test")] {
        let line = format!("{verb} rules {}", project(&format!("contrib/prometheus/lanewright.{file}.yml")));
        Run::of(&mut Scratch::new().command(&promtool, &line)).exits(0).says("SUCCESS");
    }
}
