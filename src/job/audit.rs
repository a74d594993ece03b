//! Verifies a folder, or tables from elsewhere.
