//! Why an operation could not run. A routing that is merely wrong is a verdict, not an error.

use std::fmt::Display;
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A reason that an operation could not run, worded for an operator.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the operating system said.
        source: io::Error,
    },
    /// A file's content cannot be used.
    #[error("{}{}: {message}", path.display(), line.map(|n| format!(":{n}")).unwrap_or_default())]
    #[non_exhaustive]
    Input {
        /// The file.
        path: PathBuf,
        /// The line at fault, counted from 1, where there is one.
        line: Option<usize>,
        /// What is wrong, and what to do.
        message: String,
    },
    /// The fabric is not what the named engine needs.
    #[error("the {engine} engine does not fit: {reason}")]
    #[non_exhaustive]
    Unfit {
        /// The engine that was asked for.
        engine: String,
        /// The cable or switch at fault.
        reason: String,
    },
    /// The fabric is in several pieces, so no routing can join all hosts.
    #[error("the fabric is in pieces: {} host(s) cannot be reached from the rest", hosts.len())]
    #[non_exhaustive]
    Disconnected {
        /// The names of the hosts outside the largest piece.
        hosts: Vec<String>,
    },
    /// The fabric has no host.
    #[error("the fabric has no host, so there is nothing to route; was the dump cut off?")]
    NoHosts,
    /// Switches, hosts and cables that make no fabric.
    #[error("{reason}")]
    #[non_exhaustive]
    InvalidFabric {
        /// The part at fault.
        reason: String,
    },
    /// A name, GUID or pattern selects nothing, or several where one is needed.
    #[error("{message}")]
    #[non_exhaustive]
    Unmatched {
        /// What was asked for, and the closest that exists.
        message: String,
    },
    /// A setting is outside its range.
    #[error("{name} is {value}, but must be from {least} to {most}")]
    #[non_exhaustive]
    OutOfRange {
        /// As a preset or a scenario names it.
        name: String,
        /// The value that was given.
        value: String,
        /// The lowest that is allowed.
        least: String,
        /// The highest that is allowed.
        most: String,
    },
    /// The routing needs more VLs than the preset, the deployment or a port allows.
    #[error("{message}")]
    #[non_exhaustive]
    TooFewVls {
        /// What needs them, and what sets the limit.
        message: String,
    },
    /// Tables that failed verification were to be written or simulated.
    #[error("the tables failed verification, so they are not used")]
    Unverified,
    /// A request that cannot be carried out, for a reason that only a person can act on.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// For `map_err` on file operations.
    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Error + '_ {
        move |source| Error::Io { path: path.to_owned(), source }
    }

    /// Refuses a value outside its range.
    pub(crate) fn check_range<T: PartialOrd + Display>(
        name: &str,
        value: T,
        range: RangeInclusive<T>,
    ) -> Result<()> {
        if range.contains(&value) {
            return Ok(());
        }
        let [value, least, most] = [&value, range.start(), range.end()].map(T::to_string);
        Err(Error::OutOfRange { name: name.into(), value, least, most })
    }

    pub(crate) fn at_line(path: &Path, line: usize, message: impl Into<String>) -> Error {
        Error::Input { path: path.to_owned(), line: Some(line), message: message.into() }
    }

    pub(crate) fn in_file(path: &Path, message: impl Into<String>) -> Error {
        Error::Input { path: path.to_owned(), line: None, message: message.into() }
    }
}
