//! Tells whether a class of traffic had reached its steady state, by comparing the two halves of
//! the measured time.

/// Carrying this much more than was offered means that a backlog was draining.
const EXCESS: f64 = 0.03;
/// The change of throughput between the halves that counts as a trend.
const DRIFT: f64 = 0.05;
/// The same for the ratio of mean latencies, which vary far more from one moment to the next.
const LATENCY_DRIFT: f64 = 1.5;
/// Fewer packets in a half say nothing about a trend.
const LEAST_PACKETS: f64 = 100.0;

/// What a class offered and got in one half of the measured time. Bytes include headers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Half {
    pub offered: f64,
    pub carried: f64,
    pub packets: f64,
    /// Summed over the packets.
    pub latency: f64,
}

impl Half {
    pub fn plus(self, other: Half) -> Half {
        Half {
            offered: self.offered + other.offered,
            carried: self.carried + other.carried,
            packets: self.packets + other.packets,
            latency: self.latency + other.latency,
        }
    }
}

/// The bursts of an endless incast. They come at random, and the destination takes one at its line rate.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bursts {
    pub bytes: f64,
    /// The first burst starts with the run, so this means that no steady state can have formed.
    pub outlast_warmup: bool,
}

/// What shows that the class had not settled, if anything does.
pub(super) fn trend([first, second]: [Half; 2], bursts: Option<Bursts>) -> Option<&'static str> {
    let whole = first.plus(second);
    if first.packets.max(second.packets) < LEAST_PACKETS {
        return None;
    }
    if bursts.is_some_and(|bursts| bursts.outlast_warmup) {
        return Some("one of its bursts lasts longer than the warm-up");
    }
    // Three standard deviations of a count of independent events, as a share of the count. The packets
    // of a burst are one event, since the edge of a half cuts them off together.
    let events = bursts.map_or(whole.packets, |bursts| whole.packets.min(whole.carried / bursts.bytes));
    let noise = 3.0 / events.sqrt();
    if whole.carried > whole.offered * (1.0 + EXCESS + noise) {
        return Some("it carried more than it offered, since a backlog from the warm-up was draining");
    }
    // A change that only follows the offered load is the workload's own.
    let change = second.carried - first.carried;
    let unexplained = change.abs().min((change - (second.offered - first.offered)).abs());
    if unexplained > (DRIFT + 2.0 * noise) * whole.carried / 2.0 {
        return Some("its throughput differs between the halves of the measured time");
    }
    let growth = (second.latency / second.packets) / (first.latency / first.packets);
    let limit = LATENCY_DRIFT + if bursts.is_some() { 2.0 * noise } else { 0.0 };
    (first.packets.min(second.packets) >= LEAST_PACKETS && growth.max(1.0 / growth) > limit)
        .then_some("its latency differs between the halves of the measured time")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn half(offered: f64, carried: f64, latency: f64) -> Half {
        Half { offered, carried, packets: carried * 1e5, latency: latency * carried * 1e5 }
    }

    #[test]
    fn each_kind_of_trend_is_told_from_a_steady_state() {
        let steady = half(0.5, 0.5, 1.0);
        let trend = |halves| trend(halves, None);
        assert_eq!(trend([steady, steady]), None);
        assert_eq!(trend([half(1.0, 0.3, 9.0); 2]), None, "saturated");
        assert_eq!(trend([steady, half(0.8, 0.8, 1.2)]), None, "a load that rises");
        assert!(trend([half(0.5, 0.58, 1.0); 2]).unwrap().contains("more than it offered"));
        assert!(trend([steady, half(0.5, 0.4, 1.0)]).unwrap().contains("throughput"));
        assert!(trend([steady, half(0.5, 0.5, 2.0)]).unwrap().contains("latency"));
    }

    #[test]
    fn few_bursts_allow_a_larger_difference() {
        let halves = [half(0.5, 0.5, 1.0), half(0.5, 0.4, 1.0)];
        let of = |count: f64| trend(halves, Some(Bursts { bytes: 0.9 / count, outlast_warmup: false }));
        assert!(of(20.0).is_none() && of(20_000.0).is_some());
    }
}
