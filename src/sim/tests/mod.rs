//! The kernel against closed-form results and invariants, and the bench that the mechanisms' tests share.

mod mechanisms;
mod partitions;
mod rate_control;
mod reservations;

use std::collections::BTreeMap;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{RngExt, SeedableRng};

use super::kernel::{Kernel, run::Run};
use super::packet::BLOCK;
use super::workload::{Environment, Mix};
use super::*;
use crate::engine::Preset;
use crate::error::Result;
use crate::fabric::{EndpointId, Fabric, Lid, Links, Node, Port, Position};
use crate::ops::route;
use crate::progress::SILENT;
use crate::routing::{Lft, Routing, Sl2Vl, Vl, VlMap};
use crate::topology::{Spec, server_adapters};
use crate::{traffic, verify};

pub(in crate::sim) struct Bench {
    pub fabric: Fabric,
    pub routing: Routing,
    pub servers: Vec<Vec<EndpointId>>,
}

impl Bench {
    /// Shortest paths, whether they can deadlock or not.
    pub fn shortest(spec: &Spec) -> Bench {
        let mut fabric = spec.fabric();
        fabric.assign_lids(0, &[]).unwrap();
        let (links, mut lft) =
            (Links::new(&fabric), Lft::new(fabric.switch_count(), fabric.top_lid()).unwrap());
        for host in fabric.hosts() {
            let (Position { switch: leaf, port }, lid) = (fabric[host].position, fabric[host].lid);
            let distance = links.distances([leaf]);
            for switch in fabric.switch_ids() {
                let closer = links
                    .leaving(switch)
                    .iter()
                    .filter(|link| distance[link.to.index()] < distance[switch.index()]);
                let ports = closer.map(|link| link.port).collect_vec();
                lft.set(switch, lid, if switch == leaf { port } else { ports[host.index() % ports.len()] });
            }
        }
        Bench { routing: Routing::new(&fabric, lft), servers: server_adapters(&fabric), fabric }
    }

    /// `preset` is an engine preset.
    pub fn routed(spec: &Spec, preset: &str) -> Bench {
        let preset: Preset = toml::from_str(preset).unwrap();
        let routed = route::route(spec.fabric(), &route::Options::new(&preset)).unwrap().routed;
        Bench { servers: server_adapters(&routed.fabric), fabric: routed.fabric, routing: routed.routing }
    }

    /// Switches in a row, with these many hosts each.
    pub fn chain(hosts: &[usize]) -> Bench {
        Bench::shortest(&Spec::graph(hosts, &(0..hosts.len()).tuple_windows().collect_vec()))
    }

    pub fn model(&self, settings: &str) -> Result<Model<'_>> {
        Model::new(
            Inputs::new(&self.fabric, &self.routing, &self.servers),
            &toml::from_str(settings).unwrap(),
        )
    }

    /// `classes` is a TOML table of classes by name.
    pub fn try_run(&self, settings: &str, classes: &str, seed: u64) -> Result<Results> {
        let classes: BTreeMap<String, traffic::Class> = toml::from_str(classes).unwrap();
        let classes = classes.into_iter().collect_vec();
        let (model, files) = (self.model(settings)?, traffic::Files::default());
        let stage = Environment::new(&model, &files);
        model.run(&mut Mix::new(stage, &classes, seed)?, seed, Options::default())
    }

    pub fn run(&self, settings: &str, classes: &str) -> Results {
        let results = self.try_run(settings, classes, 1).unwrap();
        let packets = results.packets;
        assert_eq!(packets.injected, packets.delivered + packets.in_flight + packets.dropped);
        results
    }

    pub fn refusal(&self, settings: &str, classes: &str) -> String {
        self.try_run(settings, classes, 1).unwrap_err().to_string()
    }

    /// Runs random messages, most of them to rank 0, to their end. Each must arrive once, and
    /// every packet, flow and credit must be accounted for.
    pub fn conserves(&self, settings: &str, seed: u64) -> Results {
        let model = self.model(settings).unwrap();
        let mut batch = Batch::random(model.terminals.count() as u32, seed);
        let (outline, window) = (batch.outline(), model.window(&batch.outline()).unwrap());
        let mut kernel = Kernel::new(&model, &mut batch, outline, window, seed);
        let results = Run::new(&mut kernel).run(SILENT).unwrap();
        let net = &kernel.net;
        assert_eq!(results.deadlock, None);
        assert_eq!(
            (net.packets.len(), net.flows.len(), net.messages.len(), kernel.flow_ids.len()),
            (0, 0, 0, 0)
        );
        for (id, channel) in net.channels.iter() {
            let full = (model.buffer(net.link_and_vl(id).0) / BLOCK) as i32;
            assert_eq!((channel.credits, channel.held, channel.queued), (full, 0, 0), "{id:?}");
        }
        let packets = results.packets;
        assert_eq!((packets.in_flight, packets.injected), (0, packets.delivered + packets.dropped));
        drop(kernel);
        let sent = batch.messages.iter().filter(|message| message.source != message.destination);
        assert_eq!(
            packets.delivered,
            sent.map(|message| message.bytes.0.div_ceil(model.terminals.mtu.0).max(1)).sum::<u64>()
        );
        assert_eq!(
            batch.arrivals.iter().copied().sorted().collect_vec(),
            (0..batch.messages.len() as u64).collect_vec()
        );
        results
    }
}

