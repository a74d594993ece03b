use std::sync::{Arc, Mutex};

use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::discovery::SWITCH;
use super::{DiscoveredPort, Outcome, Router};
use crate::engine::Preset;
use crate::fabric::{Fabric, Guid, Lid, Links, Node, Peer, Port, Position};
use crate::ops::route::Plan;
use crate::progress::SILENT;
use crate::routing::RoutedFabric;
use crate::routing::{Lft, MulticastGroup, Routing};
use crate::topology::{self, Spec};
use crate::verify;

const ROUTED: Outcome = Outcome { routed: true, sweep_again: false, sweep_after: 0, sets_lanes: false };
const ROUTED_WITH_LANES: Outcome = Outcome { sets_lanes: true, ..ROUTED };
const DECLINED: Outcome = Outcome { routed: false, ..ROUTED };

/// A router with a bundle, and its log.
struct Rig {
    router: Router,
    bundle: RoutedFabric,
    log: Arc<Mutex<String>>,
    _folder: tempfile::TempDir,
}

impl Rig {
    fn new(spec: Spec, preset: &str) -> Rig {
        let (folder, log) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(String::new())));
        let mut plan = Plan::new(spec.fabric(), &Preset::from_toml(preset).unwrap()).unwrap();
        plan.output.emit = "bundle".parse().unwrap();
        plan.write(folder.path()).unwrap();
        let sink = Arc::clone(&log);
        let write = move |level, line: &str| *sink.lock().unwrap() += &format!("{level:?} {line}\n");
        let router = Router::new(folder.path().join("routing.bundle"), Box::new(write));
        Rig { router, bundle: plan.routed, log, _folder: folder }
    }

    fn dragonfly() -> Rig {
        Rig::new(Spec::dragonfly(2, 4, 2).shuffled(1), "")
    }

    #[track_caller]
    fn logged(&self, text: &str) {
        let log = std::mem::take(&mut *self.log.lock().unwrap());
        assert!(log.contains(text), "no {text:?} in\n{log}");
    }

    /// The forwarding tables as the plugin would copy them.
    fn lft(&self, fabric: &Fabric) -> Lft {
        let mut lft = Lft::new(fabric.switch_count(), fabric.top_lid()).unwrap();
        let mut table = vec![0; fabric.top_lid().index() + 1];
        for switch in fabric.switch_ids() {
            assert!(self.router.forwarding(fabric[switch].port_guid.0, &mut table));
            table.iter().zip(0..).for_each(|(&port, lid)| lft.set(switch, Lid(lid), Port(port)));
        }
        lft
    }
}

/// What a sweep of a running fabric with eight VLs finds.
fn discovered(fabric: &Fabric) -> Vec<DiscoveredPort> {
    let record = |node: Node, number: Port, (peer_guid, peer_number): (Guid, Port)| {
        let (guid, node_type, node_ports, lmc) = match node {
            Node::Switch(switch) => (fabric[switch].guid, SWITCH, fabric[switch].ports, 0),
            Node::Endpoint(endpoint) => (fabric[endpoint].node_guid, 1, 1, fabric.lmc()),
        };
        let mut description = [0; 64];
        description.iter_mut().zip(fabric.name(node).bytes()).for_each(|(own, byte)| *own = byte);
        DiscoveredPort {
            node_guid: guid.0,
            port_guid: fabric.port_guid(node).0,
            peer_guid: peer_guid.0,
            description,
            lid: fabric.lid(node).0,
            lmc,
            node_type,
            node_ports,
            number: number.0,
            peer_number: peer_number.0,
            width: 2,
            speed: 4,
            extended_speed: 2,
            vls_now: 4,
            vls_next: 4,
            is_fdr10: false,
            is_active: true,
            is_healthy: true,
        }
    };
    let end = |at: Position| (fabric[at.switch].guid, at.port);
    let mut ports = Vec::new();
    for switch in fabric.switch_ids() {
        ports.push(record(Node::Switch(switch), Port(0), (Guid(0), Port(0))));
        ports.extend(fabric.cables_of(switch).map(|(port, cable)| match cable.peer {
            Peer::Switch(far) => record(Node::Switch(switch), port, end(far)),
            Peer::Endpoint(far) => {
                record(Node::Switch(switch), port, (fabric[far].node_guid, fabric[far].port))
            }
        }));
    }
    let adapter = |e| record(Node::Endpoint(e), fabric[e].port, end(fabric[e].position));
    ports.extend(fabric.endpoint_ids().map(adapter));
    ports
}

