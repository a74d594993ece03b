//! Multicast trees that are safe beside the unicast routes.
