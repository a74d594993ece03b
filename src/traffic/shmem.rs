//! One-sided operations in the style of OpenSHMEM, and what their software costs.

use rand::{Rng, RngExt};
use serde::Deserialize;

use super::{Bytes, Picos};
use crate::fabric::Gbps;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kernel {
    /// Puts to places drawn evenly from a table that is spread over all ranks.
    RandomAccess,
    /// Atomic increments of bins that are laid out in blocks; the keys follow a bell curve.
    Histogram,
}

impl Kernel {
    pub fn operation(self) -> Operation {
        match self {
            Kernel::RandomAccess => Operation::Put,
            Kernel::Histogram => Operation::Atomic,
        }
    }

    /// The place, among `ranks`, of the next operation's target.
    pub fn target(self, ranks: usize, rng: &mut impl Rng) -> usize {
        match self {
            Kernel::RandomAccess => rng.random_range(0..ranks),
            Kernel::Histogram => (0..4).map(|_| rng.random_range(0..ranks * 256)).sum::<usize>() / 1024,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Operation {
    Put,
    Get,
    Atomic,
    FetchAtomic,
}

impl Operation {
    /// The data that goes to the target, and that comes back, for an operand of `size`.
    pub fn data(self, size: Bytes) -> (Bytes, Bytes) {
        match self {
            Operation::Put | Operation::Atomic => (size, Bytes(0)),
            Operation::Get => (Bytes(0), size),
            Operation::FetchAtomic => (size, size),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Shmem {
    /// By default the kernel's own.
    pub operation: Option<Operation>,
    /// The size at which a destination's queue is sent; 0 sends each operation alone.
    pub queue: Bytes,
    /// The longest that an operation waits in a queue.
    pub timeout: Option<Picos>,
    /// After this many operations, send all queues and wait for every operation to complete.
    pub quiet_every: Option<u64>,
    /// After this many operations, send all queues.
    pub fence_every: Option<u64>,
    /// The messages of a rank that may be under way before it blocks.
    pub window: u32,
    /// Per message handed to the adapter.
    pub post_cost: Picos,
    /// Per operation put in a queue, copying aside.
    pub push_cost: Picos,
    /// Per queued operation at its target, copying aside.
    pub apply_cost: Picos,
    pub copy_rate: Gbps,
}

impl Shmem {
    /// What each operation carries besides its data: the remote address, key and length.
    pub const DESCRIPTOR: Bytes = Bytes(16);
}

impl Default for Shmem {
    fn default() -> Shmem {
        Shmem {
            operation: None,
            queue: Bytes(0),
            timeout: None,
            quiet_every: None,
            fence_every: None,
            window: 128,
            post_cost: Picos::ns(150),
            push_cost: Picos::ns(30),
            apply_cost: Picos::ns(20),
            copy_rate: Gbps(80.0),
        }
    }
}
