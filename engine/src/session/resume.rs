//! Loading the conversation that a session goes on from.

use biu_events::{Chain, Entry, LogError, Record, Refusal, RefusalKind, Seq, SessionId};
use biu_replay::SessionState;

use crate::Environment;

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Resume {
    /// The last-written conversation of the current directory.
    Latest,
    /// From the end of that very log.
    Session(SessionId),
}

#[derive(Default)]
pub(super) struct Resumed {
    pub(super) chain: Chain,
    pub(super) state: SessionState,
}

impl Resumed {
    pub(super) fn load(
        resume: Option<&Resume>,
        env: &Environment,
        notices: &mut Vec<String>,
    ) -> Result<Self, Refusal> {
        let store = env.sessions();
        let chain = match resume {
            None => return Ok(Self::default()),
            Some(Resume::Latest) => store.latest(env.cwd())?.ok_or_else(|| {
                let folder = env.cwd().display();
                let message = format!(
                    "there is no session to continue in {folder}. Start one without --continue."
                );
                Refusal::new(RefusalKind::Storage, message)
            })?,
            Some(Resume::Session(id)) => {
                let chain = store.chain(id)?;
                notices.extend(store.resumes_of(&chain).first().map(|later| {
                    format!(
                        "{id} has been resumed since, as {later}; this is a new branch from its end"
                    )
                }));
                chain
            }
        };
        Ok(Self::at_end_of(chain, notices)?)
    }

    fn at_end_of(mut chain: Chain, notices: &mut Vec<String>) -> Result<Self, LogError> {
        let is_running = chain.is_running();
        let mut state = SessionState::default();
        notices.extend(fold(&chain, |record| state.apply(record))?);
        if let Some(id) = chain.tip_id().filter(|_| state.last_seq < Seq::FIRST) {
            notices.push(format!("{id} holds no whole record; starting afresh"));
        }
        if let Some(id) = chain.tip_id().filter(|_| is_running) {
            notices.push(format!(
                "{id} is still running; this is a branch from its last finished turn"
            ));
            if let Some(open_turn) = state.activity.turn() {
                chain.cut_after(open_turn.previous());
                state = SessionState::default();
                fold(&chain, |record| state.apply(record))?;
            }
        }
        Ok(Self { chain, state })
    }
}

/// Passes each record of the chain to `apply`, and returns the warnings.
pub(super) fn fold(chain: &Chain, mut apply: impl FnMut(&Record)) -> Result<Vec<String>, LogError> {
    let mut warnings = Vec::new();
    for entry in chain.entries() {
        match entry? {
            Entry::Record(record) => apply(&record),
            Entry::Warning(warning) => warnings.push(warning),
        }
    }
    Ok(warnings)
}
