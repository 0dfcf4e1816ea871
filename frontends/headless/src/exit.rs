//! The exit codes of a headless run.

use std::process::ExitCode;

use biu_events::{Refusal, RefusalKind, TurnEnd};

/// How a run ended, as its exit code tells a script.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Error = 1,
    Usage = 2,
    /// The run finished, but the `deny` policy refused a prompt.
    Denied = 3,
    /// The run reached its limit of turns or of cost, or its goal has stopped getting closer.
    Limit = 4,
    HungUp = 129,
    Interrupted = 130,
    Terminated = 143,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl From<&Refusal> for Exit {
    fn from(refusal: &Refusal) -> Self {
        if refusal.kind == RefusalKind::Usage { Self::Usage } else { Self::Error }
    }
}

impl From<TurnEnd> for Exit {
    fn from(reason: TurnEnd) -> Self {
        match reason {
            TurnEnd::Answered => Self::Done,
            TurnEnd::Interrupted => Self::Interrupted,
            TurnEnd::MaxTurns | TurnEnd::MaxCost | TurnEnd::NoProgress => Self::Limit,
            TurnEnd::Crashed
            | TurnEnd::RepeatedFailure
            | TurnEnd::OutputLimit
            | TurnEnd::Refused
            | TurnEnd::Blocked
            | TurnEnd::Failed => Self::Error,
        }
    }
}
