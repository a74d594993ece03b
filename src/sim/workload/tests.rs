use itertools::Itertools;

use super::*;
use crate::fabric::{Node, SwitchId};
use crate::progress::SILENT;
use crate::routing::{Lft, PathSl, Sl};
use crate::sim::Model;
use crate::topology::Spec;

/// Sixteen EDR hosts on one switch.
struct Star {
    fabric: Fabric,
    routing: Routing,
    settings: Settings,
    files: Files,
}

/// A full packet at 100 Gb/s, in nanoseconds.
const PACKET: f64 = 4122.0 * 8.0 / 100.0;

impl Star {
    fn new() -> Star {
        let fabric = Spec::graph(&[16], &[]).fabric();
        let mut lft = Lft::new(1, fabric.top_lid()).unwrap();
        fabric.endpoints().iter().for_each(|host| lft.set(SwitchId(0), host.lid, host.position.port));
        Star {
            routing: Routing::new(&fabric, lft),
            fabric,
            settings: Settings::default(),
            files: Files::default(),
        }
    }

    fn with<T>(&self, class: &str, then: impl FnOnce(&Model, Mix) -> T) -> Result<T> {
        let classes = toml::from_str::<traffic::Class>(class).unwrap().expand(None);
        let Star { fabric, routing, settings, files } = self;
        let model = Model::new(fabric, routing, settings)?;
        let stage = Stage { fabric, routing, terminals: model.terminals(), settings, files };
        Ok(then(&model, Mix::new(stage, &classes, 7)?))
    }

    /// The messages of the first millisecond.
    fn drawn(&self, class: &str) -> Vec<Message> {
        let draw = |_: &Model, mut mix: Mix| {
            let of_stream = |stream| {
                std::iter::from_fn(|| mix.next(stream))
                    .take_while(|m| m.created < Picos::us(1000))
                    .collect_vec()
            };
            (0..usize::MAX).map(of_stream).take(self.with(class, |_, mix| mix.plan.streams).unwrap()).concat()
        };
        self.with(class, draw).unwrap()
    }

    fn findings(&self, class: &str) -> Value {
        let run = |model: &Model, mut mix: Mix| {
            let results = model.run(&mut mix, 7, SILENT).unwrap();
            let mut findings =
                mix.findings(Picos((results.simulated_ns * 1e3) as u64)).unwrap().remove("main").unwrap();
            findings.insert("messages".into(), results.total.messages.into());
            findings.into()
        };
        self.with(class, run).unwrap()
    }
}

#[track_caller]
fn near(measured: f64, expected: f64, tolerance: f64) {
    assert!((measured / expected - 1.0).abs() <= tolerance, "{measured} is not near {expected}");
}

#[test]
fn every_arrival_process_offers_its_load() {
    let star = Star::new();
    for keys in ["", "arrivals = 'poisson'", "arrivals = 'periodic'", "size = '1..9000'", "size = 64"] {
        let wire = |m: &Message| m.bytes.0 + m.bytes.0.div_ceil(4096) * 26;
        let bytes: u64 = star.drawn(&format!("load = 0.3\n{keys}")).iter().map(wire).sum();
        near(bytes as f64 * 8.0 / 16.0 / 1e8, 0.3, 0.025);
    }
}

#[test]
fn permutations_give_each_host_one_sender() {
    let star = Star::new();
    let pairs = |pattern: &str| {
        let drawn = star.drawn(&format!("pattern = '{pattern}'\ncount = 1"));
        drawn.iter().map(|m| (m.source.0, m.destination.0)).collect_vec()
    };
    for (pattern, sources, example) in [
        ("shift:-3", 16, (1, 14)),
        ("tornado", 16, (1, 8)),
        ("bit-complement", 16, (1, 14)),
        ("bit-reverse", 12, (1, 8)),
        ("shuffle", 14, (9, 3)),
        ("transpose", 12, (1, 4)),
    ] {
        assert!(pairs(pattern).contains(&example), "{pattern}");
        assert_eq!(pairs(pattern).iter().map(|pair| pair.1).unique().count(), sources, "{pattern}");
    }
    assert_eq!(
        pairs("permutation").iter().filter(|pair| pair.0 != pair.1).map(|pair| pair.1).unique().count(),
        16
    );
}

#[test]
fn a_hot_spot_floods_one_host_that_the_rest_avoid() {
    let drawn = Star::new().drawn("pattern = 'hotspot:0.25'\nload = 0.2\nstart = '200us'\nstop = '300us'");
    let (hot, background): (Vec<Message>, Vec<Message>) = drawn.iter().partition(|m| m.class == 1);
    let target = hot.iter().map(|m| m.destination).all_equal_value().unwrap();
    let sources = |messages: &[Message]| messages.iter().map(|m| m.source).unique().count();
    assert_eq!((sources(&hot), sources(&background), sources(&drawn)), (4, 12, 16));
    assert!(hot.iter().all(|m| (Picos::us(200)..Picos::us(300)).contains(&m.created)));
    near(hot.len() as f64, 4.0 * 100e3 / PACKET, 0.01);
    assert_eq!(background.iter().map(|m| m.destination).filter(|&to| to != target).unique().count(), 15);
    assert!(background.iter().all(|m| m.destination != target && m.destination != m.source));
}

