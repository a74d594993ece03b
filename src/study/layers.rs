//! Expands a scenario's variants and grids into one table per run.
//!
//! Tables are merged with their spans, so that an error still names the line that caused it.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;
use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{Error, Result};
use crate::ops::preset::with_suggestion;

pub(super) type Table<'t> = DeTable<'t>;
pub(super) type Item<'t> = Spanned<DeValue<'t>>;

/// The limit on runs times seeds. The results of this many take about 2 GB.
pub(super) const MAX_TRIALS: usize = 50_000;
/// The limit on the axes of a run, and on the parts of a dotted key.
const MAX_DEPTH: usize = 32;

/// The text that spans point into: the file, and after it whatever the command line adds.
#[derive(Clone, Debug, Default)]
pub(super) struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    pub fn parse<'t>(&self, text: &'t str) -> Result<Table<'t>> {
        DeTable::parse(text).map(Spanned::into_inner).map_err(|error| self.locate(&error))
    }

    /// Text from outside the file, moved so that its spans lie beyond the file's end.
    pub fn foreign(&self, text: &str) -> String {
        " ".repeat(self.text.len() + 1) + text
    }

    /// A file that the scenario names lies beside it, or else in the working folder. One that the
    /// command line names, at an `offset` past the scenario's end, is always in the working folder.
    pub fn resolve(&self, path: &Path, offset: usize) -> PathBuf {
        let near = self.path.parent().unwrap_or(Path::new("")).join(path);
        if offset < self.text.len() && near.exists() { near } else { path.to_owned() }
    }

    pub fn error(&self, offset: usize, message: impl Into<String>) -> Error {
        match self.text.as_bytes().get(..offset).filter(|_| !self.text.is_empty()) {
            Some(before) => {
                Error::at_line(&self.path, memchr::memchr_iter(b'\n', before).count() + 1, message)
            }
            None => Error::Refused(message.into()),
        }
    }

    pub fn locate(&self, error: &toml::de::Error) -> Error {
        self.error(error.span().map_or(usize::MAX, |span| span.start), with_suggestion(error.message()))
    }

    pub fn read<T: DeserializeOwned>(&self, item: Item) -> Result<T> {
        T::deserialize(item.into_deserializer()).map_err(|error| self.locate(&error))
    }

    /// Removes `key` from the table, and reads its value.
    pub fn take<T: DeserializeOwned>(&self, table: &mut Table, key: &str) -> Result<Option<T>> {
        table.remove(key).map(|item| self.read(item)).transpose()
    }

    pub fn table<'t>(&self, item: Item<'t>, what: &str) -> Result<Table<'t>> {
        let offset = item.span().start;
        match item.into_inner() {
            DeValue::Table(table) => Ok(table),
            _ => Err(self.error(offset, format!("{what} must be a table"))),
        }
    }
}

/// `key = value` in TOML, where a value that is not TOML is a string.
pub(super) fn assignment(key: &str, value: &str) -> String {
    let key = key.split('.').map(|part| quoted(part.trim())).join(".");
    format!("{key} = {}", literal(value))
}

pub(super) fn literal(value: &str) -> String {
    let value = value.trim();
    // A GUID is no number, though TOML would read it as one.
    let is_toml = !value.starts_with("0x") && DeValue::parse(value).is_ok();
    if is_toml { value.to_owned() } else { quoted(value) }
}

pub(super) fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// Lays `over` on `base`. Tables merge key by key, and anything else replaces.
pub(super) fn merge<'t>(base: &mut Table<'t>, over: Table<'t>) {
    for (key, item) in over {
        let span = item.span();
        // `fabric = "name"` is short for `fabric.from = "name"`, and one shape excludes another.
        let (is_named, is_shape) =
            (["fabric", "routing"].contains(&key.get_ref().as_ref()), key.get_ref() == "shape");
        match (base.get_mut(&key), item.into_inner()) {
            (Some(below), DeValue::Table(table)) => {
                if is_named {
                    *below = Spanned::new(below.span(), DeValue::Table(named(below.clone())));
                }
                match below.get_mut() {
                    DeValue::Table(below) if !is_shape || below.keys().eq(table.keys()) => {
                        merge(below, table)
                    }
                    other => *other = DeValue::Table(table),
                }
            }
            (_, value) => drop(base.insert(key, Spanned::new(span, value))),
        }
    }
}

