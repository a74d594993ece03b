//! Scores any detector against what really happened.
//!
//! Time is cut into windows. In hindsight, a link was a root in a window if it was busy
//! throughout, had a standing queue and was not held back. A flow that delivers in a window is
//! one case: it contributes if one of those packets waited at a link that was a root in that
//! window or one next to it, and it is flagged if one of them is marked.

use itertools::Itertools;

use super::trees::is_root;
use crate::sim::network::{Event, Net};
use crate::sim::slots::Counters;
use crate::sim::table::{LinkId, PacketId, Table};
use crate::sim::{Picos, Rank};

/// The mean number of waiting packets that makes a standing queue.
const STANDING: u64 = 3;
/// Of a longer route, the last this many switches count.
const HOPS: usize = 8;

#[derive(Clone, Copy, Default)]
struct Watched {
    busy: Picos,
    stalled: Picos,
    /// The waits of the packets that left in this window, summed.
    waited: Picos,
    /// The last window in which it was a root, counted from 1.
    root_in: u64,
    /// Whether it is in `Score::watched`, so that `busy` and `stalled` are kept up to date.
    is_watched: bool,
}

#[derive(Clone, Copy)]
struct Delivery {
    flow: (Rank, Rank),
    marked: bool,
    /// `LinkId::NONE` where it did not wait.
    waits: [LinkId; HOPS],
}

pub(in crate::sim) struct Score {
    window: Picos,
    /// The links at which a packet has waited in this window or the last. No other can be a root.
    watched: Vec<LinkId>,
    /// The timer runs only while there is something to score, so idle time costs nothing.
    timer_runs: bool,
    links: Table<LinkId, Watched>,
    waits: Table<PacketId, Option<[LinkId; HOPS]>>,
    current: Vec<Delivery>,
    previous: Vec<Delivery>,
    marks: u64,
    /// By whether the flow contributes, then by whether it is flagged.
    cases: [[u64; 2]; 2],
}

impl Score {
    pub fn new(net: &Net) -> Score {
        let scale = net.model.scale;
        let window = (scale.packet_time * 32).max(scale.round_trip * 2);
        Score {
            window,
            watched: Vec::new(),
            timer_runs: false,
            links: Table::filled(net.links.len(), Watched::default()),
            waits: Table::default(),
            current: Vec::new(),
            previous: Vec::new(),
            marks: 0,
            cases: [[0; 2]; 2],
        }
    }

    /// Has the timer fire at the end of the current window.
    fn start_timer(&mut self, net: &mut Net) {
        if !std::mem::replace(&mut self.timer_runs, true) {
            net.schedule(self.window * (net.now.0 / self.window.0 + 1), Event::Score);
        }
    }

    fn find_roots(&mut self, net: &Net, window: u64) {
        let share = |time: Picos| time.0 as f64 / self.window.0 as f64;
        self.watched.retain(|&id| {
            let (busy, stalled, link) = (net.busy_time(id), net.stall_time(id), &mut self.links[id]);
            let is_root = link.waited >= self.window * STANDING
                && is_root(share(busy.since(link.busy)), share(stalled - link.stalled));
            *link = Watched {
                busy,
                stalled,
                waited: Picos::ZERO,
                root_in: if is_root { window } else { link.root_in },
                is_watched: link.waited > Picos::ZERO,
            };
            link.is_watched
        });
    }

    /// A data packet leaves a switch by `link`.
    pub fn granted(&mut self, net: &mut Net, link: LinkId, id: PacketId) {
        let packet = &net.packets[id];
        let wait = net.now - packet.arrived;
        if packet.hops == 1 {
            *self.waits.entry(id) = None;
        }
        if wait > Picos::ZERO {
            let watched = &mut self.links[link];
            if !std::mem::replace(&mut watched.is_watched, true) {
                (watched.busy, watched.stalled) = (net.busy_time(link), net.stall_time(link));
                self.watched.push(link);
            }
            watched.waited += wait;
            self.waits.entry(id).get_or_insert([LinkId::NONE; HOPS])[usize::from(packet.hops) % HOPS] = link;
        }
        self.start_timer(net);
    }

    pub fn delivered(&mut self, net: &Net, id: PacketId) {
        if net.measuring {
            let (packet, waits) = (&net.packets[id], self.waits.entry(id).unwrap_or([LinkId::NONE; HOPS]));
            let flow = &net.flows[packet.flow];
            self.marks += u64::from(packet.marked);
            self.current.push(Delivery {
                flow: (flow.source, flow.destination),
                marked: packet.marked,
                waits,
            });
        }
    }

    pub fn timer(&mut self, net: &mut Net) {
        let window = net.now.0 / self.window.0;
        self.find_roots(net, window);
        let earliest = window.saturating_sub(2).max(1);
        let was_root = |link: &LinkId| *link != LinkId::NONE && self.links[*link].root_in >= earliest;
        let packets = self
            .previous
            .drain(..)
            .map(|packet| (packet.flow, packet.waits.iter().any(was_root), packet.marked));
        for flow in packets.sorted_unstable_by_key(|packet| packet.0).as_slice().chunk_by(|a, b| a.0 == b.0) {
            let (contributes, flagged) =
                (flow.iter().any(|packet| packet.1), flow.iter().any(|packet| packet.2));
            self.cases[usize::from(contributes)][usize::from(flagged)] += 1;
        }
        std::mem::swap(&mut self.previous, &mut self.current);
        self.timer_runs = false;
        if net.packets.len() + self.previous.len() + self.watched.len() > 0 {
            self.start_timer(net);
        }
    }

    pub fn report(&self, counters: &mut Counters) {
        let [[true_negatives, false_positives], [false_negatives, true_positives]] =
            self.cases.map(|row| row.map(|n| n as f64));
        let scores = [
            ("marks", self.marks as f64),
            ("true_positives", true_positives),
            ("false_positives", false_positives),
            ("false_negatives", false_negatives),
            ("false_positive_rate", false_positives / (false_positives + true_negatives).max(1.0)),
            ("false_negative_rate", false_negatives / (false_negatives + true_positives).max(1.0)),
        ];
        counters.extend(scores.map(|(name, value)| (format!("detector.{name}"), value)));
    }
}
