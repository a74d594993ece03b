//! Port counters that the simulator gives, and what an earlier finding's acceptance covers.

use std::collections::BTreeMap;

use serde_json::Value;

use super::support::Scratch;
use super::{findings, generated};

/// What `ibqueryerrors` would print after a simulated run, with a tick of 1 ns.
fn as_ibqueryerrors(run: &Value, guids: &BTreeMap<&str, &str>, has_data: bool) -> String {
    let row = |link: &Value| {
        let ticks = |share: &str| (link[share].as_f64().unwrap() * 100_000.0) as u64;
        let data =
            if has_data { format!(" [PortXmitData == {}]", ticks("utilisation") * 3) } else { String::new() };
        let guid = guids[link["from"].as_str().unwrap()];
        format!(
            "Errors for \"a node\"\n   GUID {guid} port {}: [PortXmitWait == {}]{data}\n",
            link["port"],
            ticks("stalled")
        )
    };
    run["links"].as_array().unwrap().iter().map(row).collect::<String>() + "## Summary: done\n"
}

#[test]
fn the_root_of_a_simulated_hot_spot_is_named() {
    let mut named = [0; 2];
    for fabric in ["fat-tree --radix 8 --levels 3 --fail 3 --shuffle", "dragonfly -p 2 -a 4 -g 2 --shuffle"] {
        let scratch = generated(fabric);
        scratch.lanewright("route f.topo -o out --emit bundle").exits(0);
        let nodes = scratch.lanewright("export json f.topo").json();
        let nodes = ["switches", "endpoints"].into_iter().flat_map(|kind| nodes[kind].as_array().unwrap());
        let guids =
            nodes.map(|node| (node["name"].as_str().unwrap(), node["guid"].as_str().unwrap())).collect();
        for seed in 1..=10 {
            let flags = format!(
                "--traffic hotspot:0.1 --load 0.3 --duration 150us --seed {seed} --set measure.links=1000"
            );
            let run = scratch.lanewright(&format!("simulate out {flags} --json")).exits(0).json();
            for (has_data, named) in [true, false].into_iter().zip(&mut named) {
                scratch.write("counters", as_ibqueryerrors(&run, &guids, has_data));
                let found = &scratch.lanewright("inspect out --counters counters --json").exits(0).json()["congestion"]
                    [0];
                let root = &run["congestion_trees"][0]["root"];
                *named += usize::from(
                    found["root"] == *root
                        || (!has_data && found["or"].as_array().is_some_and(|or| or.contains(root))),
                );
                assert!(
                    found["senders"].as_u64() > Some(0) && found["victims"].as_u64() > Some(0),
                    "{found}"
                );
            }
        }
    }
    assert!(named[0] >= 19 && named[1] >= 16, "{named:?} of 20");
}

fn reading(scratch: &Scratch, name: &str, symbol_errors: u32) {
    let row = format!("   GUID 0x200000100000010 port 5: [SymbolErrorCounter == {symbol_errors}]");
    scratch.write(name, format!("Errors for 0x200000100000010 \"leaf0\"\n{row}\n\n## Summary: done\n"));
}

#[test]
fn a_bad_cable_names_its_jobs_and_its_drain_and_comes_back_when_it_gets_worse() {
    let scratch = generated("fat-tree --radix 8 --levels 2");
    scratch.lanewright("route f.topo -o out").exits(0);
    scratch.lanewright("job add out wide --nodes 'node*' --pattern all-to-all").exits(0);
    scratch.lanewright("job add out narrow --nodes 'node0001[0-3]'").exits(0);
    [("old", 900), ("new", 1200), ("newer", 1300)]
        .into_iter()
        .for_each(|(name, errors)| reading(&scratch, name, errors));
    let run = scratch.lanewright("inspect out --counters old --counters new --json").exits(0);
    let expected = "error link-errors: the cable from leaf0 port 5 to spine0 port 1 has errors: leaf0 port 5 counts 300 symbol errors \
                    between the readings; it carries the job(s) wide";
    assert_eq!(findings(&run), [expected]);
    let advice = run.json()["findings"][0]["advice"].as_str().unwrap().to_owned();
    scratch
        .lanewright(advice.split('`').nth(1).unwrap().strip_prefix("lanewright ").unwrap())
        .exits(0)
        .says("Drained    leaf0 port 5");
    assert!(
        findings(&scratch.lanewright("inspect f.topo --counters old --counters old --json"))[0]
            .starts_with("info old-errors")
    );
    scratch.write("known.json", run.stdout);
    for (second, status) in [("new", 0), ("newer", 1)] {
        scratch
            .lanewright(&format!(
                "inspect f.topo --counters old --counters {second} --accept known.json --fail-on error"
            ))
            .exits(status);
    }
}

#[test]
fn cleared_counters_and_many_link_downs_hide_no_bad_cable() {
    let scratch = super::generated("fat-tree --radix 4 --levels 2");
    let reading = |name: &str, port: u8, errors: u32, downs: u32| {
        scratch.write(name, format!("# Port counters: Lid 1 port {port}\nSymbolErrorCounter:..{errors}\nLinkDownedCounter:..{downs}\n"));
    };
    [("a", 5000), ("b", 5020), ("c", 1), ("d", 4000)]
        .into_iter()
        .for_each(|(name, errors)| reading(name, 3, errors, 0));
    scratch.write("known", scratch.lanewright("inspect f.topo --counters a --counters b --json").stdout);
    let check = |flags: &str| scratch.lanewright(&format!("inspect f.topo --fail-on warning {flags}"));
    check("--counters a --counters b --accept known").exits(0);
    check("--counters c --counters d --accept known").exits(1);
    for (downs, status) in [(20, 0), (200, 1)] {
        reading("host", 1, 300 * downs, downs);
        check("--counters host").exits(status);
    }
    scratch.write("list", "link-errors 50\n");
    check("--accept list").exits(2).says("list:1");
}
