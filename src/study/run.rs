//! One run of a scenario: its keys read, checked, and turned into settings.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::Spanned;

use super::layers::{Labels, Source, Table, is_variant_axis};
use super::network::{NetworkSpec, Planned};
use crate::error::{Error, Result};
use crate::ops::preset::with_suggestion;
use crate::sim::Settings;
use crate::traffic::{Class, Pattern, Size};

const MAX_SEEDS: u64 = 1000;

/// The keys that are not the simulator's settings, for suggestions.
const OWN_KEYS: &str = "`version`, `description`, `fabric`, `routing`, `traffic`, `classes`, `seed`, `seeds`, \
                        `published`, `variants`, `grid`, `full`, `report`, `plots`";

#[derive(Debug)]
pub(crate) struct Run {
    pub name: String,
    pub labels: Labels,
    pub seeds: Range<u64>,
    /// A figure from the literature, to be shown beside the measured ones.
    pub published: Option<String>,
    pub network: NetworkSpec,
    pub classes: Vec<(String, Class)>,
    pub settings: Settings,
}

impl Run {
    pub(super) fn read(
        source: &Source,
        labels: Labels,
        mut table: Table,
        plan: Option<&Planned>,
    ) -> Result<Run> {
        let first: u64 = source.take(&mut table, "seed")?.unwrap_or(1);
        let count: u64 = source.take(&mut table, "seeds")?.unwrap_or(1);
        let end = first.checked_add(count).filter(|_| (1..=MAX_SEEDS).contains(&count));
        let end = end.ok_or_else(|| {
            Error::Refused(format!("`seeds` is a count from 1 to {MAX_SEEDS}, and `seed` is below 2^63"))
        })?;
        let published = source.take(&mut table, "published")?;
        let classes = read_classes(source, &mut table)?;
        let (fabric, routing) = (table.remove("fabric"), table.remove("routing"));
        let settings =
            Settings::deserialize(Spanned::new(0..0, table).into_deserializer()).map_err(|error| {
                let is_top = error.message().starts_with("unknown field")
                    && error.message().contains("`duration`, `warmup`");
                let message = if is_top {
                    format!("{}, {OWN_KEYS}", error.message())
                } else {
                    error.message().to_owned()
                };
                source.error(error.span().map_or(usize::MAX, |span| span.start), with_suggestion(&message))
            })?;
        let network = plan.map_or_else(
            || NetworkSpec::read(source, fabric, routing, &classes),
            |plan| Ok(NetworkSpec::of_plan(plan)),
        )?;
        Ok(Run { name: name(&labels), labels, seeds: first..end, published, network, classes, settings })
    }

    /// A hash of all that decides the result, except the seed and the content of files.
    pub fn digest(&self) -> u64 {
        let text = format!("{:?} {:?} {:?}", self.network, self.classes, self.settings);
        BuildHasherDefault::<DefaultHasher>::new().hash_one(text)
    }

    /// The files whose content decides the result.
    pub fn inputs(&self) -> Vec<&Path> {
        let of_classes = self.classes.iter().flat_map(|(_, class)| {
            let pattern = class.pattern.file().map(PathBuf::as_path);
            pattern.into_iter().chain(if let Some(Size::File(path)) = &class.size {
                Some(path.as_path())
            } else {
                None
            })
        });
        of_classes.chain(self.network.inputs()).collect()
    }

    /// Names the run in an error that does not name a file.
    pub(super) fn name_in(&self, error: Error) -> Error {
        match error {
            Error::Refused(reason) if !self.labels.is_empty() => {
                Error::Refused(format!("run {:?}: {reason}", self.name))
            }
            other => other,
        }
    }
}

/// Named variants go by their name, and plain numbers as `load=0.5`.
fn name(labels: &Labels) -> String {
    let part = |(axis, label): &(String, String)| {
        let is_bare = label.starts_with(|c: char| c.is_ascii_digit()) && !label.contains(' ')
            || ["true", "false", "none"].contains(&label.as_str());
        match axis.rsplit('.').next().filter(|_| is_bare && !is_variant_axis(axis)) {
            Some(key) => format!("{key}={label}"),
            None => label.clone(),
        }
    };
    if labels.is_empty() { "run".into() } else { labels.iter().map(part).join(", ") }
}

fn read_classes(source: &Source, table: &mut Table) -> Result<Vec<(String, Class)>> {
    let written = ["traffic", "classes"].map(|key| table.get(key).cloned());
    let offset_of = |class: Option<&str>, key: &str| {
        let class = match class {
            Some(name) => written[1].as_ref()?.get_ref().get(name)?,
            None => written[0].as_ref()?,
        };
        Some(class.get_ref().get(key)?.span().start)
    };
    let main: Option<Spanned<Class>> = source.take(table, "traffic")?;
    let named: BTreeMap<String, Spanned<Class>> = source.take(table, "classes")?.unwrap_or_default();
    let main = main.or_else(|| named.is_empty().then(|| Spanned::new(0..0, Class::default())));
    let mut classes = Vec::new();
    for (name, class) in
        main.map(|class| (None, class)).into_iter().chain(named.into_iter().map(|(n, c)| (Some(n), c)))
    {
        let (offset, mut class) = (class.span().start, class.into_inner());
        let place = name.as_ref().map_or("traffic".to_owned(), |name| format!("class `{name}`"));
        class.check().map_err(|fault| source.error(offset, format!("{place}: {fault}")))?;
        let resolve =
            |path: &Path, key| source.resolve(path, offset_of(name.as_deref(), key).unwrap_or(offset));
        if let Pattern::Trace(path, _) | Pattern::Goal(path) | Pattern::Jobs(Some(path)) = &mut class.pattern
        {
            *path = resolve(path, "pattern");
        }
        if let Some(Size::File(path)) = &mut class.size {
            *path = resolve(path, "size");
        }
        classes.extend(class.expand(name.as_deref()));
    }
    match classes.iter().map(|(name, _)| name).duplicates().next() {
        Some(name) => {
            Err(Error::Refused(format!("two classes are called `{name}`; rename the one under `classes`")))
        }
        None => Ok(classes),
    }
}
