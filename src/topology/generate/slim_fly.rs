//! Slim Fly (Besta and Hoefler): the graphs of McKay, Miller and Širáň, with 2q² switches and a diameter of two.
//!
//! Switches are (0, x, y) and (1, m, c), over the field with q elements. (0, x, y) is cabled to (1, m, c)
//! where y = mx + c, and within a group where the last coordinates differ by an element of a set X or X′.

use itertools::{Itertools, iproduct};

use super::spec::SlimFly;
use super::{Draft, at_least};
use crate::error::{Error, Result};

/// A finite field. An element is a polynomial, written as a number in the base `prime`.
struct Field {
    prime: usize,
    /// The powers of a primitive element, from the zeroth on.
    powers: Vec<usize>,
}

impl Field {
    /// `None` unless `size` is a power of a prime. It tries each polynomial as the value of xⁿ, until
    /// the powers of x pass through all elements but 0.
    fn new(size: usize) -> Option<Field> {
        let prime = (2..=size).find(|&factor| size.is_multiple_of(factor))?;
        let (mut field, top) = (Field { prime, powers: Vec::new() }, size / prime);
        (prime.pow(size.ilog(prime)) == size).then_some(())?;
        field.powers = (1..size).find_map(|rest| {
            let times_x =
                |&a: &usize| Some((0..a / top).fold(a % top * prime, |sum, _| field.add(sum, rest)));
            let powers = std::iter::successors(Some(1), times_x).take(size).collect_vec();
            (powers[size - 1] == 1 && powers[1..].iter().all_unique()).then(|| powers[..size - 1].to_vec())
        })?;
        Some(field)
    }

    fn add(&self, a: usize, b: usize) -> usize {
        if a == 0 || b == 0 {
            a + b
        } else {
            (a + b) % self.prime + self.prime * self.add(a / self.prime, b / self.prime)
        }
    }

    fn multiply(&self, a: usize, b: usize) -> usize {
        let log = |element: usize| self.powers.iter().position(|&power| power == element);
        log(a).zip(log(b)).map_or(0, |(a, b)| self.powers[(a + b) % self.powers.len()])
    }
}

pub(super) fn slim_fly(draft: &mut Draft, shape: &SlimFly) -> Result<()> {
    let q = at_least(3, "q", shape.q)?;
    draft.check_room(2 * q * q)?;
    let reason = format!("`q` must be a power of a prime, such as 5, 7, 8 or 9, and not {q}");
    let field = Field::new(q).ok_or(Error::InvalidFabric { reason })?;
    // The exponents of X. Those of X′ are one higher.
    let exponents = match q % 4 {
        3 => (0..q / 2).step_by(2).chain((q / 2..q - 1).step_by(2)).collect_vec(),
        _ => (0..q - 1).step_by(2).collect_vec(),
    };
    let degree = q + exponents.len();
    let p = shape.p.map_or(Ok(degree.div_ceil(2)), |p| at_least(1, "p", p))?;
    let switch = |half: usize, group: usize, place: usize| (half * q + group) * q + place;
    for (half, group, place) in iproduct!(0..2, 0..q, 0..q) {
        draft.add_switch(format!("switch-{half}-{group}-{place}"), p + degree, p)?;
    }
    for (half, group, place, exponent) in iproduct!(0..2, 0..q, 0..q, &exponents) {
        let other = field.add(place, field.powers[(exponent + half) % (q - 1)]);
        if place < other {
            draft.connect(switch(half, group, place), switch(half, group, other));
        }
    }
    for (x, m, c) in iproduct!(0..q, 0..q, 0..q) {
        draft.connect(switch(0, x, field.add(field.multiply(m, x), c)), switch(1, m, c));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::Links;
    use crate::topology::Spec;
    use crate::topology::spec::Layout;

    #[test]
    fn every_size_has_a_diameter_of_two_and_the_known_degree() {
        for (q, degree) in [(3, 5), (4, 6), (5, 7), (7, 11), (8, 12), (9, 13), (11, 17)] {
            let links = Links::new(&Spec::from(Layout::SlimFly(SlimFly { q, p: Some(1) })).fabric());
            for switch in links.switches() {
                assert_eq!(links.leaving(switch).len(), degree, "{q}");
                assert_eq!(links.distances([switch]).into_iter().max(), Some(2), "{q}");
            }
        }
        assert!(Field::new(6).is_none() && Field::new(12).is_none());
    }
}
