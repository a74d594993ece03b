//! Dependencies when a switch may send a destination's packets out of any of several ports.

use rayon::prelude::*;

use super::senders::SenderKind;
use super::sl_classes::{SlChoice, SlClass, SlClasses};
use super::witness::{self, Witness};
use super::{Cdg, Channel, Context, CreditLoop};
use crate::fabric::{Lid, LinkId, Node, Port, SwitchId};
use crate::routing::{PortSets, Sl, Vl};

/// The links that each switch may use towards one LID.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Choices {
    /// Where each switch's links start, and where the last one's end.
    first: Vec<u32>,
    links: Vec<LinkId>,
}

impl Choices {
    pub fn fill<P: IntoIterator<Item = Port>>(
        &mut self,
        context: &Context,
        mut ports: impl FnMut(SwitchId) -> P,
    ) {
        self.first.clear();
        self.links.clear();
        self.first.push(0);
        for switch in context.fabric.switch_ids() {
            let links = ports(switch).into_iter().filter_map(|port| context.links.at(switch, port));
            self.links.extend(links);
            self.first.push(self.links.len() as u32);
        }
    }

    fn range(&self, switch: SwitchId) -> std::ops::Range<usize> {
        self.first[switch.index()] as usize..self.first[switch.index() + 1] as usize
    }

    /// Whether some sequence of choices comes back to a switch.
    pub fn has_forwarding_loop(&self, context: &Context) -> bool {
        let mut in_degree = vec![0u32; self.first.len() - 1];
        self.links.iter().for_each(|&link| in_degree[context.links[link].to.index()] += 1);
        let mut free: Vec<SwitchId> =
            context.fabric.switch_ids().filter(|s| in_degree[s.index()] == 0).collect();
        while let Some(switch) = free.pop() {
            for &link in &self.links[self.range(switch)] {
                let to = context.links[link].to;
                in_degree[to.index()] -= 1;
                free.extend((in_degree[to.index()] == 0).then_some(to));
            }
        }
        in_degree.iter().any(|&count| count > 0)
    }

    /// Adds what adapters' packets for `lid` of `target` can wait for.
    pub fn add_to(
        &self,
        graph: &Cdg,
        context: &Context,
        sl_classes: &SlClasses,
        flat: bool,
        target: Node,
        lid: Lid,
    ) {
        if flat {
            self.add_turns(graph, context);
        } else {
            sl_classes
                .classes
                .iter()
                .for_each(|class| self.add_sl_class(graph, context, sl_classes, class, target, lid));
        }
    }

    fn add_turns(&self, graph: &Cdg, context: &Context) {
        let mut ports = vec![[0u64; 4]; self.first.len() - 1];
        for link in self.links.iter().map(|&link| context.links[link]) {
            ports[link.from.index()][link.port.index() / 64] |= 1 << (link.port.0 % 64);
        }
        let mut reached = vec![false; ports.len()];
        let adapters = context.senders.groups.iter().filter(|sender| sender.kind != SenderKind::Switch);
        let mut pending: Vec<SwitchId> = adapters.map(|sender| sender.position.switch).collect();
        while let Some(switch) = pending.pop() {
            if std::mem::replace(&mut reached[switch.index()], true) {
                continue;
            }
            for &link in &self.links[self.range(switch)] {
                let to = context.links[link].to;
                graph.add_ports(link, &ports[to.index()]);
                pending.extend((!reached[to.index()]).then_some(to));
            }
        }
    }

    fn add_sl_class(
        &self,
        graph: &Cdg,
        context: &Context,
        sl_classes: &SlClasses,
        class: &SlClass,
        target: Node,
        lid: Lid,
    ) {
        // By choice: the VLs on which packets were seen to take it.
        let mut seen = vec![0u16; self.links.len()];
        let mut pending: Vec<(usize, u8)> = Vec::new();
        let onward = |row: u32, switch: SwitchId| {
            let vl = move |choice: usize| {
                class.vls[row as usize + usize::from(sl_classes.column[self.links[choice]])]
            };
            self.range(switch).map(move |choice| (choice, vl(choice))).filter(|&(_, vl)| vl != Vl::DROP.0)
        };
        for (group, sender, _) in context.senders.towards(context.fabric, target) {
            if sender.kind != SenderKind::Switch
                && sl_classes.sls_of(context, sender, target, lid) & class.sls != 0
            {
                pending.extend(onward(sl_classes.sender_row[group], sender.position.switch));
            }
        }
        while let Some((choice, vl)) = pending.pop() {
            if seen[choice] >> vl & 1 == 1 {
                continue;
            }
            seen[choice] |= 1 << vl;
            let link = self.links[choice];
            for (next, next_vl) in onward(sl_classes.row[link], context.links[link].to) {
                graph.add(link, vl, context.links[self.links[next]].port.0, next_vl);
                pending.push((next, next_vl));
            }
        }
    }
}

/// A credit loop among adapters when every switch may take any port of its set.
pub(super) fn adaptive_loop(context: &Context, sets: &PortSets, any_sl: bool) -> Option<CreditLoop> {
    loop_among(context, any_sl, |switch: SwitchId, lid: Lid| {
        let port = Port(context.column(lid)[switch.index()]);
        let others = sets.choices(switch, lid, port);
        others.iter().copied().chain(others.is_empty().then_some(port))
    })
}

/// The same for any ports that a switch is `allowed` towards a LID.
pub(super) fn loop_among<P: Iterator<Item = Port>>(
    context: &Context,
    any_sl: bool,
    allowed: impl Fn(SwitchId, Lid) -> P + Sync,
) -> Option<CreditLoop> {
    let fabric = context.fabric;
    let sl_classes = SlClasses::new(context, if any_sl { SlChoice::Any } else { SlChoice::Path });
    let (graph, flat) = (Cdg::new(&context.links, sl_classes.vls), sl_classes.is_flat(context));
    let lids_at = |switch| {
        let nodes = fabric.endpoints_of(switch).map(Node::Endpoint);
        nodes.flat_map(|node| fabric.lids(node).map(move |lid| (node, lid)))
    };
    (0..fabric.switch_count()).into_par_iter().for_each(|switch| {
        let (mut choices, mut last) = (Choices::default(), Choices::default());
        for (target, lid) in lids_at(SwitchId::new(switch)) {
            choices.fill(context, |at| allowed(at, lid));
            // With free choice, the hosts of one leaf are reached by the same paths.
            if choices != last || sl_classes.choice == SlChoice::Path {
                choices.add_to(&graph, context, &sl_classes, flat, target, lid);
            }
            std::mem::swap(&mut choices, &mut last);
        }
    });
    let cycle = graph.cycle(&context.links)?;
    let explain = |held: Channel, wanted: Channel| {
        let takes = |lid, channel: Channel| {
            allowed(context.links[channel.link].from, lid)
                .any(|port| port == context.links[channel.link].port)
        };
        let (target, _) =
            fabric.switch_ids().flat_map(lids_at).find(|&(_, lid)| takes(lid, held) && takes(lid, wanted))?;
        Some(Witness { source: "an adaptive flow".into(), destination: fabric.label(target), sl: Sl(0) })
    };
    Some(witness::name_with(context, &sl_classes, &cycle, false, explain))
}
