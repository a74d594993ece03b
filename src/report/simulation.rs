//! Simulation results as text.
