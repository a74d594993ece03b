//! Which packets do not arrive, and where they end.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::route_tree::RouteTree;
use super::senders::{Kind, Sender};
use super::{Cause, Loss, Subject};
use crate::fabric::{Lid, Node, Peer, Port, Position, SwitchId};
use crate::routing::{Sl, Vl};

type Grave = (Cause, Position);

#[derive(Default)]
pub(super) struct Lost {
    pub pairs: u64,
    pub management_pairs: u64,
    graves: BTreeMap<Grave, (Vec<Lid>, u64)>,
}

impl Lost {
    fn record(&mut self, grave: Grave, lid: Lid, pairs: u64) {
        let (lids, total) = self.graves.entry(grave).or_default();
        if lids.last() != Some(&lid) {
            lids.push(lid);
        }
        *total += pairs;
    }

    pub fn merge(&mut self, other: Lost) {
        self.pairs += other.pairs;
        self.management_pairs += other.management_pairs;
        for (grave, (lids, pairs)) in other.graves {
            let own = self.graves.entry(grave).or_default();
            own.0.extend(lids);
            own.1 += pairs;
        }
    }

    pub fn into_losses(self) -> Vec<Loss> {
        let losses = self.graves.into_iter().map(|((cause, Position { switch, port }), (lids, pairs))| {
            Loss { cause, switch, port, lids: lids.into_iter().sorted_unstable().dedup().collect(), pairs }
        });
        losses.sorted_by_key(|loss| Reverse(loss.pairs)).collect()
    }
}

/// Follows each group of senders to a destination that not all may reach.
pub(super) struct Inquest {
    /// By sender group: whether it missed some LID of the present destination.
    failed: Vec<bool>,
    any_failed: bool,
    /// By switch: where the tables lose what leaves it.
    grave: Vec<Option<Grave>>,
    /// By switch: for each SL, the first switch after it that maps the packet to VL 15.
    drops: Vec<[Option<SwitchId>; Sl::COUNT]>,
}

impl Inquest {
    pub fn new(subject: &Subject) -> Inquest {
        let may_drop = super::planes::may_drop(subject);
        let switches = subject.fabric.switch_count();
        Inquest {
            failed: vec![false; subject.senders.groups.len()],
            any_failed: false,
            grave: vec![None; switches],
            drops: vec![[None; Sl::COUNT]; if may_drop { switches } else { 0 }],
        }
    }

    pub fn without_lid(&mut self, subject: &Subject, target: Node, lost: &mut Lost) {
        let grave = (Cause::NoLid, subject.fabric.position(target));
        for (group, sender, count) in subject.senders.towards(subject.fabric, target) {
            self.fail(group, grave, Lid::NONE, adapter_pairs(sender, target, count), lost);
        }
    }

    /// Records the losses on the way to `lid`, and leaves in `flow`, by switch, the hosts that arrive.
    pub fn examine(
        &mut self,
        subject: &Subject,
        tree: &RouteTree,
        target: Node,
        lid: Lid,
        flow: &mut [u32],
        lost: &mut Lost,
    ) {
        let column = subject.column(lid);
        self.find_graves(subject, tree, column);
        if !self.drops.is_empty() {
            self.find_drops(subject, tree, column);
        }
        flow.fill(0);
        for (group, sender, count) in subject.senders.towards(subject.fabric, target) {
            let switch = sender.position.switch.index();
            match self.grave[switch].or_else(|| self.dropped(subject, sender, lid)) {
                Some(grave) => self.fail(group, grave, lid, adapter_pairs(sender, target, count), lost),
                None if sender.kind == Kind::Host => flow[switch] += count,
                None => {}
            }
        }
    }

    /// Counts each pair once, however many LIDs of the destination it missed.
    pub fn close(&mut self, subject: &Subject, target: Node, lost: &mut Lost) {
        if !std::mem::take(&mut self.any_failed) {
            return;
        }
        for (group, sender, count) in subject.senders.towards(subject.fabric, target) {
            if std::mem::take(&mut self.failed[group]) {
                let pairs = adapter_pairs(sender, target, count);
                lost.pairs += pairs;
                lost.management_pairs += u64::from(count) - pairs;
            }
        }
    }

    fn fail(&mut self, group: usize, grave: Grave, lid: Lid, pairs: u64, lost: &mut Lost) {
        self.failed[group] = true;
        self.any_failed = true;
        lost.record(grave, lid, pairs);
    }

    fn find_graves(&mut self, subject: &Subject, tree: &RouteTree, column: &[u8]) {
        let entry = |switch: u32| Position { switch: SwitchId(switch), port: Port(column[switch as usize]) };
        self.grave.fill(None);
        for &end in tree.ends.iter().filter(|&&end| tree.hops(end as usize).is_none()) {
            self.grave[end as usize] = Some((cause_at(subject, entry(end)), entry(end)));
        }
        for steps in &tree.loops {
            // Any switch of the loop may be the one at fault; the lowest makes the report stable.
            let grave = steps.iter().map(|step| (Cause::ForwardingLoop, entry(step.from))).min();
            steps.iter().for_each(|step| self.grave[step.from as usize] = grave);
        }
        for step in &tree.steps {
            self.grave[step.from as usize] = self.grave[step.to as usize];
        }
    }

    fn find_drops(&mut self, subject: &Subject, tree: &RouteTree, column: &[u8]) {
        self.drops.fill([None; Sl::COUNT]);
        for step in tree.steps.iter().filter(|step| tree.hops(step.from as usize).is_some()) {
            let input = subject.links[step.link as usize].far();
            let mut drops = self.drops[step.to as usize];
            for sl in Sl::all().filter(|&sl| discards(subject, input, Port(column[step.to as usize]), sl)) {
                drops[usize::from(sl.0)] = Some(input.switch);
            }
            self.drops[step.from as usize] = drops;
        }
    }

    fn dropped(&self, subject: &Subject, sender: &Sender, lid: Lid) -> Option<Grave> {
        let drops = self.drops.get(sender.position.switch.index())?;
        let sl = subject.routing.sl(subject.fabric, sender.node, lid);
        let exit = |switch: SwitchId| Position { switch, port: Port(subject.column(lid)[switch.index()]) };
        let first = exit(sender.position.switch);
        let at = if sender.own_row.vl(sl) == Vl::DROP {
            sender.position
        } else if discards(subject, sender.position, first.port, sl) {
            first
        } else {
            exit(drops[usize::from(sl.0)]?)
        };
        Some((Cause::Vl15, at))
    }
}

/// Packets for the switch itself cross no link, so SL2VL does not apply to them.
pub(super) fn discards(subject: &Subject, input: Position, output: Port, sl: Sl) -> bool {
    output != Port::MANAGEMENT
        && subject.routing.sl2vl.row(input.switch, input.port, output).vl(sl) == Vl::DROP
}

fn adapter_pairs(sender: &Sender, target: Node, count: u32) -> u64 {
    if sender.kind == Kind::Host && matches!(target, Node::Endpoint(_)) { u64::from(count) } else { 0 }
}

fn cause_at(subject: &Subject, entry: Position) -> Cause {
    match (entry.port, subject.fabric.cable(entry).map(|cable| cable.peer)) {
        (Port::NO_ROUTE, _) => Cause::NoRoute,
        (Port::MANAGEMENT, _) | (_, Some(Peer::Endpoint(_))) => Cause::WrongEndpoint,
        // A loopback cable brings the packet back to the same entry.
        (_, Some(Peer::Switch(_))) => Cause::ForwardingLoop,
        (_, None) => Cause::DeadPort,
    }
}
