//! How well a routing keeps destinations apart in the queues, against head-of-line blocking.
//! A queue is one VL of a link.

use rayon::prelude::*;
use serde::Serialize;

use super::senders::SenderKind;
use super::{Context, rounded};
use crate::fabric::{EndpointId, Fabric, Lid, LinkId, Node, PerLink, Port, Position};
use crate::routing::{PortSets, Routing, Sl, Vl};

/// It counts the traffic between hosts, on links between switches.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Separation {
    /// Of the queues in use. The fewer, the fewer victims a congested destination has.
    pub destinations_per_queue: Spread,
    /// The fewer, the less of the fabric a congested destination can fill.
    pub queues_per_destination: Spread,
    pub links_per_destination: Spread,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Spread {
    pub mean: f64,
    pub max: u32,
}

impl Spread {
    fn of(counts: impl Iterator<Item = u32>) -> Spread {
        let (items, sum, max) =
            counts.fold((0u64, 0u64, 0), |(n, sum, max), c| (n + 1, sum + u64::from(c), max.max(c)));
        Spread { mean: rounded(sum as f64 / items.max(1) as f64), max }
    }
}

/// Counts every LID of a host, and with `port_sets` every path that they allow.
pub(crate) fn separation(fabric: &Fabric, routing: &Routing, port_sets: Option<&PortSets>) -> Separation {
    let context = Context::new(fabric, routing);
    let vls = usize::from(routing.sl2vl.vls());
    let hosts: Vec<EndpointId> = fabric.switch_ids().flat_map(|s| fabric.hosts_of(s)).collect();
    let count = |hosts: &[EndpointId]| {
        let mut footprint = Footprint::new(&context, port_sets);
        let mut sharing = vec![0u32; context.links.len() * vls];
        let sizes = hosts.iter().map(|&host| {
            let (mut links, mut queues) = (0, 0);
            footprint.trace(host, |link, mut used| {
                links += 1;
                queues += used.count_ones();
                while used != 0 {
                    sharing[link.index() * vls + used.trailing_zeros() as usize] += 1;
                    used &= used - 1;
                }
            });
            (links, queues)
        });
        (sizes.collect::<Vec<(u32, u32)>>(), sharing)
    };
    let parts = hosts.par_chunks(hosts.len().div_ceil(rayon::current_num_threads()).max(1)).map(count);
    let whole = parts.reduce_with(|mut a, b| {
        a.0.extend(b.0);
        a.1.iter_mut().zip(b.1).for_each(|(count, more)| *count += more);
        a
    });
    let (sizes, sharing) = whole.unwrap_or_default();
    Separation {
        destinations_per_queue: Spread::of(sharing.into_iter().filter(|&count| count > 0)),
        queues_per_destination: Spread::of(sizes.iter().map(|size| size.1)),
        links_per_destination: Spread::of(sizes.iter().map(|size| size.0)),
    }
}

/// The queues that one host's traffic touches.
struct Footprint<'a> {
    context: &'a Context<'a>,
    port_sets: Option<&'a PortSets>,
    /// The VLs of each link that this host's traffic touches, one bit each.
    vls: PerLink<u16>,
    /// The SLs that have crossed each link towards the LID in hand.
    sls: PerLink<u16>,
    touched: Vec<LinkId>,
    pending: Vec<Position>,
}

impl<'a> Footprint<'a> {
    fn new(context: &'a Context, port_sets: Option<&'a PortSets>) -> Footprint<'a> {
        Footprint {
            context,
            port_sets,
            vls: context.links.per_link(0),
            sls: context.links.per_link(0),
            touched: Vec::new(),
            pending: Vec::new(),
        }
    }

    fn trace(&mut self, host: EndpointId, mut visit: impl FnMut(LinkId, u16)) {
        let Context { fabric, routing, senders, .. } = self.context;
        for lid in fabric.lids(Node::Endpoint(host)) {
            for (_, sender, _) in
                senders.towards(fabric, Node::Endpoint(host)).filter(|group| group.1.kind == SenderKind::Host)
            {
                let sl = routing.sl(fabric, sender.node, lid);
                self.pending.push(sender.position);
                while let Some(input) = self.pending.pop() {
                    self.forward(input, sl, lid);
                }
            }
            self.touched.iter().for_each(|&link| self.sls[link] = 0);
        }
        self.touched.drain(..).for_each(|link| visit(link, std::mem::take(&mut self.vls[link])));
    }

    fn forward(&mut self, input: Position, sl: Sl, lid: Lid) {
        let Context { routing, links, .. } = self.context;
        let table = [Port(self.context.column(lid)[input.switch.index()])];
        let choices = self.port_sets.map_or(&[][..], |sets| sets.choices(input.switch, lid, table[0]));
        for &port in if choices.is_empty() { &table } else { choices } {
            let Some(link) = links.at(input.switch, port) else { continue };
            let vl = routing.sl2vl.row(input.switch, input.port, port).vl(sl);
            if vl == Vl::DROP {
                continue;
            }
            self.touched.extend((self.vls[link] == 0).then_some(link));
            self.vls[link] |= 1 << vl.0;
            if self.sls[link] >> sl.0 & 1 == 0 {
                self.sls[link] |= 1 << sl.0;
                self.pending.push(links[link].far());
            }
        }
    }
}
