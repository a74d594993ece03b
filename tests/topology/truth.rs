//! Holds every finding on every production dump against the dump itself.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::Value;

use super::support::{Run, Scratch, quoted, shared};

/// By GUID and port of each switch: the far node's GUID and description, its port, and the cable's rate.
type Cables = BTreeMap<(String, u64), (String, String, u64, String)>;

struct Dump {
    cables: Cables,
    /// By GUID: ports, and level.
    switches: BTreeMap<String, (u64, u64)>,
}

impl Dump {
    /// From `export json`, which lists what was read and judges nothing but levels.
    fn of(export: &Value) -> Dump {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (list, number) =
            (|name: &str| export[name].as_array().unwrap().iter(), |value: &Value| value.as_u64().unwrap());
        let node: BTreeMap<String, String> =
            list("switches").map(|own| (text(&own["guid"]), text(&own["node_guid"]))).collect();
        let guid = |end: &Value| node.get(&text(&end["guid"])).cloned().unwrap_or(text(&end["guid"]));
        let ends = list("cables").flat_map(|cable| {
            [("from", "to"), ("to", "from")].map(|(near, far)| (&cable[near], &cable[far], &cable["rate"]))
        });
        Dump {
            cables: ends
                .map(|(near, far, rate)| {
                    (
                        (guid(near), number(&near["port"])),
                        (guid(far), text(&far["name"]), number(&far["port"]), text(rate)),
                    )
                })
                .collect(),
            switches: list("switches")
                .map(|own| (text(&own["node_guid"]), (number(&own["ports"]), number(&own["level"]))))
                .collect(),
        }
    }

    fn of_switch(&self, guid: &str) -> impl Iterator<Item = &(String, String, u64, String)> {
        self.cables.range((guid.to_owned(), 0)..(guid.to_owned(), 256)).map(|(_, far)| far)
    }

    fn uplinks(&self, guid: &str) -> Vec<&String> {
        self.of_switch(guid)
            .map(|far| &far.0)
            .filter(|far| self.switches.get(*far).is_some_and(|own| own.1 == self.switches[guid].1 + 1))
            .collect()
    }

    fn free_ports(&self, guid: &str) -> usize {
        self.switches[guid].0 as usize - self.of_switch(guid).count()
    }

    /// The hosts outside the piece that keeps most, once a switch, or a cable between two, is gone.
    fn cut_off(&self, gone: &[&str]) -> usize {
        let (mut seen, mut pieces) = (BTreeSet::new(), Vec::new());
        for start in self.switches.keys().filter(|own| gone != [own.as_str()]) {
            let (mut pending, mut hosts) = (vec![start], 0);
            while let Some(at) = pending.pop() {
                if seen.insert(at) {
                    let is_cut = |far: &String| {
                        gone.contains(&far.as_str()) && (gone.len() == 1 || gone.contains(&at.as_str()))
                    };
                    let (switches, adapters): (Vec<_>, Vec<_>) =
                        self.of_switch(at).partition(|far| self.switches.contains_key(&far.0));
                    hosts += adapters.iter().filter(|far| !far.1.contains("Aggregation Node")).count();
                    pending.extend(switches.into_iter().map(|far| &far.0).filter(|far| !is_cut(far)));
                }
            }
            pieces.push(hosts);
        }
        pieces.iter().sum::<usize>() - pieces.iter().max().unwrap()
    }
}

fn number_before(message: &str, word: &str) -> usize {
    message
        .split(word)
        .next()
        .unwrap()
        .split(' ')
        .next_back()
        .unwrap()
        .parse()
        .unwrap_or_else(|_| panic!("{message}"))
}

