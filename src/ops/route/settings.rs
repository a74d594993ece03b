//! Engine presets: the built-in ones, and the user's own.

use std::path::Path;

use include_dir::include_dir;

use crate::engine::Preset;
use crate::error::{Error, Result};
use crate::format::Lines;
use crate::ops::preset::{self, BuiltinPresets};

pub(crate) static PRESETS: BuiltinPresets = BuiltinPresets {
    files: include_dir!("$CARGO_MANIFEST_DIR/routing-engines"),
    folder: "routing-engines",
    command: "lanewright route --list",
};

/// Far above one line for each LID of a subnet.
const GUID_FILE_LIMIT: u64 = 16 << 20;

impl Preset {
    /// Reads a preset file or, if there is none at `path`, the built-in preset of that name.
    pub fn read(path: impl AsRef<Path>) -> Result<Preset> {
        let path = path.as_ref();
        let preset: Preset = preset::parse(path, &PRESETS.text(path)?)?;
        preset.with_guid_files(path.parent().unwrap_or(path))
    }

    /// Parses the text of a preset, such as `engine = "dragonfly"`.
    pub fn from_toml(text: &str) -> Result<Preset> {
        preset::parse::<Preset>(Path::new("preset"), text)?.with_guid_files(Path::new(""))
    }

    /// Takes the GUID files in, so that the preset stored in a bundle stands alone.
    pub(crate) fn with_guid_files(mut self, folder: &Path) -> Result<Preset> {
        for role in &mut self.roles {
            let Some(file) = role.guid_file.take() else { continue };
            let mut lines = Lines::open(&folder.join(file), GUID_FILE_LIMIT)?;
            while let Some(line) = lines.next()? {
                let text = String::from_utf8_lossy(line.text);
                let Some(word) = text.split('#').next().and_then(|text| text.split_whitespace().next())
                else {
                    continue;
                };
                let digits = word.strip_prefix("0x").or(word.strip_prefix("0X")).unwrap_or(word);
                let guid = u64::from_str_radix(digits, 16)
                    .map_err(|_| line.malformed("a GUID, such as 0x0002c90300337141"))?;
                role.hosts.push(format!("{guid:#x}"));
            }
        }
        Ok(self)
    }

    pub(crate) fn to_toml(&self) -> Result<String> {
        let versioned = Preset { version: Some(preset::VERSION as u32), ..self.clone() };
        toml::to_string(&versioned).map_err(|error| Error::Refused(error.to_string()))
    }
}
