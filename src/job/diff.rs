//! Compares two fabrics or two routings.
