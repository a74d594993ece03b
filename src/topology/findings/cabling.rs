//! Checks cables against the fabric's own shape, and words every finding about a cable.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::FindingKind;
use super::collector::{Collector, FEW, listed, whole};
use super::pairing::{Cable, Diagnosis, Gap, Surplus, Suspect, explain};
use crate::fabric::{Link, Peer, Port, Position, SwitchId};
use crate::topology::flaws::{Missing, Stray};
use crate::topology::{Kns, Place, Shape};

pub(super) fn against_shape(collector: &mut Collector) {
    hosts_on_spines(collector);
    let flaws = match collector.shape {
        Shape::FatTree(tree) => super::tree::flaws(collector, tree),
        shape => shape.flaws().cloned().unwrap_or_default(),
    };
    for neighbours in flaws.absent.iter().filter(|neighbours| !neighbours.is_empty()) {
        let names = listed(neighbours.iter().map(|&switch| collector.switch(switch)), "and");
        let message = format!("a switch is missing that should be cabled to {names}");
        let key = neighbours.iter().take(2).map(|&switch| collector.key(whole(switch))).join("+");
        collector.add(
            FindingKind::MissingSwitch,
            key,
            neighbours.iter().copied().map(whole).collect(),
            message,
        );
    }

    let mut surplus = by_suspicion(collector, &flaws.stray);
    surplus.extend(loopbacks(collector).map(|cable| Surplus(vec![cable])));
    let suspects: FxHashSet<Position> = surplus.iter().flat_map(|surplus| surplus.0.concat()).collect();
    let end = |own: &[SwitchId], far: &[SwitchId]| {
        let mut ports = Vec::new();
        if let (Shape::FatTree(_), &[own], &[far], false) = (collector.shape, own, far, suspects.is_empty()) {
            ports.extend(
                usual_ports(collector, own, far)
                    .filter(|at| collector.fabric.cable(*at).is_none() || suspects.contains(at)),
            );
        }
        if ports.is_empty() { own.iter().copied().map(whole).collect() } else { ports }
    };
    let gaps = flaws.missing.iter().map(|Missing { ends: [a, b] }| Gap([end(a, b), end(b, a)]));
    // A missing cable whose switch is missing too is reported with that switch.
    let mut diagnoses =
        explain(gaps.filter(|gap| gap.0.iter().all(|end| !end.is_empty())).collect(), surplus);
    // The usual port numbers were only needed to pair the faults. Ids and port guesses start from whole
    // switches.
    let widen = |end: &mut Vec<Position>| *end = end.iter().map(|at| whole(at.switch)).dedup().collect();
    for diagnosis in &mut diagnoses {
        match diagnosis {
            Diagnosis::Missing(Gap(ends)) => ends.iter_mut().for_each(widen),
            Diagnosis::Misplaced(_, home) => widen(home),
            _ => {}
        }
        if let Shape::Kns(kns) = collector.shape {
            suspect_twins(collector, kns, diagnosis);
        }
    }
    report(collector, diagnoses, false);
}

/// The ports of `switch` that have the numbers by which most similar switches reach `far`.
fn usual_ports(collector: &Collector, switch: SwitchId, far: SwitchId) -> impl Iterator<Item = Position> {
    let is_peer = |link: &&Link| link.to != switch && collector.level(link.to) == collector.level(switch);
    let links = collector.graph.links.leaving(far).iter().filter(is_peer);
    let peers = links.clone().map(|link| link.to).unique().count();
    let votes = links.map(|link| link.far_port).sorted_unstable().dedup_with_count();
    let ports = collector.fabric[switch].ports;
    let usual = votes.filter(move |&(votes, port)| 2 * votes > peers && port.0 <= ports);
    usual.map(move |(_, port)| Position { switch, port })
}