/// A table as it is, and anything else as the `from` of one.
pub(super) fn named(item: Item) -> Table {
    match item.get_ref() {
        DeValue::Table(table) => table.clone(),
        _ => Table::from_iter([(Spanned::new(item.span(), "from".into()), item)]),
    }
}

/// One way in which runs differ.
#[derive(Clone)]
struct Axis<'t> {
    name: String,
    /// Each choice's label, and the keys that it sets.
    choices: Rc<[(String, Table<'t>)]>,
}

impl<'t> Axis<'t> {
    /// The axes of a `grid` table, in the order of the file.
    fn all(source: &Source, grid: Table<'t>) -> Result<Vec<Axis<'t>>> {
        let mut lists = Vec::new();
        flatten(grid, &[], &mut lists);
        lists.sort_by_key(|(path, _)| path.last().map(|key| key.span().start));
        lists.into_iter().map(|(path, list)| Axis::new(source, &path, list)).collect()
    }

    fn new(source: &Source, path: &[Spanned<String>], list: Item<'t>) -> Result<Axis<'t>> {
        if let Some(key) = path.get(MAX_DEPTH) {
            return Err(source.error(key.span().start, format!("a key has at most {MAX_DEPTH} parts")));
        }
        let name = path.iter().map(Spanned::get_ref).join(".");
        let Some(items) = list.get_ref().as_array().filter(|items| !items.is_empty()) else {
            return Err(source
                .error(list.span().start, format!("`{name}` must be a list of values or of named tables")));
        };
        let choice = |item: &Item<'t>| match item.get_ref() {
            DeValue::Table(table) => {
                let mut table = table.clone();
                let unnamed =
                    || source.error(item.span().start, format!("each table of `{name}` needs a `name`"));
                Ok((source.take(&mut table, "name")?.ok_or_else(unnamed)?, table))
            }
            value => {
                let label = match value.as_str() {
                    Some(text) => text.to_owned(),
                    None => source.read::<toml::Value>(item.clone())?.to_string(),
                };
                Ok((label, nest(path, item.clone())))
            }
        };
        let choices: Vec<(String, Table)> = items.iter().map(choice).try_collect()?;
        match choices.iter().map(|choice| &choice.0).duplicates().next() {
            Some(label) => Err(source.error(list.span().start, format!("`{name}` lists {label:?} twice"))),
            None => Ok(Axis { name, choices: choices.into() }),
        }
    }
}

fn flatten<'t>(
    table: Table<'t>,
    path: &[Spanned<String>],
    lists: &mut Vec<(Vec<Spanned<String>>, Item<'t>)>,
) {
    for (key, item) in table {
        let parts = key.get_ref().split('.').map(|part| Spanned::new(key.span(), part.to_owned()));
        let path = path.iter().cloned().chain(parts).collect_vec();
        match item.get_ref() {
            DeValue::Table(inner) => flatten(inner.clone(), &path, lists),
            _ => lists.push((path, item)),
        }
    }
}

fn nest<'t>(path: &[Spanned<String>], item: Item<'t>) -> Table<'t> {
    let [key, rest @ ..] = path else { return Table::new() };
    let item =
        if rest.is_empty() { item } else { Spanned::new(key.span(), DeValue::Table(nest(rest, item))) };
    Table::from_iter([(Spanned::new(key.span(), key.get_ref().clone().into()), item)])
}

const VARIANT: &str = "variant";

/// The axis of `variants` is called `variant`, and those of nested ones `variant2`, `variant3` and so on.
pub(super) fn is_variant_axis(axis: &str) -> bool {
    axis.trim_end_matches(|c: char| c.is_ascii_digit()) == VARIANT
}

/// The choices that led to a run: each axis, and the label on it.
pub(crate) type Labels = Vec<(String, String)>;

pub(super) struct Expansion<'t> {
    source: &'t Source,
    full: bool,
    /// Keys that the command line sets or varies: the file's axes over them are left out.
    pinned: Vec<String>,
    /// Varied within every run of the file.
    extra: Vec<Axis<'t>>,
}

/// A callback that gets each run, with the choices that led to it.
type Visit<'v, 't> = &'v mut dyn FnMut(Labels, Table<'t>) -> Result<()>;

