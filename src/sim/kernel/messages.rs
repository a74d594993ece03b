//! Takes messages from the workload, and tells it what has become of them.

use prefetch_index::prefetch_index;

use super::Kernel;
use crate::sim::network::{Event, Sending};
use crate::sim::results::Meter;
use crate::sim::table::MessageId;
use crate::sim::{Bytes, Message, Outbox, Picos, Workload};

impl Kernel<'_> {
    /// Takes messages from a stream until one is not due yet, or enough of them wait.
    pub(super) fn pull(&mut self, stream: u32) {
        let backlog = self.net.model.settings.adapter.backlog;
        loop {
            let state = &mut self.streams[stream as usize];
            if state.ahead || state.waiting >= backlog {
                return;
            }
            let next = self.workload.next(stream as usize);
            let Some(message) = next.filter(|next| next.created < self.window.duration) else {
                self.is_stream_cut |= next.is_some();
                state.ahead = true;
                self.promised -= 1;
                return;
            };
            if message.source == message.destination {
                continue;
            }
            let id = self.net.messages.insert(Sending::new(message, stream));
            if message.created > self.net.now {
                state.ahead = true;
                return self.net.wheel.push(message.created, Event::Due(id));
            }
            state.waiting += 1;
            self.offer_message(id);
        }
    }

    #[inline]
    pub fn prefetch_stream(&self, stream: u32) {
        prefetch_index(&self.streams, stream as usize);
        self.workload.prefetch(stream as usize);
    }

    pub fn stream_sent(&mut self, stream: u32) {
        self.streams[stream as usize].waiting -= 1;
        self.pull(stream);
    }

    pub(super) fn due(&mut self, id: MessageId) {
        let Sending { message, stream, .. } = self.net.messages[id];
        if message.source == message.destination {
            self.call(|workload, out| workload.sent(&message, out));
            return self.complete(id);
        }
        self.offer_message(id);
        if stream != Sending::POSTED {
            let state = &mut self.streams[stream as usize];
            (state.ahead, state.waiting) = (false, state.waiting + 1);
            self.pull(stream);
        }
    }

    fn offer_message(&mut self, id: MessageId) {
        let message = &self.net.messages[id].message;
        let terminals = &self.net.model.terminals;
        if message.source.max(message.destination).index() >= terminals.count() {
            let (rank, count) = (message.source.max(message.destination).0, terminals.count());
            return self
                .net
                .fail(format!("the workload names rank {rank}, but the fabric has {count} ranks"));
        }
        if self.net.messages[id].stream == Sending::POSTED {
            self.meter.generated(message);
        }
        self.accept(id);
    }

    pub fn complete(&mut self, id: MessageId) {
        let Sending { message, stream, .. } = self.net.messages[id];
        self.net.messages[id].stream = Sending::COMPLETE;
        self.net.messages.remove(id);
        self.records.iter_mut().for_each(|records| records.end(id, &message, Some(self.net.now)));
        self.course.iter_mut().for_each(|course| course.complete(id, self.net.now));
        if stream == Sending::POSTED {
            self.call(|workload, out| workload.delivered(&message, out));
        } else {
            self.stop_when_done();
        }
    }

    /// Calls the workload, and does what it asks.
    pub(super) fn call(&mut self, call: impl FnOnce(&mut dyn Workload, &mut Outbox)) {
        let (net, out) = (&mut self.net, &mut self.outbox);
        out.now = net.now;
        call(self.workload, out);
        for message in out.messages.drain(..) {
            let created = message.created.min(Picos::LIMIT);
            let id = net.messages.insert(Sending::new(Message { created, ..message }, Sending::POSTED));
            net.wheel.push(created.max(net.now), Event::Due(id));
        }
        for (time, token) in out.timers.drain(..) {
            self.promised += 1;
            net.wheel.push(time.max(net.now), Event::Workload((token >> 32) as u32, token as u32));
        }
        if out.finished {
            self.finished = Some(net.now);
            net.wheel.push(net.now, Event::Stop);
        }
        self.stop_when_done();
    }

    #[inline]
    pub(super) fn stop_when_done(&mut self) {
        if self.promised > 0 || self.net.messages.len() > 0 {
            return;
        }
        if self.finite && !self.is_stream_cut && self.workload.has_ended() {
            self.finished = Some(self.net.now);
        }
        if self.finished.is_some() || self.net.now >= self.window.duration {
            self.net.wheel.push(self.net.now, Event::Stop);
        }
    }

    /// Reports to the meter what the streams generated, and every message that was due and has not arrived.
    pub(super) fn account_for_unfinished(&mut self) {
        let (meter, now) = (&mut self.meter, self.net.now);
        let end = now.min(self.window.duration);
        let travels = |message: &Message| message.source != message.destination && message.created < end;
        self.workload.replay_streams(end, &mut |message| meter.generated(&message));
        let records = &mut self.records;
        for (id, sending) in self.net.messages.iter() {
            if sending.stream != Sending::COMPLETE && travels(&sending.message) {
                records.iter_mut().for_each(|records| records.end(id, &sending.message, None));
                meter.unfinished(&sending.message, now, Bytes(sending.unsent));
            }
        }
        let mut never_sent = |meter: &mut Meter, message: &Message| {
            meter.unfinished(message, now, message.bytes);
            records.iter_mut().for_each(|records| records.recorder.message(message, None, None));
        };
        for stream in 0..self.streams.len() {
            while let Some(message) = self.workload.next(stream).filter(travels) {
                never_sent(meter, &message);
            }
        }
        self.workload.overdue(end, &mut |message| {
            if travels(&message) {
                meter.generated(&message);
                never_sent(meter, &message);
            }
        });
    }
}
