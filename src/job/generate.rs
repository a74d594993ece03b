//! Makes a fabric from a preset.
