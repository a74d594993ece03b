use serde_json::json;

use super::support::{Run, Scratch, project};
use super::{exchanged, findings, generated, with_cable};

fn sample(name: &str) -> String {
    project(&format!("ibnetdiscover-samples/{name}.topo"))
}

fn inspected(scratch: &Scratch, dump: String) -> Vec<String> {
    scratch.write("edited.topo", dump);
    findings(&scratch.lanewright("inspect edited.topo --json").exits(0))
}

/// Four leaves of two hosts and two spines, with more.
fn small_tree(spine_hosts: &str, more_cables: &[[&str; 2]]) -> Vec<String> {
    let leaves = (0..4).map(|i| format!("{{ name = 'leaf{i}', hosts = ['a{i}', 'b{i}'] }}"));
    let spines = [format!("{{ name = 'spine0', hosts = [{spine_hosts}] }}"), "{ name = 'spine1' }".into()];
    let uplinks = (0..8).map(|i| format!("{{ between = ['leaf{}', 'spine{}'] }}", i / 2, i % 2));
    let cables = uplinks.chain(more_cables.iter().map(|[a, b]| format!("{{ between = ['{a}', '{b}'] }}")));
    let [switches, cables] =
        [leaves.chain(spines).collect(), cables.collect()].map(|list: Vec<_>| list.join(", "));
    let scratch = Scratch::new();
    scratch.write("f.toml", format!("[shape.explicit]\nswitches = [{switches}]\ncables = [{cables}]\n"));
    inspected(&scratch, scratch.lanewright("generate f.toml").exits(0).stdout)
}

#[test]
fn each_sample_is_described() {
    let names = [
        "fat-tree",
        "fat-tree-damaged",
        "fat-tree-3-levels",
        "dragonfly",
        "dragonfly-plus",
        "kns",
        "irregular",
    ];
    let text = |name: &str| Scratch::new().lanewright(&format!("inspect {}", sample(name))).exits(0).stdout;
    insta::assert_snapshot!(names.map(|name| format!("== {name}\n{}", text(name))).concat());
    for form in ["grouped", "full", "ports"] {
        assert_eq!(text(&format!("fat-tree-{form}")), text("fat-tree"));
    }
}

#[test]
fn stray_cables_and_hosts_of_a_tree_are_named() {
    let mut found = small_tree(
        "'store'",
        &[["leaf0", "leaf1"], ["spine0", "spine1"], ["leaf2", "leaf2"], ["leaf3", "spine1"]],
    );
    found.extend(small_tree("", &[]));
    insta::assert_snapshot!(found.join("\n"));
}

#[test]
fn slow_and_narrow_cables_are_named_but_an_older_switch_is_not() {
    let scratch = generated("fat-tree --radix 6 --levels 2 --rate HDR");
    let at = |dump: String, ends: [&str; 2], rate: &str| {
        with_cable(&dump, ends, |line| line.replace("4xHDR", rate))
    };
    let older = ["spine0", "spine1", "spine2"]
        .iter()
        .fold(scratch.read("f.topo"), |dump, spine| at(dump, ["leaf5", spine], "4xEDR"));
    assert_eq!(inspected(&scratch, older.clone()), [""; 0]);
    let dump = at(at(older, ["leaf1", "spine2"], "1xHDR"), ["leaf0", "node00001 HCA-1"], "4xFDR");
    insta::assert_snapshot!(inspected(&scratch, dump).join("\n"));
}

#[test]
fn lids_and_timeouts_are_checked() {
    let scratch = generated("fat-tree --radix 4 --levels 2");
    let dump = scratch.read("f.topo").replace("lid 8 ", "lid 7 ").replace("lid 9 ", "lid 0 ");
    insta::assert_snapshot!(inspected(&scratch, dump).join("\n"));
    let unmanaged =
        (1..=14).fold(scratch.read("f.topo"), |dump, lid| dump.replace(&format!("lid {lid} "), "lid 0 "));
    assert_eq!(inspected(&scratch, unmanaged), [""; 0]);
    let cut = with_cable(&scratch.read("f.topo"), ["leaf0", "spine1"], |_| String::new());
    let complaint = "umad (DR path slid 0; dlid 0; 0,1,4 Attr 0x11:0) bad status 110; Connection timed out\n\
        # Initiated from node 0200000200000010 port 0200000200000011\n";
    let found = inspected(&scratch, format!("{complaint}{cut}"));
    assert!(
        found[0].starts_with("warning unresponsive-neighbour: the neighbour behind leaf0 port 4"),
        "{found:?}"
    );
}

#[test]
fn what_failed_parts_leave_is_named() {
    let cases = [
        ("fat-tree-3-levels", "--fail core0"),
        ("fat-tree", "--fail leaf0:5 --fail leaf0:6 --fail leaf0,spine2"),
        ("dragonfly", "--fail group0-switch0:3 --fail group2-switch3:7"),
        ("dragonfly", "--fail group4-switch1"),
        ("dragonfly-plus", "--fail group0-spine1,group2-spine1"),
        ("kns", "--fail dim1-crossbar-2"),
        ("kns", "--fail router-1-2:3"),
    ];
    let found = cases.map(|(name, flags)| {
        let run = Scratch::new().lanewright(&format!("inspect {} {flags} --json", sample(name))).exits(0);
        format!("== {name} {flags}\n{}\n", findings(&run).join("\n"))
    });
    insta::assert_snapshot!(found.concat());
    Scratch::new()
        .lanewright(&format!("inspect {} --fail leaf9", sample("fat-tree")))
        .exits(2)
        .says("has no switch or adapter");
}