impl<'t> Expansion<'t> {
    /// `settings` and `axes` are the assignments of the command line.
    pub fn new(
        source: &'t Source,
        full: bool,
        settings: &'t [String],
        axes: &'t [String],
    ) -> Result<Expansion<'t>> {
        let mut leaves = Vec::new();
        for text in settings {
            flatten(source.parse(text)?, &[], &mut leaves);
        }
        let set = leaves.iter().map(|(path, _)| path.iter().map(Spanned::get_ref).join(".")).unique();
        let extra: Vec<Axis> =
            axes.iter().map(|text| Axis::all(source, source.parse(text)?)).flatten_ok().try_collect()?;
        let pinned = set.chain(extra.iter().map(|axis| axis.name.clone())).collect_vec();
        if let Some(key) = pinned.iter().duplicates().next() {
            return Err(Error::Refused(format!("`{key}` is varied, so it cannot be set or varied again")));
        }
        match pinned.iter().find_map(|key| key.strip_prefix("full.")) {
            Some(key) => Err(Error::Refused(format!("`full` belongs in the file; set `{key}` itself"))),
            None => Ok(Expansion { source, full, pinned, extra }),
        }
    }

    /// Removes `full` from the table, and applies it if the large version is wanted.
    pub fn enlarge(&self, table: &mut Table<'t>) -> Result<()> {
        if let Some(large) = table.remove("full").map(|item| self.source.table(item, "`full`")).transpose()? {
            merge(table, if self.full { large } else { Table::new() });
        }
        Ok(())
    }

    /// Expands the table into runs. They are counted first, so that too many are refused before they take
    /// memory.
    pub fn runs(&self, table: Table<'t>) -> Result<Vec<(Labels, Table<'t>)>> {
        let (mut left, mut runs) = (0..MAX_TRIALS, Vec::new());
        let too_many =
            || Error::Refused(format!("the scenario has too many runs; the limit is {MAX_TRIALS}"));
        self.expand(table.clone(), Vec::new(), Vec::new(), &mut |_, _| {
            left.next().map(drop).ok_or_else(too_many)
        })?;
        self.expand(table, Vec::new(), Vec::new(), &mut |labels, table| {
            runs.push((labels, table));
            Ok(())
        })?;
        Ok(runs)
    }

    /// `axes` are those of outer grids that are still to be crossed.
    fn expand(
        &self,
        mut table: Table<'t>,
        labels: Labels,
        mut axes: Vec<Axis<'t>>,
        visit: Visit<'_, 't>,
    ) -> Result<()> {
        self.enlarge(&mut table)?;
        if let Some(variants) = table.remove("variants") {
            // The grid stays in the table, so that a variant can change it.
            let outer = labels.iter().filter(|(axis, _)| is_variant_axis(axis)).count();
            let name = if outer == 0 { VARIANT.to_owned() } else { format!("{VARIANT}{}", outer + 1) };
            let name = [Spanned::new(variants.span(), name)];
            return self.cross(&table, &labels, Axis::new(self.source, &name, variants)?, &axes, visit);
        }
        if let Some(grid) = table.remove("grid") {
            let inner = Axis::all(self.source, self.source.table(grid, "`grid`")?)?;
            axes.splice(..0, inner.into_iter().filter(|axis| !self.pinned.contains(&axis.name)));
        }
        let is_open = |axis: &&Axis| labels.iter().all(|(name, _)| name != &axis.name);
        if let Some(axis) = axes.iter().chain(&self.extra).find(is_open).cloned() {
            return self.cross(&table, &labels, axis, &axes, visit);
        }
        visit(labels, table)
    }

    fn cross(
        &self,
        table: &Table<'t>,
        labels: &Labels,
        axis: Axis<'t>,
        axes: &[Axis<'t>],
        visit: Visit<'_, 't>,
    ) -> Result<()> {
        if labels.len() == MAX_DEPTH {
            return Err(Error::Refused(format!(
                "the scenario has more than {MAX_DEPTH} axes, which is the limit"
            )));
        }
        for (label, keys) in axis.choices.iter().cloned() {
            let (mut table, mut labels) = (table.clone(), labels.clone());
            merge(&mut table, keys);
            labels.push((axis.name.clone(), label));
            self.expand(table, labels, axes.to_vec(), visit)?;
        }
        Ok(())
    }
}
