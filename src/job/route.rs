//! Routes and verifies a fabric.
