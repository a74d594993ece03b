//! Calls the admission slot, and sends its notifications.

use super::Kernel;
use crate::fabric::Port;
use crate::routing::{Sl, Vl};
use crate::sim::network::Event;
use crate::sim::packet::{Packet, Payload};
use crate::sim::slots::{Admission, Notification, Request, Surroundings};
use crate::sim::table::{FlowId, LinkId, PacketId};

impl Kernel<'_> {
    /// `None` if the run has no such slot.
    #[inline]
    fn call_admission<T>(&mut self, call: impl FnOnce(&mut dyn Admission, Surroundings) -> T) -> Option<T> {
        let slot = self.slots.admission.as_deref_mut()?;
        let at = Surroundings {
            now: self.net.now,
            probe: &self.net,
            rng: &mut self.rng,
            outbox: &mut self.notifications,
        };
        let decision = call(slot, at);
        for Notification { link, dlid, root } in self.notifications.drain(..) {
            let id = self.net.control(Payload::Notification { root }, FlowId::NONE, dlid, Sl(0));
            self.net.send_on(link, self.model.lanes.vl(Vl(0), self.net.packets[id].lane), id);
        }
        Some(decision)
    }

    /// Gives a packet its lane, and returns its port if that is fixed too.
    #[inline]
    pub(super) fn admit(&mut self, id: PacketId, request: &mut Request) -> Option<Port> {
        let admitted = self.call_admission(|slot, at| slot.admit(request, at))?;
        (request.lane, self.net.packets[id].lane) = (admitted.lane, admitted.lane);
        admitted.port
    }

    /// A data packet must wait for a channel.
    #[inline]
    pub(super) fn report_queue(&mut self, link: LinkId, vl: Vl) {
        let (Some(slot), net) = (&mut self.slots.admission, &mut self.net) else { return };
        if let Some(time) = slot.on_queue(link, net.channel(link, vl).queued, net.now) {
            net.schedule(time, Event::Watch(link));
        }
    }

    pub(super) fn watch(&mut self, link: LinkId) {
        if let Some(time) = self.call_admission(|slot, at| slot.on_timer(link, at)).flatten() {
            self.net.schedule(time, Event::Watch(link));
        }
    }

    #[cold]
    pub(super) fn take_notification(&mut self, id: PacketId) {
        self.net.release(id, self.net.now);
        let Packet { input: link, dlid, .. } = self.net.packets[id];
        if let Payload::Notification { root } = self.net.payloads[id] {
            self.call_admission(|slot, at| slot.on_notification(Notification { link, dlid, root }, at));
        }
        self.net.discard(id);
    }
}
