//! The login to a relay.