fn is_true(dump: &Dump, finding: &Value) -> bool {
    let message = finding["message"].as_str().unwrap();
    let ports: Vec<(String, u64)> = finding["ports"]
        .as_array()
        .unwrap()
        .iter()
        .map(|own| (own["guid"].as_str().unwrap().into(), own["port"].as_u64().unwrap()))
        .collect();
    let (first, mut switches) = (&ports[0], ports.iter().map(|own| own.0.as_str()));
    let leads_to_host =
        |at: &(String, u64)| dump.cables.get(at).is_some_and(|far| !dump.switches.contains_key(&far.0));
    let is_cable = |ends: &[(String, u64)]| {
        dump.cables.get(&ends[0]).is_some_and(|far| (&far.0, far.2) == (&ends[1].0, ends[1].1))
    };
    match finding["kind"].as_str().unwrap() {
        "missing-uplink" => {
            ports.iter().all(|at| !dump.cables.contains_key(at) && dump.free_ports(&at.0) > 0)
        }
        "uneven-uplinks" => {
            let peers = dump
                .switches
                .iter()
                .filter(|own| own.1.1 == dump.switches[&first.0].1)
                .counts_by(|own| dump.uplinks(own.0).len());
            let usual: usize = message.rsplit(' ').next().unwrap().parse().unwrap();
            switches.all(|own| dump.uplinks(own).len() == number_before(message, " uplink"))
                && peers.get(&usual) == peers.values().max()
        }
        "missing-switch" => {
            let (absent, reached) = (
                finding["extent"].as_u64().unwrap() as usize,
                number_before(message.split(" reach").nth(1).unwrap(), " switch"),
            );
            switches.all(|own| {
                dump.free_ports(own) >= absent && dump.uplinks(own).into_iter().unique().count() <= reached
            })
        }
        "nothing-below" => switches.all(|own| {
            dump.of_switch(own).filter(|far| !far.1.contains("Aggregation")).count()
                == dump.uplinks(own).len()
        }),
        "single-point-of-failure" => dump.cut_off(&switches.collect_vec()) == finding["hosts"],
        "slow-link" => message.contains(&format!("runs at {},", dump.cables[first].3)),
        "host-on-spine" => ports.iter().all(|at| leads_to_host(at) && dump.switches[&at.0].1 > 0),
        "missing-rail" => {
            let server = format!("{} ", message.split(' ').nth(1).unwrap());
            dump.cables.values().filter(|far| far.1.starts_with(&server)).count()
                == number_before(message, " of the")
        }
        "rail-mismatch" | "link-errors" | "old-errors" => ports.iter().all(|at| dump.cables.contains_key(at)),
        "no-lid" => ports.iter().all(|at| at.1 == 0 || leads_to_host(at)),
        "loopback" | "extra-cable" | "leaf-to-leaf" | "spine-to-spine" | "misplaced-cable"
        | "swapped-cables" => is_cable(&ports),
        "unresponsive-neighbour" => !dump.cables.contains_key(first),
        kind => panic!("no check for {kind}: {message}"),
    }
}

fn inspect(name: &str, flags: &str) -> Option<Run> {
    Some(
        Scratch::new()
            .lanewright(&format!("inspect {} {flags}", quoted(&shared(&format!("fabrics/{name}"))?)))
            .exits(0),
    )
}

#[test]
fn every_finding_agrees_with_its_dump_and_the_worst_come_first() {
    for name in super::production::DUMPS.into_iter().chain(["ranger.topo.xz", "ibdiagnet/ibdiagnet2.db_csv"])
    {
        let Some(found) = inspect(name, "--json").map(|run| run.json()) else { return };
        let dump = Dump::of(
            &Scratch::new()
                .lanewright(&format!("export json {}", quoted(&shared(&format!("fabrics/{name}")).unwrap())))
                .json(),
        );
        let findings = found["findings"].as_array().unwrap();
        findings.iter().for_each(|finding| assert!(is_true(&dump, finding), "{name}: {finding}"));
        let is_in_order = |(a, b): (&Value, &Value)| {
            a["severity"] != b["severity"] || a["impact"].as_f64() >= b["impact"].as_f64()
        };
        assert!(findings.iter().tuple_windows().all(is_in_order), "{name}");
    }
}

#[test]
fn the_first_screen_tells_the_real_faults() {
    let Some(ranger) = inspect("ranger.topo.xz", "") else { return };
    let screen = ranger.stdout.lines().take(16).join("\n");
    assert_eq!(screen.matches("4 switches are missing above switch 0x").count(), 2, "{screen}");
    assert!(screen.contains("cables from") && !ranger.stdout.contains("misplaced-cable"), "{screen}");
    let selene = inspect("selene-compute.topo.xz", "--json").unwrap().json();
    let messages = selene["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|own| own["message"].as_str().unwrap())
        .collect_vec();
    assert!(messages[0].contains("it cuts off") && messages[0].contains("mlx5_"), "{}", messages[0]);
    inspect("director-putty.topo.xz", "").unwrap().says("has 7 of the 8 adapter ports");
    let counted = inspect("ibdiagnet/ibdiagnet2.db_csv", "--json").unwrap().json();
    let bad = counted["findings"]
        .as_array()
        .unwrap()
        .iter()
        .take_while(|own| own["kind"] == "link-errors")
        .collect_vec();
    assert_eq!(
        (
            bad.len(),
            bad.iter()
                .filter(|own| own["message"].as_str().unwrap().contains("65535 receive errors"))
                .count()
        ),
        (6, 2)
    );
    let path = quoted(&shared("fabrics/ibdiagnet/ibdiagnet2.pm.xz").unwrap());
    inspect("ibdiagnet/ibdiagnet2.lst", &format!("--counters {path}"))
        .unwrap()
        .says("65535 receive errors (saturated)");
}

#[test]
fn one_absent_switch_is_one_finding() {
    let scratch = super::generated("fat-tree --radix 8 --levels 3");
    for (parts, expected) in
        [("core3", "missing-switch"), ("pod2-spine1", "missing-switch"), ("'leaf[0-3]'", "nothing-below")]
    {
        let found = super::findings(&scratch.lanewright(&format!("inspect f.topo --fail {parts} --json")));
        assert!(
            found.iter().all(|own| own.contains(expected)) && (1..=4).contains(&found.len()),
            "{found:?}"
        );
        assert!(found.len() == 1 || expected == "nothing-below", "{found:?}");
    }
}
