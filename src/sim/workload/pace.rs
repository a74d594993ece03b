//! When the messages of open-loop traffic are created.

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use crate::traffic::{Arrivals, Class, Picos};

/// One source's arrival process. Its clock stands still while the class is off.
#[derive(Clone)]
pub(super) struct Pace {
    /// In picoseconds, as are the other times.
    clock: f64,
    fixed_gap: f64,
    mean_random_gap: f64,
    left: u64,
}

impl Pace {
    /// `busy` is the time that the mean message takes at the rate of which the load is a share.
    pub fn new(class: &Class, busy: f64, usual: Arrivals, rng: &mut Pcg64Mcg) -> Pace {
        let load = class.load.unwrap_or(Class::DEFAULT_LOAD);
        let gap = class.every.map_or(busy / load, |every| every.0 as f64);
        let usual = if class.every.is_some() { Arrivals::Periodic } else { usual };
        let fixed_gap = match class.arrivals.unwrap_or(usual) {
            Arrivals::Spaced => busy.min(gap),
            Arrivals::Poisson => 0.0,
            Arrivals::Periodic => gap,
        };
        // A source is met at a random point of its cycle, unless it has a set number to send.
        let count = class.count.filter(|&count| count > 0);
        let clock = match count {
            Some(_) => 0.0,
            None if rng.random::<f64>() * gap < fixed_gap => rng.random::<f64>() * fixed_gap,
            None => fixed_gap + exponential(rng) * (gap - fixed_gap),
        };
        let left = if load > 0.0 { count.unwrap_or(u64::MAX) } else { 0 };
        Pace { clock, fixed_gap, mean_random_gap: gap - fixed_gap, left }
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

/// Whether a class ends by itself.
pub(super) fn is_finite(class: &Class) -> bool {
    class.count.is_some_and(|count| count > 0)
}
