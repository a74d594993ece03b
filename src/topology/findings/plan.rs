//! Compares a fabric with what it should be: a generated plan, or an earlier dump.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::align::Alignment;
use super::collector::{Collector, listed, whole};
use super::pairing::{Gap, Surplus, explain};
use super::{FindingKind, cabling, rates};
use crate::fabric::Labels;
use crate::fabric::{EndpointId, Fabric, Links, Node, Peer, Position, SwitchId};
use crate::topology::{Hints, counted, recognise};

pub(crate) struct CablingPlan {
    pub fabric: Fabric,
    /// False for a preset that says nothing of rates.
    pub has_rates: bool,
    /// Whether it was generated, so that its port numbers are only one way to build the shape.
    pub is_preset: bool,
}

impl CablingPlan {
    /// False if the ports do not correspond, so that only the shapes were compared.
    pub(super) fn compare(&self, collector: &mut Collector) -> bool {
        let alignment = Alignment::find(&self.fabric, collector.fabric);
        if !alignment.is_close() && (self.is_preset || !alignment.by_guid) {
            self.compare_shapes(collector);
            return false;
        }
        let comparison = PlanComparison { plan: &self.fabric, labels: Labels::new(&self.fabric), alignment };
        comparison.switches(collector);
        comparison.cables(collector);
        comparison.hosts(collector);
        if self.has_rates {
            comparison.rates(collector);
        }
        true
    }

    fn compare_shapes(&self, collector: &mut Collector) {
        let links = Links::new(&self.fabric);
        let planned = recognise(&self.fabric, &links, &Hints::default()).view(&self.fabric, &links);
        let actual = collector.shape.view(collector.fabric, collector.graph.links);
        let cables = [links.len() / 2, collector.graph.links.len() / 2];
        let switches = [&self.fabric, collector.fabric].map(Fabric::switch_count);
        if switches[0] != switches[1]
            || 4 * cables[0].abs_diff(cables[1]) > cables[0]
            || !planned.is_built_like(&actual)
        {
            let [a, b] = [0, 1]
                .map(|i| format!("{} with {}", counted(switches[i], "switch"), counted(cables[i], "cable")));
            let message = format!("the plan has {a}: {planned}; the fabric has {b}: {actual}");
            collector.add(FindingKind::PlanMismatch, "shape", Vec::new(), message);
            return;
        }
        let [planned, actual] = [&self.fabric, collector.fabric].map(Fabric::host_count);
        if planned != actual {
            let kind = if actual < planned { FindingKind::HostOff } else { FindingKind::NewHost };
            let message = format!("the plan has {}, and the fabric {actual}", counted(planned, "host"));
            collector.add(kind, "count", Vec::new(), message);
        }
    }
}

struct PlanComparison<'a> {
    plan: &'a Fabric,
    labels: Labels<'a>,
    alignment: Alignment<'a>,
}

/// Each cable between switches once, loopbacks included.
fn cables(fabric: &Fabric) -> impl Iterator<Item = [Position; 2]> {
    let ends = fabric.switch_ids().flat_map(|switch| {
        fabric.cables_of(switch).map(move |(port, cable)| (Position { switch, port }, cable.peer))
    });
    ends.filter_map(|(near, peer)| match peer {
        Peer::Switch(far) if near < far => Some([near, far]),
        _ => None,
    })
}

fn host_at(fabric: &Fabric, at: Position) -> Option<EndpointId> {
    match fabric.cable(at)?.peer {
        Peer::Endpoint(host) if fabric[host].is_host() => Some(host),
        _ => None,
    }
}

