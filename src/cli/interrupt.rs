//! Ctrl-C and `kill` end the command at once, and leave nothing half written.

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::format::Unfinished;

/// If this fails, old output is as safe as ever, and only temporary files stay.
pub(super) fn watch() {
    let Ok(mut signals) = Signals::new([SIGINT, SIGTERM]) else { return };
    std::thread::spawn(move || {
        for signal in signals.forever() {
            // Dying of the signal tells a calling script to stop too.
            Unfinished::abandon_all(|| drop(emulate_default_handler(signal)));
        }
    });
}
