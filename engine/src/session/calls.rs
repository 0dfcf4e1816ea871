//! Runs the tool calls of one reply, and notices when the model keeps repeating a failing call.

use std::collections::{HashMap, HashSet};

use biu_events::{CallOutcome, Event, NewsTopic, ToolCall, TurnEnd};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use serde_json::Value;

use super::Stop;
use super::turn::Turn;
use crate::tools::{Concurrency, Toolbox};

const MAX_PARALLEL_CALLS: usize = 8;
const MAX_CALLS_PER_REPLY: usize = 500;
const REPEATS_TO_WARN: u32 = 3;
const REPEATS_TO_STOP: u32 = 5;

impl Turn {
    /// Runs the calls, in parallel where their tools allow it. Each result is logged as soon as its call
    /// ends.
    pub(super) async fn run_calls(&mut self, calls: &[&ToolCall]) -> Result<(), Stop> {
        let tools = self.tools.clone();
        let cancel = self.cancel.clone();
        let blobs = tools.journal.blobs().clone();
        // The hold keeps new blobs from being collected before the logged results refer to them.
        let _blob_hold = if calls.is_empty() {
            None
        } else if let Some(hold) = blobs.try_hold() {
            Some(hold)
        } else {
            Some(crate::system::blocking(move || blobs.hold()).await)
        };
        let (calls, excess) = calls.split_at(calls.len().min(MAX_CALLS_PER_REPLY));
        for batch in calls.chunk_by(|a, b| is_parallel(&tools, a) && is_parallel(&tools, b)) {
            let mut runs = Vec::new();
            for (index, call) in batch.iter().enumerate() {
                runs.push(
                    tools.run(call, &cancel).map_ok(move |(outcome, _)| (index, outcome)).boxed(),
                );
            }
            let running = stream::iter(runs).buffer_unordered(MAX_PARALLEL_CALLS);
            let mut outcomes: Vec<_> = running.try_collect().await?;
            outcomes.sort_by_key(|(index, _)| *index);
            for (call, (_, outcome)) in batch.iter().zip(outcomes) {
                let only_reads = tools.concurrency_of(&call.name) == Concurrency::Reading;
                self.failures.note(call, outcome, only_reads);
            }
        }
        for call in excess {
            let text = format!("Not run: one reply may make at most {MAX_CALLS_PER_REPLY} calls.");
            self.commit(Event::ToolFinished {
                call: call.id.clone(),
                outcome: CallOutcome::Error,
                output: text.into(),
            })?;
        }
        self.stop_if_interrupted()?;
        self.stop_if_stuck()
    }

    fn stop_if_stuck(&mut self) -> Result<(), Stop> {
        match self.failures.end_reply() {
            Some((tool, count @ REPEATS_TO_STOP..)) => {
                let message = format!(
                    "stopped because the model repeated the same failing {tool} call {count} \
                     times. Tell it what to try instead."
                );
                Err(Stop::new(TurnEnd::RepeatedFailure, message))
            }
            Some((tool, count @ REPEATS_TO_WARN)) => {
                let text = format!(
                    "The same {tool} call has failed {count} times. Try something else, or say what blocks you."
                );
                Ok(self.tell_model(NewsTopic::RepeatedFailure, text)?)
            }
            _ => Ok(()),
        }
    }
}

fn is_parallel(tools: &Toolbox, call: &ToolCall) -> bool {
    tools.concurrency_of(&call.name) != Concurrency::Alone
}

/// A tool's name and its arguments as normalised JSON, so that key order and spacing do not matter.
type CallKey = (String, String);

/// Counts the replies in which each call has failed. A successful call that may have changed something
/// resets all counts, because running a failing test again after each edit is progress, not a loop.
#[derive(Default)]
pub(super) struct FailureWatch {
    counts: HashMap<CallKey, u32>,
    in_this_reply: HashSet<CallKey>,
}

impl FailureWatch {
    fn note(&mut self, call: &ToolCall, outcome: CallOutcome, only_reads: bool) {
        match outcome {
            CallOutcome::Ok if only_reads => {
                self.counts.remove(&key_of(call));
            }
            CallOutcome::Ok => *self = Self::default(),
            CallOutcome::Denied | CallOutcome::Interrupted | CallOutcome::Error => {
                self.in_this_reply.insert(key_of(call));
            }
        }
    }

    /// Counts this reply's failures. Returns the tool of the most repeated one, and its count.
    fn end_reply(&mut self) -> Option<(String, u32)> {
        let counted = self.in_this_reply.drain().map(|key| {
            let tool = key.0.clone();
            let count = self.counts.entry(key).or_default();
            *count += 1;
            (tool, *count)
        });
        counted.max_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)))
    }
}

fn key_of(call: &ToolCall) -> CallKey {
    let arguments = call.input().map(Value::Object).map(|mut input| {
        input.sort_all_objects();
        input.to_string()
    });
    (call.name.clone(), arguments.unwrap_or_else(|_| call.arguments.clone()))
}
