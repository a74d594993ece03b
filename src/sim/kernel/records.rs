//! Hands raw results to a `Recorder`.

use super::Kernel;
use crate::routing::Vl;
use crate::sim::network::Event;
use crate::sim::record::{QueueSample, Recorder};
use crate::sim::table::{LinkId, MessageId, Table};
use crate::sim::{Message, Picos};

pub(super) struct Records<'a> {
    pub recorder: &'a mut dyn Recorder,
    started: Table<MessageId, Option<Picos>>,
}

impl<'a> Records<'a> {
    pub fn new(recorder: &'a mut dyn Recorder) -> Records<'a> {
        Records { recorder, started: Table::default() }
    }

    pub fn start(&mut self, id: MessageId, now: Picos) {
        self.started.entry(id).get_or_insert(now);
    }

    pub fn end(&mut self, id: MessageId, message: &Message, arrived: Option<Picos>) {
        self.recorder.message(message, self.started.entry(id).take(), arrived);
    }
}

/// The outputs of one partition whose queues are sampled.
#[derive(Clone, Default)]
pub(super) struct Probes {
    /// Each with its place in `Recording::ports`.
    pub links: Vec<(usize, LinkId)>,
    pub interval: Picos,
    /// Those that the recorder has yet to get.
    pub samples: Vec<QueueSample>,
}

impl Kernel<'_> {
    pub(super) fn probe(&mut self) {
        let (net, Probes { links, interval, samples }) = (&mut self.net, &mut self.probes);
        for &(port, link) in links.iter() {
            samples.extend((0..).map(Vl).zip(net.channels_of(link)).map(|(vl, id)| QueueSample {
                time: net.now,
                port,
                vl,
                queued: net.channels[id].queued,
                stalled: net.stall_time(link),
            }));
        }
        if !links.is_empty() {
            net.schedule(net.now + *interval, Event::Probe);
        }
        if self.model.split.is_none() {
            self.pass_samples_on();
        }
    }

    pub(super) fn pass_samples_on(&mut self) {
        self.probes.samples.sort_by_key(|sample| (sample.time, sample.port));
        for sample in self.probes.samples.drain(..) {
            self.records.iter_mut().for_each(|records| records.recorder.queue(&sample));
        }
    }
}
