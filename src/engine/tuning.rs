//! The constants of the balancers, and what each one trades.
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
    /// A tree whose busiest link is above its floor by more than this factor gets `FAR_FROM_THE_FLOOR`,
    /// and is tried with longer paths too.
    pub const NEAR_THE_FLOOR: f32 = 1.09;
    pub const FAR_FROM_THE_FLOOR: PeakEffort = PeakEffort { share: 0.03, passes: 16 };
    /// Longer paths are kept if they lower the busiest link to this share.
    pub const LONGER_PATHS_MARGIN: f32 = 0.98;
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

    /// Ways around faults are balanced alone while at most one switch in so many has a choice.
    pub const SPARSE_ONE_IN: usize = 3;
    pub const SPARSE_PASSES: usize = 3;

    /// The price of a link on such a way, whose load is `utilisation` times the mean. The linear
    /// term keeps the ways short, and the power keeps them off the busiest links.
    #[inline]
    pub fn sparse_price(utilisation: f64) -> f64 {
        utilisation + 0.05 * utilisation.powi(12)
    }
}

/// Mending D-mod-K on a tree with missing parts (`fat_tree::mend`). Chosen on three-level trees of
/// 1,024 to 11,664 hosts with up to 5% of their cables and 10% of their hosts missing.
pub(super) mod mend {
    /// Mended routes are kept if their busiest link is within this factor of the floor. Otherwise
    /// the balancer routes all hosts anew, which takes ten times as long.
    ///
    /// While every leaf has all its uplinks, the floor is that of the whole tree, and the balancer itself
    /// ends 5 to 8% above it. On a large tree that is not worth its seconds.
    pub fn good_enough(hosts: usize, leaves_have_all_uplinks: bool) -> f32 {
        if hosts > 4096 && leaves_have_all_uplinks { 1.08 } else { 1.03 }
    }
    /// Passes end once the busiest link is within this factor of the floor.
    pub const SETTLED: f32 = 1.02;
    pub const PASSES: usize = 4;
    /// Routes that work are moved only off a link that is above the floor by this factor.
    pub const OVERLOADED: f32 = 1.005;

    /// Each shard may leave one flow too many on a link, so smaller shards cost balance.
    pub const HOSTS_PER_SHARD: usize = 1400;
    pub const MOST_SHARDS: usize = 32;
    /// A shard expects at most this many times the load that it has added so far.
    pub const MOST_EXTRAPOLATION: f32 = 4.0;

    /// Both are shares of the floor. The other hosts' flows cost bisection, and the power keeps
    /// links below the floor.
    #[inline]
    pub fn link_price(utilisation: f32, own: f32) -> f32 {
        utilisation - own + utilisation.min(50.0).powi(16)
    }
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
    /// From so many links times destinations with holes, a path through a neighbour is taken without
    /// a search. That is much quicker, and a little worse.
    pub const JOINING_FROM: usize = 4_000_000;
    /// Such a path may be so many hops longer than the shortest.
    pub const JOINING_SLACK: u32 = 3;

    /// How much the search for detours may do before it gives up.
    #[derive(Clone, Copy)]
    pub struct Effort {
        pub evictions: usize,
        /// The channels that its searches may visit.
        pub steps: usize,
    }

    /// After this, routing anew is both quicker and better.
    pub const USUAL_EFFORT: Effort = Effort { evictions: 400, steps: 1_000_000_000 };

    /// While rebalancing, a link with this share of the busiest link's load should get no more.
    pub const NEAR_PEAK: f32 = 0.9;
    /// The link visits that rebalancing may take. Each attempt to move a destination costs one per link.
    pub const REBALANCING_EFFORT: usize = 12_000_000;
    /// An engine's own ways around faults can be few. In tables of up to so many entries, one entry
    /// in a hundred may take any further turns that fit.
    pub const REBALANCED_UP_TO: usize = 5_000_000;
    /// The price of using a link near the peak all the same.
    pub const NEAR_PEAK_PRICE: f32 = 1.5;
}

/// The general engine (`general`). Prices and penalties are in hops.
pub(super) mod general {
    use std::ops::RangeInclusive;

    use super::detour::Effort;

    /// The link visits that balancing may take, which trades time for balance on large fabrics.
    pub const BALANCING_EFFORT: usize = 150_000_000;
    pub const BALANCING_PASSES: RangeInclusive<usize> = 1..=5;

    pub const LEAST_PRICE: f32 = 0.5;

    /// The price of a link whose load is `utilisation` times the even load: about 1 at even load.
    /// The linear term favours the bisection, and the fifth power keeps the busiest links down.
    #[inline]
    pub fn link_price(utilisation: f32, inverse_rate: f32) -> f32 {
        LEAST_PRICE * inverse_rate.sqrt() + 0.4 * utilisation + 0.1 * utilisation.powi(5)
    }

