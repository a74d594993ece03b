//! The files that describe traffic, and the tables that hold results.

mod flow_files;
mod flow_sizes;
mod goal;
mod messages;
mod rank_map;
mod sheet;
#[cfg(test)]
mod tests;

pub(crate) use flow_files::read_trace;
pub(crate) use flow_sizes::read_flow_sizes;
pub(crate) use goal::read_goal;
pub(crate) use messages::{read_flows, read_messages};
pub(crate) use rank_map::read_rank_map;
pub(super) use sheet::rows;
pub(crate) use sheet::{Cell, CsvWriter, stream_csv, write_csv};
