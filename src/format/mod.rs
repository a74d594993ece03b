//! One module per file format, reader beside writer.

pub(crate) mod bundle;
mod conf_text;
pub(crate) mod counters;
mod db_csv;
pub(crate) mod dot;
mod dump;
pub(crate) mod far;
pub(crate) mod guid2lid;
mod guid_index;
pub(crate) mod host_order;
mod iblinkinfo;
pub(crate) mod ibnetdiscover;
mod input;
pub(crate) mod kubernetes;
pub(crate) mod lfts;
pub(crate) mod mfts;
pub(crate) mod named_plan;
mod names;
mod net_dump;
pub(crate) mod node_name_map;
pub(crate) mod opensm_conf;
mod output;
pub(crate) mod partitions;
pub(crate) mod path_sl;
mod port_list;
pub(crate) mod qos_policy;
mod raw_fabric;
pub(crate) mod simulation;
pub(crate) mod sl2vl;
pub(crate) mod slurm;
mod subnet_lst;
#[cfg(test)]
mod tests;
mod token;
mod unfinished;

pub(crate) use crate::fabric::one_line;
pub(crate) use conf_text::{ConfLine, ConfText};
pub(crate) use dump::{Dump, parse as parse_fabric, read_fabric};
pub(crate) use guid_index::GuidIndex;
pub(crate) use input::{Lines, MIB, Spooled, read_text};
use names::quoted_name;
pub(crate) use names::{host_name, plain_name};
pub(crate) use output::save;
pub(crate) use output::{make_folder, save_bytes};
pub(crate) use unfinished::Unfinished;

/// The tables of a full subnet take 14 GiB in OpenSM's layout, and its path SLs 65 GiB.
pub(crate) const TABLE_LIMIT: u64 = 128 * 1024 * MIB;
