//! Ctrl-C, `kill` and a lost terminal end the command at once, and leave nothing half written.

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::format::Unfinished;

/// If this fails, old output is as safe as ever, and only temporary files stay.
pub(super) fn watch() {
    let Some(ignored) = ignored_signals() else { return };
    let fatal = [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|signal| ignored >> (signal - 1) & 1 == 0);
    let Ok(mut signals) = Signals::new(fatal) else { return };
    std::thread::spawn(move || {
        for signal in signals.forever() {
            // Dying of the signal tells a calling script to stop too.
            Unfinished::abandon_all(|| drop(emulate_default_handler(signal)));
        }
    });
}

/// A bit for each signal that the caller has turned off, as `nohup` does. Those must stay off.
fn ignored_signals() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?.trim(), 16).ok()
}