/// In two dimensions, a router on a wrong line has the same two lines as the router that belongs
/// there, and a swap within rows looks just like one within columns.
fn suspect_twins(collector: &Collector, kns: &Kns, diagnosis: &mut Diagnosis) {
    let (suspects, is_swap) = match diagnosis {
        Diagnosis::Swapped(suspects) => (&mut suspects[..], true),
        Diagnosis::Misplaced(suspect, _) => (std::slice::from_mut(suspect), false),
        _ => return,
    };
    let links = collector.graph.links;
    let line = |switch: SwitchId| match kns.places[switch.index()] {
        Place::Indirect { line, level: 0, .. } => Some(line),
        _ => None,
    };
    let lines =
        |router: SwitchId| links.leaving(router).iter().map(|link| line(link.to)).sorted().collect_vec();
    for suspect in suspects.iter_mut().filter(|_| kns.dimensions.len() == 2) {
        let Some(router) = suspect.cable.iter().map(|at| at.switch).find(|&s| collector.level(s) == 0) else {
            continue;
        };
        let (own, blamed) = (lines(router), suspect.cable.iter().find_map(|at| line(at.switch)));
        let routers = collector.fabric.switch_ids().filter(|&s| collector.level(s) == 0);
        let is_near = |&s: &SwitchId| links.leaving(s).iter().any(|link| line(link.to) == blamed);
        let twins = routers.filter(is_near).filter(|&s| lines(s) == own).collect_vec();
        let dimension = |link: &Link| match kns.places[link.to.index()] {
            Place::Indirect { dimension, .. } => Some(dimension),
            Place::Router { .. } => None,
        };
        let is_unclear = twins.len() > 1 || links.leaving(router).iter().map(dimension).all_equal();
        let cables = twins.iter().filter(|_| is_unclear).flat_map(|&twin| links.leaving(twin));
        let alike = cables
            .filter(|link| (is_swap || line(link.to) == blamed) && !suspect.cable.contains(&link.near()));
        suspect.others.extend(alike.map(|link| [link.near(), link.far()]));
    }
}

fn loopbacks(collector: &Collector) -> impl Iterator<Item = Cable> {
    let fabric = collector.fabric;
    fabric.switch_ids().flat_map(move |switch| {
        fabric.cables_of(switch).filter_map(move |(port, cable)| match cable.peer {
            Peer::Switch(far) if far.switch == switch && port < far.port => {
                Some([Position { switch, port }, far])
            }
            _ => None,
        })
    })
}

fn hosts_on_spines(collector: &mut Collector) {
    let fabric = collector.fabric;
    // Of two switches, neither is a spine.
    for switch in fabric.switch_ids().filter(|_| fabric.switch_count() > 2) {
        if collector.graph.hosts[switch.index()] == 0 || collector.level(switch) == 0 {
            continue;
        }
        let hosts = fabric.hosts_of(switch).collect_vec();
        let (role, home) = if matches!(collector.shape, Shape::Kns(_)) {
            ("crossbar", "routers")
        } else {
            ("spine", "leaves")
        };
        if hosts.len() > FEW {
            let names = listed(hosts.iter().map(|&host| collector.host(host)), "and");
            let message = format!(
                "{} is placed like a {role}, but has {} hosts: {names}",
                collector.switch(switch),
                hosts.len()
            );
            let positions = hosts.iter().map(|&host| fabric[host].position).collect();
            collector
                .add(FindingKind::HostOnSpine, collector.key(whole(switch)), positions, message)
                .extent = hosts.len() as u64;
            continue;
        }
        for host in hosts {
            let at = fabric[host].position;
            let message = format!(
                "{} is on {}, a {role}; hosts belong on {home}",
                collector.host(host),
                collector.port(at)
            );
            collector.add(FindingKind::HostOnSpine, collector.key(at), vec![at], message);
        }
    }
}

