//! CSV as spreadsheets save it and open it.

use std::path::Path;

use crate::error::{Error, Result};

/// How many rows of titles and notes may stand above the header.
pub(super) const MAX_TITLE_ROWS: usize = 20;

/// The rows that hold anything, each with its line. The delimiter is the one that splits most
/// of the first lines into at least `width` cells.
pub(in crate::format) fn rows<'a>(
    path: &'a Path,
    text: &'a str,
    width: usize,
) -> impl Iterator<Item = Result<(usize, csv::StringRecord)>> + 'a {
    let reader = move |delimiter| {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true);
        builder.from_reader(text.as_bytes()).into_records()
    };
    let wide_rows = |delimiter| reader(delimiter).take(64).flatten().filter(|row| row.len() >= width).count();
    let delimiter =
        [b',', b'|', b';', b'\t'].into_iter().max_by_key(|&d| (wide_rows(d), d == b',')).unwrap_or(b',');
    let located = reader(delimiter).map(move |row| {
        let mut row = row.map_err(|error| Error::in_file(path, error.to_string()))?;
        // The reader's position lies before any blank lines that precede the row.
        let (line, byte) = row.position().map_or((0, 0), |at| (at.line() as usize, at.byte() as usize));
        let ends = text.as_bytes()[byte..].iter().take_while(|byte| b"\r\n".contains(byte));
        // Trimming copies the row, so it is done only where needed.
        if row.as_slice().contains(char::is_whitespace) {
            row.trim();
        }
        Ok((line + ends.filter(|&&byte| byte == b'\n').count(), row))
    });
    located.filter(|row| row.as_ref().map_or(true, |(_, row)| holds_data(row)))
}

fn holds_data(row: &csv::StringRecord) -> bool {
    let (first, cells) = (row.get(0).unwrap_or(""), row.iter().filter(|cell| !cell.is_empty()).count());
    // `#N/A` beside other cells is a formula that failed, and no comment.
    let is_comment = first.starts_with("# ") || first.starts_with('#') && cells == 1;
    cells > 0 && !is_comment && !first.starts_with("sep=")
}

/// A whole number: `4096`, `4,096`, `4 096`, `4096.0` or `4.096E+03`. `None` if it is no number.
pub(super) fn whole_number(cell: &str) -> Option<std::result::Result<u64, String>> {
    if let Ok(number) = cell.parse() {
        return Some(Ok(number));
    }
    let groups: Vec<&str> = cell.split([',', '.', ' ', '\'', '_', '\u{a0}', '\u{202f}']).collect();
    let digits = |group: &&str| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit());
    let grouped =
        groups.iter().all(digits) && groups[0].len() <= 3 && groups[1..].iter().all(|g| g.len() == 3);
    if grouped && groups.len() == 2 && cell.contains('.') {
        return Some(Err(format!("{cell:?} may be a fraction or thousands; write it without the point")));
    }
    let number: f64 = if grouped { groups.concat() } else { cell.replace(',', ".") }.parse().ok()?;
    let is_whole = number.fract() == 0.0 && (0.0..1e18).contains(&number);
    Some(if is_whole { Ok(number as u64) } else { Err(format!("{cell:?} is no whole number of 0 or more")) })
}

pub(crate) enum Cell {
    Text(String),
    Number(f64),
    Empty,
}

pub(crate) fn write_csv(header: &[String], rows: impl IntoIterator<Item = Vec<Cell>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream_csv(&mut bytes, header, rows).expect("memory takes any write");
    bytes
}

/// Writes each row as it comes.
pub(crate) fn stream_csv(
    out: &mut dyn std::io::Write,
    header: &[String],
    rows: impl IntoIterator<Item = Vec<Cell>>,
) -> std::io::Result<()> {
    let mut writer = CsvWriter::new(out, header)?;
    rows.into_iter().try_for_each(|row| writer.row(row))?;
    writer.flush()
}

pub(crate) struct CsvWriter<'a>(csv::Writer<&'a mut dyn std::io::Write>);

impl<'a> CsvWriter<'a> {
    pub fn new(out: &'a mut dyn std::io::Write, header: &[impl ToString]) -> std::io::Result<CsvWriter<'a>> {
        let mut writer = CsvWriter(csv::WriterBuilder::new().flexible(true).from_writer(out));
        writer.row(header.iter().map(|title| Cell::Text(title.to_string())))?;
        Ok(writer)
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) -> std::io::Result<()> {
        // A spreadsheet would run text that starts like a formula.
        let inert = |text: &str| {
            let text = crate::format::one_line(text);
            if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
        };
        let shown = |cell: Cell| match cell {
            Cell::Text(text) => inert(&text),
            Cell::Number(number) => number.to_string(),
            Cell::Empty => String::new(),
        };
        Ok(self.0.write_record(cells.into_iter().map(shown))?)
    }

    pub fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}