impl PlanComparison<'_> {
    fn switches(&self, collector: &mut Collector) {
        for switch in self.plan.switch_ids() {
            let (name, guid) = (self.labels.of(Node::Switch(switch)), self.plan[switch].guid);
            match self.alignment.actual[switch.index()] {
                Some(actual) if self.alignment.by_guid && collector.fabric[actual].guid != guid => {
                    let message =
                        format!("{} has replaced the switch {name} of GUID {guid}", collector.switch(actual));
                    collector.add(
                        FindingKind::Replaced,
                        collector.key(whole(actual)),
                        vec![whole(actual)],
                        message,
                    );
                }
                Some(_) => {}
                None => {
                    let ends = self
                        .plan
                        .neighbours(switch)
                        .filter_map(|(_, far)| self.alignment.at(far))
                        .collect_vec();
                    let mut message = format!("{name} of the plan is missing");
                    if let hosts @ 1.. = self.plan.hosts_of(switch).count() {
                        message += &format!(", with {}", counted(hosts, "host"));
                    }
                    if !ends.is_empty() {
                        message += &format!(
                            "; it belongs on {}",
                            listed(ends.iter().map(|&at| collector.port(at)), "and")
                        );
                    }
                    collector.add(FindingKind::MissingSwitch, guid, ends, message);
                }
            }
        }
        for switch in collector.fabric.switch_ids().filter(|&switch| !self.is_planned(switch)) {
            let message = format!("{} is not in the plan", collector.switch(switch));
            collector.add(
                FindingKind::ExtraSwitch,
                collector.key(whole(switch)),
                vec![whole(switch)],
                message,
            );
        }
    }

    fn is_planned(&self, switch: SwitchId) -> bool {
        self.alignment.planned[switch.index()].is_some()
    }

    /// Compares the cables between switches. Those of a missing or extra switch are reported with that
    /// switch.
    fn cables(&self, collector: &mut Collector) {
        let fabric = collector.fabric;
        let mut is_right = vec![false; fabric.slot_count()];
        let mut gaps = Vec::new();
        for [a, b] in
            cables(self.plan).filter_map(|[a, b]| Some([self.alignment.at(a)?, self.alignment.at(b)?]))
        {
            match fabric.cable(a).is_some_and(|cable| cable.peer == Peer::Switch(b)) {
                true => is_right[fabric.slot(a.min(b))] = true,
                false => gaps.push(Gap([vec![a], vec![b]])),
            }
        }
        let wrong = cables(fabric).filter(|cable| {
            !is_right[fabric.slot(cable[0])] && cable.iter().all(|at| self.is_planned(at.switch))
        });
        let surplus = wrong.map(|cable| Surplus(vec![collector.upwards(cable)])).collect();
        cabling::report(collector, explain(gaps, surplus), true);
    }

    /// For each host of the plan, the same host in the fabric: found by GUID, else by name. Generated GUIDs
    /// and names can agree by chance, so a method counts only if it finds most hosts where they were
    /// planned.
    fn identities(&self, fabric: &Fabric) -> (FxHashMap<EndpointId, EndpointId>, bool) {
        let trusted = |pairs: Vec<(EndpointId, EndpointId)>| {
            let stayed = pairs.iter().filter(|&&(planned, host)| {
                self.alignment.at(self.plan[planned].position) == Some(fabric[host].position)
            });
            if 2 * stayed.count() >= pairs.len() { pairs } else { Vec::new() }
        };
        let by_guid = trusted(
            (self.plan.hosts())
                .filter_map(|planned| match fabric.by_port_guid(self.plan[planned].port_guid)? {
                    Node::Endpoint(host) => Some((planned, host)),
                    Node::Switch(_) => None,
                })
                .collect(),
        );
        let [planned, actual] = [self.plan, fabric]
            .map(|side| side.hosts().into_group_map_by(|&host| (&side[host].name, side[host].port)));
        let unique =
            planned.iter().filter_map(|(name, planned)| match (&planned[..], &actual.get(name)?[..]) {
                (&[planned], &[host]) => Some((planned, host)),
                _ => None,
            });
        let taken: rustc_hash::FxHashSet<_> = by_guid.iter().map(|&(_, host)| host).collect();
        let by_name = trusted(unique.collect()).into_iter().filter(|(_, host)| !taken.contains(host));
        (by_name.chain(by_guid.iter().copied()).collect(), !by_guid.is_empty())
    }

    fn hosts(&self, collector: &mut Collector) {
        let fabric = collector.fabric;
        let (same, by_guid) = self.identities(fabric);
        let mut home = vec![None; fabric.endpoints().len()];
        same.iter().for_each(|(&planned, host)| {
            home[host.index()] = Some(self.alignment.at(self.plan[planned].position))
        });
        for planned in self.plan.hosts() {
            let Some(at) = self.alignment.at(self.plan[planned].position) else { continue };
            let (name, guid) = (|| self.labels.of(Node::Endpoint(planned)), self.plan[planned].port_guid);
            let stranger = host_at(fabric, at).filter(|host| home[host.index()].is_none());
            let Some(host) = same.get(&planned).copied().or(stranger) else {
                let message = format!(
                    "{} of the plan is not on {}: it is off, or unplugged",
                    name(),
                    collector.port(at)
                );
                collector.add(FindingKind::HostOff, guid, vec![at], message);
                continue;
            };
            home[host.index()] = Some(Some(at));
            if by_guid && fabric[host].port_guid != guid {
                let message =
                    format!("{} has replaced the adapter {} of GUID {guid}", collector.host(host), name());
                collector.add(
                    FindingKind::Replaced,
                    fabric[host].port_guid,
                    vec![fabric[host].position],
                    message,
                );
            }
        }
        fabric.hosts().for_each(|host| self.misplaced(collector, host, &home));
    }

    /// `home` is by host: `None` if the plan lacks it, and `Some(None)` if its switch is missing.
    fn misplaced(&self, collector: &mut Collector, host: EndpointId, home: &[Option<Option<Position>>]) {
        let fabric = collector.fabric;
        let (at, guid) = (fabric[host].position, fabric[host].port_guid);
        let (kind, remark) = match home[host.index()] {
            None if self.is_planned(at.switch) => (FindingKind::NewHost, "where the plan has no such host"),
            Some(None) => (FindingKind::MovedHost, "but belongs on a switch that is missing"),
            Some(Some(own)) if own != at => {
                let other = host_at(fabric, own).filter(|other| home[other.index()] == Some(Some(at)));
                if other.is_none_or(|other| host < other) {
                    report_moved(collector, host, own, other);
                }
                return;
            }
            _ => return,
        };
        let message = format!("{} is on {}, {remark}", collector.host(host), collector.port(at));
        collector.add(kind, guid, vec![at], message);
    }

    fn rates(&self, collector: &mut Collector) {
        let to_hosts = self.plan.hosts().map(|host| self.plan[host].position);
        for planned in cables(self.plan).map(|[near, _]| near).chain(to_hosts) {
            let Some(at) = self.alignment.at(planned) else { continue };
            let [wanted, rate] =
                [(self.plan, planned), (collector.fabric, at)].map(|(side, at)| side.cable(at)?.rate);
            if let Some((rate, wanted)) =
                rate.zip(wanted).filter(|&(rate, wanted)| rates::is_slower(rate, wanted))
            {
                rates::report(collector, at, rate, &format!("the plan has {wanted}"), wanted);
            }
        }
    }
}

/// `other` is the host that it has changed places with, if any.
pub(super) fn report_moved(
    collector: &mut Collector,
    host: EndpointId,
    home: Position,
    other: Option<EndpointId>,
) {
    let (at, guid) = (collector.fabric[host].position, collector.fabric[host].port_guid);
    let (kind, key, remark) = match other {
        Some(other) => (
            FindingKind::SwappedCables,
            collector.key(at.min(home)),
            format!("and {} on {}; exchange the two plugs", collector.host(other), collector.port(home)),
        ),
        None => {
            (FindingKind::MovedHost, guid.to_string(), format!("but belongs on {}", collector.port(home)))
        }
    };
    let message = format!("{} is on {}, {remark}", collector.host(host), collector.port(at));
    collector.add(kind, key, vec![at, home], message);
}
