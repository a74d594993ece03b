//! Which packets do not arrive, and where they end.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::route_tree::RouteTree;
use super::senders::{Sender, SenderKind};
use super::{Cause, Context, Loss};
use crate::fabric::{Lid, Node, Peer, PerSwitch, Port, Position, SwitchId};
use crate::routing::{Sl, Vl};

/// Why packets end, and at which entry.
type DropPoint = (Cause, Position);

#[derive(Default)]
pub(super) struct Lost {
    pub pairs: u64,
    pub management_pairs: u64,
    drop_points: BTreeMap<DropPoint, (Vec<Lid>, u64)>,
}

impl Lost {
    fn record(&mut self, drop_point: DropPoint, lid: Lid, pairs: u64) {
        let (lids, total) = self.drop_points.entry(drop_point).or_default();
        if lids.last() != Some(&lid) {
            lids.push(lid);
        }
        *total += pairs;
    }

    pub fn merge(&mut self, other: Lost) {
        self.pairs += other.pairs;
        self.management_pairs += other.management_pairs;
        for (drop_point, (lids, pairs)) in other.drop_points {
            let own = self.drop_points.entry(drop_point).or_default();
            own.0.extend(lids);
            own.1 += pairs;
        }
    }

    pub fn into_losses(self) -> Vec<Loss> {
        let losses =
            self.drop_points.into_iter().map(|((cause, Position { switch, port }), (lids, pairs))| Loss {
                cause,
                switch,
                port,
                lids: lids.into_iter().sorted_unstable().dedup().collect(),
                pairs,
            });
        losses.sorted_by_key(|loss| Reverse(loss.pairs)).collect()
    }
}

/// Follows each group of senders to a destination that not all may reach.
pub(super) struct LossTracer {
    /// By sender group: whether it missed some LID of the present destination.
    failed: Vec<bool>,
    any_failed: bool,
    /// Where the tables lose the packets that leave each switch.
    drop_point: PerSwitch<Option<DropPoint>>,
    /// For each SL, the first later switch that maps them to VL 15. It is empty if no switch does.
    drops: PerSwitch<[Option<SwitchId>; Sl::COUNT]>,
}

impl LossTracer {
    pub fn new(context: &Context) -> LossTracer {
        let may_drop = super::sl_classes::may_drop(context);
        let switches = context.fabric.switch_count();
        LossTracer {
            failed: vec![false; context.senders.groups.len()],
            any_failed: false,
            drop_point: context.links.per_switch(None),
            drops: PerSwitch::filled(if may_drop { switches } else { 0 }, [None; Sl::COUNT]),
        }
    }

    pub fn without_lid(&mut self, context: &Context, target: Node, lost: &mut Lost) {
        let drop_point = (Cause::NoLid, context.fabric.position(target));
        for (group, sender, count) in context.senders.towards(context.fabric, target) {
            self.fail(group, drop_point, Lid::NONE, adapter_pairs(sender, target, count), lost);
        }
    }

    /// Records the losses on the way to `lid`, and leaves in `flow`, by switch, the hosts that arrive.
    pub fn examine(
        &mut self,
        context: &Context,
        tree: &RouteTree,
        target: Node,
        lid: Lid,
        flow: &mut [u32],
        lost: &mut Lost,
    ) {
        let column = context.column(lid);
        self.find_drop_points(context, tree, column);
        if !self.drops.is_empty() {
            self.find_drops(context, tree, column);
        }
        flow.fill(0);
        for (group, sender, count) in context.senders.towards(context.fabric, target) {
            let switch = sender.position.switch.index();
            match self.drop_point[sender.position.switch].or_else(|| self.dropped(context, sender, lid)) {
                Some(drop_point) => {
                    self.fail(group, drop_point, lid, adapter_pairs(sender, target, count), lost)
                }
                None if sender.kind == SenderKind::Host => flow[switch] += count,
                None => {}
            }
        }
    }

