//! The site's own OpenSM options in a folder, and the conflicts that are refused.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{self, BINARY, Run, Scratch};
use crate::{DRAGONFLY, TREE, generated};

const ROUTE: &str = "route f.topo -o out --opensm-conf site.conf";
const QUEUES: &str = "--queuing dbbm --queues 2";
const KEY: &str = "0x5ec7e75ec7e70001";

fn site(shape: &str, options: &str) -> Scratch {
    let scratch = generated(shape);
    scratch.write("site.conf", options.replace("HERE", scratch.path("").to_str().unwrap()));
    scratch
}

/// The value that OpenSM takes: that of the last line for the option.
fn value(scratch: &Scratch, name: &str) -> Option<String> {
    let conf = scratch.read("out/opensm.conf");
    conf.lines().rev().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(' ')?.to_owned()))
}

fn values<const N: usize>(scratch: &Scratch, names: [&str; N]) -> [String; N] {
    names.map(|name| value(scratch, name).unwrap_or("unset".into()))
}

#[test]
fn they_stay_and_are_read_afresh_for_a_repair() {
    let scratch =
        site(TREE, "sm_priority 14\nrouting_engine ftree\nuse_ucast_cache TRUE\nqos TRUE\nqos_sl2vl 0,1\n");
    scratch.lanewright(ROUTE).exits(0).says("its own value for the site's routing_engine, use_ucast_cache");
    assert_eq!(
        values(&scratch, ["sm_priority", "routing_engine", "use_ucast_cache", "qos_sl2vl", "max_op_vls"]),
        ["14", "file,nue,no_fallback", "FALSE", "0,1", "unset"]
    );
    scratch.write("site.conf", "sm_priority 9\n");
    for again in ["route f.topo -o out --from out", "route f.topo -o out"] {
        scratch.lanewright(again).exits(0);
        assert_eq!(values(&scratch, ["sm_priority", "qos"]), ["9", "unset"]);
    }
    fs::remove_file(scratch.path("site.conf")).unwrap();
    scratch.lanewright("route f.topo -o out --from out").exits(2).says("site.conf").says("cannot be read");
    scratch.lanewright("route f.topo -o out --from out --opensm-conf none").exits(0);
    assert_eq!(value(&scratch, "sm_priority"), None);
}

#[test]
fn opensms_usual_file_is_taken_unasked() {
    let scratch = generated(TREE);
    fs::create_dir_all(scratch.path("etc/rdma")).unwrap();
    scratch.write("etc/rdma/opensm.conf", "sm_priority 11\n");
    // In a mount namespace of its own, the command sees the test's folder as /etc.
    let in_namespace = |line: &str| {
        let mut command = scratch.command("unshare", "--map-root-user --mount sh -c");
        command
            .args([&format!("mount --bind etc /etc && {line}"), BINARY])
            .output()
            .is_ok_and(|run| run.status.success())
    };
    if support::needed(in_namespace("true").then_some(()), "a mount namespace").is_some() {
        assert!(in_namespace("\"$0\" route f.topo -o out"));
        assert_eq!(value(&scratch, "sm_priority").unwrap(), "11");
        assert!(in_namespace("\"$0\" route f.topo -o out --opensm-conf none"));
        assert_eq!(value(&scratch, "sm_priority"), None);
    }
}

#[test]
fn keys_are_in_one_file_that_is_no_more_readable_than_the_sites() {
    let scratch = site(TREE, &format!("m_key {KEY}\nsm_key {KEY}\nsa_key {KEY}\n"));
    let mode = |name: &str| scratch.path(name).metadata().unwrap().permissions().mode() & 0o777;
    scratch.lanewright("route f.topo -o out").exits(0);
    for own in [0o640, 0o600] {
        fs::set_permissions(scratch.path("site.conf"), fs::Permissions::from_mode(own)).unwrap();
        let runs =
            [format!("{ROUTE} --json"), ROUTE.into(), "verify out --json".into(), "report out -o -".into()];
        for run in runs.map(|arguments| scratch.lanewright(&arguments).exits(0)) {
            assert!(!(run.stdout + &run.stderr).contains(&KEY[2..]));
        }
        assert_eq!(mode("out/opensm.conf") & !own, 0);
    }
    let holders = Run::of(&mut scratch.command("grep", &format!("-rl {} out", &KEY[2..]))).stdout;
    assert_eq!(holders, "out/opensm.conf\n");
    let bundle = fs::read(scratch.path("out/routing.bundle")).unwrap();
    scratch.lanewright("route f.topo -o bare --opensm-conf none").exits(0);
    assert!(bundle == fs::read(scratch.path("bare/routing.bundle")).unwrap());
}

