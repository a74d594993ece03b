//! `routing.bundle`: a fabric and all its tables. `docs/formats.md` describes the layout.

mod columns;
mod derivation;
mod parts;
mod sections;
#[cfg(test)]
mod tests;
mod validate;

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::routing::Routing;

pub(crate) struct Bundle {
    pub fabric: Fabric,
    pub routing: Routing,
    /// The CRC-32 in the file's last four bytes.
    pub checksum: u32,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("this is no routing bundle; `lanewright route` writes one")]
    Foreign,
    #[error("this bundle is from a newer lanewright: {0}")]
    Newer(String),
    #[error("the bundle is damaged: {0}; run `lanewright route` again")]
    Damaged(String),
    #[error(transparent)]
    Io(io::Error),
}

fn damaged(cause: impl ToString) -> Fault {
    Fault::Damaged(cause.to_string())
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        if error.kind() == io::ErrorKind::UnexpectedEof {
            damaged("it is truncated")
        } else {
            Fault::Io(error)
        }
    }
}

/// Refuses a routing that `read` would refuse.
pub(crate) fn write(fabric: &Fabric, routing: &Routing, out: &mut dyn Write) -> io::Result<()> {
    validate::check(fabric, routing).map_err(io::Error::other)?;
    let mut sections = sections::Writer::new(out)?;
    parts::write(fabric, routing, &mut sections)?;
    columns::write(fabric, routing, &mut sections)?;
    routing
        .provenance
        .derivation
        .iter()
        .try_for_each(|own| derivation::write((fabric, routing), own, &mut sections))?;
    sections.finish()
}

pub(crate) fn read(path: &Path) -> Result<Bundle> {
    let file = File::open(path).map_err(Error::io(path))?;
    decode(&mut BufReader::new(file)).map_err(|fault| match fault {
        Fault::Io(error) => Error::io(path)(error),
        fault => Error::in_file(path, fault.to_string()),
    })
}

fn decode(input: &mut dyn Read) -> std::result::Result<Bundle, Fault> {
    let (mut bundle, sections) = decode_tables(input)?;
    bundle.routing.provenance.derivation =
        derivation::read((&bundle.fabric, &bundle.routing), sections)?.map(Arc::new);
    Ok(bundle)
}

/// Also gives the sections that say what the tables were derived from.
fn decode_tables(input: &mut dyn Read) -> std::result::Result<(Bundle, sections::Optional<4>), Fault> {
    let mut sections = sections::Reader::new(input)?;
    let (fabric, parts) = parts::read(&mut sections)?;
    let routing = parts.with(columns::read(&fabric, &mut sections)?);
    let (derivation, checksum) = sections.finish(derivation::TAGS)?;
    validate::check(&fabric, &routing).map_err(damaged)?;
    Ok((Bundle { fabric, routing, checksum }, derivation))
}