    /// The last passes reroute what crosses a link with this share of the busiest link's load.
    pub const NEAR_PEAK: f32 = 0.95;
    pub const PEAK_PASSES: usize = 12;
    /// The link visits that they may take.
    pub const PEAK_EFFORT: usize = 40_000_000;

    /// What is added in those passes to the price of a link with this share of the busiest link's load.
    #[inline]
    pub fn peak_price(share: f32) -> f32 {
        2.0 * share.min(4.0).powi(16)
    }

    /// What those passes minimise, summed over the links. The square protects the bisection.
    #[inline]
    pub fn link_cost(utilisation: f32, peak: f32) -> f64 {
        f64::from(utilisation).powi(2) + f64::from(utilisation / peak).min(4.0).powi(24)
    }

    /// The surcharge on a link that another LID of the same port takes, as a share of its price.
    /// More makes the LIDs' paths more disjoint, and longer.
    pub const SHARED_LINK_SURCHARGE: f32 = 0.6;

    /// On one VL the order leaves a few links far busier than the rest. One in this many entries may
    /// take further turns to relieve them.
    pub const REBALANCED_ONE_IN: usize = 100;

    /// The link visits that negotiation should take for each initial order.
    pub const NEGOTIATION_EFFORT: usize = 60_000_000;
    /// With fewer rounds than the least of these, an order leaves too many pairs to detours.
    pub const NEGOTIATION_ROUNDS: RangeInclusive<usize> = 24..=60;
    /// Up to so many link visits in a round, luck is worth more starts from random orders.
    pub const MORE_STARTS_UP_TO: usize = 1_000_000;
    /// Up to that size, so many orders get complete tables, and the best of those is kept.
    pub const RIVALS: usize = 4;
    /// What the detours of such an order may take. One that needs more ends up badly balanced.
    pub const DETOURS_OF_A_RIVAL: Effort = Effort { evictions: 40, steps: 3_000_000 };
    /// The same, if none of them could be completed.
    pub const DETOURS_OF_AN_ORDER: Effort = Effort { evictions: 400, steps: 30_000_000 };
    /// Beyond so many visits, negotiation would take minutes, and the initial orders are used as they are.
    pub const NEGOTIATED_UP_TO: usize = 300_000_000;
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

/// Fitting routes to jobs. The prices are in units of the moved flow's time, where one more flow on
/// a full link costs between 1 and 5. They were chosen on generated and production trees, whole and damaged.
pub(super) mod jobs {
    /// An entry that differs from the baseline's. More keeps the bisection higher.
    pub const CHANGED_ENTRY: f32 = 0.04;
    /// Each hop beyond the shortest path.
    pub const EXTRA_HOP: f32 = 0.15;
    /// The hops that a path may have beyond the shortest.
    pub const SLACK: u32 = 2;
    /// A link that another job uses in any phase, since jobs do not really keep in step.
    pub const OTHER_JOBS_LINK: f32 = 0.05;
    /// The all-pairs load that a link may gain, as a share of an estimate of the busiest link's.
    pub const ALL_PAIRS_HEADROOM: f32 = 0.2;
    /// The same as a limit, for jobs of several phases. A single phase changes few entries, and may need any path.
    pub const ALL_PAIRS_LIMIT: f32 = 0.25;
    /// The most that all-pairs load adds to the price of a link. It stays below that of a shared link.
    pub const ALL_PAIRS_PRICE: f32 = 0.6;
    /// A path must be cheaper by this much to count as better.
    pub const MARGIN: f32 = 0.02;
    /// A move that adds no more congestion than this is sideways, and may be taken.
    pub const SIDEWAYS: f32 = 0.3;

    /// While one level of a tree is balanced, the levels below it weigh this much, and those above it that.
    pub const LOWER_LEVELS: f32 = 3.0;
    pub const UPPER_LEVELS: f32 = 0.002;

    /// The links that one search may look at, and how many more once it has a path without congestion.
    pub const SEARCH_LINKS: u32 = 1200;
    pub const SEARCH_LINKS_AFTER_SUCCESS: u32 = 100;
    /// The moves that each level may try for each demand, and at least.
    pub const MOVES_PER_DEMAND: usize = 8;
    pub const LEAST_MOVES: usize = 4000;
    /// A level whose congestion keeps falling gets up to this many times as many.
    pub const EXTENSIONS: usize = 6;
    /// A level is left after so many rounds of the longest chains without a gain.
    pub const IDLE_ROUNDS: usize = 6;
}