struct Batch {
    messages: Vec<Message>,
    arrivals: Vec<u64>,
}

impl Batch {
    fn random(ranks: u32, seed: u64) -> Batch {
        let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
        let message = |tag| Message {
            source: Rank(rng.random_range(0..ranks)),
            destination: Rank(rng.random_range(0..ranks) * u32::from(rng.random_bool(0.4))),
            bytes: Bytes(rng.random_range(0..100_000) >> rng.random_range(0..12)),
            class: 0,
            created: Picos(rng.random_range(0..5_000_000)),
            tag,
            partial: false,
        };
        Batch { messages: (0..300).map(message).collect(), arrivals: Vec::new() }
    }
}

impl Workload for Batch {
    fn outline(&self) -> WorkloadOutline {
        let class = Class { name: "batch".into(), sl: None, sources: Vec::new(), peak: 1.0, burst: None };
        WorkloadOutline { classes: vec![class], streams: 0, finite: true }
    }

    fn start(&mut self, out: &mut Outbox) {
        self.messages.iter().for_each(|&message| out.post(message));
    }

    fn delivered(&mut self, message: &Message, out: &mut Outbox) {
        self.arrivals.push(message.tag);
        // Long enough for the last credits to return and the last flows to be forgotten.
        if self.arrivals.len() == self.messages.len() {
            out.wake_at(out.now() + Picos::us(5_000), 0);
        }
    }
}

/// A class of flows that always have something to send.
pub(in crate::sim) fn flood(name: &str, sources: &str, destinations: &str) -> String {
    format!("{name} = {{ sources = '{sources}', destinations = '{destinations}', load = 1.0 }}\n")
}

#[track_caller]
pub(in crate::sim) fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found / expected - 1.0).abs() <= tolerance, "{found} is not within {tolerance} of {expected}");
}

