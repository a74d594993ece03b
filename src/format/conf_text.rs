//! The lines of one of OpenSM's configuration files, in which `#` starts a comment.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::{Lines, MIB};
use crate::error::{Error, Result};

/// Far above a partition or a QoS group that lists every port of a subnet.
const LIMIT: u64 = 64 * MIB;

/// Neither this nor `ConfLine` implements `Debug`, because a line may hold one of the site's keys.
#[derive(Clone)]
pub(crate) struct ConfText {
    pub path: PathBuf,
    /// Those that are not blank.
    pub lines: Vec<ConfLine>,
}

#[derive(Clone)]
pub(crate) struct ConfLine {
    pub number: usize,
    /// As bytes, so that a path in any encoding is copied as it is.
    pub text: Vec<u8>,
}

impl ConfLine {
    /// The line without its comment.
    pub fn code(&self) -> Cow<'_, str> {
        let code = self.text.split(|&byte| byte == b'#').next().unwrap_or_default();
        String::from_utf8_lossy(code.trim_ascii())
    }
}

impl ConfText {
    pub fn read(path: &Path) -> Result<ConfText> {
        ConfText::parse(Lines::open(path, LIMIT)?)
    }

    pub fn parse(mut input: Lines) -> Result<ConfText> {
        let mut lines = Vec::new();
        while let Some(line) = input.next()? {
            lines.push(ConfLine { number: line.number, text: line.text.to_vec() });
        }
        Ok(ConfText { path: input.path().to_owned(), lines })
    }

    /// The error names the line, and never quotes it.
    pub fn error(&self, line: &ConfLine, message: impl Into<String>) -> Error {
        Error::at_line(&self.path, line.number, message)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.lines.iter().flat_map(|line| line.text.iter().chain(b"\n")).copied().collect()
    }
}

/// A number as C's `strtoul` reads it in base 0: hexadecimal after `0x`, and octal after `0`.
pub(super) fn c_number(text: &str) -> Option<u64> {
    match text.trim().as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&text.trim()[2..], 16).ok(),
        [b'0', ..] => u64::from_str_radix(text.trim(), 8).ok(),
        _ => text.trim().parse().ok(),
    }
}
