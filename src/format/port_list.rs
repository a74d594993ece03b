//! `ibnetdiscover -p`: one line for each port, with port GUIDs only.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::take_till1;
use nom::character::complete::space1;
use nom::combinator::{opt, value};
use nom::sequence::preceded;

use super::input::Line;
use super::survey::{At, Id, Kind, Record, Survey};
use super::token::{Parsed, decimal, hex, outermost, split, word};
use crate::error::Result;
use crate::fabric::{Guid, Lid, LinkRate};

/// A node's kind, LID, port number and port GUID.
type End = (Kind, u16, u8, u64);

pub(super) fn starts_record(line: &Line) -> bool {
    (kind, space1, decimal::<u64>).parse(line.text).is_ok()
}

pub(super) fn read(line: &Line, survey: &mut Survey) -> Result<()> {
    let malformed =
        || line.malformed("a port: `SW LID PORT 0xGUID 4x EDR - CA LID PORT 0xGUID ( 'a' - 'b' )`");
    let mut grammar = (end, rate, opt(preceded(word("-"), end)));
    let (rest, ((kind, lid, port, guid), rate, far)) = grammar.parse(line.text).map_err(|_| malformed())?;
    let (before, names, after) = outermost(rest, b'\'').ok_or_else(malformed)?;
    let name = match (far, before.trim_ascii(), after.trim_ascii()) {
        (Some(_), b"(", b")") => split(names, "' - '").ok_or_else(malformed)?.0,
        (None, b"", b"") => names,
        _ => return Err(malformed()),
    };
    let guid = Guid(guid);
    let near = At { node: survey.mention(Id::Guid(kind, guid), line)?, port };
    // An adapter's port is a node of its own here, so a second line for it is a second holder.
    if kind != Kind::Switch || survey.record(near.node).is_none() {
        let name = String::from_utf8_lossy(name).into_owned();
        survey.define(near.node, Record { kind, guid, name, ports: None }, line)?;
    }
    let address = survey.end(if kind == Kind::Switch { At { port: 0, ..near } } else { near });
    (address.guid, address.lid) = (Some(guid), Lid(lid));
    survey.end(near).rate = rate;
    if let Some((kind, _, port, guid)) = far {
        let far = At { node: survey.mention(Id::Guid(kind, Guid(guid)), line)?, port };
        survey.cable(near, far, line)?;
    }
    Ok(())
}

fn kind(input: &[u8]) -> Parsed<'_, Kind> {
    alt((value(Kind::Switch, word("SW")), value(Kind::Adapter, word("CA")), value(Kind::Router, word("RT"))))
        .parse(input)
}

fn end(input: &[u8]) -> Parsed<'_, End> {
    (kind, decimal, decimal, hex).parse(input)
}

fn rate(input: &[u8]) -> Parsed<'_, Option<LinkRate>> {
    let field = || preceded(space1, take_till1(|byte: u8| byte.is_ascii_whitespace()));
    let joined =
        |(width, speed)| format!("{}{}", String::from_utf8_lossy(width), String::from_utf8_lossy(speed));
    (field(), field()).map(|fields| joined(fields).parse().ok()).parse(input)
}
