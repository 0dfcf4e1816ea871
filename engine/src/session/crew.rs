//! Keeps track of the subagents and attempts that are at work. A turn lasts until the last of them has ended,
//! so that its interrupt, its budget and its undo cover them.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use biu_events::{AgentId, Event, LogError};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::journal::Journal;
use crate::system::lock;
use crate::tools::Toolbox;

#[derive(Default)]
pub(crate) struct Crew {
    members: Mutex<HashMap<AgentId, Member>>,
    changed: Notify,
    /// Copies are made one after the other, so that the first attempt starts as soon as it can.
    pub(super) copying: tokio::sync::Mutex<()>,
}

struct Member {
    tools: Arc<Toolbox>,
    cancel: CancellationToken,
    /// This is false from its last answer on.
    takes_messages: bool,
    is_stopped_by_user: bool,
}

/// An agent's place in the crew, which it leaves when this is dropped.
pub(super) struct Membership {
    crew: Arc<Crew>,
    pub(super) id: AgentId,
}

impl Crew {
    pub(super) fn join(
        self: &Arc<Self>,
        id: AgentId,
        tools: Arc<Toolbox>,
        cancel: CancellationToken,
    ) -> Membership {
        let member = Member { tools, cancel, takes_messages: true, is_stopped_by_user: false };
        lock(&self.members).insert(id.clone(), member);
        Membership { crew: self.clone(), id }
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.members).is_empty()
    }

    pub(super) fn tools_of(&self, id: &AgentId) -> Option<Arc<Toolbox>> {
        lock(&self.members).get(id).map(|member| member.tools.clone())
    }

    pub(super) fn set_tools(&self, id: &AgentId, tools: Arc<Toolbox>) {
        if let Some(member) = lock(&self.members).get_mut(id) {
            member.tools = tools;
        }
    }

    /// Leaves a message for the agent's next step. Returns false if it takes no further step.
    pub(crate) fn send(&self, id: &AgentId, text: &str) -> Result<bool, LogError> {
        let members = lock(&self.members);
        let Some(member) = members.get(id).filter(|member| member.takes_messages) else {
            return Ok(false);
        };
        member.tools.journal.commit(Event::AgentMessaged { text: text.to_owned() })?;
        Ok(true)
    }

    /// Lets the agent take no more messages, unless one waits for it. Returns whether none does.
    pub(super) fn close_inbox(&self, journal: &Journal) -> bool {
        let mut members = lock(&self.members);
        let is_empty = inbox(journal).is_empty();
        if let Some(member) = journal.agent().and_then(|id| members.get_mut(id)) {
            member.takes_messages = !is_empty;
        }
        is_empty
    }

    /// Stops one agent for the user. Returns whether it was at work.
    pub(crate) fn stop(&self, id: &AgentId) -> bool {
        let mut members = lock(&self.members);
        let Some(member) = members.get_mut(id) else { return false };
        member.is_stopped_by_user = true;
        member.cancel.cancel();
        true
    }

    pub(super) fn is_stopped_by_user(&self, id: &AgentId) -> bool {
        lock(&self.members).get(id).is_some_and(|member| member.is_stopped_by_user)
    }

    pub(super) fn interrupt_all(&self) {
        for member in lock(&self.members).values() {
            member.cancel.cancel();
        }
    }

    /// Makes each [`Self::wait_until`] look again.
    pub(super) fn wake(&self) {
        self.changed.notify_waiters();
    }

    /// Returns once `condition` holds. It is tested whenever an agent leaves, or the user sends a message.
    pub(super) async fn wait_until(&self, condition: impl Fn() -> bool) {
        loop {
            let mut changed = pin!(self.changed.notified());
            changed.as_mut().enable();
            if condition() {
                return;
            }
            changed.await;
        }
    }
}

/// Returns the messages that wait for the agent whose journal this is.
pub(super) fn inbox(journal: &Journal) -> Vec<String> {
    let waiting = journal
        .read(|state| Some(state.conversation.subagents.get(journal.agent()?)?.inbox.clone()));
    waiting.unwrap_or_default()
}

impl Drop for Membership {
    fn drop(&mut self) {
        lock(&self.crew.members).remove(&self.id);
        self.crew.wake();
    }
}
