//! The list of engines, and the names by which presets and `--engine` choose among them.

use std::str::FromStr;
use std::sync::LazyLock;

use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Engine, dragonfly, fat_tree, general, hyperx, kns};
use crate::topology::Shape;

/// `auto` takes the first that suits the fabric's shape.
const ENGINES: &[&dyn Engine] = &[
    &fat_tree::FatTreeEngine,
    &dragonfly::DragonflyEngine,
    &kns::KnsEngine,
    &hyperx::HyperxEngine,
    &general::GeneralEngine,
];

const AUTO: &str = "auto";

pub(super) fn for_shape(shape: &Shape) -> Option<&'static dyn Engine> {
    ENGINES.iter().copied().find(|engine| engine.suits(shape))
}

/// `auto`, or the name of an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EngineChoice(&'static str);

impl EngineChoice {
    /// The engine that the user has named, or `None` for `auto`.
    pub(super) fn named(self) -> Option<&'static dyn Engine> {
        ENGINES.iter().copied().find(|engine| engine.name() == self.0)
    }
}

impl Default for EngineChoice {
    fn default() -> EngineChoice {
        EngineChoice(AUTO)
    }
}

impl Serialize for EngineChoice {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0)
    }
}

impl<'de> Deserialize<'de> for EngineChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<EngineChoice, D::Error> {
        static NAMES: LazyLock<Vec<&str>> =
            LazyLock::new(|| [AUTO].into_iter().chain(ENGINES.iter().map(|engine| engine.name())).collect());
        let text = String::deserialize(deserializer)?;
        let known = NAMES.iter().copied().find(|&name| name == text);
        known.map(EngineChoice).ok_or_else(|| de::Error::unknown_variant(&text, &NAMES))
    }
}

impl FromStr for EngineChoice {
    type Err = de::value::Error;

    fn from_str(text: &str) -> Result<EngineChoice, Self::Err> {
        EngineChoice::deserialize(text.into_deserializer())
    }
}
