//! Runs the built command, and finds what a test needs from outside the project.

// Each test binary uses its own part of this module.
#![allow(dead_code)]

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Run {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Run {
            status: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Run {
        assert_eq!(self.status, status, "stdout:\n{:.3000}\nstderr:\n{:.3000}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }

    /// Asserts that stdout or stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Run {
        let found = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(found, "no {text:?} in\n{:.3000}\n{:.3000}", self.stdout, self.stderr);
        self
    }
}

/// A temporary folder in which commands run.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// `program` with `arguments`, which are split as a shell would.
    pub fn command(&self, program: impl AsRef<OsStr>, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(shlex::split(arguments).unwrap()).current_dir(self.0.path());
        command
    }

    pub fn lanewright(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(BINARY, arguments))
    }
}

pub const BINARY: &str = env!("CARGO_BIN_EXE_lanewright");

/// A value for `PATH` that finds the built command first.
pub fn search_path() -> String {
    format!("{}:{}:/usr/sbin", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap())
}

/// The folder that cargo builds in.
pub fn target_folder() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

/// The README, the changelog and the docs, each with its text.
pub fn manual() -> Vec<(PathBuf, String)> {
    let entries =
        ["docs", "docs/mechanisms"].into_iter().flat_map(|name| project_path(name).read_dir().unwrap());
    let files =
        entries.map(|entry| entry.unwrap().path()).chain(["README.md", "CHANGELOG.md"].map(project_path));
    let pages = files.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// A page's blocks of code in one language.
pub fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// A file of the project, quoted for `Scratch::command`.
pub fn project(name: &str) -> String {
    quoted(&project_path(name))
}

pub fn project_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

pub fn quoted(path: &Path) -> String {
    shlex::try_quote(path.to_str().unwrap()).unwrap().into_owned()
}

/// A file of the reference material beside the project; `None` when the test must skip.
pub fn shared(name: &str) -> Option<PathBuf> {
    let path = project_path("../shared").join(name);
    needed(path.exists().then_some(path), &format!("../shared/{name}"))
}

/// An installed program; `None` when the test must skip.
pub fn program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    needed(folders.map(|folder| folder.join(name)).find(|path| path.is_file()), name)
}

pub fn needed<T>(found: Option<T>, what: &str) -> Option<T> {
    if found.is_none() {
        assert!(std::env::var_os("CI").is_none(), "{what} is missing, and CI must not skip");
        // Written directly, because the test harness hides `eprintln!` of passing tests.
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        let notice = format!("skipping {test}: {what} is missing\n");
        std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
    }
    found
}
