//! Opens what users hand in: a file or `-`, plain, gzip or xz, with or without a byte order mark.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Unfinished;
use crate::error::{Error, Result};

/// Limits count bytes after decompression.
pub(crate) const MIB: u64 = 1 << 20;
const TEXT_LIMIT: u64 = 64 * MIB;
const LINE_LIMIT: usize = 64 << 10;
/// Reading stops with an error if this many bytes hold nothing of the expected format.
pub(super) const PREAMBLE_LIMIT: u64 = 64 * MIB;
const BLANK_LINE_LIMIT: usize = 1_000_000;
const BUFFER: usize = 4 * LINE_LIMIT;
/// What niffler needs to see before it can tell a format.
const MAGIC_LENGTH: u64 = 5;

/// The whole of a small file, such as a preset, which must be UTF-8 unless a mark says otherwise.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let reader = open(path, TEXT_LIMIT)?;
    let path = shown(path);
    reader.take(TEXT_LIMIT + 1).read_to_end(&mut bytes).map_err(Error::io(path))?;
    if bytes.len() as u64 > TEXT_LIMIT {
        return Err(too_large(path, TEXT_LIMIT));
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = memchr::memchr_iter(b'\n', valid).count() + 1;
        Error::at_line(path, line, "this is not UTF-8 text; save the file as UTF-8")
    })
}

fn open(path: &Path, limit: u64) -> Result<Box<dyn Read>> {
    let mut raw: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        let file = File::open(path).map_err(Error::io(path))?;
        if file.metadata().is_ok_and(|file| file.len() > limit) {
            return Err(too_large(path, limit));
        }
        Box::new(file)
    };
    let path = shown(path);
    let mut magic = Vec::new();
    raw.by_ref().take(MAGIC_LENGTH).read_to_end(&mut magic).map_err(Error::io(path))?;
    let is_tiny = (magic.len() as u64) < MAGIC_LENGTH;
    let mut bytes: Box<dyn Read> = Box::new(Cursor::new(magic).chain(raw));
    if !is_tiny {
        let unknown = |_| Error::in_file(path, "only gzip and xz are unpacked; unpack this file first");
        bytes = niffler::get_reader(bytes).map_err(unknown)?.0;
    }
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
}

fn shown(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new("stdin") } else { path }
}

fn too_large(path: &Path, limit: u64) -> Error {
    Error::in_file(path, format!("it holds more than {} MiB, the limit for such a file", limit / MIB))
}

/// A path that can be read more than once: the one given or, for a pipe, a temporary copy.
pub(crate) struct Spooled {
    pub path: PathBuf,
    _folder: Option<(tempfile::TempDir, Unfinished)>,
}

impl Spooled {
    pub fn of(path: &Path) -> Result<Spooled> {
        if path != Path::new("-") && (path.is_file() || path.is_dir()) {
            return Ok(Spooled { path: path.to_owned(), _folder: None });
        }
        let mut reader = open(path, super::TABLE_LIMIT)?.take(super::TABLE_LIMIT + 1);
        let mut copy = || {
            let folder = tempfile::tempdir()?;
            let (path, unfinished) = (folder.path().join("pipe"), Unfinished::new(folder.path()));
            io::copy(&mut reader, &mut File::create(&path)?)?;
            Ok(Spooled { path, _folder: Some((folder, unfinished)) })
        };
        copy().map_err(Error::io(shown(path)))
    }
}

/// A line that is not blank, without the white space around it.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub text: &'a [u8],
    pub number: usize,
    /// False for a last line that may have been cut short.
    pub terminated: bool,
    path: &'a Path,
}

impl<'a> Line<'a> {
    /// Stands for a line that has been read before, in messages about it.
    pub fn at(path: &'a Path, number: usize) -> Line<'a> {
        Line { text: b"", number, terminated: true, path }
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::at_line(self.path, self.number, message)
    }

    /// The error for a line that starts like `expected` and then is not.
    pub fn malformed(&self, expected: &str) -> Error {
        let cause = if self.terminated { "" } else { "; the file ends here, so it looks truncated" };
        self.error(format!("expected {expected}, found `{}`{cause}", self.excerpt()))
    }

    pub fn excerpt(&self) -> String {
        super::one_line(&String::from_utf8_lossy(self.text)).chars().take(100).collect()
    }

    pub fn contains(&self, text: &str) -> bool {
        memchr::memmem::find(self.text, text.as_bytes()).is_some()
    }

    #[inline]
    pub fn starts_with(&self, text: &str) -> bool {
        self.text.starts_with(text.as_bytes())
    }
}

/// Streams the lines of a file in constant memory.
pub(crate) struct Lines {
    path: PathBuf,
    reader: Box<dyn Read>,
    buffer: Box<[u8]>,
    start: usize,
    end: usize,
    number: usize,
    bytes_read: u64,
    limit: u64,
}

impl Lines {
    /// Reading fails once more than `limit` bytes have come.
    pub fn open(path: &Path, limit: u64) -> Result<Lines> {
        Ok(Lines::new(shown(path), open(path, limit)?, limit))
    }

    pub fn new(path: &Path, reader: Box<dyn Read>, limit: u64) -> Lines {
        let buffer = vec![0; BUFFER].into();
        Lines { path: path.to_owned(), reader, buffer, start: 0, end: 0, number: 1, bytes_read: 0, limit }
    }

    /// The file's name for messages.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Line<'_>>> {
        for _ in 0..BLANK_LINE_LIMIT {
            let found = memchr::memchr2(b'\n', b'\r', &self.buffer[self.start..self.end]);
            if found.unwrap_or(self.end - self.start) > LINE_LIMIT {
                let message = format!("a line of more than {LINE_LIMIT} bytes; is this a binary file?");
                return Err(Error::at_line(&self.path, self.number, message));
            }
            if found.is_none() && self.fill()? {
                continue;
            }
            let (start, number) = (self.start, self.number);
            let end = found.map_or(self.end, |length| start + length);
            self.start = end + usize::from(found.is_some());
            self.number += usize::from(found.is_some() && self.buffer[end] == b'\n');
            if !self.buffer[start..end].trim_ascii_start().is_empty() {
                let text = self.buffer[start..end].trim_ascii();
                return Ok(Some(Line { text, number, terminated: found.is_some(), path: &self.path }));
            }
            if found.is_none() {
                return Ok(None);
            }
        }
        Err(Error::at_line(&self.path, self.number, "too many blank lines in a row"))
    }

    /// False at the end of the file.
    fn fill(&mut self) -> Result<bool> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let count = self.reader.read(&mut self.buffer[self.end..]).map_err(Error::io(&self.path))?;
        self.end += count;
        self.bytes_read += count as u64;
        if self.bytes_read > self.limit {
            return Err(too_large(&self.path, self.limit));
        }
        Ok(count > 0)
    }
}
