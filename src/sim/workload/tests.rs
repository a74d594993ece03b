use itertools::Itertools;
use proptest::prelude::*;

use super::*;
use crate::fabric::{Node, SwitchId};
use crate::routing::{Lft, PathSl, Sl};
use crate::sim::tests::cases;
use crate::sim::{Inputs, Model, Options, Results};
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
        let model = Model::new(Inputs::new(fabric, routing, &[]), settings)?;
        let environment = Environment::new(&model, files);
        Ok(then(&model, Mix::new(environment, &classes, 7)?))
    }

    /// The messages of the first millisecond.
    fn drawn(&self, class: &str) -> Vec<Message> {
        let draw = |_: &Model, mut mix: Mix| {
            let of_stream = |stream| {
                std::iter::from_fn(|| mix.next(stream))
                    .take_while(|m| m.created < Picos::us(1000))
                    .collect_vec()
            };
            (0..usize::MAX)
                .map(of_stream)
                .take(self.with(class, |_, mix| mix.outline.streams).unwrap())
                .concat()
        };
        self.with(class, draw).unwrap()
    }

    fn class_figures(&self, class: &str) -> Value {
        let run = |model: &Model, mut mix: Mix| {
            let results = model.run(&mut mix, 7, Options::default()).unwrap();
            let mut class_figures = mix
                .class_figures(Picos((results.simulated_ns * 1e3) as u64))
                .unwrap()
                .remove("main")
                .unwrap();
            class_figures.insert("messages".into(), results.total.messages.into());
            class_figures.into()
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
    destination_class[star.fabric.lid(Node::Endpoint(star.routing.structure.host_order[5])).index()] = 3;
    let (source_class, sls) = (vec![0; star.fabric.nodes().count()], (0..4).map(Sl).collect());
    star.routing.path_sl = Some(PathSl { source_class, destination_class, source_classes: 1, sls });
    assert_eq!(star.with("", |_, mix| mix.outline.streams).unwrap(), 64);
    assert_eq!(star.drawn("").iter().map(key).sorted().collect_vec(), plain);
}

#[test]
fn collectives_take_as_long_as_their_steps() {
    let star = Star::new();
    // Two cables and a switch, after which the packet's last bit arrives.
    let step = PACKET + 263.0;
    for (class, messages, time) in [
        ("pattern = 'ring-allreduce'\nsize = '64KiB'", 480, 30.0 * step),
        ("pattern = 'all-to-all'\nsize = '4KiB'\ncount = 2\ncompute = '5us'", 480, 30.0 * step + 5000.0),
        ("pattern = 'tree-allreduce'\nsize = '4KiB'\nsources = '0-2'", 4, 2.0 * (step + PACKET)),
        ("pattern = 'incast:8'\nsize = '4KiB'\ncount = 1", 8, step + 7.0 * PACKET),
    ] {
        let class_figures = star.class_figures(class);
        assert_eq!(class_figures["messages"], messages, "{class}");
        near(class_figures["elapsed_ns"].as_f64().unwrap(), time, 0.02);
    }
}

#[test]
fn queues_pay_for_a_message_once_for_many_operations() {
    let star = Star::new();
    let run =
        |keys: &str| star.class_figures(&format!("pattern = 'random-access'\ncount = 6000\n[shmem]\n{keys}"));
    let rate = |class_figures: &Value| class_figures["operations"]["per_us"].as_f64().unwrap();
    let (alone, queued) = (run(""), run("queue = 240"));
    assert_eq!((&alone["messages"], &queued["operations"]["completed"]), (&96_000.into(), &96_000.into()));
    near(rate(&alone), 1e3 / 150.0, 0.01);
    near(rate(&queued), 1e3 / (30.0 + 2.4 + 15.0), 0.03);
    assert_eq!(run("operation = 'get'")["messages"], 192_000);
    assert_eq!(run("queue = 240\nfence_every = 1")["messages"], 96_000);
    near(rate(&run("quiet_every = 1")), 1e3 / (150.0 + 267.0), 0.01);
}

#[test]
fn a_timeout_bounds_the_wait_in_a_queue() {
    let slowest = |keys: &str| {
        let class =
            format!("pattern = 'histogram'\ncount = 200\nevery = '1us'\n[shmem]\nqueue = '4KiB'\n{keys}");
        Star::new().class_figures(&class)["operations"]["latency_ns"]["max"].as_f64().unwrap()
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

/// Notes when the last message that a workload posts is created.
struct Watched<'a> {
    mix: Mix<'a>,
    latest: Picos,
}

impl Watched<'_> {
    fn note(&mut self, out: &Outbox) {
        self.latest = out.messages.iter().map(|message| message.created).fold(self.latest, Picos::max);
    }
}

impl Workload for Watched<'_> {
    fn outline(&self) -> WorkloadOutline {
        self.mix.outline()
    }

    fn next(&mut self, stream: usize) -> Option<Message> {
        self.mix.next(stream)
    }

    fn replay_streams(&self, end: Picos, visit: &mut dyn FnMut(Message)) {
        self.mix.replay_streams(end, visit);
    }

    fn start(&mut self, out: &mut Outbox) {
        self.mix.start(out);
        self.note(out);
    }

    fn timer(&mut self, token: u64, out: &mut Outbox) {
        self.mix.timer(token, out);
        self.note(out);
    }

    fn sent(&mut self, message: &Message, out: &mut Outbox) {
        self.mix.sent(message, out);
        self.note(out);
    }

    fn delivered(&mut self, message: &Message, out: &mut Outbox) {
        self.mix.delivered(message, out);
        self.note(out);
    }
}

