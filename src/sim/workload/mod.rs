//! The workloads that feed the simulator.