fn port_at<'a>(ports: &'a mut [DiscoveredPort], fabric: &Fabric, at: Position) -> &'a mut DiscoveredPort {
    ports.iter_mut().find(|p| (p.node_guid, p.number) == (fabric[at.switch].guid.0, at.port.0)).unwrap()
}

/// A port on which VC shifting uses VL 1.
fn local_port(RoutedFabric { fabric, routing }: &RoutedFabric) -> Position {
    let links = Links::new(fabric);
    let mut all = links.all().iter();
    all.find(|link| routing.structure.groups[link.from.index()] == routing.structure.groups[link.to.index()])
        .unwrap()
        .near()
}

#[test]
fn a_cable_that_returns_brings_back_the_bundles_tables() {
    let rig = Rig::dragonfly();
    let fabric = &rig.bundle.fabric;
    let cut = topology::without(fabric, &[], &[local_port(&rig.bundle)]).unwrap();
    assert_eq!(rig.router.sweep(&discovered(&cut), &[], true), ROUTED_WITH_LANES);
    rig.logged(&format!("cable-removed: {}", fabric.port_label(local_port(&rig.bundle))));
    assert!(rig.lft(fabric) != rig.bundle.routing.lft);
    assert_eq!(rig.router.sweep(&discovered(fabric), &[], true), ROUTED_WITH_LANES);
    assert!(rig.lft(fabric) == rig.bundle.routing.lft);
}

#[test]
fn an_unhealthy_cable_carries_no_route() {
    let rig = Rig::dragonfly();
    let (fabric, at) = (&rig.bundle.fabric, local_port(&rig.bundle));
    let mut ports = discovered(fabric);
    port_at(&mut ports, fabric, at).is_healthy = false;
    assert_eq!(rig.router.sweep(&ports, &[], true), ROUTED_WITH_LANES);
    rig.logged("unhealthy");
    let lft = rig.lft(fabric);
    assert!((0..=lft.top().0).all(|lid| lft.get(at.switch, Lid(lid)) != at.port));
}

#[test]
fn queues_share_too_few_vls_and_leave_sl2vl_to_the_options() {
    let rig = Rig::new(Spec::fat_tree(4, 2), "queuing = 'dbbm'");
    let fabric = &rig.bundle.fabric;
    let mut ports = discovered(fabric);
    port_at(&mut ports, fabric, Links::new(fabric)[0].near()).vls_next = 1;
    assert_eq!(rig.router.sweep(&ports, &[], true), ROUTED);
    rig.logged("has 1 VL(s) and needs 4, so its lanes share them");
    assert!(rig.lft(fabric) == rig.bundle.routing.lft);
}

#[test]
fn the_main_piece_is_routed_when_a_switch_cannot_be_used() {
    let rig = Rig::dragonfly();
    let (fabric, lost) = (&rig.bundle.fabric, local_port(&rig.bundle).switch);
    type Fault = fn(&mut DiscoveredPort);
    let faults: [(Fault, &str); 4] = [
        (|port| port.is_healthy = false, "OpenSM holds it unhealthy"),
        (|port| port.vls_next = 1, "has 1 VL(s) and needs 2"),
        (|port| port.vls_now = 1, "it gets its VLs only at the end of this sweep"),
        (|port| port.lid = 0, "it has no LID"),
    ];
    for (fault, sign) in faults {
        let mut ports = discovered(fabric);
        ports.iter_mut().filter(|port| port.node_guid == fabric[lost].guid.0).for_each(fault);
        assert!(rig.router.sweep(&ports, &[], true).routed, "{sign}");
        rig.logged(sign);
        let RoutedFabric { fabric: routed, routing } = &rig.router.tables().unwrap().routed().clone();
        assert_eq!(routed.host_count(), fabric.host_count() - 2, "{sign}");
        assert!(verify::analyse(routed, routing, None, SILENT).verdict.passes(), "{sign}");
    }
}

#[test]
fn it_declines_when_most_ports_lack_the_vls_or_opensm_sets_none() {
    let rig = Rig::dragonfly();
    let mut ports = discovered(&rig.bundle.fabric);
    assert_eq!(rig.router.sweep(&ports, &[], false), DECLINED);
    rig.logged("qos TRUE");
    ports.iter_mut().for_each(|port| port.vls_next = 1);
    assert_eq!(rig.router.sweep(&ports, &[], true), DECLINED);
    rig.logged("check max_op_vls");
    assert!(rig.router.tables().is_none());
}

