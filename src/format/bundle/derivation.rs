//! The baseline and the state of derived tables. An older reader skips them, and sees the tables alone.

use std::io;

use super::sections::{Optional, Section, Tag, Writer};
use super::{Fault, damaged};
use crate::fabric::{Fabric, Lid};
use crate::routing::{Derivation, Job, Lft, Provenance, RoutedFabric, Routing, State};

/// The state as JSON, then the baseline and the tables with absent rows, each as a whole bundle. A baseline
/// that differs only in some columns is stored as those instead: each a LID in two bytes, and its entries.
pub(super) const TAGS: [Tag; 4] = [*b"stat", *b"base", *b"rows", *b"undo"];

pub(super) fn write(
    (fabric, routing): (&Fabric, &Routing),
    derivation: &Derivation,
    sections: &mut Writer,
) -> io::Result<()> {
    let Derivation { baseline, state, with_absent } = derivation;
    sections.section(TAGS[0], &Section::pack(&serde_json::to_vec(state)?))?;
    let (old, new) = (&baseline.routing.lft, &routing.lft);
    let is_alike: bool = baseline.fabric == *fabric
        && old.top() == new.top()
        && baseline.routing == with_lft(routing, old.clone());
    if is_alike {
        let changed = (0..=old.top().0).map(Lid).filter(|&lid| old.column(lid) != new.column(lid));
        let columns: Vec<u8> =
            changed.flat_map(|lid| [&lid.0.to_le_bytes(), old.column(lid)].concat()).collect();
        sections.section(TAGS[3], &Section::pack(&columns))?;
    }
    for (&tag, routed) in TAGS[1..].iter().zip([Some(baseline).filter(|_| !is_alike), with_absent.as_ref()]) {
        let Some(RoutedFabric { fabric, routing }) = routed else { continue };
        let mut bytes = Vec::new();
        super::write(fabric, routing, &mut bytes)?;
        sections.section(tag, &Section::pack(&bytes))?;
    }
    Ok(())
}

fn with_lft(routing: &Routing, lft: Lft) -> Routing {
    Routing {
        lft,
        provenance: Provenance { derivation: None, ..routing.provenance.clone() },
        ..routing.clone()
    }
}

fn undo(fabric: &Fabric, routing: &Routing, columns: &[u8]) -> Result<RoutedFabric, Fault> {
    let mut lft: Lft = routing.lft.clone();
    for column in columns.chunks(2 + fabric.switch_count()) {
        let parts = column.split_first_chunk().map(|(lid, entries)| (Lid(u16::from_le_bytes(*lid)), entries));
        let (lid, entries) = parts
            .filter(|own| own.0 <= lft.top() && own.1.len() == fabric.switch_count())
            .ok_or_else(|| damaged("its baseline does not fit it"))?;
        lft.column_mut(lid).copy_from_slice(entries);
    }
    Ok(RoutedFabric { fabric: fabric.clone(), routing: with_lft(routing, lft) })
}

pub(super) fn read(
    (fabric, routing): (&Fabric, &Routing),
    sections: Optional<4>,
) -> Result<Option<Derivation>, Fault> {
    let inner = |bytes: Vec<u8>| {
        let (bundle, _) = super::decode_tables(&mut &bytes[..])?;
        Ok::<_, Fault>(RoutedFabric { fabric: bundle.fabric, routing: bundle.routing })
    };
    let (state, baseline, with_absent) = match sections {
        [None, None, None, None] => return Ok(None),
        [Some(state), Some(baseline), with_absent, None] => (state, inner(baseline)?, with_absent),
        [Some(state), None, with_absent, Some(columns)] => {
            (state, undo(fabric, routing, &columns)?, with_absent)
        }
        _ => return Err(damaged("it lacks its baseline or its state")),
    };
    let state: State = serde_json::from_slice(&state).map_err(|error| match error.to_string() {
        // Tables derived without a part of the state would silently undo it.
        why if why.starts_with("unknown field") => Fault::Newer(format!("its state has an {why}")),
        why => damaged(why),
    })?;
    if !(0.0..=100.0).contains(&state.rebalance) {
        return Err(damaged("its share of rebalanced entries is no percentage"));
    }
    if !state.jobs.iter().all(Job::is_consistent) {
        return Err(damaged("a job names an adapter that it does not have"));
    }
    Ok(Some(Derivation { baseline, state, with_absent: with_absent.map(inner).transpose()? }))
}
