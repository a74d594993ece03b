//! Transports: what a destination answers, and what is sent again.

pub(super) mod acknowledge;
pub(super) mod reservation;
#[cfg(test)]
mod tests;
