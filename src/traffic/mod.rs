//! What hosts send.