#[test]
fn a_class_that_is_off_sends_nothing() {
    let drawn = Star::new().drawn("load = 1\non = '10us'\noff = '30us'");
    assert!(drawn.iter().all(|m| m.created.0 % 40_000_000 < 10_000_000));
    near(drawn.len() as f64, 16.0 * 250e3 / PACKET, 0.01);
}

#[test]
fn streams_split_by_sl_make_the_same_traffic() {
    let mut star = Star::new();
    let key = |m: &Message| (m.source, m.created, m.destination);
    let plain = star.drawn("").iter().map(key).sorted().collect_vec();
    // SL 3 leads to one host alone, whose own stream on it must end.
    let mut destination_class = (0..=star.fabric.top_lid().0).map(|lid| lid % 3).collect_vec();
    destination_class[star.fabric.lid(Node::Endpoint(star.routing.host_order[5])).index()] = 3;
    let (source_class, sls) = (vec![0; star.fabric.nodes().count()], (0..4).map(Sl).collect());
    star.routing.path_sl = Some(PathSl { source_class, destination_class, source_classes: 1, sls });
    assert_eq!(star.with("", |_, mix| mix.plan.streams).unwrap(), 64);
    assert_eq!(star.drawn("").iter().map(key).sorted().collect_vec(), plain);
}

#[test]
fn collectives_take_as_long_as_their_steps() {
    let star = Star::new();
    // Two cables and a switch, after which the packet's last bit arrives.
    let step = PACKET + 200.0;
    for (class, messages, time) in [
        ("pattern = 'ring-allreduce'\nsize = '64KiB'", 480, 30.0 * step),
        ("pattern = 'all-to-all'\nsize = '4KiB'\ncount = 2\ncompute = '5us'", 480, 30.0 * step + 5000.0),
        ("pattern = 'tree-allreduce'\nsize = '4KiB'\nsources = '0-2'", 4, 2.0 * (step + PACKET)),
        ("pattern = 'incast:8'\nsize = '4KiB'\ncount = 1", 8, step + 7.0 * PACKET),
    ] {
        let findings = star.findings(class);
        assert_eq!(findings["messages"], messages, "{class}");
        near(findings["elapsed_ns"].as_f64().unwrap(), time, 0.02);
    }
}

#[test]
fn queues_pay_for_a_message_once_for_many_operations() {
    let star = Star::new();
    let run =
        |keys: &str| star.findings(&format!("pattern = 'random-access'\ncount = 6000\n[shmem]\n{keys}"));
    let rate = |findings: &Value| findings["operations"]["per_us"].as_f64().unwrap();
    let (alone, queued) = (run(""), run("queue = 240"));
    assert_eq!((&alone["messages"], &queued["operations"]["completed"]), (&96_000.into(), &96_000.into()));
    near(rate(&alone), 1e3 / 150.0, 0.01);
    near(rate(&queued), 1e3 / (30.0 + 2.4 + 15.0), 0.03);
    assert_eq!(run("operation = 'get'")["messages"], 192_000);
    assert_eq!(run("queue = 240\nfence_every = 1")["messages"], 96_000);
    near(rate(&run("quiet_every = 1")), 1e3 / (150.0 + 204.0), 0.01);
}

#[test]
fn a_timeout_bounds_the_wait_in_a_queue() {
    let slowest = |keys: &str| {
        let class =
            format!("pattern = 'histogram'\ncount = 200\nevery = '1us'\n[shmem]\nqueue = '4KiB'\n{keys}");
        Star::new().findings(&class)["operations"]["latency_ns"]["max"].as_f64().unwrap()
    };
    assert!(slowest("") > 150e3);
    assert!((5e3..7e3).contains(&slowest("timeout = '5us'")));
}

#[test]
fn impossible_classes_are_refused_by_name() {
    for (class, reason) in [
        ("sources = 'h0-3x'", "no host \"h0-3x\"; did you mean"),
        ("destinations = '3-16'", "there is no host 16"),
        ("load = 50", "from 0 to 1"),
        ("pattern = 'shift:16'", "no source has a destination other than itself"),
        ("pattern = 'incast:16'", "but there are 15"),
        ("pattern = 'halo2d:5x4'", "needs 20 ranks"),
        ("pattern = 'all-to-all'\nevery = '1us'", "`every` has no effect"),
        ("pattern = 'ring-allreduce'\nschedule = 'cams'", "no batch"),
        ("lane = 'urgent'", "reserves no lane"),
        ("sources = 'random:17'", "only 16 are left"),
    ] {
        let error = Star::new().with(class, |_, _| ()).unwrap_err().to_string();
        assert!(error.starts_with("class `main`: ") && error.contains(reason), "{error}");
    }
}
