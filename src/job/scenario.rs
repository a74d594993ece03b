//! Runs simulations.
