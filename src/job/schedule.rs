//! Groups a batch of messages for injection.