    /// Counts each pair once, however many LIDs of the destination it missed.
    pub fn close(&mut self, context: &Context, target: Node, lost: &mut Lost) {
        if !std::mem::take(&mut self.any_failed) {
            return;
        }
        for (group, sender, count) in context.senders.towards(context.fabric, target) {
            if std::mem::take(&mut self.failed[group]) {
                let pairs = adapter_pairs(sender, target, count);
                lost.pairs += pairs;
                lost.management_pairs += u64::from(count) - pairs;
            }
        }
    }

    fn fail(&mut self, group: usize, drop_point: DropPoint, lid: Lid, pairs: u64, lost: &mut Lost) {
        self.failed[group] = true;
        self.any_failed = true;
        lost.record(drop_point, lid, pairs);
    }

    fn find_drop_points(&mut self, context: &Context, tree: &RouteTree, column: &[u8]) {
        let entry = |switch: SwitchId| Position { switch, port: Port(column[switch.index()]) };
        self.drop_point.fill(None);
        for &end in tree.ends.iter().filter(|&&end| tree.hops(end.index()).is_none()) {
            self.drop_point[end] = Some((cause_at(context, entry(end)), entry(end)));
        }
        for steps in &tree.loops {
            // Any switch of the loop may be the one at fault; the lowest makes the report stable.
            let drop_point = steps.iter().map(|step| (Cause::ForwardingLoop, entry(step.from))).min();
            steps.iter().for_each(|step| self.drop_point[step.from] = drop_point);
        }
        for step in &tree.steps {
            self.drop_point[step.from] = self.drop_point[step.to];
        }
    }

    fn find_drops(&mut self, context: &Context, tree: &RouteTree, column: &[u8]) {
        self.drops.fill([None; Sl::COUNT]);
        for step in tree.steps.iter().filter(|step| tree.hops(step.from.index()).is_some()) {
            let input = context.links[step.link].far();
            let mut drops = self.drops[step.to];
            for sl in Sl::all().filter(|&sl| discards(context, input, Port(column[step.to.index()]), sl)) {
                drops[usize::from(sl.0)] = Some(input.switch);
            }
            self.drops[step.from] = drops;
        }
    }

    fn dropped(&self, context: &Context, sender: &Sender, lid: Lid) -> Option<DropPoint> {
        let drops = self.drops.get(sender.position.switch.index())?;
        let sl = context.routing.sl(context.fabric, sender.node, lid);
        let exit = |switch: SwitchId| Position { switch, port: Port(context.column(lid)[switch.index()]) };
        let first = exit(sender.position.switch);
        let at = if sender.own_row.vl(sl) == Vl::DROP {
            sender.position
        } else if discards(context, sender.position, first.port, sl) {
            first
        } else {
            exit(drops[usize::from(sl.0)]?)
        };
        Some((Cause::Vl15, at))
    }
}

/// Packets for the switch itself cross no link, so SL2VL does not apply to them.
pub(super) fn discards(context: &Context, input: Position, output: Port, sl: Sl) -> bool {
    output != Port::MANAGEMENT
        && context.routing.sl2vl.row(input.switch, input.port, output).vl(sl) == Vl::DROP
}

fn adapter_pairs(sender: &Sender, target: Node, count: u32) -> u64 {
    if sender.kind == SenderKind::Host && matches!(target, Node::Endpoint(_)) { u64::from(count) } else { 0 }
}

fn cause_at(context: &Context, entry: Position) -> Cause {
    match (entry.port, context.fabric.cable(entry).map(|cable| cable.peer)) {
        (Port::NO_ROUTE, _) => Cause::NoRoute,
        (Port::MANAGEMENT, _) | (_, Some(Peer::Endpoint(_))) => Cause::WrongEndpoint,
        // A loopback cable brings the packet back to the same entry.
        (_, Some(Peer::Switch(_))) => Cause::ForwardingLoop,
        (_, None) => Cause::DeadPort,
    }
}
