//! Cables judged by the fabric's own shape, and the wording of every verdict on a cable.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::pairing::{Cable, Gap, Surplus, Suspect, Verdict, explain};
use super::sheet::{FEW, Sheet, listed, whole};
use super::{Kind, Severity};
use crate::fabric::{Link, Peer, Port, Position, SwitchId};
use crate::topology::flaws::{Flaws, Missing, Stray};
use crate::topology::graph::mode;
use crate::topology::stage::Stage;
use crate::topology::{Kns, Place, Shape, Tree, counted};

pub(super) fn against_shape(sheet: &mut Sheet) {
    hosts_on_spines(sheet);
    let flaws = match sheet.shape {
        Shape::FatTree(tree) => tree_flaws(sheet, tree),
        shape => shape.flaws().cloned().unwrap_or_default(),
    };
    for neighbours in flaws.absent.iter().filter(|neighbours| !neighbours.is_empty()) {
        let names = listed(neighbours.iter().map(|&switch| sheet.switch(switch)), "and");
        let message = format!("a switch is missing that should be cabled to {names}");
        let key = neighbours.iter().take(2).map(|&switch| sheet.key(whole(switch))).join("+");
        sheet.add(Kind::MissingSwitch, key, neighbours.iter().copied().map(whole).collect(), message);
    }

    let mut surplus = by_suspicion(sheet, &flaws.stray);
    surplus.extend(loopbacks(sheet).map(|cable| Surplus(vec![cable])));
    let suspects: FxHashSet<Position> = surplus.iter().flat_map(|surplus| surplus.0.concat()).collect();
    let end = |own: &[SwitchId], far: &[SwitchId]| {
        let mut ports = Vec::new();
        if let (Shape::FatTree(_), &[own], &[far], false) = (sheet.shape, own, far, suspects.is_empty()) {
            ports.extend(
                customary(sheet, own, far)
                    .filter(|at| sheet.fabric.cable(*at).is_none() || suspects.contains(at)),
            );
        }
        if ports.is_empty() { own.iter().copied().map(whole).collect() } else { ports }
    };
    let gaps = flaws.missing.iter().map(|Missing { ends: [a, b] }| Gap([end(a, b), end(b, a)]));
    // A gap with no switch at one end is told with that switch.
    let mut verdicts = explain(gaps.filter(|gap| gap.0.iter().all(|end| !end.is_empty())).collect(), surplus);
    // The customary ports served to pair the faults; ids and guesses start from the switches.
    let widen = |end: &mut Vec<Position>| *end = end.iter().map(|at| whole(at.switch)).dedup().collect();
    for verdict in &mut verdicts {
        match verdict {
            Verdict::Missing(Gap(ends)) => ends.iter_mut().for_each(widen),
            Verdict::Misplaced(_, home) => widen(home),
            _ => {}
        }
        if let Shape::Kns(kns) = sheet.shape {
            suspect_twins(sheet, kns, verdict);
        }
    }
    report(sheet, verdicts, false);
}

/// The ports of `switch` with the numbers by which most of its peers reach `far`.
fn customary(sheet: &Sheet, switch: SwitchId, far: SwitchId) -> impl Iterator<Item = Position> {
    let is_peer = |link: &&Link| link.to != switch && sheet.level(link.to) == sheet.level(switch);
    let links = sheet.graph.links.leaving(far).iter().filter(is_peer);
    let peers = links.clone().map(|link| link.to).unique().count();
    let votes = links.map(|link| link.far_port).sorted_unstable().dedup_with_count();
    let ports = sheet.fabric[switch].ports;
    let usual = votes.filter(move |&(votes, port)| 2 * votes > peers && port.0 <= ports);
    usual.map(move |(_, port)| Position { switch, port })
}

