//! Compares a fabric with a plan that knows devices only by their names.
//!
//! Such a plan may cover only the hosts' cables or only those between switches, and may name whole
//! chassis without their insides. Only what it covers is judged by it.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::collector::{Collector, family, listed, whole};
use super::pairing::{Gap, Surplus, explain};
use super::{FindingKind, cabling, rates};
use crate::fabric::{
    EndpointId, Fabric, LinkRate, NamedCable, NamedEnd, Peer, Port, Position, SwitchId, one_line, short_name,
};
use crate::spelling::closest;
use crate::topology::counted;

/// The nodes of a fabric, by the names that a plan may have for their devices, in lower case.
struct Devices<'a> {
    fabric: &'a Fabric,
    switches: FxHashMap<String, Vec<SwitchId>>,
    servers: FxHashMap<String, Vec<EndpointId>>,
    /// By device and part, the chips that their descriptions do not tell apart but their cables do.
    learnt: FxHashMap<(String, String), SwitchId>,
}

fn first_word(description: &str) -> String {
    description.split_whitespace().next().unwrap_or_default().to_lowercase()
}

/// `L16/U2` and `l016/u2` alike.
fn slot(text: &str) -> Vec<String> {
    let plain = |part: &str| {
        let (letters, digits) = part.split_at(part.find(|c: char| c.is_ascii_digit()).unwrap_or(part.len()));
        letters.to_lowercase() + digits.trim_start_matches('0')
    };
    text.split('/').map(plain).collect()
}

