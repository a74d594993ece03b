//! Routes the fabric that a running subnet manager sees.