/// Of several equally suspect cables, the one that breaks the pattern of port numbers comes first.
fn by_suspicion(collector: &Collector, strays: &[Stray]) -> Vec<Surplus> {
    let links = collector.graph.links;
    let place = |switch: SwitchId| match collector.shape {
        Shape::Dragonfly(dragonfly) => dragonfly.groups[switch.index()],
        Shape::DragonflyPlus(plus) => plus.groups[switch.index()],
        _ => switch.0,
    };
    let has_choice = strays.iter().any(|stray| stray.links.len() > 1);
    // A switch's rank in its group, by name.
    let mut rank = vec![0; collector.graph.len()];
    let by_name = collector
        .fabric
        .switch_ids()
        .filter(|_| has_choice)
        .sorted_by_key(|&s| (place(s), &collector.fabric[s].name));
    for (before, switch) in by_name.tuple_windows().filter(|&(a, b)| place(a) == place(b)) {
        rank[switch.index()] = rank[before.index()] + 1;
    }
    let habits = |link: &Link| {
        let (near, far) = ((rank[link.from.index()], link.port), (rank[link.to.index()], link.far_port));
        [(near, Ok(far)), (near, Err(place(link.to))), ((usize::MAX, link.port), Ok((0, link.far_port)))]
    };
    let counts = links.all().iter().filter(|_| has_choice).flat_map(habits).counts();
    let custom = |link: &&Link| {
        let both_ways = [*link, &links[link.reverse.index()]].into_iter().flat_map(habits);
        both_ways.map(|habit| counts.get(&habit).map_or(1, |&count| count as u128)).product::<u128>()
    };
    let cables = |stray: &Stray| {
        let suspects = stray.links.iter().map(|&link| &links[link]).sorted_by_cached_key(custom);
        Surplus(suspects.map(|link| [link.near(), link.far()]).collect())
    };
    strays.iter().map(cables).collect()
}

pub(super) fn report(collector: &mut Collector, diagnoses: Vec<Diagnosis>, by_plan: bool) {
    let mut ports = LikelyPorts::default();
    let mut repeats: FxHashMap<String, usize> = FxHashMap::default();
    for diagnosis in diagnoses {
        match diagnosis {
            Diagnosis::Swapped([first, second]) => {
                let message = format!(
                    "{}, and {}; exchange the plugs at {} and {}",
                    cabled(collector, &first),
                    cabled(collector, &second),
                    collector.port(first.cable[1]),
                    collector.port(second.cable[1]),
                );
                blame(collector, FindingKind::SwappedCables, &[first, second], &[], message);
            }
            Diagnosis::Misplaced(suspect, home) => {
                let home = ports.narrow(collector, &home, suspect.cable[0].switch);
                let message = format!(
                    "{}, but belongs on {}",
                    cabled(collector, &suspect),
                    any_of(collector, &home, by_plan)
                );
                blame(collector, FindingKind::MisplacedCable, &[suspect], &home, message);
            }
            Diagnosis::Extra(suspect) => {
                let (kind, why) = extra(collector, suspect.cable, by_plan);
                let message = format!("{}{why}", cabled(collector, &suspect));
                blame(collector, kind, &[suspect], &[], message);
            }
            Diagnosis::Missing(Gap(mut ends)) => {
                ends.sort_by_key(|end| (collector.level(end[0].switch), end[0]));
                let key = ends.iter().map(|end| collector.key(end[0])).join("+");
                let repeat = repeats.entry(key.clone()).or_default();
                *repeat += 1;
                let key = if *repeat > 1 { format!("{key}:{repeat}") } else { key };
                let [a, b] = [0, 1].map(|end| ports.narrow(collector, &ends[end], ends[1 - end][0].switch));
                let (kind, noun) = match collector.shape {
                    Shape::FatTree(_) => (FindingKind::MissingUplink, "an uplink"),
                    _ => (FindingKind::MissingCable, "a cable"),
                };
                let message = format!(
                    "{noun} is missing from {} to {}",
                    any_of(collector, &a, by_plan),
                    any_of(collector, &b, by_plan)
                );
                collector.add(kind, key, [a, b].concat(), message);
            }
        }
    }
}

fn extra(collector: &Collector, [a, b]: Cable, by_plan: bool) -> (FindingKind, &'static str) {
    let is_tree = matches!(collector.shape, Shape::FatTree(_) | Shape::DragonflyPlus(_));
    match (collector.level(a.switch), collector.level(b.switch)) {
        _ if a.switch == b.switch => (FindingKind::Loopback, ", on the same switch; it carries nothing"),
        (0, 0) if is_tree => {
            (FindingKind::LeafToLeaf, ", but both are leaves, and leaves connect only to spines")
        }
        (x, y) if x == y && is_tree && (!by_plan || matches!(collector.shape, Shape::FatTree(_))) => {
            (FindingKind::SpineToSpine, ", but both are spines of one level")
        }
        _ if by_plan => (FindingKind::ExtraCable, ", but the plan has no such cable"),
        _ => (FindingKind::ExtraCable, ", a cable that their peers do not have"),
    }
}