impl<'a> Devices<'a> {
    fn new(fabric: &'a Fabric) -> Devices<'a> {
        let names = |switch: SwitchId| {
            let name: &str = short_name(&fabric[switch].name);
            [name.to_lowercase(), first_word(name)].into_iter().dedup().map(move |name| (name, switch))
        };
        Devices {
            fabric,
            switches: fabric.switch_ids().flat_map(names).into_group_map().into_iter().collect(),
            servers: fabric
                .hosts()
                .into_group_map_by(|&host| first_word(&fabric[host].name))
                .into_iter()
                .collect(),
            learnt: FxHashMap::default(),
        }
    }

    fn chips(&self, end: &NamedEnd) -> &[SwitchId] {
        self.switches.get(&end.device.to_lowercase()).map_or(&[], Vec::as_slice)
    }

    fn position(&self, end: &NamedEnd) -> Option<Position> {
        let has_slot = |&&chip: &&SwitchId| {
            let (own, wanted) = (slot(&self.fabric[chip].name), slot(&end.part));
            own.windows(wanted.len()).any(|part| part == wanted)
        };
        let switch: SwitchId = match self.chips(end) {
            [only] => *only,
            chips => *chips
                .iter()
                .filter(has_slot)
                .exactly_one()
                .ok()
                .or_else(|| self.learnt.get(&(end.device.clone(), end.part.clone())))?,
        };
        Some(Position { switch, port: Port(end.port?) })
    }

    /// The adapter ports that an end may mean.
    fn hosts(&self, end: &NamedEnd) -> Vec<EndpointId> {
        let all: &[EndpointId] = self.servers.get(&end.device.to_lowercase()).map_or(&[], Vec::as_slice);
        let is_named = |&host: &EndpointId| {
            let device = self.fabric[host].name.split_whitespace().skip(1).join(" ");
            end.port.is_some() || device.eq_ignore_ascii_case(&end.part)
        };
        all.iter()
            .copied()
            .filter(is_named)
            .filter(|&host| end.port.is_none_or(|port| self.fabric[host].port.0 == port))
            .collect()
    }

    /// A board of a chassis is the chip on which most of its planned cables end.
    fn learn(&mut self, cables: &[&NamedCable]) {
        loop {
            let mut votes: FxHashMap<(&NamedEnd, SwitchId), usize> = FxHashMap::default();
            let mut boards: FxHashMap<(&str, &str), &NamedEnd> = FxHashMap::default();
            for (end, far) in cables
                .iter()
                .flat_map(|cable| [(&cable.ends[0], &cable.ends[1]), (&cable.ends[1], &cable.ends[0])])
            {
                if self.chips(end).is_empty() || self.position(end).is_some() {
                    continue;
                }
                let by_cable = self.position(far).and_then(|far| match self.fabric.cable(far)?.peer {
                    Peer::Switch(at) => Some(at),
                    Peer::Endpoint(_) => None,
                });
                let places = by_cable
                    .into_iter()
                    .chain(self.hosts(far).into_iter().map(|host| self.fabric[host].position));
                let board: &NamedEnd = boards.entry((&end.device, &end.part)).or_insert(end);
                for at in
                    places.filter(|at| Some(at.port.0) == end.port && self.chips(end).contains(&at.switch))
                {
                    *votes.entry((board, at.switch)).or_default() += 1;
                }
            }
            let (known, mut taken): (usize, FxHashSet<SwitchId>) =
                (self.learnt.len(), self.learnt.values().copied().collect());
            for ((board, chip), _) in
                votes.into_iter().sorted_by_key(|&(vote, count)| (std::cmp::Reverse(count), vote))
            {
                let key: (String, String) = (board.device.clone(), board.part.clone());
                if !self.learnt.contains_key(&key) && taken.insert(chip) {
                    self.learnt.insert(key, chip);
                }
            }
            if self.learnt.len() == known {
                return;
            }
        }
    }
}

fn shown(end: &NamedEnd) -> String {
    one_line([&end.device, &end.part].iter().join(" ").trim())
}

/// Gives whether the plan has cables between switches.
pub(super) fn compare(collector: &mut Collector, plan: &[NamedCable]) -> bool {
    let cables: Vec<&NamedCable> =
        plan.iter().unique_by(|cable| cable.ends.iter().sorted().collect_vec()).collect();
    let mut devices = Devices::new(collector.fabric);
    devices.learn(&cables);
    let is_found = |cable: &&&NamedCable| match cable.ends.each_ref().map(|end| devices.position(end)) {
        [Some(a), Some(b)] => collector.fabric.cable(a).is_some_and(|own| own.peer == Peer::Switch(b)),
        [Some(at), None] | [None, Some(at)] => {
            collector.fabric.cable(at).is_some_and(|own| matches!(own.peer, Peer::Endpoint(_)))
        }
        [None, None] => false,
    };
    let found: usize = cables.iter().filter(is_found).count();
    if 2 * found < cables.len() {
        let stranger = cables
            .iter()
            .flat_map(|cable| &cable.ends)
            .find(|end| devices.chips(end).is_empty() && devices.hosts(end).is_empty());
        let hint: String =
            stranger.map(|end| format!("; no node is called {}", one_line(&end.device))).unwrap_or_default();
        let message =
            format!("only {found} of the plan's {} are in the fabric{hint}", counted(cables.len(), "cable"));
        collector.add(FindingKind::PlanMismatch, "names", Vec::new(), message);
        return false;
    }
    // A device that is absent is a switch if it is named like one, has more cables than any server, or has a
    // cable to a server.
    let switch_names: FxHashSet<String> = devices.switches.keys().map(|name| family(name)).collect();
    let degree = cables.iter().flat_map(|cable| &cable.ends).counts_by(|end| &end.device);
    let is_server = |end: &NamedEnd| {
        devices.chips(end).is_empty() && (end.port.is_none() || !devices.hosts(end).is_empty())
    };
    let on_servers = cables
        .iter()
        .flat_map(|cable| [[0, 1], [1, 0]].map(|[own, far]| (&cable.ends[own], &cable.ends[far])));
    let with_servers: FxHashSet<&String> =
        on_servers.filter(|(_, far)| is_server(far)).map(|(own, _)| &own.device).collect();
    let high_port: FxHashSet<&String> = cables
        .iter()
        .flat_map(|cable| &cable.ends)
        .filter(|end| end.port > Some(2))
        .map(|end| &end.device)
        .collect();
    let is_switch = |end: &NamedEnd| {
        !devices.chips(end).is_empty()
            || (!is_server(end)
                && (degree[&end.device] > 16
                    || switch_names.contains(&family(&end.device.to_lowercase()))
                    || with_servers.contains(&end.device)
                    || high_port.contains(&end.device)))
    };
    let (trunks, to_hosts): (Vec<&NamedCable>, Vec<&NamedCable>) =
        cables.iter().partition(|cable| cable.ends.iter().all(is_switch));
    missing_switches(collector, &devices, &cables, is_switch);
    between_switches(collector, &devices, &trunks);
    hosts(collector, &devices, &to_hosts, is_switch);
    !trunks.is_empty()
}

fn missing_switches(
    collector: &mut Collector,
    devices: &Devices,
    cables: &[&NamedCable],
    is_switch: impl Fn(&NamedEnd) -> bool,
) {
    let ends =
        cables.iter().flat_map(|cable| [(&cable.ends[0], &cable.ends[1]), (&cable.ends[1], &cable.ends[0])]);
    let absent = ends.filter(|(end, _)| is_switch(end) && devices.position(end).is_none());
    let name =
        |end: &NamedEnd| if devices.chips(end).is_empty() { one_line(&end.device) } else { shown(end) };
    for (name, far_ends) in
        absent.map(|(end, far)| (name(end), devices.position(far))).into_group_map().into_iter().sorted()
    {
        let ends: Vec<Position> = far_ends
            .into_iter()
            .flatten()
            .filter(|at| at.port.0 <= collector.fabric[at.switch].ports)
            .collect();
        let place: String = listed(ends.iter().map(|&at| collector.port(at)), "and");
        let known = devices.switches.keys().map(String::as_str).sorted();
        let hint: String = match closest(&name.to_lowercase(), known) {
            _ if !ends.is_empty() => format!("; it belongs on {place}"),
            Some(similar) => format!(", unless the plan means {}", one_line(similar)),
            None => String::new(),
        };
        let message = format!("{name} of the plan is missing{hint}");
        collector.add(
            FindingKind::MissingSwitch,
            name.to_lowercase().replace([' ', '#'], "_"),
            ends,
            message,
        );
    }
}

fn between_switches(collector: &mut Collector, devices: &Devices, cables: &[&NamedCable]) {
    let (fabric, mut right, mut gaps) =
        (collector.fabric, FxHashSet::<Position>::default(), Vec::<Gap>::new());
    for cable in cables {
        let [Some(a), Some(b)] = cable.ends.each_ref().map(|end| devices.position(end)) else { continue };
        if fabric.cable(a).is_some_and(|own| own.peer == Peer::Switch(b)) {
            right.extend([a, b]);
            check_rate(collector, a, cable);
        } else {
            gaps.push(Gap([vec![a], vec![b]]));
        }
    }
    let named = cables.iter().flat_map(|cable| &cable.ends).unique_by(|end| &end.device);
    let device_of: FxHashMap<SwitchId, usize> = named
        .enumerate()
        .flat_map(|(number, end)| devices.chips(end).iter().map(move |&chip| (chip, number)))
        .collect();
    let links = collector
        .graph
        .links
        .all()
        .iter()
        .filter(|link| link.from < link.to && !right.contains(&link.near()));
    let wrong = links
        .filter(|link| device_of.get(&link.from).zip(device_of.get(&link.to)).is_some_and(|(a, b)| a != b));
    let surplus: Vec<Surplus> =
        wrong.map(|link| Surplus(vec![collector.upwards([link.near(), link.far()])])).collect();
    cabling::report(collector, explain(gaps, surplus), true);
    for switch in fabric.switch_ids().filter(|switch| !cables.is_empty() && !device_of.contains_key(switch)) {
        let message = format!("{} is not in the plan", collector.switch(switch));
        collector.add(FindingKind::ExtraSwitch, collector.key(whole(switch)), vec![whole(switch)], message);
    }
}

fn hosts(
    collector: &mut Collector,
    devices: &Devices,
    cables: &[&NamedCable],
    is_switch: impl Fn(&NamedEnd) -> bool,
) {
    let fabric: &Fabric = collector.fabric;
    let placed = cables.iter().filter_map(|&cable| {
        let switch: usize = cable.ends.iter().position(&is_switch)?;
        Some((devices.position(&cable.ends[switch])?, &cable.ends[1 - switch], cable))
    });
    let (mut explained, mut open) = (FxHashSet::<EndpointId>::default(), Vec::<(Position, &NamedEnd)>::new());
    for (at, end, cable) in placed {
        let there = fabric
            .cable(at)
            .and_then(|own| if let Peer::Endpoint(host) = own.peer { Some(host) } else { None });
        let candidates: Vec<EndpointId> = devices.hosts(end);
        // An adapter whose server has not named it yet may well be the right one.
        let is_unnamed = |host: EndpointId| {
            candidates.is_empty() && crate::fabric::server_and_device(&fabric[host].name).is_none()
        };
        match there.filter(|&host| candidates.contains(&host) || is_unnamed(host)) {
            Some(host) => {
                explained.insert(host);
                check_rate(collector, at, cable);
            }
            None => open.push((at, end)),
        }
    }
    let mut homes: FxHashMap<Position, (EndpointId, Position)> = FxHashMap::default();
    for (at, end) in open {
        match devices.hosts(end).into_iter().find(|&host| explained.insert(host)) {
            Some(host) => _ = homes.insert(fabric[host].position, (host, at)),
            None => {
                let message = format!(
                    "{} of the plan is not on {}: it is off, or unplugged",
                    shown(end),
                    collector.port(at)
                );
                collector.add(FindingKind::HostOff, collector.key(at), vec![at], message);
            }
        }
    }
    for (&at, &(host, home)) in homes.iter().sorted() {
        let other: Option<EndpointId> = homes.get(&home).filter(|other| other.1 == at).map(|other| other.0);
        if other.is_none_or(|other| host < other) {
            super::plan::report_moved(collector, host, home, other);
        }
    }
    for host in fabric.hosts().filter(|host| !cables.is_empty() && !explained.contains(host)) {
        let message = format!(
            "{} is on {}, where the plan has no such host",
            collector.host(host),
            collector.port(fabric[host].position)
        );
        collector.add(FindingKind::NewHost, fabric[host].port_guid, vec![fabric[host].position], message);
    }
}

fn check_rate(collector: &mut Collector, at: Position, planned: &NamedCable) {
    let Some(rate) = collector.fabric.cable(at).and_then(|cable| cable.rate) else { return };
    let wanted =
        LinkRate { width: planned.width.unwrap_or(rate.width), speed: planned.speed.unwrap_or(rate.speed) };
    if rates::is_slower(rate, wanted) {
        rates::report(collector, at, rate, &format!("the plan has {wanted}"), wanted);
    }
}