#[test]
fn a_loopback_plug_is_a_note() {
    let rig = Rig::dragonfly();
    let (fabric, at) = (&rig.bundle.fabric, local_port(&rig.bundle));
    let mut ports = discovered(&topology::without(fabric, &[], &[at]).unwrap());
    let mut plugged = port_at(&mut discovered(fabric), fabric, at).clone();
    (plugged.peer_guid, plugged.peer_number) = (plugged.node_guid, plugged.number);
    ports.push(plugged);
    assert_eq!(rig.router.sweep(&ports, &[], true), ROUTED_WITH_LANES);
    rig.logged("it has a loopback plug");
}

#[test]
fn a_piece_without_the_presets_shape_is_routed_all_the_same() {
    let rig = Rig::new(Spec::kns(4, 2, 1, 1), "engine = 'kns'");
    let fabric = &rig.bundle.fabric;
    let first = fabric[fabric.hosts().next().unwrap()].position.switch;
    let others = fabric.switch_ids().filter(|&switch| switch != first).collect_vec();
    assert!(
        rig.router.sweep(&discovered(&topology::without(fabric, &others, &[]).unwrap()), &[], true).routed
    );
}

#[test]
fn a_cable_is_used_only_once_it_has_its_vls() {
    let rig = Rig::dragonfly();
    let fabric = &rig.bundle.fabric;
    let mut ports = discovered(fabric);
    port_at(&mut ports, fabric, local_port(&rig.bundle)).vls_now = 1;
    assert_eq!(rig.router.sweep(&ports, &[], true), Outcome { sweep_again: true, ..ROUTED_WITH_LANES });
    assert!(rig.lft(fabric) != rig.bundle.routing.lft);
    assert_eq!(rig.router.sweep(&ports, &[], true), ROUTED_WITH_LANES, "it must not sweep for ever");
    ports.iter_mut().for_each(|port| port.is_active = false);
    assert_eq!(rig.router.sweep(&ports, &[], true), ROUTED_WITH_LANES);
    assert!(rig.lft(fabric) == rig.bundle.routing.lft, "nothing runs yet, so nothing need wait");
}

#[test]
fn a_panic_is_logged_and_the_next_sweep_works() {
    let rig = Rig::dragonfly();
    let path = &rig.router.path;
    let good = std::fs::read(path).unwrap();
    // No file could hold this bundle: it has SL2VL tables for no switch.
    let mut broken = rig.bundle.clone();
    broken.routing.sl2vl = crate::routing::Sl2Vl::PerPort { switches: Vec::new(), endpoints: Vec::new() };
    rig.router.memory.lock().unwrap().bundle = Some((broken, 0));
    std::fs::remove_file(path).unwrap();
    let ports = discovered(&rig.bundle.fabric);
    assert_eq!(rig.router.sweep(&ports, &[], true), DECLINED);
    rig.logged("Error internal error");
    std::fs::write(path, good).unwrap();
    assert_eq!(rig.router.sweep(&ports, &[], true), ROUTED_WITH_LANES);
}

#[test]
fn a_description_cannot_forge_a_line_of_the_log() {
    let rig = Rig::dragonfly();
    let mut ports = discovered(&rig.bundle.fabric);
    let host = ports.last_mut().unwrap();
    host.description[..12].copy_from_slice(b"x\nSUBNET UP\0");
    host.lid = 0;
    assert_eq!(rig.router.sweep(&ports, &[], true), ROUTED_WITH_LANES);
    rig.logged("left out x SUBNET UP (");
}

/// Joins random groups, and gives the verdict on them and whether each is a tree over its members.
fn multicast_is_safe(rig: &Rig, fabric: &Fabric, seed: u64) -> bool {
    assert!(rig.router.sweep(&discovered(fabric), &[], true).routed);
    let mut random = Pcg64::seed_from_u64(seed);
    let group = |mlid| {
        let size = random.random_range(2..=fabric.endpoints().len());
        let members = fabric.endpoints().sample(&mut random, size).collect_vec();
        let named = rig.router.multicast(mlid, 0, &members.iter().map(|m| m.port_guid.0).collect_vec());
        let switch = |guid| fabric.switch_ids().find(|&s| fabric[s].guid.0 == guid).unwrap();
        let ports =
            named.iter().map(|at| Position { switch: switch(at.guid), port: Port(at.port) }).collect_vec();
        let mut copies = flood(fabric, &ports, members[0].position);
        copies.push(members[0].position);
        assert_eq!(
            copies.iter().sorted().collect_vec(),
            members.iter().map(|m| &m.position).sorted().collect_vec()
        );
        MulticastGroup { mlid: Lid(mlid), sl: None, ports }
    };
    let multicast = (0xC000..0xC008).map(group).collect();
    let routing = Routing { multicast, ..rig.router.tables().unwrap().routed().routing.clone() };
    verify::analyse(fabric, &routing, None, SILENT).verdict.multicast_deadlock_free == Some(true)
}

