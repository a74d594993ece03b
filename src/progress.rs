//! How a long job tells its caller where it is.

/// Called with a stage's name, the steps done, and the steps in all (0 when unknown).
pub(crate) type Progress<'a> = &'a (dyn Fn(&str, usize, usize) + Sync);

pub(crate) const SILENT: Progress<'static> = &|_, _, _| {};

/// Takes a sentence that an operator should read, as soon as it is known.
pub(crate) type Notes<'a> = &'a dyn Fn(&str);
