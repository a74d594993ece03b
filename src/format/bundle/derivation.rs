//! The baseline and the state of derived tables. An older reader skips them, and sees the tables alone.

use std::io;

use super::sections::{Optional, Section, Tag, Writer};
use super::{Fault, damaged};
use crate::routing::{Derivation, Job, RoutedFabric, State};

/// The state as JSON, then the baseline and the tables with absent rows, each as a whole bundle.
pub(super) const TAGS: [Tag; 3] = [*b"stat", *b"base", *b"rows"];

pub(super) fn write(derivation: &Derivation, sections: &mut Writer) -> io::Result<()> {
    let Derivation { baseline, state, with_absent } = derivation;
    sections.section(TAGS[0], &Section::pack(&serde_json::to_vec(state)?))?;
    for (&tag, RoutedFabric { fabric, routing }) in
        TAGS[1..].iter().zip([baseline].into_iter().chain(with_absent))
    {
        let mut bytes = Vec::new();
        super::write(fabric, routing, &mut bytes)?;
        sections.section(tag, &Section::pack(&bytes))?;
    }
    Ok(())
}

pub(super) fn read(sections: Optional<3>) -> Result<Option<Derivation>, Fault> {
    let (state, baseline, with_absent) = match sections {
        [None, None, None] => return Ok(None),
        [Some(state), Some(baseline), with_absent] => (state, baseline, with_absent),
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
    let inner = |bytes: Vec<u8>| {
        let (bundle, _) = super::decode_tables(&mut &bytes[..])?;
        Ok::<_, Fault>(RoutedFabric { fabric: bundle.fabric, routing: bundle.routing })
    };
    Ok(Some(Derivation {
        baseline: inner(baseline)?,
        state,
        with_absent: with_absent.map(inner).transpose()?,
    }))
}
