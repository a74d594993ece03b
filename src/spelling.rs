//! Suggests the word that a user may have meant.

/// Below this Jaro-Winkler similarity, a suggestion misleads more often than it helps.
const LEAST_SIMILARITY: f64 = 0.8;
/// Comparing takes quadratic time, and no known word is longer.
const COMPARED_CHARACTERS: usize = 80;

/// The known word that is most like `asked`, if any is near. Of equally near ones, the least.
pub(crate) fn closest<'a>(asked: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let asked: String = asked.chars().take(COMPARED_CHARACTERS).collect();
    let scored = known.into_iter().map(|known| (strsim::jaro_winkler(&asked, known), known));
    let near = scored.filter(|(score, _)| *score > LEAST_SIMILARITY);
    near.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1))).map(|(_, known)| known)
}
