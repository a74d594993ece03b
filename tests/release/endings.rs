//! A closed pipe, a full disk, a read-only folder and Ctrl-C end cleanly, with nothing lost.
//! `tests/formats/folder.rs` has the kills and the runs at the same time.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::support::{self, BINARY, Run, Scratch};

const PRINTING: [&str; 9] = [
    "inspect f.topo",
    "route f.topo --dry-run",
    "verify out --json",
    "generate fat-tree-128",
    "diff out out",
    "export dot f.topo",
    "schedule out m.csv -o -",
    "simulate out --duration 5us",
    "man",
];

const WRITING: [&str; 7] = [
    "route f.topo -o kept/out",
    "generate fat-tree-128 -o kept/f.topo",
    "export json f.topo -o kept/f.json",
    "report out -o kept/page.html",
    "schedule out m.csv -o kept/groups.csv",
    "simulate out --duration 5us -o kept/results",
    "sweep out --duration 5us --loads 0.1,0.2 -o kept/sweep",
];

fn site() -> Scratch {
    let scratch = Scratch::new();
    scratch.lanewright("generate fat-tree --radix 8 --levels 2 -o f.topo").exits(0);
    scratch.lanewright("route f.topo -o out").exits(0);
    scratch.write("m.csv", "0,1,4096\n");
    fs::create_dir(scratch.path("kept")).unwrap();
    scratch
}

/// Each file below a folder with its content, and each folder with `None`.
fn tree(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let entries = paths.flat_map(|path| {
        let below = if path.is_dir() { tree(&path) } else { BTreeMap::new() };
        below.into_iter().chain([(path.clone(), fs::read(path).ok())])
    });
    entries.collect()
}

#[test]
fn a_closed_pipe_is_no_failure_and_a_full_one_is() {
    let scratch = site();
    for arguments in PRINTING {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        Run::of(scratch.command(BINARY, arguments).stderr(writer.try_clone().unwrap()).stdout(writer))
            .exits(0);
        let full = File::create("/dev/full").unwrap();
        Run::of(scratch.command(BINARY, arguments).stdout(full))
            .exits(2)
            .says("error: stdout: No space left");
    }
}

#[test]
fn a_full_disk_leaves_every_old_result() {
    let scratch = site();
    for arguments in WRITING {
        scratch.lanewright(arguments).exits(0);
        let before = tree(&scratch.path("kept"));
        let script = format!("trap '' XFSZ; ulimit -f 0; exec \"$0\" {arguments}");
        Run::of(scratch.command("bash", "-c").args([&script, BINARY])).exits(2).says("kept/");
        assert!(tree(&scratch.path("kept")) == before, "{arguments}");
    }
}

#[test]
fn a_read_only_folder_is_named_and_left_alone() {
    let scratch = site();
    let is_root = scratch.path("kept").metadata().unwrap().uid() == 0;
    if is_root && support::program("setpriv").is_none() {
        return;
    }
    let set_mode = |mode| {
        let folders = tree(&scratch.path("")).into_iter().filter(|entry| entry.1.is_none());
        folders.for_each(|(path, _)| fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap());
    };
    for arguments in WRITING {
        scratch.lanewright(arguments).exits(0);
        let before = tree(&scratch.path("kept"));
        set_mode(0o555);
        let (program, flags) =
            if is_root { ("setpriv", "--bounding-set=-dac_override") } else { ("env", "") };
        let run = Run::of(scratch.command(program, flags).arg(BINARY).args(arguments.split(' ')));
        set_mode(0o755);
        assert!(
            run.exits(2).says("kept/").stderr.to_lowercase().contains("permission denied"),
            "{arguments}"
        );
        assert!(tree(&scratch.path("kept")) == before, "{arguments}");
    }
}

#[test]
fn ctrl_c_while_writing_leaves_the_old_folder_and_nothing_else() {
    let scratch = site();
    // Its text tables take long enough to write.
    scratch.lanewright("generate fat-tree-11664 -o large.topo").exits(0);
    let before = tree(&scratch.path(""));
    let count = || scratch.path("").read_dir().unwrap().count();
    let usual = count();
    let mut run = scratch.command(BINARY, "route large.topo -o out").stderr(Stdio::null()).spawn().unwrap();
    while count() == usual && run.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    Run::of(&mut scratch.command("sh", &format!("-c 'kill -INT {}'", run.id()))).exits(0);
    assert_eq!(run.wait().unwrap().signal(), Some(2));
    assert!(tree(&scratch.path("")) == before);
}

#[test]
fn a_signal_that_the_caller_ignores_stays_ignored() {
    let scratch = site();
    // Opening the pipe for writing waits until the command has started to read it.
    let script = "mkfifo pipe; trap '' HUP; \"$0\" inspect pipe & exec 3>pipe; \
                  kill -HUP $!; sleep 0.2; cat f.topo >&3; exec 3>&-; wait $!";
    Run::of(scratch.command("bash", "-c").args([script, BINARY])).exits(0).says("fat-tree");
}
