//! Finds a deadlock from the state of the buffers, not from a time-out, so there is no false
//! alarm, and one is found even while other traffic still moves.
//!
//! A channel is stuck if it lacks credits for its next packet, and all that fills its buffer waits
//! for stuck channels. The largest set of which that holds can never move again.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::sim::Picos;
use crate::sim::lanes::Service;
use crate::sim::network::Net;
use crate::sim::packet::blocks;
use crate::sim::results::FullBuffer;
use crate::sim::slots::Buffer;
use crate::sim::table::{ChannelId, FlowId, PacketId};

/// The channels whose next packet has waited for credits for `patience`.
pub(in crate::sim) fn blocked(net: &Net, patience: Picos) -> impl Iterator<Item = ChannelId> {
    // Packets on the last lane time out, or wait for packets that do.
    let lossy = net.model.lanes.mask(Service::Last);
    let found = net.channels.iter().filter(move |&(id, channel)| {
        channel.first != PacketId::NONE && channel.credits < net.model.scale.packet_blocks && {
            let head = &net.packets[channel.first];
            let is_old = head.arrived.max(net.starved[id]) + patience <= net.now;
            channel.credits < blocks(head.bytes).into() && is_old && lossy & 1 << head.out_vl.0 == 0
        }
    });
    found.map(|(id, _)| id)
}

/// Looks only at the channels that are `blocked`.
pub(in crate::sim) fn deadlock(net: &Net, patience: Picos) -> Option<Vec<FullBuffer>> {
    // By channel: the blocks in its buffer that wait for channels in this map.
    let mut stuck: BTreeMap<ChannelId, u32> = blocked(net, patience).map(|id| (id, 0)).collect();
    let buffers = |channel| {
        net.waiting_for(channel).map(|id| (net.channel_id(net.packets[id].input, net.packets[id].vl), id))
    };
    let mut doubted = stuck.keys().copied().collect_vec();
    for (buffer, packet) in doubted.iter().flat_map(|&channel| buffers(channel)) {
        stuck.entry(buffer).and_modify(|blocks| *blocks += u32::from(net.packets[packet].charge));
    }
    while let Some(id) = doubted.pop() {
        let (link, channel) = (&net.links[net.link_and_vl(id).0], &net.channels[id]);
        let is_frozen =
            |blocks| net.flow_control.is_frozen(Buffer { id, link, channel, blocks, now: net.now });
        if stuck.get(&id).is_some_and(|&blocks| blocks == 0 || !is_frozen(blocks)) {
            stuck.remove(&id);
            for (buffer, packet) in buffers(id) {
                if let Some(blocks) = stuck.get_mut(&buffer) {
                    *blocks -= u32::from(net.packets[packet].charge);
                    doubted.push(buffer);
                }
            }
        }
    }
    let mut waits = BTreeMap::new();
    for &channel in stuck.keys() {
        for (buffer, packet) in buffers(channel).filter(|(buffer, _)| stuck.contains_key(buffer)) {
            waits.entry(buffer).or_insert((channel, packet));
        }
    }
    // Each stuck channel waits for another, so this many steps from any end on a cycle.
    let next = |channel: &ChannelId| Some(waits.get(channel)?.0);
    let start = std::iter::successors(waits.keys().next().copied(), next).nth(waits.len())?;
    let cycle = std::iter::successors(Some(start), |channel| next(channel).filter(|&next| next != start));
    cycle.map(|channel| describe(net, channel, waits.get(&channel)?.1)).collect()
}

fn describe(net: &Net, channel: ChannelId, packet: PacketId) -> Option<FullBuffer> {
    let (model, (link, vl), packet) = (net.model, net.link_and_vl(channel), &net.packets[packet]);
    let (switch, port) = model.wiring.origin(model.fabric, link);
    let flow = (packet.flow != FlowId::NONE).then(|| &net.flows[packet.flow]);
    Some(FullBuffer {
        switch,
        guid: model.fabric[model.wiring.position(link)?.switch].guid.to_string(),
        port: port.0,
        vl: vl.0,
        bytes: u64::from(net.channels[channel].held * crate::sim::packet::BLOCK),
        source: flow.map(|flow| model.rank_label(flow.source)).unwrap_or_default(),
        destination: flow.map(|flow| model.rank_label(flow.destination)).unwrap_or_default(),
        sl: packet.sl.0,
    })
}