#[test]
fn a_fabric_in_pieces_lists_its_lost_hosts_and_exits_1() {
    let scratch = generated("fat-tree --radix 4 --levels 2");
    let command = "inspect f.topo --fail leaf1:3 --fail leaf1:4";
    insta::assert_snapshot!(scratch.lanewright(command).exits(1).stdout);
    let value = scratch.lanewright(&format!("{command} --json")).exits(1).json();
    assert_eq!(value["unreachable_hosts"][1]["name"], "node00003 HCA-1");
}

#[test]
fn a_server_on_the_wrong_rails_is_named_also_when_shuffled() {
    for flags in ["", "--shuffle"] {
        let scratch = generated(&format!("fat-tree --down 4,8 --up 2 --rails 4 {flags}"));
        assert_eq!(inspected(&scratch, scratch.read("f.topo")), [""; 0]);
        let found =
            inspected(&scratch, exchanged(&scratch.read("f.topo"), "node00005 HCA-1", "node00005 HCA-3"));
        assert_eq!(found.len(), 1);
        assert!(
            found[0]
                .starts_with("warning rail-mismatch: server node00005 is on the wrong rails: HCA-1 is on")
        );
        assert!(found[0].ends_with("which serves HCA-1; exchange the two cables at the server"), "{found:?}");
    }
}

#[test]
fn severities_and_accepted_findings_set_the_exit_status() {
    let scratch = Scratch::new();
    let run = |flags: &str| scratch.lanewright(&format!("inspect {} {flags}", sample("fat-tree-damaged")));
    for (flags, status) in [
        ("", 0),
        ("--fail-on error", 0),
        ("--fail-on warning", 1),
        ("--fail-on info", 1),
        ("--fail-on bad", 2),
    ] {
        run(flags).exits(status);
    }
    scratch.write("all.json", run("--json").stdout);
    let quiet = run("--accept all.json --fail-on info --json").exits(0);
    assert_eq!(quiet.json()["findings"], json!([]));
    scratch.write("again.json", quiet.stdout);
    run("--accept again.json --fail-on info").exits(0).says("none (3 accepted)");
    run("--accept all.json --fail-on warning --fail leaf1:5").exits(1).says("1 warning (3 accepted)");

    let dump = scratch.lanewright("generate fat-tree --radix 8 --levels 2 --rate 4xHDR").stdout;
    let slowed = |rate: &str, flags: &str| {
        scratch.write("slow.topo", dump.replacen("4xHDR", rate, 1));
        scratch.lanewright(&format!("inspect slow.topo --fail-on warning --json {flags}"))
    };
    scratch.write("edr.json", slowed("4xEDR", "").exits(1).stdout);
    scratch.write("chained.json", slowed("4xEDR", "--accept edr.json").exits(0).stdout);
    for known in ["--accept edr.json", "--accept chained.json"] {
        slowed("2xHDR", known).exits(0);
        slowed("1xSDR", known).exits(1).says("runs at 1xSDR");
    }

    scratch.write(
        "some.txt",
        "\u{feff}# known\r\nslow-link:0x0200000100000030/6  # on order\r\nloopback:0x1/2\r\n",
    );
    run("--accept some.txt --fail-on warning")
        .exits(1)
        .says("2 warnings (1 accepted)")
        .says("such as loopback:0x1/2");
    scratch.write("kinds.txt", "slow-link\nmissing-*\n");
    run("--accept kinds.txt --fail-on info").exits(0);
    scratch.write("typo.txt", "\nslow-lnik:0x1/2\n");
    run("--accept typo.txt").exits(2).says("typo.txt:2:").says("did you mean `slow-link`?");
}

#[test]
fn failures_are_ranked_alike_on_any_number_of_threads() {
    let scratch = Scratch::new();
    let command = format!("inspect {} --failures", sample("fat-tree-damaged"));
    let on = |threads: &str, flags: &str| {
        let mut command = scratch.command(super::support::BINARY, &format!("{command} {flags}"));
        Run::of(command.env("RAYON_NUM_THREADS", threads)).exits(0).stdout
    };
    assert_eq!(on("1", "--json"), on("3", "--json"));
    insta::assert_snapshot!(on("2", "").split_once("Single").unwrap().1);

    // A leaf sends 4 x 28 pairs over its four uplinks, and then over three.
    let intact = scratch.lanewright(&format!("inspect {} --failures --json", sample("fat-tree"))).json();
    let cable =
        intact["failures"].as_array().unwrap().iter().find(|failure| failure["part"] == "cable").unwrap();
    assert_eq!([&intact["intact_max_load"], &cable["load_added"], &cable["max_load"]], [28.0, 9.3, 37.3]);
}