impl Star {
    /// The results, and when the last posted message was created.
    fn run(&mut self, settings: &str, class: &str, seed: u64) -> (Results, Picos) {
        self.settings = toml::from_str(settings).unwrap();
        let classes = toml::from_str::<traffic::Class>(class).unwrap().expand(None);
        let model = Model::new(Inputs::new(&self.fabric, &self.routing, &[]), &self.settings).unwrap();
        let mix = Mix::new(Environment::new(&model, &self.files), &classes, seed).unwrap();
        let mut watched = Watched { mix, latest: Picos::ZERO };
        (model.run(&mut watched, seed, Options::default()).unwrap(), watched.latest)
    }
}

const OPEN_LOOP: [&str; 9] = [
    "uniform",
    "shift:3",
    "permutation",
    "adversarial",
    "tornado",
    "bit-reverse",
    "next-group",
    "hotspot:0.2",
    "incast:3",
];
const CLOSED_LOOP: [&str; 9] = [
    "pattern = 'all-to-all'\ncount = 0",
    "pattern = 'all-to-all'\ncount = 0\nsize = '4KiB'\nschedule = 'cams'",
    "pattern = 'ring-allreduce'\ncount = 0",
    "pattern = 'tree-allreduce'\ncount = 0",
    "pattern = 'halo2d'\ncount = 0\ncompute = '1us'",
    "pattern = 'trace:file'",
    "pattern = 'goal:file'",
    "pattern = 'random-access'",
    "pattern = 'histogram'\nevery = '1us'\nshmem.queue = 240",
];

/// A star with a trace and a GOAL schedule, each of which sends a message every microsecond for 1 ms.
fn star_with_files() -> Star {
    use crate::traffic::{Action, Milestone, Program, Record, Task, Trace};
    let record = |us| Record { time: Picos::us(us), source: 0, destination: 1, size: Bytes(64) };
    let parties = vec![("0".into(), 1), ("1".into(), 1)];
    let trace =
        Trace { path: "file".into(), parties, records: (0..1000).map(record).collect(), ..Trace::default() };
    let task = |index: u32| Task {
        rank: 0,
        action: match index % 2 {
            0 => Action::Compute { time: Picos::us(1), cpu: 0 },
            _ => Action::Send { to: 1, tag: None, size: Bytes(64), nic: 0 },
        },
        line: 1,
        waits: index.min(1),
        followers: Vec::from_iter((index < 1999).then_some((index + 1, Milestone::End))),
    };
    let mut star = Star::new();
    star.files.traces.insert(("file".into(), traffic::TraceFormat::Sheet), trace);
    star.files.programs.insert("file".into(), Program { ranks: 2, tasks: (0..2000).map(task).collect() });
    star
}

proptest! {
    #![proptest_config(cases(60))]

    #[test]
    fn sources_generate_the_load_that_was_asked_for(
        pattern in prop::sample::select(OPEN_LOOP.to_vec()),
        size in prop::sample::select(vec!["4KiB", "1000", "1..20000"]),
        arrivals in prop::sample::select(vec!["spaced", "poisson", "periodic"]),
        load in 0.2..0.9,
        seed: u64,
    ) {
        let class = format!("pattern = '{pattern}'\nsize = '{size}'\narrivals = '{arrivals}'\nload = {load}");
        let results = Star::new().run("duration = '2ms'", &class, seed).0;
        let offered = results.classes.values().next().unwrap().offered;
        prop_assert!(f64::abs(offered / load - 1.0) < 0.06, "{offered}");
    }

    #[test]
    fn nothing_starts_after_the_duration(
        class in prop_oneof![
            prop::sample::select(OPEN_LOOP.to_vec()).prop_map(|name| format!("pattern = '{name}'")),
            prop::sample::select(CLOSED_LOOP.to_vec()).prop_map(String::from),
        ],
        microseconds in 5..60_u64,
        seed: u64,
    ) {
        let run = |drain: &str| {
            let settings = format!("duration = '{microseconds}us'\nwarmup = 0\ndrain = '{drain}'");
            star_with_files().run(&settings, &class, seed)
        };
        let (cut, (drained, latest)) = (run("0").0, run("10ms"));
        prop_assert!(drained.total.messages > 0 && drained.total.unfinished == 0 && drained.simulated_ns < 1e6);
        // Operations that were called in time may still leave their queues.
        let is_one_sided = class.contains("random-access") || class.contains("histogram");
        prop_assert!(latest < Picos::us(microseconds + if is_one_sided { 3 } else { 0 }), "{latest}");
        if !is_one_sided {
            prop_assert_eq!(drained.total.messages, cut.total.messages + cut.total.unfinished);
        }
    }
}

#[test]
fn sources_of_long_messages_start_in_their_steady_state() {
    for keys in ["size = '64MiB'", "size = '64MiB'\narrivals = 'poisson'", "size = 'web-search-like'"] {
        let class = format!("pattern = 'shift:1'\nload = 0.5\n{keys}");
        let runs = (0..100).map(|seed| Star::new().run("duration = '20us'", &class, seed).0.total);
        let (offered, carried) =
            runs.fold((0.0, 0.0), |sum, run| (sum.0 + run.offered, sum.1 + run.throughput));
        near(offered / 100.0, 0.5, 0.08);
        near(carried, offered, 0.02);
    }
}
