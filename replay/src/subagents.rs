//! The subagents and attempts of a conversation: how each has ended, and who has been told of that.

use biu_events::{
    AgentId, AgentManner, CallId, CallOutcome, Event, FilePath, NewsTopic, Record, Seq, TurnEnd,
};

use crate::Cost;

/// Older ones are forgotten, as memory must not grow with the log.
const MAX_REMEMBERED: usize = 64;

#[derive(Debug, Default)]
pub struct Subagents(Vec<SubagentState>);

#[derive(Debug)]
pub struct SubagentState {
    pub id: AgentId,
    pub agent_type: String,
    pub description: String,
    pub manner: AgentManner,
    /// The record with which it first started.
    pub started: Seq,
    /// This is `None` while it is at work.
    pub end: Option<AgentEnd>,
    /// The messages that it has yet to get.
    pub inbox: Vec<String>,
    /// Each private copy that it has had.
    pub copies: Vec<FilePath>,
    /// Whether its latest copy has changes that have not been merged.
    pub is_unmerged: bool,
    /// Its cost, with that of the subagents that it has started.
    pub cost: Cost,
    /// The call that last set it to work.
    pub call: CallId,
    telling: Telling,
}

#[derive(Debug, Clone)]
pub struct AgentEnd {
    pub reason: TurnEnd,
    /// Why it has stopped, if it has not answered.
    pub problem: Option<String>,
    pub answer: String,
}

/// How far the news of a subagent's end has got.
#[derive(Debug, PartialEq)]
enum Telling {
    Untold,
    Told,
    /// The model has replied since it was told.
    Settled,
}

impl SubagentState {
    pub fn has_answered(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.reason == TurnEnd::Answered)
    }

    /// Returns whether the changes from its latest copy are in the user's files.
    pub fn is_merged(&self) -> bool {
        !self.copies.is_empty() && !self.is_unmerged
    }
}

impl Subagents {
    pub(crate) fn apply(&mut self, record: &Record) {
        let Some(id) = &record.agent else { return self.apply_main(&record.event) };
        if let Event::AgentStarted { call, agent_type, description, manner } = &record.event {
            let earlier = self.0.extract_if(.., |agent| agent.id == *id).next();
            let fresh = SubagentState {
                id: id.clone(),
                agent_type: agent_type.clone(),
                description: description.clone(),
                manner: manner.clone(),
                started: record.seq,
                end: None,
                inbox: Vec::new(),
                copies: Vec::new(),
                is_unmerged: false,
                cost: Cost::default(),
                call: call.clone(),
                telling: Telling::Untold,
            };
            self.0.push(match earlier {
                Some(SubagentState { started, inbox, copies, is_unmerged, cost, .. }) => {
                    SubagentState { started, inbox, copies, is_unmerged, cost, ..fresh }
                }
                None => fresh,
            });
            if self.0.len() > MAX_REMEMBERED
                && let Some(oldest) =
                    self.0.iter().position(|it| it.end.is_some() && !it.id.is_attempt())
            {
                self.0.remove(oldest);
            }
        }
        let Some(agent) = self.get_mut(id) else { return };
        agent.cost.apply(record);
        match &record.event {
            Event::AgentMessaged { text } => agent.inbox.push(text.clone()),
            Event::UserMessage { .. } => agent.inbox.clear(),
            Event::CopyMade { folder, .. } => {
                agent.copies.push(folder.clone());
                agent.is_unmerged = true;
            }
            Event::AgentEnded { reason, message, answer } => {
                agent.end = Some(AgentEnd {
                    reason: *reason,
                    problem: message.clone(),
                    answer: answer.clone(),
                });
            }
            _ => {}
        }
        if let Some(parent) = agent.manner.parent.clone().and_then(|parent| self.get_mut(&parent)) {
            parent.cost.apply(record);
        }
    }

    fn apply_main(&mut self, event: &Event) {
        for agent in self.0.iter_mut().filter(|agent| agent.end.is_some()) {
            match event {
                _ if agent.telling == Telling::Settled => {}
                Event::ToolFinished { call, outcome, .. }
                    if *call == agent.call
                        && *outcome != CallOutcome::Interrupted
                        && !agent.manner.background =>
                {
                    agent.telling = Telling::Told;
                }
                Event::NewsAdded { topic: NewsTopic::Subagents, .. } => {
                    agent.telling = Telling::Told
                }
                Event::ModelReplied { .. } if agent.telling == Telling::Told => {
                    agent.telling = Telling::Settled
                }
                _ => {}
            }
        }
        if let Event::CopyMerged { of } = event
            && let Some(agent) = self.get_mut(of)
        {
            agent.is_unmerged = false;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &SubagentState> {
        self.0.iter()
    }

    pub fn get(&self, id: &AgentId) -> Option<&SubagentState> {
        self.0.iter().find(|agent| agent.id == *id)
    }

    fn get_mut(&mut self, id: &AgentId) -> Option<&mut SubagentState> {
        self.0.iter_mut().find(|agent| agent.id == *id)
    }

    /// Returns the subagents that the main conversation has started.
    pub fn own(&self) -> impl Iterator<Item = &SubagentState> {
        self.0.iter().filter(|agent| !agent.id.is_attempt() && agent.manner.parent.is_none())
    }

    /// Returns the subagents of whose end the model has yet to be told. Of one that was interrupted, the
    /// result of its call has said enough.
    pub fn unreported(&self) -> impl Iterator<Item = (&SubagentState, &AgentEnd)> {
        let untold = self.own().filter(|agent| agent.telling == Telling::Untold);
        let ended = untold.filter_map(|agent| Some((agent, agent.end.as_ref()?)));
        ended.filter(|(agent, end)| agent.manner.background || end.reason != TurnEnd::Interrupted)
    }

    /// Returns the subagents that were stopped along with the turn, and not for a reason of their own.
    pub fn cut_short(&self) -> impl Iterator<Item = &SubagentState> {
        use TurnEnd::{Crashed, Failed, Interrupted, MaxCost};
        self.own().filter(|agent| {
            let reason = agent.end.as_ref().map(|end| end.reason);
            agent.telling != Telling::Settled
                && matches!(reason, Some(Crashed | Failed | Interrupted | MaxCost))
        })
    }

    /// Returns the attempts that were first started after the record `seq`, in that order.
    pub fn attempts_after(&self, seq: Seq) -> Vec<&SubagentState> {
        let mut attempts: Vec<_> =
            self.0.iter().filter(|it| it.id.is_attempt() && it.started > seq).collect();
        attempts.sort_by_key(|attempt| attempt.started);
        attempts
    }
}
