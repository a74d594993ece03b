//! Bursts in which many sources send to one destination at the same moment.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::pace::{self, Pace};
use super::{Built, Driver, Members, Outlet};
use crate::error::{Error, Result};
use crate::sim::Message;
use crate::traffic::{Arrivals, Bytes, Distribution, Picos};

const USUAL_SIZE: Bytes = Bytes(64 << 10);

struct Incast<'a> {
    members: Members<'a>,
    senders: usize,
    sizes: Distribution,
    pace: Pace,
    /// The next burst.
    due: Option<Picos>,
    under_way: usize,
    /// With this many messages under way, bursts wait, and keep their time of creation.
    limit: usize,
    last_arrival: Picos,
}

pub(super) fn build(mut members: Members<'_>, senders: usize) -> Result<Built<'_>> {
    let (class, terminals) = (members.class, members.environment.terminals);
    let sources = members.sources.clone();
    let available =
        sources.len() - usize::from(members.destinations.iter().any(|rank| sources.contains(rank)));
    if senders > available {
        return Err(Error::Refused(format!(
            "an incast of {senders} needs as many sources, but there are {available}"
        )));
    }
    let sizes = members.sizes(USUAL_SIZE)?;
    let burst_bits = senders as f64 * 8.0 * sizes.mean_of(|size| terminals.wire_bytes(size).0 as f64);
    let rate: f64 = sources.iter().map(|rank| terminals.rates[rank.index()].0).sum();
    let (pace, backlog) = Pace::new(class, burst_bits * 1e3 / rate, Arrivals::Poisson, &mut members.rng);
    pace::check_load(class, backlog.load)?;
    let mut pace = pace.at_once();
    let due = pace.next(class, &mut members.rng);
    let limit = sources.len() * members.environment.settings.adapter.backlog as usize;
    let incast =
        Incast { members, senders, sizes, pace, due, under_way: 0, limit, last_arrival: Picos::ZERO };
    let is_finite = pace::is_finite(class);
    let burst = (!is_finite).then_some(Bytes((burst_bits / 8.0) as u64));
    Ok(Built { burst, ..Built::driven(incast, sources, is_finite) })
}

impl Driver for Incast<'_> {
    fn start(&mut self, out: &mut Outlet) {
        if let Some(due) = self.due.filter(|_| self.under_way < self.limit) {
            out.wake_at(due, 0);
        }
    }

    fn timer(&mut self, _: u64, out: &mut Outlet) {
        let Members { class, sources, destinations, rng, .. } = &mut self.members;
        let Some(created) = self.due else { return };
        let destination = destinations[rng.random_range(0..destinations.len())];
        let (drawn, _) = sources.partial_shuffle(rng, self.senders + 1);
        for &source in drawn.iter().filter(|&&source| source != destination).take(self.senders) {
            out.post_at(created, source, destination, self.sizes.quantile(rng.random()), 0);
            self.under_way += 1;
        }
        self.due = self.pace.next(class, rng);
        self.start(out);
    }

    fn delivered(&mut self, _: &Message, out: &mut Outlet) {
        self.last_arrival = out.now();
        self.under_way -= 1;
        if self.under_way + 1 == self.limit {
            self.start(out);
        }
    }

    fn post_overdue(&mut self, out: &mut Outlet) {
        if self.due.is_some_and(|due| due < out.end) {
            self.timer(0, out);
        }
    }

    fn end(&self) -> Option<Picos> {
        (self.due.is_none() && self.under_way == 0).then_some(self.last_arrival)
    }
}
