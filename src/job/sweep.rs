//! Runs a scenario over a grid of parameters.
