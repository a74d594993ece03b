//! The reroute timer and the Debian packages.

use std::fs;

use crate::site::{self, Cable, DRAGONFLY, Site, cables, generated, holds};
use crate::support::{self, BINARY, Run, Scratch, project, project_path};

/// Runs the timer's script. `reload` stands for the signal.
fn reroute(site: &Site, reload: &str, options: &str) -> Run {
    let mut command = site.subnet.client(&site.hosts[2], &project("contrib/systemd/lanewright-reroute"));
    command.env("PATH", support::search_path()).env("LANEWRIGHT_ROUTES", site.scratch.path("out"));
    Run::of(command.env("LANEWRIGHT_RELOAD", reload).env("LANEWRIGHT_OPTIONS", options))
}

#[test]
fn the_timer_signals_opensm_when_something_has_changed_and_only_then() {
    let net = generated("fat-tree --radix 6 --levels 3");
    let (Some(mut site), Some(_)) = (Site::new(&net), support::program("jq")) else { return };
    let late = cables(&net).into_iter().find(|cable| cable.peer == site.hosts[20]).unwrap();
    late.pull(&mut site);
    site.route("");
    site.sweep_on_demand();
    let (mut manager, _) = site.deploy("file");
    let hang_up = format!("kill -HUP {}", manager.process.id());
    assert_eq!(reroute(&site, "exit 9", "").exits(0).stdout, "");

    late.plug(&mut site);
    cables(&net).into_iter().rfind(Cable::joins_switches).unwrap().pull(&mut site);
    manager.sweep("file");
    site.audit("").exits(1);
    // A signal that was lost is sent by the next run.
    reroute(&site, "exit 9", "").exits(9);
    reroute(&site, &hang_up, "").exits(0).says("OpenSM was told");
    manager.routed_by("file");
    site.assert_holds_the_written_entries();
    site.assert_sound();
    assert_eq!(reroute(&site, "exit 9", "").exits(0).stdout, "");

    let tables = site.scratch.read("out/lfts.dump");
    reroute(&site, &hang_up, "--lmc 1").exits(1).says("restart OpenSM");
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
