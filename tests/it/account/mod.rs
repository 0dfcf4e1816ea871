//! The login to a relay.

mod login;
mod relay;
mod storage;
mod tokens;
