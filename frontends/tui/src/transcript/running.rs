//! Shows the tool calls that are running, each with the last lines of its output.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use biu_events::{AgentId, CallId, CallKind, ToolCall};
use biu_replay::{LiveOutput, Transcript};

use super::calls::{GUTTER, Heading};
use crate::text::{Row, counted, duration, fit, span};
use crate::theme::{DIM, Look, Role};

const OUTPUT_ROWS: usize = 5;
/// A command that has run for this long shows the key that moves it to the background.
const LONG_COMMAND: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Running {
    calls: Vec<RunningCall>,
    output: HashMap<CallId, LiveOutput>,
}

struct RunningCall {
    id: CallId,
    heading: Heading,
    is_command: bool,
    started: Instant,
    /// The call that started the subagent which made this call.
    parent: Option<CallId>,
    tally: Option<Tally>,
}

/// A subagent's id, and the number of calls that it has made.
#[derive(Clone)]
pub(crate) struct Tally {
    agent: AgentId,
    calls: usize,
}

impl Tally {
    pub(super) fn in_words(&self) -> String {
        format!("{} · {}", self.agent, counted(self.calls, "call"))
    }
}

impl Running {
    pub(crate) fn start(
        &mut self,
        call: &ToolCall,
        parent: Option<&CallId>,
        transcript: &Transcript,
    ) {
        if let Some(parent) = parent
            && let Some(parent) = self.find(parent)
            && let Some(tally) = &mut parent.tally
        {
            tally.calls += 1;
        }
        let id = call.id.clone();
        let heading = Heading::of(call, transcript);
        let parent = parent.cloned();
        let is_command = call.label.kind == CallKind::Command;
        self.calls.push(RunningCall {
            id,
            heading,
            is_command,
            started: Instant::now(),
            parent,
            tally: None,
        });
    }

    /// Records that `call` has started the subagent `agent`.
    pub(crate) fn set_agent(&mut self, call: &CallId, agent: Option<&AgentId>) {
        let tally = agent.cloned().map(|agent| Tally { agent, calls: 0 });
        if let Some(open) = self.find(call) {
            open.tally = tally;
        }
    }

    /// Returns the call whose row stands for this subagent.
    pub(crate) fn row_of(&self, agent: &AgentId) -> Option<CallId> {
        let is_its =
            |open: &&RunningCall| open.tally.as_ref().is_some_and(|tally| tally.agent == *agent);
        self.calls.iter().rfind(is_its).map(|open| open.id.clone())
    }

    /// Removes the call, and returns its subagent's tally if it had one.
    pub(crate) fn end(&mut self, call: &CallId) -> Option<Tally> {
        self.output.remove(call);
        self.calls.extract_if(.., |open| open.id == *call).last()?.tally
    }

    fn find(&mut self, call: &CallId) -> Option<&mut RunningCall> {
        self.calls.iter_mut().find(|open| open.id == *call)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// Adds to a running call's output. Output that arrives after the end of its call is dropped.
    pub(crate) fn add_output(&mut self, call: CallId, text: &str) {
        if self.find(&call).is_some() {
            self.output.entry(call).or_default().add(text);
        }
    }

    pub(crate) fn rows(&self, spinner: &str, look: Look) -> Vec<Row> {
        let mut rows = Vec::new();
        let below =
            |parent: Option<CallId>| self.calls.iter().filter(move |open| open.parent == parent);
        let in_order =
            below(None).flat_map(|open| [open].into_iter().chain(below(Some(open.id.clone()))));
        for RunningCall { id, heading, is_command, started, parent, tally } in in_order {
            let time = Some(started.elapsed()).filter(|time| *time >= Duration::from_secs(1));
            let is_long = *is_command && started.elapsed() >= LONG_COMMAND;
            let key = is_long.then(|| "ctrl-b to background".to_owned());
            let remarks = [tally.as_ref().map(Tally::in_words), time.map(duration), key];
            let mark = match parent {
                Some(_) => span("  ↳ ", DIM),
                None => span(&format!("{spinner} "), look.style(Role::Accent)),
            };
            rows.push(heading.row(
                mark,
                &remarks.into_iter().flatten().collect::<Vec<_>>().join(" · "),
                look,
            ));
            let output = self.output.get(id).map(LiveOutput::shown).unwrap_or_default();
            let lines: Vec<_> = output.lines().collect();
            for text in &lines[lines.len().saturating_sub(OUTPUT_ROWS)..] {
                rows.push(span(&fit(&format!("{GUTTER}{text}"), look.width), DIM).into());
            }
        }
        rows
    }
}
