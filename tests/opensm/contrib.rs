//! The timer's units and the Debian packages.

use std::fs;

use crate::site::{self, DRAGONFLY, Site, generated, holds};
use crate::support::{self, BINARY, Run, Scratch, project_path};

#[test]
fn systemd_accepts_the_units() {
    let Some(analyze) = support::program("systemd-analyze") else { return };
    let scratch = Scratch::new();
    let unit = |name: &str| fs::read_to_string(project_path("contrib/systemd").join(name)).unwrap();
    // It checks that the program exists, so it is given the one in the project.
    let program = format!("ExecStart={BINARY}");
    scratch.write(
        "lanewright-reroute.service",
        unit("lanewright-reroute.service").replace("ExecStart=lanewright", &program),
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
