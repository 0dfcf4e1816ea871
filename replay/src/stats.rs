//! Counts and times of a whole conversation.

use std::collections::{BTreeMap, BTreeSet};

use biu_events::{CallOutcome, ChangeOrigin, Event, FilePath, FileState, Record};
use jiff::{SignedDuration, Timestamp};

use crate::Activity;

#[derive(Debug, Default)]
pub struct Stats {
    /// The times of the first record and the last.
    pub span: Option<(Timestamp, Timestamp)>,
    /// The total time during which a turn was running.
    pub working: SignedDuration,
    pub messages: u64,
    pub replies: u64,
    pub compactions: u64,
    pub tools: BTreeMap<String, ToolStats>,
    pub files_read: BTreeSet<FilePath>,
    pub files_changed: BTreeSet<FilePath>,
    activity: Activity,
}

#[derive(Debug, Default)]
pub struct ToolStats {
    pub calls: u64,
    pub time: SignedDuration,
    pub output_bytes: u64,
    pub errors: u64,
}

impl Stats {
    pub fn apply(&mut self, record: &Record) {
        let (first, previous) = self.span.unwrap_or((record.ts, record.ts));
        self.span = Some((first, record.ts));
        // The time between a crash and the resume does not count as work.
        let is_new_log = matches!(record.event, Event::SessionStarted { .. });
        if self.activity.turn().is_some() && !is_new_log {
            self.working += record.ts.duration_since(previous).max(SignedDuration::ZERO);
        }
        match &record.event {
            Event::SessionStarted { .. } => self.activity.forget_times(),
            Event::UserMessage { .. } if record.agent.is_none() => self.messages += 1,
            Event::ModelReplied { .. } if record.agent.is_none() => self.replies += 1,
            Event::ContextCompacted { .. } => self.compactions += 1,
            Event::FileRead { path, .. } => {
                self.files_read.insert(path.clone());
            }
            Event::FileChanged { path, origin, before, after, flags, .. }
                if biu_events::copy_of(path).is_none() =>
            {
                let is_folder =
                    |state| matches!(state, &FileState::Directory { .. } | FileState::Absent);
                let is_by_agent = *origin != ChangeOrigin::Restored && !flags.unsure;
                let is_file = !(is_folder(before) && is_folder(after));
                if is_by_agent && is_file && biu_events::git_dir_of(path).is_none() {
                    self.files_changed.insert(path.clone());
                }
            }
            Event::ToolFinished { call, outcome, output } => {
                if let Some(open) = self.activity.call(call) {
                    let tool = self.tools.entry(open.call.name.clone()).or_default();
                    let time = record.ts.duration_since(open.started.unwrap_or(record.ts));
                    tool.calls += 1;
                    tool.time += time.max(SignedDuration::ZERO);
                    tool.output_bytes += output.text.len() as u64;
                    if *outcome != CallOutcome::Ok {
                        tool.errors += 1;
                    }
                }
            }
            _ => {}
        }
        self.activity.apply(record);
    }
}
