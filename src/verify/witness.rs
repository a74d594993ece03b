//! Names a credit loop, and for each step finds traffic that causes it.

use super::senders::{Sender, SenderKind};
use super::sl_classes::SlClasses;
use super::{Channel, Context, CreditLoop, LoopChannel};
use crate::fabric::{Lid, Node, Port, Position, SwitchId};
use crate::routing::{Sl, Vl};

pub(super) struct Witness {
    pub source: String,
    pub destination: String,
    pub sl: Sl,
}

pub(super) fn name(
    context: &Context,
    sl_classes: &SlClasses,
    cycle: &[Channel],
    with_switches: bool,
) -> CreditLoop {
    name_with(context, sl_classes, cycle, with_switches, |_, _| None)
}

/// `other` explains the steps that the forwarding tables alone do not.
pub(super) fn name_with(
    context: &Context,
    sl_classes: &SlClasses,
    cycle: &[Channel],
    with_switches: bool,
    other: impl Fn(Channel, Channel) -> Option<Witness>,
) -> CreditLoop {
    let fabric = context.fabric;
    let mut groups_at = vec![Vec::new(); fabric.switch_count()];
    for sender in
        context.senders.groups.iter().filter(|sender| with_switches || sender.kind != SenderKind::Switch)
    {
        groups_at[sender.position.switch.index()].push(sender);
    }
    let mut targets = context.destinations();
    targets.retain(|target| with_switches || matches!(target, Node::Endpoint(_)));
    targets.sort_by_key(|&target| !context.is_host(target));
    let search = Search { context, sl_classes, groups_at, targets };
    let hop = |(&held, &wanted): (&Channel, &Channel)| {
        let position = context.links[held.link].near();
        let unknown = || Witness { source: "any host".into(), destination: "any host".into(), sl: Sl(0) };
        let found = search.find(held, wanted).or_else(|| other(held, wanted));
        let Witness { source, destination, sl } = found.unwrap_or_else(unknown);
        let (switch, guid) = (fabric.label(Node::Switch(position.switch)), fabric[position.switch].guid);
        LoopChannel { position, switch, guid, port: position.port, vl: held.vl, source, destination, sl }
    };
    cycle.iter().zip(cycle.iter().cycle().skip(1)).map(hop).collect()
}

struct Search<'a> {
    context: &'a Context<'a>,
    sl_classes: &'a SlClasses,
    groups_at: Vec<Vec<&'a Sender>>,
    targets: Vec<Node>,
}

impl Search<'_> {
    fn find(&self, held: Channel, wanted: Channel) -> Option<Witness> {
        let Context { fabric, links, .. } = self.context;
        let uses = |lid: Lid, channel: Channel| {
            self.context.column(lid)[links[channel.link].from.index()] == links[channel.link].port.0
        };
        let lids = self.targets.iter().flat_map(|&target| fabric.lids(target).map(move |lid| (target, lid)));
        lids.filter(|&(_, lid)| uses(lid, held) && uses(lid, wanted)).find_map(|(target, lid)| {
            let (source, sl) = self.source(target, lid, held, wanted)?;
            Some(Witness { source: fabric.label(source), destination: fabric.label(target), sl })
        })
    }

    /// The nearest sender upstream of `held` whose packets take both channels.
    fn source(&self, target: Node, lid: Lid, held: Channel, wanted: Channel) -> Option<(Node, Sl)> {
        let (links, column) = (&self.context.links, self.context.column(lid));
        let start = links[held.link].from;
        let (mut upstream, mut next) = (vec![start], 0);
        while let Some(&switch) = upstream.get(next) {
            next += 1;
            for sender in self.groups_at[switch.index()].iter().filter(|sender| sender.node != target) {
                let offered = self.sl_classes.sls_of(self.context, sender, target, lid);
                let mut sls = Sl::all().filter(|sl| offered >> sl.0 & 1 == 1);
                if let Some(sl) = sls.find(|&sl| self.takes(sender.position, lid, sl, held, wanted)) {
                    return Some((sender.node, sl));
                }
            }
            let feeds = |from: SwitchId, port: Port| from != start && column[from.index()] == port.0;
            upstream.extend(links.leaving(switch).iter().filter(|l| feeds(l.to, l.far_port)).map(|l| l.to));
        }
        None
    }

    fn takes(&self, mut input: Position, lid: Lid, sl: Sl, held: Channel, wanted: Channel) -> bool {
        let Context { routing, links, .. } = self.context;
        let mut last = None;
        // Twice the switches, because a packet in a forwarding loop may need a second round.
        for _ in 0..=2 * links.switch_count() {
            let port = Port(self.context.column(lid)[input.switch.index()]);
            let Some(link) = links.at(input.switch, port) else { break };
            let channel = Channel { link, vl: routing.sl2vl.row(input.switch, input.port, port).vl(sl) };
            if channel.vl == Vl::DROP {
                break;
            }
            if (last.replace(channel), channel) == (Some(held), wanted) {
                return true;
            }
            input = links[link].far();
        }
        false
    }
}