pub(in crate::sim) fn cases(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

const UNIFORM: &str = "all = { load = 1.0 }";

#[test]
fn zero_load_latency_is_the_hand_calculation() {
    let lone =
        "one = { sources = '0', destinations = '1', every = '10us', arrivals = 'periodic', size = 4096 }";
    // Four cables of 50 ns and three switches of 163 ns; cut-through pays the slowest link's
    // time for 4,122 bytes once, and a slow link after a fast one costs nothing more.
    for (rates, serial) in [
        ("rate = 100", 329.76),
        ("rate = 400, host_rate = 100", 329.76),
        ("rate = 50, host_rate = 100", 659.52),
    ] {
        let total = Bench::chain(&[1, 0, 1]).run(&format!("link = {{ {rates} }}"), lone).total;
        let catch_up = if rates.starts_with("rate = 400") { 329.76 - 82.44 } else { 0.0 };
        assert_near(total.latency_ns.max, 689.0 + serial + catch_up, 1e-5);
        assert_near(total.latency_ns.p50, total.latency_ns.max, 1e-9);
        assert_near(total.slowdown.mean, 1.0, 1e-3);
    }
}

#[test]
fn head_of_line_blocking_limits_a_fifo_switch_and_not_a_voq_one() {
    let bench = Bench::chain(&[32]);
    assert_near(bench.run("switch.queues = 'fifo'", UNIFORM).total.throughput, 0.594, 0.03);
    // With a backlog, an adapter serves its flows in turn, which is a little better than chance.
    assert_near(
        bench.run("switch.queues = 'fifo'\nadapter.backlog = 1", UNIFORM).total.throughput,
        0.594,
        0.01,
    );
    assert!(bench.run("", UNIFORM).total.throughput > 0.97);
}

#[test]
fn a_small_buffer_gives_its_size_per_round_trip() {
    let settings = "link = { rate = 100, delay = '2us', header = 0 }\nswitch.buffer = '16KiB'";
    // A credit is out for two cables' delay, the switch's, and the packet's own time.
    let round_trip = 4_163.0 + 327.68;
    let found = Bench::chain(&[1, 1]).run(settings, &flood("one", "0", "1")).classes["one"].throughput_gbps;
    assert_near(found, 16_384.0 * 8.0 / round_trip, 0.01);
}

#[test]
fn vl_arbitration_shares_a_link_by_weight_and_high_limit() {
    let mut bench = Bench::chain(&[4]);
    bench.routing.sl2vl = Sl2Vl::uniform(VlMap::from_fn(|sl| Vl(sl.0 % 3)));
    let classes = (0..3)
        .map(|sl| format!("c{sl} = {{ sources = '{sl}', destinations = '3', load = 1.0, sl = {sl} }}"))
        .join("\n");
    for (tables, shares) in [
        ("high = [], low = [[0, 64], [1, 128], [2, 192]], high_limit = 0", [1.0, 2.0, 3.0]),
        ("high = [[0, 64]], low = [[1, 64], [2, 128]], high_limit = 0", [3.0, 1.0, 2.0]),
        ("high = [[0, 64]], low = [[1, 64], [2, 64]], high_limit = 2", [4.0, 1.0, 1.0]),
    ] {
        let results = bench.run(&format!("arbitration = {{ {tables} }}"), &classes);
        results
            .classes
            .values()
            .zip(shares)
            .for_each(|(class, share)| assert_near(class.throughput, share / 6.0, 0.01));
    }
}

#[test]
fn a_hot_spot_is_explained_by_its_root_contributors_and_victims() {
    let bench = Bench::chain(&[3, 4]);
    let classes = flood("victim", "0", "3") + &flood("far", "1-2", "4") + &flood("near", "5-6", "4");
    let results = bench.run("link = { rate = 32, host_rate = 13 }\nduration = '5ms'", &classes);
    for (class, gbps) in [("victim", 13.0 / 6.0), ("far", 13.0 / 6.0), ("near", 13.0 / 3.0)] {
        assert_near(results.classes[class].throughput_gbps, gbps, 0.02);
    }
    let host = |rank: usize| bench.fabric.label(Node::Endpoint(bench.routing.structure.host_order[rank]));
    let [tree] = &results.congestion_trees[..] else { panic!("{:?}", results.congestion_trees) };
    assert_eq!((&tree.towards, tree.contributors, tree.branches, tree.time_share), (&host(4), 4, 6, 1.0));
    assert_eq!(tree.top_victims, [format!("{} -> {}", host(0), host(3))]);
    // The cable between the switches carries 6.5 of its 32 Gb/s and is stalled for the rest.
    let trunk = results.links.iter().find(|link| link.gbps == 32.0).unwrap();
    assert_near(trunk.utilisation, 6.5 / 32.0, 0.02);
    assert_near(trunk.stalled, 25.5 / 32.0, 0.02);
    assert_near(results.total.fairness, 49.0 / 55.0, 0.01);
}

#[test]
fn a_ring_deadlocks_on_a_cycle_that_the_verifier_knows() {
    // Five switches in a ring, and a sixth aside whose two hosts keep talking.
    let bench = Bench::shortest(&Spec::graph(&[2; 6], &[(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (0, 5)]));
    let classes = "ring = { sources = '0-9', pattern = 'shift:4', load = 1.0 }\n".to_owned()
        + &flood("aside", "10", "11");
    for settings in ["", "switch.queues = 'fifo'", "flow_control = 'pfc'"] {
        let results = bench.run(&format!("duration = '10ms'\nswitch.buffer = '16KiB'\n{settings}"), &classes);
        assert!(results.simulated_ns < 5e6, "{settings}");
        assert_eq!(results.deadlock.as_ref().map(Vec::len), Some(5), "{settings}");
        assert_is_dependency_cycle(&bench, &results);
    }
}

#[test]
fn a_dragonfly_deadlocks_only_without_vc_shifting() {
    let mut bench = Bench::routed(&Spec::dragonfly(2, 4, 2), "");
    let settings = "switch.buffer = '16KiB'";
    assert_eq!(bench.run(settings, UNIFORM).deadlock, None);
    bench.routing.sl2vl = Sl2Vl::uniform(VlMap::ZERO);
    let results = bench.run(settings, UNIFORM);
    assert!(results.deadlock.is_some());
    assert_is_dependency_cycle(&bench, &results);
}

#[test]
fn routed_fabrics_reach_their_closed_form_throughputs() {
    let shift = Bench::routed(&Spec::fat_tree(6, 3), "")
        .run("duration = '200us'", "all = { pattern = 'shift:11', load = 1.0 }");
    assert_near(shift.total.throughput, 1.0, 0.003);
    // All eight hosts of a group share one cable to the next.
    let next =
        Bench::routed(&Spec::dragonfly(2, 4, 2), "").run("", "all = { pattern = 'next-group', load = 1.0 }");
    assert_near(next.total.throughput, 1.0 / 8.0, 0.003);
}

fn assert_is_dependency_cycle(bench: &Bench, results: &Results) {
    let (links, graph) = (Links::new(&bench.fabric), verify::dependencies(&bench.fabric, &bench.routing));
    let channels = results.deadlock.iter().flatten().map(|buffer| {
        let switch =
            bench.fabric.switch_ids().find(|&switch| bench.fabric[switch].guid.to_string() == buffer.guid);
        verify::Channel { link: links.at(switch.unwrap(), Port(buffer.port)).unwrap(), vl: Vl(buffer.vl) }
    });
    for (from, to) in channels.collect_vec().into_iter().circular_tuple_windows() {
        assert!(graph.contains(&links, from, to));
    }
}

#[test]
fn memory_does_not_grow_past_saturation() {
    let bench = Bench::chain(&[8, 8]);
    let places = |duration: &str| {
        let model = bench.model(&format!("duration = '{duration}'")).unwrap();
        let classes = [("all".to_owned(), traffic::Class { load: Some(1.0), ..traffic::Class::default() })];
        let files = traffic::Files::default();
        let stage = Environment::new(&model, &files);
        let mut mix = Mix::new(stage, &classes, 1).unwrap();
        let (outline, window) = (mix.outline(), model.window(&mix.outline()).unwrap());
        let mut kernel = Kernel::new(&model, &mut mix, outline, window, 1);
        assert!(Run::new(&mut kernel).run(SILENT).unwrap().total.throughput < 0.3);
        let net = &kernel.net;
        (net.packets.iter().count() + net.flows.iter().count() + net.messages.iter().count()) as f64
    };
    assert_near(places("5ms"), places("500us"), 0.05);
}

#[test]
fn one_seed_gives_the_same_bytes_and_another_does_not() {
    let bench = Bench::chain(&[4, 4]);
    let json = |seed| {
        serde_json::to_string(&bench.try_run("cc = 'dcqcn'\nduration = '200us'", UNIFORM, seed).unwrap())
            .unwrap()
    };
    assert_eq!(json(1), json(1));
    assert_ne!(json(1), json(2));
}

#[test]
fn impossible_settings_are_refused_by_name() {
    let bench = Bench::chain(&[2, 2]);
    for (settings, message) in [
        ("switch.buffer = 4096", "switch.buffer is 4KiB, less than one packet, which takes 4160 bytes"),
        ("switch.speedup = 0.5", "switch.speedup is 0.5, but must be from 1 to 256"),
        ("link.rate = nan", "link.rate is NaN"),
        ("link.mtu = 0", "link.mtu is 0B"),
        ("warmup = '2ms'", "a warmup of 2ms leaves nothing of a duration of 1ms"),
        (
            "arbitration = { high = [], low = [[1, 64]], high_limit = 0 }",
            "maps SL 0 to VL 0, which has no weight",
        ),
        ("pfc.headroom = 100", "pfc.headroom is 100B, but"),
        ("ecn = { kmin = '1MB', kmax = '1KB' }", "ecn.kmax is 1KB"),
        ("ib.cct = [[0, 0]]", "ib.ccti_limit is 127, but ib.cct has only 1 entries"),
        ("cc = 'hpcc'\ndetector = 'ecp'", "cc hpcc reads no marks"),
        ("cc = 'hpcc'\nadaptive = 'free'", "compares successive packets on one path"),
        ("cc = 'dcqcn'\ndetector = 'none'", "needs a detector"),
        ("cc = 'srp'\nflow_control = 'pfc'", "does not work over PFC"),
        ("cc = 'lhrp'\nisolation = 'arn'", "would both decide a packet's lane"),
        ("isolation = 'arn'\narn.vl = 0", "cannot start at VL 0"),
        ("isolation = 'arn'\narn.vl = 15", "data VLs end at 14"),
        ("node.adapter_rate = 0", "node.adapter_rate is 0"),
        ("node.mtu = 100", "does not divide link.mtu"),
        ("node.adapters = 3", "does not divide the fabric's 4 hosts"),
    ] {
        let refusal = bench.refusal(settings, UNIFORM);
        assert!(refusal.contains(message), "{settings}: {refusal}");
    }
}

#[test]
fn an_sl_that_maps_to_vl_15_is_refused() {
    let mut bench = Bench::chain(&[2]);
    bench.routing.sl2vl = Sl2Vl::uniform(VlMap::from_fn(|sl| if sl.0 == 3 { Vl::DROP } else { Vl(0) }));
    assert!(bench.refusal("", "all = { sl = 3 }").contains("maps SL 3 to VL 15, where data is discarded"));
    assert!(bench.try_run("", "all = { sl = 2 }", 1).is_ok());
}

#[test]
fn tables_that_lose_a_packet_end_the_run_with_the_place() {
    let sound = Bench::chain(&[1, 2]);
    let hosts = sound.routing.structure.host_order.iter().map(|&host| &sound.fabric[host]).collect_vec();
    let (last, lid): (_, Lid) = (hosts[2].position.switch, hosts[2].lid);
    let back = sound.routing.lft.get(last, hosts[0].lid);
    for (port, message) in [
        (Port::NO_ROUTE, "has no route to it"),
        (Port(200), "port 200 leads to no host or switch"),
        (Port(0), "port 0 leads to no host or switch"),
        (back, "in a loop"),
        (hosts[1].position.port, "which does not hold it"),
    ] {
        let mut bench = Bench::chain(&[1, 2]);
        bench.routing.lft.set(last, lid, port);
        let refusal = bench.refusal("", "one = { sources = '0', destinations = '2', every = '100us' }");
        assert!(refusal.contains(message), "{refusal}");
    }
}

/// Settings of the devices that every mechanism must cope with.
pub(in crate::sim) fn devices() -> impl Strategy<Value = String> {
    let pick = prop::sample::select::<&str>;
    let parts = [
        pick(vec!["voq", "fifo"]),
        pick(vec!["1.0", "1.5", "4.0"]),
        pick(vec!["4300", "'16KiB'", "'128KiB'"]),
        pick(vec!["25", "100", "400"]),
        pick(vec!["0", "'50ns'", "'1us'"]),
        pick(vec!["256", "4096"]),
    ];
    parts.prop_map(|[queues, speedup, buffer, rate, delay, mtu]| {
        format!(
            "switch = {{ queues = '{queues}', speedup = {speedup}, buffer = {buffer} }}\n\
             link = {{ rate = {rate}, host_rate = 100, delay = {delay}, mtu = {mtu} }}\n"
        )
    })
}

proptest! {
    #![proptest_config(cases(120))]

    #[test]
    fn credits_that_return_early_change_nothing(devices in devices(), seed: u64) {
        let bench = Bench::shortest(&Spec::fat_tree(4, 3));
        let mut model = bench.model(&devices).unwrap();
        let early = model.run(&mut Batch::random(16, seed), seed, Options::default()).unwrap();
        prop_assert!(std::mem::take(&mut model.scale.sparsest_block) > 0);
        prop_assert_eq!(early, model.run(&mut Batch::random(16, seed), seed, Options::default()).unwrap());
    }

    #[test]
    fn going_back_delivers_each_sprayed_packet_once_and_in_order(
        devices in devices(),
        cc in prop::sample::select(vec!["none", "ib", "timely"]),
        seed: u64,
    ) {
        let settings = format!("{devices}adaptive = 'oblivious'\ncc = '{cc}'\nadapter.reordering = 'go-back-n'");
        let packets = Bench::routed(&Spec::fat_tree(4, 3), "").conserves(&settings, seed).packets;
        prop_assert!(packets.out_of_order == 0 && packets.dropped > 0);
    }

    #[test]
    fn packets_and_credits_are_conserved_and_flows_stay_in_order(
        devices in devices(),
        mechanism in prop::sample::select(vec![
            "", "flow_control = 'pfc'", "adapter.acknowledge = true", "cc = 'ib'", "cc = 'dcqcn'",
            "cc = 'dcqcn'\ndcqcn.window = true", "cc = 'timely'", "cc = 'hpcc'", "cc = 'recc'", "detector = 'ecp'",
            "node.accelerators = 3", "node.accelerators = 2\ncc = 'ib'", "node.accelerators = 2\ncc = 'hpcc'",
            "node.accelerators = 2\ncc = 'dcqcn'", "node = { preset = 'nvlink', adapters = 2, accelerators = 4 }",
        ]),
        seed: u64,
    ) {
        let results = Bench::shortest(&Spec::fat_tree(4, 3)).conserves(&(devices + mechanism), seed);
        prop_assert_eq!((results.packets.out_of_order, results.packets.dropped), (0, 0));
        prop_assert_eq!(results.counters.get("pfc.headroom_overruns").copied().unwrap_or(0.0), 0.0);
    }
}