/// In two dimensions, a router on a wrong line has the same two lines as the router that belongs
/// there, and a swap within rows looks just like one within columns.
fn suspect_twins(sheet: &Sheet, kns: &Kns, verdict: &mut Verdict) {
    let (suspects, is_swap) = match verdict {
        Verdict::Swapped(suspects) => (&mut suspects[..], true),
        Verdict::Misplaced(suspect, _) => (std::slice::from_mut(suspect), false),
        _ => return,
    };
    let links = sheet.graph.links;
    let line = |switch: SwitchId| match kns.places[switch.index()] {
        Place::Indirect { line, level: 0, .. } => Some(line),
        _ => None,
    };
    let lines =
        |router: SwitchId| links.leaving(router).iter().map(|link| line(link.to)).sorted().collect_vec();
    for suspect in suspects.iter_mut().filter(|_| kns.dimensions.len() == 2) {
        let Some(router) = suspect.cable.iter().map(|at| at.switch).find(|&s| sheet.level(s) == 0) else {
            continue;
        };
        let (own, blamed) = (lines(router), suspect.cable.iter().find_map(|at| line(at.switch)));
        let routers = sheet.fabric.switch_ids().filter(|&s| sheet.level(s) == 0);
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

fn loopbacks(sheet: &Sheet) -> impl Iterator<Item = Cable> {
    let fabric = sheet.fabric;
    fabric.switch_ids().flat_map(move |switch| {
        fabric.cables_of(switch).filter_map(move |(port, cable)| match cable.peer {
            Peer::Switch(far) if far.switch == switch && port < far.port => {
                Some([Position { switch, port }, far])
            }
            _ => None,
        })
    })
}

fn hosts_on_spines(sheet: &mut Sheet) {
    let fabric = sheet.fabric;
    // Of two switches, neither is a spine.
    for switch in fabric.switch_ids().filter(|_| fabric.switch_count() > 2) {
        if sheet.graph.hosts[switch.index()] == 0 || sheet.level(switch) == 0 {
            continue;
        }
        let hosts = fabric.hosts_of(switch).collect_vec();
        let (role, home) =
            if matches!(sheet.shape, Shape::Kns(_)) { ("crossbar", "routers") } else { ("spine", "leaves") };
        if hosts.len() > FEW {
            let names = listed(hosts.iter().map(|&host| sheet.host(host)), "and");
            let message = format!(
                "{} is placed like a {role}, but has {} hosts: {names}",
                sheet.switch(switch),
                hosts.len()
            );
            let positions = hosts.iter().map(|&host| fabric[host].position).collect();
            sheet.add(Kind::HostOnSpine, sheet.key(whole(switch)), positions, message);
            continue;
        }
        for host in hosts {
            let at = fabric[host].position;
            let message =
                format!("{} is on {}, a {role}; hosts belong on {home}", sheet.host(host), sheet.port(at));
            sheet.add(Kind::HostOnSpine, sheet.key(at), vec![at], message);
        }
    }
}

fn tree_flaws(sheet: &mut Sheet, tree: &Tree) -> Flaws {
    let graph = sheet.graph;
    let mut flaws = Flaws::default();
    for (index, link) in graph.links.all().iter().enumerate().filter(|(_, link)| link.from < link.to) {
        if sheet.level(link.from).abs_diff(sheet.level(link.to)) != 1 {
            flaws.stray.push(Stray { links: vec![index] });
        }
    }
    for level in 1..tree.height() as u8 {
        let stage = Stage::new(graph, |s| tree.levels[s] == level - 1, |s| tree.levels[s] == level);
        let found = stage.flaws(graph).unwrap_or_default();
        uneven_uplinks(sheet, &stage, &found, level - 1);
        flaws.append(found);
    }
    flaws
}

/// The differences that no missing or stray cable explains, told once for each block.
fn uneven_uplinks(sheet: &mut Sheet, stage: &Stage, flaws: &Flaws, level: u8) {
    let graph = sheet.graph;
    let mut uplinks = vec![0; graph.len()];
    for link in graph.links.all().iter().filter(|link| sheet.level(link.to) == level + 1) {
        uplinks[link.from.index()] += 1;
    }
    flaws.missing.iter().flat_map(|missing| &missing.ends[0]).for_each(|s| uplinks[s.index()] += 1);
    flaws.stray.iter().for_each(|stray| uplinks[graph.links[stray.links[0]].from.index()] -= 1);
    let Some(usual) = mode(stage.blocks.iter().flat_map(|block| &block.lower).map(|&s| uplinks[s])) else {
        return;
    };
    for block in &stage.blocks {
        let odd =
            block.lower.iter().filter(|&&s| uplinks[s] != usual).map(|&s| (uplinks[s], SwitchId::new(s)));
        for (count, switches) in odd.into_group_map() {
            let names = listed(switches.iter().map(|&switch| sheet.switch(switch)), "and");
            let verb = if switches.len() == 1 { "has" } else { "each have" };
            let mut message =
                format!("{names} {verb} {}, where most on that level have {usual}", counted(count, "uplink"));
            if count < usual && switches.len() > 1 && switches.len() == block.lower.len() {
                message += "; a switch above them may be missing";
            }
            let key = format!("{}:{count}", sheet.key(whole(switches[0])));
            let finding =
                sheet.add(Kind::UnevenUplinks, key, switches.into_iter().map(whole).collect(), message);
            if count > usual {
                finding.severity = Severity::Info;
            }
        }
    }
}

/// Where the graph suspects several cables alike, the one that breaks the pattern of ports comes first.
fn by_suspicion(sheet: &Sheet, strays: &[Stray]) -> Vec<Surplus> {
    let links = sheet.graph.links;
    let place = |switch: SwitchId| match sheet.shape {
        Shape::Dragonfly(dragonfly) => dragonfly.groups[switch.index()],
        Shape::DragonflyPlus(plus) => plus.groups[switch.index()],
        _ => switch.0,
    };
    let has_choice = strays.iter().any(|stray| stray.links.len() > 1);
    // A switch's rank in its group, by name.
    let mut rank = vec![0; sheet.graph.len()];
    let by_name = sheet
        .fabric
        .switch_ids()
        .filter(|_| has_choice)
        .sorted_by_key(|&s| (place(s), &sheet.fabric[s].name));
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

pub(super) fn report(sheet: &mut Sheet, verdicts: Vec<Verdict>, by_plan: bool) {
    let mut ports = LikelyPorts::default();
    let mut repeats: FxHashMap<String, usize> = FxHashMap::default();
    for verdict in verdicts {
        match verdict {
            Verdict::Swapped([first, second]) => {
                let message = format!(
                    "{}, and {}; exchange the plugs at {} and {}",
                    cabled(sheet, &first),
                    cabled(sheet, &second),
                    sheet.port(first.cable[1]),
                    sheet.port(second.cable[1]),
                );
                blame(sheet, Kind::SwappedCables, &[first, second], &[], message);
            }
            Verdict::Misplaced(suspect, home) => {
                let home = ports.narrow(sheet, &home, suspect.cable[0].switch);
                let message =
                    format!("{}, but belongs on {}", cabled(sheet, &suspect), any_of(sheet, &home, by_plan));
                blame(sheet, Kind::MisplacedCable, &[suspect], &home, message);
            }
            Verdict::Extra(suspect) => {
                let (kind, why) = extra(sheet, suspect.cable, by_plan);
                let message = format!("{}{why}", cabled(sheet, &suspect));
                blame(sheet, kind, &[suspect], &[], message);
            }
            Verdict::Missing(Gap(mut ends)) => {
                ends.sort_by_key(|end| (sheet.level(end[0].switch), end[0]));
                let key = ends.iter().map(|end| sheet.key(end[0])).join("+");
                let repeat = repeats.entry(key.clone()).or_default();
                *repeat += 1;
                let key = if *repeat > 1 { format!("{key}:{repeat}") } else { key };
                let [a, b] = [0, 1].map(|end| ports.narrow(sheet, &ends[end], ends[1 - end][0].switch));
                let (kind, noun) = match sheet.shape {
                    Shape::FatTree(_) => (Kind::MissingUplink, "an uplink"),
                    _ => (Kind::MissingCable, "a cable"),
                };
                let message = format!(
                    "{noun} is missing from {} to {}",
                    any_of(sheet, &a, by_plan),
                    any_of(sheet, &b, by_plan)
                );
                sheet.add(kind, key, [a, b].concat(), message);
            }
        }
    }
}

fn extra(sheet: &Sheet, [a, b]: Cable, by_plan: bool) -> (Kind, &'static str) {
    let is_tree = matches!(sheet.shape, Shape::FatTree(_) | Shape::DragonflyPlus(_));
    match (sheet.level(a.switch), sheet.level(b.switch)) {
        _ if a.switch == b.switch => (Kind::Loopback, ", on the same switch; it carries nothing"),
        (0, 0) if is_tree => (Kind::LeafToLeaf, ", but both are leaves, and leaves connect only to spines"),
        (x, y) if x == y && is_tree && (!by_plan || matches!(sheet.shape, Shape::FatTree(_))) => {
            (Kind::SpineToSpine, ", but both are spines of one level")
        }
        _ if by_plan => (Kind::ExtraCable, ", but the plan has no such cable"),
        _ => (Kind::ExtraCable, ", a cable that their peers do not have"),
    }
}

fn cabled(sheet: &Sheet, suspect: &Suspect) -> String {
    let cable = format!("{} is cabled to {}", sheet.port(suspect.cable[0]), sheet.port(suspect.cable[1]));
    let others = suspect.others.iter().map(|&[a, b]| format!("{} to {}", sheet.port(a), sheet.port(b)));
    if suspect.others.is_empty() {
        cable
    } else {
        format!("{cable} (or the culprit is {})", listed(others, "or"))
    }
}

/// The positions are the blamed cables, then where one belongs, then the other suspects.
fn blame(sheet: &mut Sheet, kind: Kind, suspects: &[Suspect], home: &[Position], message: String) {
    let blamed = suspects.iter().flat_map(|suspect| suspect.cable);
    let others = suspects.iter().flat_map(|suspect| suspect.others.iter().flatten().copied());
    let key = blamed.clone().min().map(|at| sheet.key(at)).unwrap_or_default();
    sheet.add(kind, key, blamed.chain(home.iter().copied()).chain(others).collect(), message);
}

fn any_of(sheet: &Sheet, end: &[Position], is_certain: bool) -> String {
    let one = |&at: &Position| match at.port {
        port if port == Port::MANAGEMENT || is_certain => sheet.port(at),
        port => format!("{} (likely port {port})", sheet.switch(at.switch)),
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
    fn narrow(&mut self, sheet: &Sheet, end: &[Position], far: SwitchId) -> Vec<Position> {
        // Of several switches, one with fewer cables than the others.
        let fewest = end.iter().min_set_by_key(|at| sheet.graph.links.range(at.switch).len());
        let guess = |&at: &Position| {
            if at.port == Port::MANAGEMENT { self.guess(sheet, at.switch, far).unwrap_or(at) } else { at }
        };
        let ports = fewest.into_iter().map(guess).collect_vec();
        if let [only] = ports[..] {
            self.offered.insert(only);
        }
        ports
    }

    fn guess(&mut self, sheet: &Sheet, switch: SwitchId, far: SwitchId) -> Option<Position> {
        let (fabric, level) = (sheet.fabric, sheet.level(switch));
        let at = |port: Port| Position { switch, port };
        let is_free = |port: &Port| fabric.cable(at(*port)).is_none() && !self.offered.contains(&at(*port));
        let free = (1..=fabric[switch].ports).map(Port).filter(is_free).collect_vec();
        if free.len() < 2 {
            return free.first().copied().map(at);
        }

        if let Some(usual) = customary(sheet, switch, far).find(|at| free.contains(&at.port)) {
            return Some(usual);
        }
        let use_of = self.use_of.get_or_insert_with(|| {
            let mut use_of = FxHashMap::default();
            for switch in fabric.switch_ids() {
                for (port, cable) in fabric.cables_of(switch) {
                    let vote = if matches!(cable.peer, Peer::Switch(_)) { 1 } else { -1 };
                    *use_of.entry((sheet.level(switch), port)).or_default() += vote;
                }
            }
            use_of
        });
        let for_switches =
            free.into_iter().filter(|&port| use_of.get(&(level, port)).is_some_and(|&votes| votes > 0));
        for_switches.exactly_one().ok().map(at)
    }
}
