//! OpenSM starts while parts of the fabric are off, and routes what is there.

use itertools::Itertools;
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;

use crate::read_back::{by_guid, entries};
use crate::site::{Site, cables, emit_for, generated};

/// Its 99 LIDs fill more than the first block of 64, and OpenSM does not check a row against that size.
const TREE: &str = "fat-tree --radix 6 --levels 3";

/// The tree, routed while it is whole, and its switches from the top level down.
fn routed(engine: &str) -> Option<(Site, [Vec<String>; 3])> {
    let net = generated(TREE);
    let mut site = Site::for_engine(&net, engine)?;
    site.route(emit_for(engine));
    let cables = cables(&net);
    let above = |below: &[String], skipped: &[String]| {
        let joined =
            cables.iter().filter(|cable| below.contains(&cable.peer) && !skipped.contains(&cable.switch));
        joined.map(|cable| cable.switch.clone()).unique().collect_vec()
    };
    let leaves = above(&site.hosts, &[]);
    let middle = above(&leaves, &[]);
    Some((site, [above(&middle, &leaves), middle, leaves]))
}

/// As after a power cut: OpenSM hands out LIDs from 1, so the tables are shorter than the folder's.
#[track_caller]
fn start(site: &mut Site, engine: &str) {
    let mut manager = site.launch(0, "--reassign_lids");
    manager.routed_by(engine);
    if engine == "file" {
        // Files are static, so each port that is there has the routes that it was given.
        let written = by_guid(&entries(&site.scratch.read("out/lfts.dump")));
        let mut read = by_guid(&site.entries());
        read.retain(|key, _| key.1 != 0);
        assert!(read.iter().all(|(key, ports)| written[key] == *ports));
        assert!(read.keys().map(|key| key.0).counts().values().all_equal());
    } else {
        site.audit("").exits(0);
    }
}

#[test]
fn with_no_spines_and_with_one_leaf_up() {
    for engine in ["file", "lanewright"] {
        let Some((mut site, [spines, middle, _])) = routed(engine) else { return };
        for level in [spines, middle] {
            level.iter().for_each(|switch| site.unlink(switch));
            start(&mut site, engine);
            site.audit("").exits(0);
        }
    }
}

fn with_twenty_random_parts_off(engine: &str) {
    let Some((mut site, levels)) = routed(engine) else { return };
    let cables = cables(&generated(TREE));
    let own = &cables.iter().find(|cable| cable.peer == site.hosts[0]).unwrap().switch;
    let switches =
        levels.concat().into_iter().filter(|switch| switch != own).map(|switch| format!("\"{switch}\""));
    let ports =
        cables.iter().filter(|cable| cable.switch != *own && cable.peer != *own && cable.switch > cable.peer);
    let mut random = Pcg64::seed_from_u64(1);
    let ports = ports.map(|cable| format!("\"{}\"[{}]", cable.switch, cable.port)).collect_vec();
    // Cables go first, since ibsim objects to pulling one from a switch that is off.
    let mut parts = ports.sample(&mut random, 12).cloned().collect_vec();
    parts.extend(switches.collect_vec().sample(&mut random, 8).cloned());
    for part in parts {
        site.subnet.console(&format!("Unlink {part}"));
        start(&mut site, engine);
    }
    site.route("--from out");
    start(&mut site, engine);
    site.assert_sound();
}

#[test]
fn with_twenty_random_parts_off_by_files() {
    with_twenty_random_parts_off("file");
}

#[test]
fn with_twenty_random_parts_off_by_plugin() {
    with_twenty_random_parts_off("lanewright");
}