/// The adapters' ports that get a copy of a packet that enters at `input`.
fn flood(fabric: &Fabric, ports: &[Position], input: Position) -> Vec<Position> {
    let exits = ports.iter().filter(|at| at.switch == input.switch && **at != input);
    let copies = exits.flat_map(|&at| match fabric.cable(at).unwrap().peer {
        Peer::Switch(far) => flood(fabric, ports, far),
        Peer::Endpoint(_) => vec![at],
    });
    copies.collect()
}

#[test]
fn multicast_is_safe_on_whole_and_damaged_fabrics() {
    let shapes = [
        (Spec::fat_tree(6, 3), ""),
        (Spec::fat_tree(6, 3), "queuing = 'auto'"),
        (Spec::dragonfly(2, 4, 2), ""),
        (Spec::dragonfly(2, 4, 2), "queuing = 'auto'\nqueues = 2"),
        (Spec::dragonfly_plus(2, 3, 3, 2), ""),
        (Spec::kns(4, 2, 1, 1), ""),
        (Spec::kns(3, 3, 1, 1), ""),
        (Spec::kns(4, 2, 2, 1), ""),
    ];
    let mut failures = Vec::new();
    for (number, (spec, preset)) in shapes.into_iter().enumerate() {
        let rig = Rig::new(spec.shuffled(1), preset);
        let links = Links::new(&rig.bundle.fabric);
        for seed in 0..8 {
            let failed = links.all().sample(&mut Pcg64::seed_from_u64(seed), seed as usize % 4);
            let ends = failed.map(|link| link.near()).collect_vec();
            let fabric = topology::without(&rig.bundle.fabric, &[], &ends).unwrap();
            if topology::pieces(&fabric, &Links::new(&fabric)).is_whole() {
                failures.extend((!multicast_is_safe(&rig, &fabric, seed)).then_some((number, seed)));
            }
        }
    }
    assert_eq!(failures, []);
}

#[test]
fn where_no_tree_fits_the_log_says_so_and_a_lane_cures_it() {
    let lane = "[[lanes]]\nname = 'multicast'\nsl = 7";
    let mut warned = 0;
    for seed in 1..=3 {
        let rig = Rig::new(Spec::random(32, 4, 1).shuffled(seed), lane);
        let fabric = &rig.bundle.fabric;
        assert!(rig.router.sweep(&discovered(fabric), &[], true).routed);
        assert!(rig.lft(fabric) == rig.bundle.routing.lft);
        let everyone = fabric.endpoints().iter().map(|endpoint| endpoint.port_guid.0).collect_vec();
        let warns = |sl| {
            rig.log.lock().unwrap().clear();
            assert_eq!(rig.router.multicast(0xC000, sl, &everyone).len(), 32 + 2 * 31);
            rig.log.lock().unwrap().contains("can close a credit loop")
        };
        assert!(!warns(7), "{}", rig.log.lock().unwrap());
        warned += usize::from(warns(0));
    }
    assert!(warned > 0);
}

#[test]
fn detours_make_room_for_multicast() {
    for (spec, preset, seeds) in
        [(Spec::kns(6, 2, 1, 1), "engine = 'kns'", 4..7), (Spec::dragonfly(1, 4, 2), "", 5..7)]
    {
        let rig = Rig::new(spec.shuffled(1), preset);
        let links = Links::new(&rig.bundle.fabric);
        for seed in seeds {
            let failed = links.all().sample(&mut Pcg64::seed_from_u64(seed), 2 + seed as usize % 7);
            let ends = failed.map(|link| link.near()).collect_vec();
            let fabric = topology::without(&rig.bundle.fabric, &[], &ends).unwrap();
            if topology::pieces(&fabric, &Links::new(&fabric)).is_whole() {
                assert!(multicast_is_safe(&rig, &fabric, seed), "seed {seed}");
            }
        }
        rig.logged("moved routes to make room");
    }
}
