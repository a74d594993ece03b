//! Short labels for the drawing, which keep the parts of a name that tell a switch from its peers.

use itertools::Itertools;

use crate::fabric::{Fabric, one_line};

/// By switch. `rows` gives by switch a number that it shares with its peers.
pub(super) fn labels(fabric: &Fabric, rows: impl Fn(usize) -> u32) -> Vec<String> {
    let names: Vec<String> = fabric.switches().iter().map(|switch| one_line(&switch.name)).collect();
    let words = |switch: usize| {
        names[switch].split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).enumerate()
    };
    let mut labels: Vec<String> = vec![String::new(); names.len()];
    for peers in (0..names.len()).into_group_map_by(|&switch| rows(switch)).into_values() {
        let uses = peers.iter().flat_map(|&switch| words(switch)).counts();
        let is_common = |word: &(usize, &str)| peers.len() > 1 && 4 * uses[word] > 3 * peers.len();
        for &switch in &peers {
            labels[switch] = words(switch).filter(|word| !is_common(word)).map(|word| word.1).join("-");
        }
        let repeats = peers.iter().map(|&switch| labels[switch].clone()).counts();
        // GUIDs of one batch differ in their middle too, so the digits that the peers share are left out.
        let guids: Vec<String> =
            peers.iter().map(|&switch| format!("{:016x}", fabric.switches()[switch].guid.0)).collect();
        let differing = (0..16).filter(|&digit| !guids.iter().map(|guid| guid.as_bytes()[digit]).all_equal());
        let (first, last) = differing.minmax().into_option().unwrap_or((12, 15));
        for (&switch, guid) in peers.iter().zip(&guids) {
            if labels[switch].is_empty() || repeats[&labels[switch]] > 1 {
                labels[switch] = format!("…{}", &guid[first.min(last.saturating_sub(2))..=last]);
            }
        }
    }
    labels
}
