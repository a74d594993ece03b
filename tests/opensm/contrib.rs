//! The reroute timer and the Debian packages.

use std::fs;

use crate::service::Service;
use crate::site::{self, Cable, DRAGONFLY, Site, cables, generated, holds};
use crate::support::{self, BINARY, Run, Scratch, project, project_path};

/// Runs the timer's script on the manager's host, with the settings of `settings` alone changed.
fn reroute(site: &Site, settings: &[(&str, &str)]) -> Run {
    let mut command = site.on_host(0, &project("contrib/systemd/lanewright-reroute"));
    Run::of(command.env("LANEWRIGHT_ROUTES", site.scratch.path("out")).envs(settings.iter().copied()))
}

#[test]
fn the_timer_deploys_when_something_has_changed_and_only_then() {
    let net = generated("fat-tree --radix 6 --levels 3");
    let (Some(mut site), Some(_)) = (Site::new(&net), support::program("jq")) else { return };
    let late = cables(&net).into_iter().find(|cable| cable.peer == site.hosts[20]).unwrap();
    late.pull(&mut site);
    site.route("");
    site.sweep_on_demand();
    let mut service = Service::deployed(&site);
    let failing = [("LANEWRIGHT_RELOAD", "exit 9")];
    assert_eq!(reroute(&site, &failing).exits(0).stdout, "");

    late.plug(&mut site);
    cables(&net).into_iter().rfind(Cable::joins_switches).unwrap().pull(&mut site);
    service.sweep(&site, "file");
    site.audit("").exits(1);
    // A deployment that failed is made by the next run.
    reroute(&site, &failing).exits(9);
    let deploy = [("LANEWRIGHT_RELOAD", r#"lanewright deploy "$LANEWRIGHT_ROUTES" --live sm0/live"#)];
    reroute(&site, &deploy).exits(0).says("hold the routing");
    site.assert_holds_the_written_entries();
    site.assert_sound();
    assert_eq!(reroute(&site, &failing).exits(0).stdout, "");

    // A leaf that answers no query has not gone, although the dump lacks it.
    let (tables, leaf) = (site.scratch.read("out/lfts.dump"), late.switch);
    site.subnet.console(&format!("Error \"{leaf}\" 100"));
    assert!(!site.ask("ibnetdiscover").contains(&leaf));
    assert_eq!(reroute(&site, &failing).exits(0).says("the dump has time-outs").stdout, "");
    assert!(site.scratch.read("out/lfts.dump") == tables);
}

#[test]
fn systemd_accepts_the_units() {
    let Some(analyze) = support::program("systemd-analyze") else { return };
    let scratch = Scratch::new();
    let unit = |name: &str| fs::read_to_string(project_path("contrib/systemd").join(name)).unwrap();
    // It checks that the program exists, so it is given the one in the project.
    let script = format!("ExecStart={}/", project_path("contrib/systemd").display());
    scratch.write(
        "lanewright-reroute.service",
        unit("lanewright-reroute.service").replace("ExecStart=", &script),
    );
    scratch.write("lanewright-reroute.timer", unit("lanewright-reroute.timer"));
    let verify = || {
        let run = Run::of(
            &mut scratch.command(&analyze, "verify ./lanewright-reroute.service ./lanewright-reroute.timer"),
        );
        run.status == 0 && !run.stderr.contains("lanewright")
    };
    assert!(verify());
    scratch
        .write("lanewright-reroute.timer", unit("lanewright-reroute.timer").replace("OnActive", "OnActiv"));
    assert!(!verify());
}

#[test]
fn the_packages_route_a_dragonfly_and_need_this_very_opensm() {
    let (Some(mut site), Some(_)) =
        (Site::with_plugin(&generated(DRAGONFLY)), support::program("dpkg-shlibdeps"))
    else {
        return;
    };
    let shell = |line: &str| Run::of(site.scratch.command("sh", "-c").arg(line)).exits(0).stdout;
    let mut build = site.scratch.command(project_path("contrib/debian/build-packages"), "");
    Run::of(
        build.env("BINARY", BINARY).env("PLUGIN", site::plugin()).env("DPKG_DEB_COMPRESSOR_TYPE", "none"),
    )
    .exits(0);
    let version = shell("dpkg-query --show --showformat='${Version}' opensm");
    holds(
        &shell("dpkg-deb --field lanewright-opensm_*.deb Depends"),
        &format!("opensm (= {version}), libc6"),
    );
    shell(
        "for package in *.deb; do dpkg-deb --extract $package root; done; ln -sf $PWD/root/usr/lib/*/*.so lib",
    );
    holds(&shell("root/usr/bin/lanewright --version"), env!("CARGO_PKG_VERSION"));
    for file in [
        "lib/systemd/system/lanewright-reroute.timer",
        "usr/share/man/man1/lanewright-route.1.gz",
        "usr/share/bash-completion/completions/lanewright",
        "usr/share/doc/lanewright/docs/mechanisms/hpcc.md",
    ] {
        assert!(site.scratch.path("root").join(file).exists(), "{file}");
    }
    site.route("");
    let _manager = site.deploy("lanewright");
    site.assert_holds_the_written_entries();
}
