//! The identifiers in a log. Each has a type of its own, so that they cannot be mixed up.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A record's position in its chain of logs, from 1.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Seq(pub u64);

impl Seq {
    pub const FIRST: Self = Self(1);

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Defines an identifier that wraps a `String`.
macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(String);

        impl $name {
            pub fn new(text: impl Into<String>) -> Self {
                Self(text.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

text_id! {
    /// Names one log file, such as `20261225-100000-0a1b2c3d`.
    SessionId
}
text_id! {
    /// Names a user's message.
    MessageId
}
text_id! {
    /// Names a tool call. It is unique within a chain of logs, whatever id the provider sent.
    CallId
}
text_id! {
    /// Names a conversation that runs beside the main one in the same log.
    AgentId
}
text_id! {
    /// Names a background command, such as `bg-1`.
    TaskId
}

text_id! {
    /// Names a conversation across all of its logs, such as a bridge's session or an AG-UI thread.
    Alias
}
text_id! {
    /// Names a file that a client has sent, for a later message.
    UploadId
}

impl Alias {
    pub fn generate() -> Self {
        Self(uuid::Uuid::now_v7().simple().to_string())
    }
}

const ASIDE_PREFIX: &str = "aside-";

impl AgentId {
    /// Returns a new id for the conversation in which a question is asked aside.
    pub fn of_aside() -> Self {
        Self(format!("{ASIDE_PREFIX}{}", uuid::Uuid::now_v7().simple()))
    }

    pub fn is_attempt(&self) -> bool {
        self.as_str().starts_with("attempt-")
    }

    /// Returns the number in an id such as `agent-3`, or else 0.
    pub fn number(&self) -> u64 {
        self.as_str().rsplit('-').next().and_then(|digits| digits.parse().ok()).unwrap_or(0)
    }

    pub fn is_aside(&self) -> bool {
        self.0.starts_with(ASIDE_PREFIX)
    }
}

impl UploadId {
    pub fn generate() -> Self {
        Self(uuid::Uuid::now_v7().simple().to_string())
    }
}

impl SessionId {
    pub fn generate(now: Timestamp) -> Self {
        // The low bits of a version 7 UUID come from the system's random source.
        let random = uuid::Uuid::now_v7().as_u128() as u32;
        Self(format!("{}-{random:08x}", now.strftime("%Y%m%d-%H%M%S")))
    }
}

/// The longest call id or tool name that the strictest model API accepts.
pub(crate) const MAX_NAME_BYTES: usize = 64;

pub(crate) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

impl CallId {
    /// Returns whether every model API accepts this id.
    pub fn is_portable(&self) -> bool {
        (1..=MAX_NAME_BYTES).contains(&self.0.len()) && self.0.chars().all(is_name_char)
    }
}

impl MessageId {
    pub fn generate() -> Self {
        Self(uuid::Uuid::now_v7().to_string())
    }

    /// Returns whether the id has the form of those that [`Self::generate`] makes.
    pub fn is_uuid(&self) -> bool {
        uuid::Uuid::try_parse(&self.0).is_ok_and(|uuid| uuid.to_string() == self.0)
    }
}
