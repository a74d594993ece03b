//! Slurm's host lists, such as `node[001-016,032],rack[1-2]-gpu[0-3]`.

use itertools::Itertools;

use super::Lid;

/// Splits at the commas that are outside brackets.
pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    list.split(move |c| {
        is_inside = c == '[' || (is_inside && c != ']');
        c == ',' && !is_inside
    })
}

/// Every name of a list, in its order. `None` if it is malformed, or names more than a subnet can hold.
pub(super) fn expand(list: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for item in items(list) {
        names.extend(expand_item(item.trim(), Lid::MAX_UNICAST.index() - names.len())?);
    }
    Some(names)
}

fn expand_item(item: &str, limit: usize) -> Option<Vec<String>> {
    // No description is longer, and this bounds the work for each name.
    const LONGEST_NAME: usize = 256;
    let (mut names, mut rest) = (vec![String::new()], item);
    while let Some((prefix, after)) = rest.split_once('[') {
        let (ranges, after) = after.split_once(']')?;
        let numbers = numbers(ranges, limit / names.len())?;
        if names[0].len() + prefix.len() > LONGEST_NAME {
            return None;
        }
        names =
            names.iter().cartesian_product(&numbers).map(|(name, n)| format!("{name}{prefix}{n}")).collect();
        rest = after;
    }
    let is_valid = names.len() <= limit && rest.len() <= LONGEST_NAME && !rest.contains(']');
    is_valid.then(|| names.into_iter().map(|name| name + rest).collect())
}

/// The numbers of `01-03,7`. Each has at least as many digits as the start of its range.
fn numbers(ranges: &str, limit: usize) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, [first, last]) =
            (first.trim().len(), [first, last].map(|end| end.trim().parse::<u32>().ok()));
        if last?.checked_sub(first?)? as usize + numbers.len() >= limit || width > 10 {
            return None;
        }
        numbers.extend((first?..=last?).map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_expand_as_in_slurm() {
        for (list, names) in [
            ("n[08-10,3]", "n08 n09 n10 n3"),
            ("a, b[9-10]-ib", "a b9-ib b10-ib"),
            ("r[1-2]n[0,2]", "r1n0 r1n2 r2n0 r2n2"),
        ] {
            assert_eq!(expand(list).unwrap().join(" "), names);
        }
    }

    #[test]
    fn malformed_and_huge_lists_are_refused() {
        for list in [
            "n[3-1]",
            "n[1",
            "n]",
            "n[]",
            "n[a]",
            "n[0-4000000000]",
            "a[0-999]b[0-999]",
            "a[0-40000],b[0-40000]",
        ] {
            assert_eq!(expand(list), None, "{list}");
        }
    }
}
