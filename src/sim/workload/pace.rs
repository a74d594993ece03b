//! When the messages of open-loop traffic are created.

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use crate::error::{Error, Result};
use crate::traffic::{Arrivals, Class, Distribution, Picos};

/// The most that endless traffic may ask for, in multiples of the line rate.
const MAX_LOAD: f64 = 1_000.0;

/// One source's arrival process. Its clock stands still while the class is off.
#[derive(Clone)]
pub(super) struct Pace {
    /// In picoseconds, as are the other times.
    clock: f64,
    fixed_gap: f64,
    mean_random_gap: f64,
    left: u64,
}

/// The work that a source in its steady state has yet to send at a random moment.
#[derive(Clone, Copy)]
pub(super) struct Backlog {
    /// The share of its time for which the source sends.
    pub load: f64,
    /// Where messages have one size and never wait for each other: the share of one that is left.
    pub rest: Option<f64>,
}

impl Pace {
    /// `busy` is the time that the mean message takes at a load of 1. The source starts at a random point
    /// of its cycle, unless it has a set number of messages to send.
    pub fn new(class: &Class, busy: f64, usual: Arrivals, rng: &mut Pcg64Mcg) -> (Pace, Backlog) {
        let load = class.load.unwrap_or(Class::DEFAULT_LOAD);
        let gap = class.every.map_or(busy / load, |every| every.0 as f64);
        let usual = if class.every.is_some() { Arrivals::Periodic } else { usual };
        let fixed_gap = match class.arrivals.unwrap_or(usual) {
            Arrivals::Spaced => busy.min(gap),
            Arrivals::Poisson => 0.0,
            Arrivals::Periodic => gap,
        };
        let count = class.count.filter(|&count| count > 0);
        let left = if load > 0.0 { count.unwrap_or(u64::MAX) } else { 0 };
        let mut pace = Pace { clock: 0.0, fixed_gap, mean_random_gap: gap - fixed_gap, left };
        let mut backlog = Backlog { load: busy / gap, rest: Some(0.0) };
        if count.is_none() && left > 0 {
            // A cycle is the fixed gap, at whose start the message goes out, and then the random one.
            let age = (rng.random::<f64>() * gap < fixed_gap).then(|| rng.random::<f64>() * fixed_gap);
            pace.clock = age.map_or(0.0, |age| fixed_gap - age);
            if pace.mean_random_gap > 0.0 {
                pace.clock += exponential(rng) * pace.mean_random_gap;
            }
            backlog.rest = (fixed_gap > 0.0).then(|| age.map_or(0.0, |age| (1.0 - age / busy).max(0.0)));
        }
        (pace, backlog)
    }

    /// Moves the first message to the start of the class.
    pub fn at_once(self) -> Pace {
        Pace { clock: 0.0, ..self }
    }

    #[inline]
    pub fn next(&mut self, class: &Class, rng: &mut Pcg64Mcg) -> Option<Picos> {
        self.left = self.left.checked_sub(1)?;
        let active = (self.clock as u64).min(Picos::LIMIT.0);
        self.clock += self.fixed_gap;
        if self.mean_random_gap > 0.0 {
            self.clock += exponential(rng) * self.mean_random_gap;
        }
        let silent = class.on.zip(class.off).map_or(0, |(on, off)| (active / on.0).saturating_mul(off.0));
        let time = Picos((class.start.0 + active).saturating_add(silent));
        (time < class.stop.unwrap_or(Picos::LIMIT)).then_some(time)
    }
}

/// With mean 1.
#[inline]
fn exponential(rng: &mut Pcg64Mcg) -> f64 {
    f64::from(-(1.0 - rng.random::<f32>()).ln())
}

/// Every message that was due is counted after the run, which would take hours for an absurd `every`.
pub(super) fn check_load(class: &Class, load: f64) -> Result<()> {
    if load > MAX_LOAD && !is_finite(class) && class.stop.is_none() {
        return Err(Error::Refused(format!(
            "`every` asks for {load:.0} times the line rate; for sources that never pause, set `load = 1`"
        )));
    }
    Ok(())
}

/// Whether a class ends by itself.
pub(super) fn is_finite(class: &Class) -> bool {
    class.count.is_some_and(|count| count > 0)
}

impl Backlog {
    /// The bytes left of each message at the source. Where messages queue, their number is
    /// geometric and each is a residual size, as in the steady state of an M/G/1 queue.
    pub fn draw(self, sizes: &Distribution, most: usize, rng: &mut Pcg64Mcg) -> Vec<f64> {
        match (self.rest, sizes.only()) {
            (Some(rest), Some(size)) => vec![rest * size.0 as f64],
            _ => {
                let next = || {
                    (rng.random::<f64>() < self.load)
                        .then(|| sizes.size_biased(rng.random()) * rng.random::<f64>())
                };
                std::iter::from_fn(next).take(most).collect()
            }
        }
    }
}