#[test]
fn lines_added_to_the_folders_own_file_move_on() {
    let scratch = site(TREE, "sm_priority 14\nsweep_interval 20\n");
    scratch.lanewright(ROUTE).exits(0);
    let edited = scratch.read("out/opensm.conf").replace("sweep_interval 20", "sweep_interval 30");
    scratch.write("out/opensm.conf", edited + "# for the audit\nlog_flags 0x83\n");
    for again in ["route f.topo -o out", "route f.topo -o next --from out", "route f.topo -o out --from next"]
    {
        scratch.lanewright(again).exits(0);
        assert_eq!(values(&scratch, ["sm_priority", "sweep_interval", "log_flags"]), ["14", "30", "0x83"]);
    }
    assert_eq!(scratch.read("next/opensm.conf").matches("# for the audit").count(), 1);
    assert_eq!(scratch.read("out/opensm.conf").matches("# for the audit").count(), 1);
    scratch.lanewright("route f.topo -o out --emit bundle").exits(2).says("would be lost");
}

#[test]
fn a_file_as_an_editor_saves_it_gives_the_same_options() {
    let clean = "sm_priority 14\nsubnet_prefix 0xfe80000000000042\n";
    for saved in
        [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), format!("\n  {}", clean.trim_end())]
    {
        let scratch = site(TREE, &saved);
        scratch.lanewright(ROUTE).exits(0);
        assert!(scratch.read("out/opensm.conf").contains(&format!("\n{clean}")), "{saved:?}");
    }
    let scratch = site(TREE, "");
    scratch.lanewright(ROUTE).exits(0);
    scratch
        .lanewright("route f.topo -o b --opensm-conf out/opensm.conf")
        .exits(2)
        .says("lanewright wrote this file");
    scratch.lanewright("route f.topo -o b --opensm-conf f.topo").exits(2).says("no options file of OpenSM");
}

#[test]
fn a_real_conflict_is_refused_by_name() {
    let policy = "qos TRUE\nqos_policy_file HERE/policy.conf\n";
    let partitions = "qos TRUE\npartition_config_file HERE/partitions.conf\n";
    let cases = [
        (DRAGONFLY, "qos TRUE\nqos_swe_sl2vl 0,1,2,3\n", "", "site.conf:2: the site's `qos_swe_sl2vl`"),
        (TREE, "qos TRUE\nqos_vlarb_low 0:1,1:9\n", QUEUES, "site.conf:2: the site's `qos_vlarb_low`"),
        (DRAGONFLY, "max_op_vls 1\n", "", "site.conf:1: the site's `max_op_vls`"),
        (TREE, "lmc 2\n", "", "site.conf:1: the site's `lmc`"),
        (
            DRAGONFLY,
            "event_plugin_name x\nevent_plugin_options y\n",
            "",
            "site.conf:2: the site's `event_plugin_options`",
        ),
        (TREE, policy, QUEUES, "site.conf:2: the site's `qos_policy_file`"),
        (TREE, partitions, QUEUES, "partitions.conf:2: the site's use of SL 2"),
        (TREE, partitions, "--engine lane.toml", "the lane \"multicast\" would take it over"),
    ];
    for (shape, options, flags, sign) in cases {
        let scratch = site(shape, options);
        scratch.write("policy.conf", "qos-ulps\n  srp : 1\nend-qos-ulps\n");
        scratch.write("partitions.conf", "Default=0x7fff : ALL=full;\nblue, sl=2 : ALL=full;\n");
        scratch.write("lane.toml", "lanes = [{ name = 'multicast', sl = 2 }]");
        scratch.lanewright(&format!("{ROUTE} {flags}")).exits(2).says(sign);
        scratch.lanewright(&format!("{ROUTE} {flags} --dry-run")).exits(2).says(sign);
        assert!(!scratch.path("out").exists());
        scratch.lanewright(&format!("{ROUTE} --vls 1 --lmc 0")).exits(0);
    }
}

#[test]
fn the_file_that_opensm_writes_of_its_defaults_conflicts_with_nothing() {
    let Some(opensm) = support::program("opensm") else { return };
    for (shape, flags) in [(TREE, QUEUES), (DRAGONFLY, ""), (TREE, "--lmc 1")] {
        let scratch = generated(shape);
        Run::of(&mut scratch.command(&opensm, "-F /dev/null -c site.conf")).exits(0);
        scratch.lanewright(&format!("{ROUTE} {flags}")).exits(0);
        scratch.lanewright("verify out").exits(0);
        let read = Run::of(&mut scratch.command(&opensm, "-F out/opensm.conf -c read.conf")).exits(0);
        assert!(!(read.stdout + &read.stderr).contains("nrecognized"));
        assert!(scratch.read("read.conf").contains(",nue,no_fallback\n"));
    }
}

#[test]
fn an_option_that_opensm_would_cut_off_is_named() {
    let scratch = site(TREE, &format!("sm_priority 1\ncc_cct {}\n", "0:1000,".repeat(150)));
    scratch.lanewright(ROUTE).exits(0).says("site.conf:2: OpenSM reads only the first 1022 bytes");
}
