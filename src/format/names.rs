//! Node descriptions, which anyone with root on a host can set, made safe for each kind of file.

use crate::fabric::{one_line, server_and_device};

/// What a node's description can hold; a node-name map may give more.
const MAX_DESCRIPTION: usize = 64;

/// For the headers of table files, whose readers search whole lines for `0x`.
pub(super) fn quoted_name(name: &str) -> String {
    one_line(name).replace(['\'', '"'], "_").replace(" 0x", "_0x").chars().take(MAX_DESCRIPTION).collect()
}

/// The server in a description such as `node012 mlx5_0`, in the characters of a host name.
pub(crate) fn host_name(description: &str) -> Option<String> {
    Some(plain_name(server_and_device(description)?.0))
}

/// A word that means nothing but itself to a shell, a host list or a configuration file.
pub(crate) fn plain_name(text: &str) -> String {
    let is_plain = |i: usize, c: char| c.is_ascii_alphanumeric() || (i > 0 && "-.".contains(c));
    text.chars()
        .take(MAX_DESCRIPTION)
        .enumerate()
        .map(|(i, c)| if is_plain(i, c) { c } else { '_' })
        .collect()
}