fn cabled(collector: &Collector, suspect: &Suspect) -> String {
    let cable =
        format!("{} is cabled to {}", collector.port(suspect.cable[0]), collector.port(suspect.cable[1]));
    let others =
        suspect.others.iter().map(|&[a, b]| format!("{} to {}", collector.port(a), collector.port(b)));
    if suspect.others.is_empty() {
        cable
    } else {
        format!("{cable} (or the culprit is {})", listed(others, "or"))
    }
}

/// Adds a finding. Its positions are the blamed cables, then the port where one belongs, then the other
/// suspects.
fn blame(
    collector: &mut Collector,
    kind: FindingKind,
    suspects: &[Suspect],
    home: &[Position],
    message: String,
) {
    let blamed = suspects.iter().flat_map(|suspect| suspect.cable);
    let others = suspects.iter().flat_map(|suspect| suspect.others.iter().flatten().copied());
    let key = blamed.clone().min().map(|at| collector.key(at)).unwrap_or_default();
    collector.add(kind, key, blamed.chain(home.iter().copied()).chain(others).collect(), message);
}

fn any_of(collector: &Collector, end: &[Position], is_certain: bool) -> String {
    let one = |&at: &Position| match at.port {
        port if port == Port::MANAGEMENT || is_certain => collector.port(at),
        port => format!("{} (likely port {port})", collector.switch(at.switch)),
    };
    listed(end.iter().map(one), "or")
}

/// Guesses the port of a missing cable among the free ones. Each is offered once.
#[derive(Default)]
struct LikelyPorts {
    offered: FxHashSet<Position>,
    /// By level and port, the switches that have a cable to another switch there, less those that have a host.
    use_of: Option<FxHashMap<(u8, Port), isize>>,
}

impl LikelyPorts {
    fn narrow(&mut self, collector: &Collector, end: &[Position], far: SwitchId) -> Vec<Position> {
        // If the end may be one of several switches, it is the one with the fewest cables.
        let fewest = end.iter().min_set_by_key(|at| collector.graph.links.range(at.switch).len());
        let guess = |&at: &Position| {
            if at.port == Port::MANAGEMENT { self.guess(collector, at.switch, far).unwrap_or(at) } else { at }
        };
        let ports = fewest.into_iter().map(guess).collect_vec();
        if let [only] = ports[..] {
            self.offered.insert(only);
        }
        ports
    }

    fn guess(&mut self, collector: &Collector, switch: SwitchId, far: SwitchId) -> Option<Position> {
        let (fabric, level) = (collector.fabric, collector.level(switch));
        let at = |port: Port| Position { switch, port };
        let is_free = |port: &Port| fabric.cable(at(*port)).is_none() && !self.offered.contains(&at(*port));
        let free = (1..=fabric[switch].ports).map(Port).filter(is_free).collect_vec();
        if free.len() < 2 {
            return free.first().copied().map(at);
        }

        if let Some(usual) = usual_ports(collector, switch, far).find(|at| free.contains(&at.port)) {
            return Some(usual);
        }
        let use_of = self.use_of.get_or_insert_with(|| {
            let mut use_of = FxHashMap::default();
            for switch in fabric.switch_ids() {
                for (port, cable) in fabric.cables_of(switch) {
                    let vote = if matches!(cable.peer, Peer::Switch(_)) { 1 } else { -1 };
                    *use_of.entry((collector.level(switch), port)).or_default() += vote;
                }
            }
            use_of
        });
        let for_switches =
            free.into_iter().filter(|&port| use_of.get(&(level, port)).is_some_and(|&votes| votes > 0));
        for_switches.exactly_one().ok().map(at)
    }
}
