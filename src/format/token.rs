//! The nom parsers that the line formats share. Each skips the blanks before its token.

use memchr::{memchr, memmem, memrchr};
use nom::bytes::complete::tag;
use nom::character::complete::{hex_digit1, space0, u64 as digits};
use nom::combinator::opt;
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

/// With or without `0x`.
#[inline]
pub(super) fn hex<T: TryFrom<u64>>(input: &[u8]) -> Parsed<'_, T> {
    let value = |digits: &[u8]| {
        let nibble = |digit: u8| u64::from((digit & 15) + 9 * (digit >> 6));
        let number = digits.iter().fold(0, |number, &digit| number << 4 | nibble(digit));
        T::try_from(number).ok().filter(|_| digits.len() <= 16)
    };
    preceded((space0, opt(tag("0x").or(tag("0X")))), hex_digit1).map_opt(value).parse(input)
}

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
