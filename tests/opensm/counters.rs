//! Counters that are set in ibsim, and read by the real tools.

use crate::site::{Cable, Site, cables, generated};

fn set(site: &mut Site, (node, port): (&str, u8), values: &[(&str, u32)]) {
    for (counter, value) in values {
        site.subnet.console(&format!("PerformanceSet \"{node}\"[{port}] PortCounters.{counter}={value}"));
    }
}

fn reading(site: &Site, name: &str, switches: &[u16]) {
    site.scratch.write(&format!("{name}.errors"), site.ask("sh -c 'ibqueryerrors -r --data; true'"));
    let query = |lid: &u16| {
        site.ask(&format!(
            "sh -c 'for port in 1 2 3 4 5 6 7 8; do perfquery {lid} $port; perfquery -x {lid} $port; done'"
        ))
    };
    site.scratch.write(&format!("{name}.perf"), switches.iter().map(query).collect::<String>());
}

#[test]
fn bad_cables_are_named_and_reboots_and_old_totals_are_not() {
    let net = generated("fat-tree --radix 8 --levels 2");
    let Some(mut site) = Site::new(&net) else { return };
    site.route("");
    let _manager = site.deploy("file");
    site.scratch.write("fabric.topo", site.ask("ibnetdiscover"));
    let dump = site.scratch.read("fabric.topo");
    let lid = |line: &str| line.split(" lid ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    let switches: Vec<u16> = dump.lines().filter(|line| line.starts_with("Switch")).map(lid).collect();
    let (trunks, to_hosts): (Vec<Cable>, Vec<Cable>) =
        cables(&net).into_iter().partition(Cable::joins_switches);
    let near = |cable: &'_ Cable| (cable.switch.clone(), cable.port);
    let [rising, stuck, old, flapping, rebooted, bad_host] =
        [&trunks[0], &trunks[5], &trunks[10], &trunks[15], &to_hosts[9], &to_hosts[20]].map(near);
    let plant = |site: &mut Site, at: &(String, u8), values: &[(&str, u32)]| set(site, (&at.0, at.1), values);
    plant(&mut site, &rising, &[("SymbolErrorCounter", 40)]);
    plant(&mut site, &stuck, &[("PortRcvErrors", 65535)]);
    plant(&mut site, &old, &[("SymbolErrorCounter", 9000), ("LinkDownedCounter", 30)]);
    reading(&site, "first", &switches);
    plant(&mut site, &rising, &[("SymbolErrorCounter", 400)]);
    plant(&mut site, &flapping, &[("LinkDownedCounter", 7)]);
    plant(
        &mut site,
        &rebooted,
        &[("LinkDownedCounter", 2), ("SymbolErrorCounter", 180), ("PortXmitDiscards", 60)],
    );
    plant(&mut site, &bad_host, &[("PortRcvErrors", 80)]);
    // A spine reboots, which each of its neighbours counts.
    let spine = trunks[3].peer.clone();
    for cable in trunks.iter().filter(|cable| cable.peer == spine && near(cable) != flapping) {
        plant(&mut site, &near(cable), &[("LinkDownedCounter", 2)]);
    }
    reading(&site, "second", &switches);
    for tool in ["errors", "perf"] {
        let found = site
            .scratch
            .lanewright(&format!(
                "inspect fabric.topo --counters first.{tool} --counters second.{tool} --json"
            ))
            .exits(0)
            .json();
        let ids = found["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|own| own["kind"] == "link-errors")
            .map(|own| own["id"].as_str().unwrap());
        let mut ids: Vec<&str> = ids.collect();
        ids.sort_unstable();
        let mut expected = [&rising, &stuck, &flapping, &bad_host]
            .map(|(switch, port)| format!("link-errors:0x{}/{port}", &switch[2..]));
        expected.sort();
        assert_eq!(ids, expected, "{tool}");
    }
}
