//! A histogram whose size depends on the range of its values, not on their number.

use crate::sim::results::Distribution;

/// With two significant digits each doubling has 2^7 bins, so a percentile is off by at most 0.4%.
const DIGITS: u8 = 2;

/// The mean and the extremes are kept exactly, beside the bins.
#[derive(Clone, Debug, Default)]
pub(in crate::sim) struct Histogram {
    /// Made for the first value, since many histograms stay empty.
    bins: Option<hdrhistogram::Histogram<u64>>,
    sum: u128,
    /// Inverted, so that the default is right for an empty histogram.
    not_min: u64,
    max: u64,
}

impl Histogram {
    #[inline]
    fn bins_mut(&mut self) -> &mut hdrhistogram::Histogram<u64> {
        self.bins.get_or_insert_with(|| hdrhistogram::Histogram::new(DIGITS).expect("the precision is valid"))
    }

    #[inline]
    pub fn record(&mut self, value: u64) {
        // The bins grow as needed, so this fails only beyond what a `usize` can index.
        _ = self.bins_mut().record(value);
        self.sum += u128::from(value);
        self.not_min = self.not_min.max(!value);
        self.max = self.max.max(value);
    }

    pub fn merge(&mut self, other: &Histogram) {
        other.bins.iter().for_each(|more| _ = self.bins_mut().add(more));
        self.sum += other.sum;
        self.not_min = self.not_min.max(other.not_min);
        self.max = self.max.max(other.max);
    }

    pub fn count(&self) -> u64 {
        self.bins.as_ref().map_or(0, hdrhistogram::Histogram::len)
    }

    /// The middle of the bin that holds the value of that rank.
    fn percentile(&self, share: f64) -> u64 {
        let middle =
            self.bins.as_ref().map_or(0, |bins| bins.median_equivalent(bins.value_at_quantile(share)));
        middle.clamp(!self.not_min, self.max)
    }

    /// In units of `unit`.
    pub fn distribution(&self, unit: f64) -> Distribution {
        if self.count() == 0 {
            return Distribution::default();
        }
        let at = |share| self.percentile(share) as f64 / unit;
        Distribution {
            mean: self.sum as f64 / self.count() as f64 / unit,
            p50: at(0.5),
            p95: at(0.95),
            p99: at(0.99),
            p999: at(0.999),
            max: self.max as f64 / unit,
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn percentiles_agree_with_sorting() {
        let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(1);
        for bits in [3, 8, 20, 62] {
            let mut values: Vec<u64> =
                (0..1000).map(|_| rng.random_range(0..1 << bits) >> rng.random_range(0..3)).collect();
            let (mut histogram, mut other) = (Histogram::default(), Histogram::default());
            values[..300].iter().for_each(|&value| histogram.record(value));
            values[300..].iter().for_each(|&value| other.record(value));
            histogram.merge(&other);
            values.sort_unstable();
            let found = histogram.distribution(1.0);
            for (found, exact) in
                [(found.p50, values[499]), (found.p99, values[989]), (found.max, values[999])]
            {
                assert!((found - exact as f64).abs() <= 0.004 * exact as f64, "{found} for {exact}");
            }
        }
    }
}
