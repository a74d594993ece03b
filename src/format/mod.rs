//! One module per file format, reader beside writer.

mod db_csv;
mod dump;
pub(crate) mod ibnetdiscover;
mod input;
mod node_name_map;
mod port_list;
pub(crate) mod simulation;
mod subnet_lst;
mod survey;
mod token;

pub(crate) use dump::{Dump, read_fabric};
pub(crate) use input::{Line, Lines, MIB, read_text};

/// A user's text, made unable to end a line or to steer a terminal.
pub(crate) fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
