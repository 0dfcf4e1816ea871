//! Answers a question that the user asks aside, with `/btw`. It runs beside any turn, in a copy of the
//! conversation, so the model knows all that it has done and later remembers nothing of the question.

use std::sync::Arc;

use biu_events::{
    AgentId, Block, CallOutcome, CommandOutput, Entry, Event, LogError, NewsTopic, RebuildCause,
    Refusal, RefusalKind, Seq, TurnEnd,
};
use biu_replay::{Cost, ModelCost, SessionState, Step};
use tokio_util::sync::CancellationToken;

use super::ledger::Ledger;
use super::request::Unanswered;
use super::turn::Turn;
use super::{Session, Stop, secrets};
use crate::journal::Journal;
use crate::system::blocking;

const ROLE: &str =
    "You are a coding agent. The conversation has not begun, so you have not seen the project.";
const REQUEST: &str = "The user asks this aside. Your work goes on separately, so do not continue it here. \
    Answer briefly and in plain text, from what you already know. No tool runs here.";
/// The tools stay in the request, which keeps the prompt cache warm. So the model may call one all the same.
const NO_TOOLS: &str = "No tool runs here. Answer from what you know, and say what you do not.";
const MAX_REQUESTS: usize = 2;

impl Session {
    pub(super) async fn answer_aside(
        self: &Arc<Self>,
        question: &str,
    ) -> Result<CommandOutput, Refusal> {
        let _in_flight = self.asides.token();
        let models = self.models()?;
        // This fails before anything is logged, if there is no model.
        models.current(&self.journal).await?;
        secrets::search_project(&self.env, self.authority.directories()).await;
        let journal = self.journal.of_agent(AgentId::of_aside());
        let (opening, running) = self.journal.read(|state| (opening(state), running_calls(state)));
        let first = journal.commit(opening)?;
        let bill = journal.log_path().map(|log| Ledger::new(&self.env).open_bill(&log, first));
        let text = format!("{running}{REQUEST}\n\n{question}");
        journal.commit(Event::NewsAdded { topic: NewsTopic::Aside, text })?;

        let turn = Turn::new(self.tools.clone(), self.clone(), CancellationToken::new());
        let answer = turn.answer_in(&journal).await;
        let (reason, message) = match &answer {
            Ok(_) => (TurnEnd::Answered, None),
            Err(stop) => (stop.reason, stop.message.clone()),
        };
        journal.commit(Event::AgentEnded {
            reason,
            message: message.clone(),
            answer: String::new(),
        })?;
        // If either step fails, the bill's marker stays, and the ledger catches up later.
        blocking(move || bill?.settle(&cost_from(first, &journal).ok()?).ok()).await;
        let failed = |_| Refusal::new(RefusalKind::Failed, message.unwrap_or_default());
        answer.map(CommandOutput::text).map_err(failed)
    }
}

impl Turn {
    async fn answer_in(&self, journal: &Journal) -> Result<String, Stop> {
        let mut answer = String::new();
        for _ in 0..MAX_REQUESTS {
            let reply = match self.ask(self.session.models()?, Some(journal)).await {
                Ok(reply) => reply,
                Err(Unanswered::Refused { message, .. }) => {
                    return Err(Stop::new(TurnEnd::Failed, message));
                }
                Err(Unanswered::Stopped(stop)) => return Err(stop),
            };
            answer = reply.blocks.iter().filter_map(Block::as_text).collect();
            let calls: Vec<_> = reply.blocks.iter().filter_map(Block::as_call).collect();
            for call in &calls {
                let output = NO_TOOLS.to_owned().into();
                journal.commit(Event::ToolFinished {
                    call: call.id.clone(),
                    outcome: CallOutcome::Denied,
                    output,
                })?;
            }
            if calls.is_empty() {
                break;
            }
        }
        match answer.trim() {
            "" => Err(Stop::new(
                TurnEnd::Failed,
                "the model gave no answer without its tools. Send it as a message.".to_owned(),
            )),
            answer => Ok(answer.to_owned()),
        }
    }
}

/// Returns the event that begins the aside's conversation.
fn opening(state: &SessionState) -> Event {
    let context = &state.conversation.context;
    if context.prompt().is_none() {
        return Event::ContextRebuilt {
            cause: RebuildCause::Aside,
            instructions: ROLE.to_owned(),
            surroundings: String::new(),
            tools: Vec::new(),
        };
    }
    // A step whose calls are still running would read as if they had been interrupted.
    let is_running =
        |step: &Step| step.results.iter().any(|it| state.activity.call(&it.call).is_some());
    let unfinished =
        context.numbered_items().find(|(_, item)| item.as_step().is_some_and(is_running));
    Event::ContextForked {
        before: unfinished.map_or(state.last_seq.next(), |(seq, _)| seq),
        of: None,
    }
}

fn running_calls(state: &SessionState) -> String {
    let own = state.activity.calls().iter().filter(|open| open.agent.is_none());
    own.map(|open| format!("Under way now: {}\n", open.call.summary())).collect()
}

fn cost_from(first: Seq, journal: &Journal) -> Result<Vec<ModelCost>, LogError> {
    let mut cost = Cost::default();
    for entry in journal.chain().entries_from(first) {
        if let Entry::Record(record) = entry?
            && record.agent.as_ref() == journal.agent()
        {
            cost.apply(&record);
        }
    }
    Ok(cost.by_model())
}
