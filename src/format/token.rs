//! The nom parsers that the line formats share. Each skips the blanks before its token.

use memchr::{memchr, memmem, memrchr};
use nom::bytes::complete::tag;
use nom::character::complete::{space0, u64 as digits};
use nom::sequence::preceded;
use nom::{IResult, Parser};

pub(super) type Parsed<'a, T> = IResult<&'a [u8], T, ()>;

#[inline]
pub(super) fn word<'a>(text: &'static str) -> impl Parser<&'a [u8], Output = &'a [u8], Error = ()> {
    preceded(space0, tag(text))
}

/// Fails on a number that does not fit `T`.
#[inline]
pub(super) fn decimal<T: TryFrom<u64>>(input: &[u8]) -> Parsed<'_, T> {
    preceded(space0, digits).map_opt(|number| T::try_from(number).ok()).parse(input)
}

/// With or without `0x`. GUIDs are most of every file, so this takes each digit in one pass.
#[inline]
pub(super) fn hex<T: TryFrom<u64>>(input: &[u8]) -> Parsed<'_, T> {
    let (digits, _) = space0(input)?;
    let digits = if let [b'0', b'x' | b'X', digits @ ..] = digits { digits } else { digits };
    let nibbles = digits.iter().map(|&digit| NIBBLES[usize::from(digit)]).take_while(|&nibble| nibble < 16);
    let (length, number) =
        nibbles.fold((0, 0), |(length, number), nibble| (length + 1, number << 4 | u64::from(nibble)));
    let number = T::try_from(number).ok().filter(|_| (1..=16).contains(&length));
    Ok((&digits[length..], number.ok_or(nom::Err::Error(()))?))
}

/// A field of fixed width, in base 10 or 16.
#[inline]
pub(super) fn fixed<const N: usize>(digits: &[u8; N], base: u8) -> Option<u64> {
    let nibbles = digits.map(|digit| NIBBLES[usize::from(digit)]);
    let number =
        nibbles.iter().fold(0u64, |n, &nibble| n.wrapping_mul(base.into()).wrapping_add(nibble.into()));
    (nibbles.into_iter().max() < Some(base)).then_some(number)
}

/// By byte: its value as a hexadecimal digit, or 255.
const NIBBLES: [u8; 256] = {
    let (mut table, mut byte) = ([u8::MAX; 256], 0u8);
    while byte.is_ascii() {
        if let Some(digit) = (byte as char).to_digit(16) {
            table[byte as usize] = digit as u8;
        }
        byte += 1;
    }
    table
};

/// Text in double quotes that holds none.
#[inline]
pub(super) fn quoted(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (rest, _) = word("\"").parse(input)?;
    let end = memchr(b'"', rest).ok_or(nom::Err::Error(()))?;
    Ok((&rest[end + 1..], &rest[..end]))
}

/// What precedes the first `quote`, lies between it and the last, and follows. Descriptions are
/// not escaped, so only the outermost quotes can be trusted.
pub(super) fn outermost(input: &[u8], quote: u8) -> Option<(&[u8], &[u8], &[u8])> {
    let (first, last) = (memchr(quote, input)?, memrchr(quote, input)?);
    (first < last).then(|| (&input[..first], &input[first + 1..last], &input[last + 1..]))
}

/// What lies before and after the first `mark`.
#[inline]
pub(super) fn split<'a>(input: &'a [u8], mark: &str) -> Option<(&'a [u8], &'a [u8])> {
    memmem::find(input, mark.as_bytes()).map(|at| (&input[..at], &input[at + mark.len()..]))
}

/// Runs `parser` on what follows the first `mark`.
pub(super) fn after<'a, T>(
    input: &'a [u8],
    mark: &str,
    mut parser: impl Parser<&'a [u8], Output = T, Error = ()>,
) -> Option<T> {
    Some(parser.parse(split(input, mark)?.1).ok()?.1)
}

pub(super) fn words(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}
