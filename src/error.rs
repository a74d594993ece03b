//! Why a job could not run. A routing that is merely wrong is a verdict, not an error.

use std::io;
use std::path::{Path, PathBuf};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A reason that a job could not run, worded for an operator.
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
    /// Settings that are impossible, or past a limit.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// For `map_err` on file operations.
    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Error + '_ {
        move |source| Error::Io { path: path.to_owned(), source }
    }

    pub(crate) fn at_line(path: &Path, line: usize, message: impl Into<String>) -> Error {
        Error::Input { path: path.to_owned(), line: Some(line), message: message.into() }
    }

    pub(crate) fn in_file(path: &Path, message: impl Into<String>) -> Error {
        Error::Input { path: path.to_owned(), line: None, message: message.into() }
    }
}
