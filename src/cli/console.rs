//! Results to stdout; notes, warnings and progress to stderr.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::error::{Error, Result};

/// Runs shorter than this show no progress.
const PATIENCE: Duration = Duration::from_millis(300);

pub(super) struct Console {
    pub json: bool,
    started: Instant,
    bar: OnceLock<ProgressBar>,
}

impl Console {
    pub fn new(json: bool) -> Console {
        Console { json, started: Instant::now(), bar: OnceLock::new() }
    }

    /// Prints `value` under `--json`, and `text` otherwise.
    pub fn result<T: Display>(&self, value: &impl Serialize, text: impl FnOnce() -> T) -> Result<()> {
        self.stream(|out| {
            if self.json {
                serde_json::to_writer_pretty(&mut *out, value)?;
                writeln!(out)
            } else {
                write!(out, "{}", text())
            }
        })
    }

    /// For a command whose file goes to standard output.
    pub fn reserve_stdout(&self) -> Result<()> {
        match self.json {
            true => Err(Error::Refused("--json and `-o -` cannot share standard output; name a file".into())),
            false => Ok(()),
        }
    }

    /// A reader that has had enough, such as `head`, is no failure.
    pub fn stream(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.clear();
        let mut out = BufWriter::new(io::stdout().lock());
        match write(&mut out).and_then(|()| out.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::io(Path::new("stdout"))(error))
            }
            _ => Ok(()),
        }
    }

    pub fn note(&self, message: impl Display) {
        self.say("note", message);
    }

    pub fn warn(&self, message: impl Display) {
        self.say("warning", message);
    }

    pub fn error(&self, message: impl Display) {
        self.clear();
        self.say("error", message);
    }

    /// To be passed to jobs as their `Progress`. It draws only on a terminal.
    pub fn progress(&self) -> impl Fn(&str, usize, usize) + Sync {
        move |stage, done, total| {
            if self.started.elapsed() < PATIENCE {
                return;
            }
            let bar = self.bar.get_or_init(|| {
                let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})");
                let bar = ProgressBar::new_spinner().with_elapsed(self.started.elapsed());
                bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
                bar.enable_steady_tick(Duration::from_millis(100));
                bar
            });
            bar.set_message(match total {
                0 => stage.to_owned(),
                _ => format!("{stage} {}%", done * 100 / total),
            });
        }
    }

    fn say(&self, kind: &str, message: impl Display) {
        // With stderr gone there is nowhere left to report that.
        let print = || drop(writeln!(io::stderr(), "{kind}: {message}"));
        match self.bar.get() {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    fn clear(&self) {
        if let Some(bar) = self.bar.get() {
            bar.finish_and_clear();
        }
    }
}
