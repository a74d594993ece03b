//! Dependencies when a switch may send a destination's packets out of any of several ports.

use rayon::prelude::*;

use super::planes::{Plane, Planes, SlChoice};
use super::senders::Kind;
use super::witness::{self, Witness};
use super::{Channel, CreditLoop, Dependencies, Subject};
use crate::fabric::{Lid, Node, Port, SwitchId};
use crate::routing::{PortSets, Sl, Vl};

/// The links that each switch may use towards one LID.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Choices {
    first: Vec<u32>,
    links: Vec<u32>,
}

impl Choices {
    pub fn fill<P: IntoIterator<Item = Port>>(
        &mut self,
        subject: &Subject,
        mut ports: impl FnMut(SwitchId) -> P,
    ) {
        self.first.clear();
        self.links.clear();
        self.first.push(0);
        for switch in subject.fabric.switch_ids() {
            let links = ports(switch).into_iter().filter_map(|port| subject.links.at(switch, port));
            self.links.extend(links.map(|link| link as u32));
            self.first.push(self.links.len() as u32);
        }
    }

    fn range(&self, switch: SwitchId) -> std::ops::Range<usize> {
        self.first[switch.index()] as usize..self.first[switch.index() + 1] as usize
    }

    /// Whether some sequence of choices comes back to a switch.
    pub fn has_forwarding_loop(&self, subject: &Subject) -> bool {
        let mut feeders = vec![0u32; self.first.len() - 1];
        self.links.iter().for_each(|&link| feeders[subject.links[link as usize].to.index()] += 1);
        let mut free: Vec<SwitchId> =
            subject.fabric.switch_ids().filter(|s| feeders[s.index()] == 0).collect();
        while let Some(switch) = free.pop() {
            for &link in &self.links[self.range(switch)] {
                let to = subject.links[link as usize].to;
                feeders[to.index()] -= 1;
                free.extend((feeders[to.index()] == 0).then_some(to));
            }
        }
        feeders.iter().any(|&count| count > 0)
    }

    /// Adds what adapters' packets for `lid` of `target` can wait for.
    pub fn add_to(
        &self,
        graph: &Dependencies,
        subject: &Subject,
        planes: &Planes,
        flat: bool,
        target: Node,
        lid: Lid,
    ) {
        if flat {
            self.add_turns(graph, subject);
        } else {
            planes.planes.iter().for_each(|plane| self.add_plane(graph, subject, planes, plane, target, lid));
        }
    }

    fn add_turns(&self, graph: &Dependencies, subject: &Subject) {
        let mut ports = vec![[0u64; 4]; self.first.len() - 1];
        for link in self.links.iter().map(|&link| subject.links[link as usize]) {
            ports[link.from.index()][link.port.index() / 64] |= 1 << (link.port.0 % 64);
        }
        let mut reached = vec![false; ports.len()];
        let adapters = subject.senders.groups.iter().filter(|sender| sender.kind != Kind::Switch);
        let mut pending: Vec<SwitchId> = adapters.map(|sender| sender.position.switch).collect();
        while let Some(switch) = pending.pop() {
            if std::mem::replace(&mut reached[switch.index()], true) {
                continue;
            }
            for &link in &self.links[self.range(switch)] {
                let to = subject.links[link as usize].to;
                graph.add_ports(link, &ports[to.index()]);
                pending.extend((!reached[to.index()]).then_some(to));
            }
        }
    }

    fn add_plane(
        &self,
        graph: &Dependencies,
        subject: &Subject,
        planes: &Planes,
        plane: &Plane,
        target: Node,
        lid: Lid,
    ) {
        // By choice: the VLs on which packets were seen to take it.
        let mut seen = vec![0u16; self.links.len()];
        let mut pending: Vec<(usize, u8)> = Vec::new();
        let onward = |row: u32, switch: SwitchId| {
            let vl = move |choice: usize| {
                plane.vls[row as usize + usize::from(planes.column[self.links[choice] as usize])]
            };
            self.range(switch).map(move |choice| (choice, vl(choice))).filter(|&(_, vl)| vl != Vl::DROP.0)
        };
        for (group, sender, _) in subject.senders.towards(subject.fabric, target) {
            if sender.kind != Kind::Switch && planes.sls_of(subject, sender, target, lid) & plane.sls != 0 {
                pending.extend(onward(planes.sender_row[group], sender.position.switch));
            }
        }
        while let Some((choice, vl)) = pending.pop() {
            if seen[choice] >> vl & 1 == 1 {
                continue;
            }
            seen[choice] |= 1 << vl;
            let link = self.links[choice];
            for (next, next_vl) in onward(planes.row[link as usize], subject.links[link as usize].to) {
                graph.add(link, vl, subject.links[self.links[next] as usize].port.0, next_vl);
                pending.push((next, next_vl));
            }
        }
    }
}

/// A credit loop among adapters when every switch may take any port of its set.
pub(super) fn adaptive_loop(subject: &Subject, sets: &PortSets, any_sl: bool) -> Option<CreditLoop> {
    let fabric = subject.fabric;
    let planes = Planes::new(subject, if any_sl { SlChoice::Any } else { SlChoice::Path });
    let (graph, flat) = (Dependencies::new(&subject.links, planes.vls), planes.is_flat(subject));
    let allowed = |switch: SwitchId, lid: Lid| {
        let port = Port(subject.column(lid)[switch.index()]);
        let others = sets.choices(switch, lid, port);
        others.iter().copied().chain(others.is_empty().then_some(port))
    };
    let lids_at = |switch| {
        let nodes = fabric.endpoints_of(switch).map(Node::Endpoint);
        nodes.flat_map(|node| fabric.lids(node).map(move |lid| (node, lid)))
    };
    (0..fabric.switch_count()).into_par_iter().for_each(|switch| {
        let (mut choices, mut last) = (Choices::default(), Choices::default());
        for (target, lid) in lids_at(SwitchId::new(switch)) {
            choices.fill(subject, |at| allowed(at, lid));
            // With free choice, the hosts of one leaf are reached by the same paths.
            if choices != last || planes.choice == SlChoice::Path {
                choices.add_to(&graph, subject, &planes, flat, target, lid);
            }
            std::mem::swap(&mut choices, &mut last);
        }
    });
    let cycle = graph.cycle(&subject.links)?;
    let explain = |held: Channel, wanted: Channel| {
        let takes = |lid, channel: Channel| {
            allowed(subject.links[channel.link].from, lid)
                .any(|port| port == subject.links[channel.link].port)
        };
        let (target, _) =
            fabric.switch_ids().flat_map(lids_at).find(|&(_, lid)| takes(lid, held) && takes(lid, wanted))?;
        Some(Witness { source: "an adaptive flow".into(), destination: fabric.label(target), sl: Sl(0) })
    };
    Some(witness::name_with(subject, &planes, &cycle, false, explain))
}
