//! The mechanisms, each with its settings. They know the simulator only through `slots`.

pub(super) mod arn;
pub(super) mod credits;
pub(super) mod custom;
pub(super) mod dcqcn;
pub(super) mod ecp;
mod fecn;
pub(super) mod hpcc;
pub(super) mod ib;
pub(super) mod multipath;
pub(super) mod pfc;
pub(super) mod recc;
pub(super) mod red;
pub(super) mod reservation;
pub(super) mod timely;
pub(super) mod ugal;

/// No rate control goes below this share of the line rate, or a flow would never hear that it may speed up.
const FLOOR: f64 = 0.001;

#[cfg(test)]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-9 * expected.abs(), "{found} is not {expected}");
}
