//! The constants of the three balancers, and what each one trades.
//!
//! They are judged on the fabrics under "Figures" in `docs/engines.md`. A change to any of them
//! changes tables, and `tests/routing/pinned.rs` shows whether for better or for worse.

/// Rip-up and reroute among the paths that an engine allows (`balance`).
pub(super) mod balance {
    /// How hard the last passes work on the busiest links.
    pub struct PeakEffort {
        /// The share of all load that they may move.
        pub share: f32,
        pub passes: usize,
    }

    /// Evening out the last few percent would split the ways down that serve one host each, and so
    /// lower the bisection.
    pub const UNIFORM_TRAFFIC: PeakEffort = PeakEffort { share: 0.01, passes: 6 };
    /// With weighted roles, the busiest link is what the operator has asked about.
    pub const WEIGHTED_ROLES: PeakEffort = PeakEffort { share: 0.5, passes: 16 };

    /// The most that one such pass tries to take off the busiest link, as a share of its load.
    pub const FIRST_PEAK_STEP: f32 = 0.2;
    /// What sharing links with other flows costs in those passes, beside load above the limit.
    /// More favours the bisection, and less favours `max_load`.
    pub const CONTENTION_WEIGHT: f32 = 0.02;

    /// From this many link visits in a pass, destinations are routed in several shards at once.
    /// Each shard sees the others' load a little late, which costs some balance.
    pub const SHARDED_FROM: usize = 20_000_000;
    /// The number of shards never depends on the machine, so neither do the tables.
    pub const SHARDS: usize = 4;
}

/// Detours around faults (`detour`). Prices are in hops.
pub(super) mod detour {
    /// For a link with the mean load. More spreads the detours, and makes them longer.
    pub const PER_MEAN_LOAD: f32 = 0.4;
    /// For a port other than the old table's, so that a repair changes few entries.
    pub const NEW_PORT: f32 = 0.1;
    /// For a turn that is not yet in the CDG, since each new turn may block later detours.
    pub const NEW_TURN: f32 = 0.2;
    /// For changing the working entry of a switch that carries no priority traffic.
    pub const REDIRECT_IDLE: f32 = 0.3;
    /// For changing that of a switch which does.
    pub const REDIRECT_BUSY: f32 = 6.0;
    /// For a turn that fits only if others are evicted, which is the last resort.
    pub const EVICT: f32 = 100.0;
    /// After this many attempts to evict, routing anew is both quicker and better.
    pub const MOST_EVICTIONS: usize = 400;

    /// While rebalancing, a link with this share of the busiest link's load should get no more.
    pub const NEAR_PEAK: f32 = 0.9;
    /// The price of using such a link all the same.
    pub const NEAR_PEAK_PRICE: f32 = 1.5;
}

/// The general engine (`general`). Prices and penalties are in hops.
pub(super) mod general {
    use std::ops::RangeInclusive;

    /// The link visits that balancing may take, which trades time for balance on large fabrics.
    pub const BALANCING_EFFORT: usize = 150_000_000;
    pub const BALANCING_PASSES: RangeInclusive<usize> = 1..=5;

    /// The price of a link whose load is `utilisation` times the even load: about 1 at even load.
    /// The linear term favours the bisection, and the fifth power keeps the busiest links down.
    #[inline]
    pub fn link_price(utilisation: f32, inverse_rate: f32) -> f32 {
        0.5 * inverse_rate.sqrt() + 0.4 * utilisation + 0.1 * utilisation.powi(5)
    }

    /// The surcharge on a link that another LID of the same port takes, as a share of its price.
    /// More makes the LIDs' paths more disjoint, and longer.
    pub const SHARED_LINK_SURCHARGE: f32 = 0.6;

    /// On one VL the order leaves a few links far busier than the rest. In tables of up to this
    /// many entries, one entry in a hundred may take further turns to relieve them.
    pub const REBALANCED_UP_TO: usize = 1_000_000;

    /// The link visits that negotiation may take for each initial order.
    pub const NEGOTIATION_EFFORT: usize = 120_000_000;
    /// With fewer rounds than the least of these, negotiation does not improve an order.
    pub const NEGOTIATION_ROUNDS: RangeInclusive<usize> = 8..=60;
    /// The penalty for a turn that violates the order grows from the first value to the last.
    pub const FIRST_PENALTY: f32 = 0.5;
    pub const LAST_PENALTY: f32 = 20.0;
    /// Above this penalty a route violates the order only for want of a way round.
    pub const HISTORY_FROM_PENALTY: f32 = 2.0;
    /// Each such violation adds this to its turn's history cost.
    pub const HISTORY_STEP: f32 = 0.3;
    /// The share of its demand for turns that one round passes to the next. It damps oscillation.
    pub const DEMAND_MEMORY: f32 = 0.8;
    /// How much an order's cost grows with the share of traffic that has no route within it.
    pub const UNROUTED_WEIGHT: f64 = 20.0;

    /// Routes on path SLs must cost less than this share of the others to be worth their risk.
    pub const LAYERS_MARGIN: f64 = 0.98;
    /// The penalties that layered routing tries. A lower one balances better and needs more VLs.
    pub const LAYER_PENALTIES: [f32; 2] = [0.1, 0.6];
    /// The table of path SLs, and the time to fill it, grow with the square of the switches.
    pub const LAYERS_UP_TO_SWITCHES: usize = 400;
}
