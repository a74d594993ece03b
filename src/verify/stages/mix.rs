//! What can happen to the packets for one LID while each switch holds either of two entries.

use super::ordered::Dependency;
use crate::fabric::{Lid, LinkId, Node, Port, SwitchId};
use crate::routing::Vl;
use crate::verify::Context;
use crate::verify::senders::SenderKind;
use crate::verify::sl_classes::SlClasses;

pub(super) struct Mix<'a> {
    pub context: &'a Context<'a>,
    pub target: Node,
    pub lid: Lid,
    pub columns: [&'a [u8]; 2],
}

impl Mix<'_> {
    /// The links by which a switch may send, each with the number of its column.
    fn exits(&self, switch: SwitchId) -> impl Iterator<Item = (usize, LinkId)> {
        let [first, second] = self.columns.map(|column| column[switch.index()]);
        let ports = [Some(first), Some(second).filter(|&second| second != first)].into_iter().enumerate();
        ports.filter_map(move |(side, port)| Some((side, self.context.links.at(switch, Port(port?))?)))
    }

    /// By switch: whether its packets arrive in every mix. `None` if some mix has a forwarding loop.
    pub fn sure_arrivals(&self) -> Option<Vec<bool>> {
        let (links, target) = (&self.context.links, self.context.fabric.position(self.target));
        let mut in_degree = vec![0u32; links.switch_count()];
        links
            .switches()
            .flat_map(|switch| self.exits(switch))
            .for_each(|(_, link)| in_degree[links[link].to.index()] += 1);
        let mut order: Vec<SwitchId> =
            links.switches().filter(|switch| in_degree[switch.index()] == 0).collect();
        for done in 0..links.switch_count() {
            for (_, link) in self.exits(*order.get(done)?) {
                let next = links[link].to;
                in_degree[next.index()] -= 1;
                order.extend((in_degree[next.index()] == 0).then_some(next));
            }
        }
        let mut arrives = vec![false; order.len()];
        for switch in order.into_iter().rev() {
            arrives[switch.index()] =
                self.columns.iter().map(|column| Port(column[switch.index()])).all(|port| {
                    let onward = links.at(switch, port).is_some_and(|link| arrives[links[link].to.index()]);
                    onward || (switch, port) == (target.switch, target.port)
                });
        }
        Some(arrives)
    }

    /// All that packets can wait for. Those to and from switches count only `with_switches`.
    pub fn dependencies(&self, sl_classes: &SlClasses, with_switches: bool) -> Vec<Dependency> {
        let (context, mut found) = (self.context, Vec::new());
        if !with_switches && matches!(self.target, Node::Switch(_)) {
            return found;
        }
        for class in &sl_classes.classes {
            // By switch and column: the VLs on which packets were seen to leave.
            let mut seen = vec![[0u16; 2]; context.links.switch_count()];
            let onward = |row: u32, switch: SwitchId| {
                let vl = move |link: LinkId| class.vls[row as usize + usize::from(sl_classes.column[link])];
                self.exits(switch)
                    .map(move |(side, link)| (side, link, vl(link)))
                    .filter(|exit| exit.2 != Vl::DROP.0)
            };
            let mut pending = Vec::new();
            for (group, sender, _) in context.senders.towards(context.fabric, self.target) {
                if (with_switches || sender.kind != SenderKind::Switch)
                    && sl_classes.sls_of(context, sender, self.target, self.lid) & class.sls != 0
                {
                    pending.extend(onward(sl_classes.sender_row[group], sender.position.switch));
                }
            }
            while let Some((side, link, vl)) = pending.pop() {
                let seen = &mut seen[context.links[link].from.index()][side];
                if std::mem::replace(seen, *seen | 1 << vl) >> vl & 1 == 0 {
                    for next in onward(sl_classes.row[link], context.links[link].to) {
                        found.push(Dependency { from: (link, vl), to: (next.1, next.2) });
                        pending.push(next);
                    }
                }
            }
        }
        found
    }
}
