//! Counts what the sessions of this process have done, from their records.

use std::sync::{Arc, LazyLock, Mutex};

use biu_events::{Event, RefusalKind, TurnEnd, Usage};
use biu_replay::Cost;
use serde::Serialize;

use crate::journal::RecordObserver;
use crate::system::lock;

/// Telemetry has one event for each process, so these counts belong to the process too.
static COUNTS: LazyLock<Mutex<Counts>> = LazyLock::new(Mutex::default);

#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Counts {
    pub(super) turns: u64,
    pub(super) usage: Usage,
    /// The kind of error of the last turn or refusal, if it had one.
    pub(super) trouble: Option<ErrorClass>,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ErrorClass {
    Config,
    Provider,
    Permission,
    Tool,
    UserCancel,
    Unknown,
}

/// Returns the observer for the records of one session.
pub(crate) fn count_records() -> RecordObserver {
    let turn_cost = Mutex::new(Cost::default());
    Arc::new(move |record| {
        let mut turn_cost = lock(&turn_cost);
        turn_cost.apply(record);
        // A crashed turn is not counted: this process only closes it, and another process ran it.
        if let Event::TurnEnded { reason, .. } = record.event
            && reason != TurnEnd::Crashed
        {
            let mut counts = lock(&COUNTS);
            counts.turns += 1;
            counts.usage += std::mem::take(&mut *turn_cost).usage();
            counts.trouble = error_class(reason);
        }
    })
}

fn error_class(reason: TurnEnd) -> Option<ErrorClass> {
    match reason {
        TurnEnd::Failed | TurnEnd::Refused | TurnEnd::OutputLimit => Some(ErrorClass::Provider),
        TurnEnd::RepeatedFailure => Some(ErrorClass::Tool),
        TurnEnd::Blocked => Some(ErrorClass::Permission),
        TurnEnd::Answered
        | TurnEnd::Interrupted
        | TurnEnd::Crashed
        | TurnEnd::MaxTurns
        | TurnEnd::MaxCost
        | TurnEnd::NoProgress => None,
    }
}

/// Notes the kind of a refusal. A refusal leaves no record, so the observer does not see it.
pub(crate) fn note_refusal(kind: RefusalKind) {
    let is_config = matches!(kind, RefusalKind::Config | RefusalKind::NoProvider);
    lock(&COUNTS).trouble = is_config.then_some(ErrorClass::Config);
}

pub(super) fn counts() -> Counts {
    *lock(&COUNTS)
}
