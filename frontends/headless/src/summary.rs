//! Collects the one object that `--output-format json` prints.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use biu_events::{
    AttemptSummary, CallId, CallOutcome, CommandOutput, Event, FileState, GoalReport, Record,
    Section, SessionId, TouchedChecks, TurnEnd,
};
use biu_replay::agui::code_of;
use biu_replay::{Change, Cost, json_in, render, shown, without_fence};
use serde_json::{Value, json};

use crate::Exit;

pub(crate) struct Summary {
    started: Instant,
    pub(crate) session: Option<SessionId>,
    /// Changed files are named from this folder.
    pub(crate) cwd: PathBuf,
    /// The last reply, or what a command has printed.
    answer: String,
    /// Whether the next reply continues the last one, which has reached the output limit.
    is_cut: bool,
    end: Option<TurnEnd>,
    pub(crate) error: Option<String>,
    cost: Cost,
    requests: u64,
    files: Vec<Value>,
    denials: Vec<Value>,
    /// The allow rules that would have spared each prompt.
    rules: HashMap<CallId, Vec<String>>,
    goal: Option<GoalReport>,
    attempts: Vec<AttemptSummary>,
    applied: Option<String>,
}

impl Summary {
    pub(crate) fn new() -> Self {
        Self {
            started: Instant::now(),
            session: None,
            cwd: PathBuf::new(),
            answer: String::new(),
            is_cut: false,
            end: None,
            error: None,
            cost: Cost::default(),
            requests: 0,
            files: Vec::new(),
            denials: Vec::new(),
            rules: HashMap::new(),
            goal: None,
            attempts: Vec::new(),
            applied: None,
        }
    }

    pub(crate) fn record(&mut self, record: &Record) {
        self.cost.apply(record);
        match &record.event {
            Event::SessionStarted { id, .. } => self.session = Some(id.clone()),
            Event::ModelReplied { .. } if record.agent.is_none() => self.requests += 1,
            Event::CopyMerged { of } if of.is_attempt() => self.applied = Some(of.to_string()),
            _ => {}
        }
    }

    pub(crate) fn change(&mut self, change: &Change) {
        match change {
            Change::Replied { text, is_cut } => {
                if !std::mem::replace(&mut self.is_cut, *is_cut) {
                    self.answer.clear();
                }
                self.answer += text;
            }
            Change::Printed(output) => self.printed(output),
            Change::Asked { prompt, .. } => {
                self.rules.insert(prompt.call.clone(), prompt.rules.clone());
            }
            Change::CallEnded { call, outcome: CallOutcome::Denied, output, .. } => {
                self.denials.push(json!({
                    "tool_name": call.name,
                    "tool_use_id": call.id,
                    "tool_input": call.input().unwrap_or_default(),
                    "reason": output.text,
                    "allow": self.rules.remove(&call.id).unwrap_or_default(),
                }))
            }
            Change::FilesChanged(files) | Change::Restored { files, .. } => {
                let is_file = |state: &FileState| {
                    !matches!(state, FileState::Directory { .. } | FileState::Absent)
                };
                let files =
                    files.iter().filter(|file| is_file(&file.before) || is_file(&file.after));
                self.files.extend(files.map(|file| shown(&file.path, &self.cwd).into()));
            }
            Change::GoalEnded(report) => self.goal = Some((*report).clone()),
            Change::TurnEnded { reason, .. } => self.end = Some(*reason),
            _ => {}
        }
    }

    pub(crate) fn printed(&mut self, output: &CommandOutput) {
        self.answer = render(output);
        for section in &output.sections {
            if let Section::Attempts { attempts, .. } = section {
                self.attempts.clone_from(attempts);
            }
        }
    }

    pub(crate) fn has_passed(&self) -> bool {
        self.goal.as_ref().is_some_and(|report| report.passed)
    }

    /// Returns the answer if it is JSON. It stays as it is written, since parsing would round long numbers.
    pub(crate) fn structured_answer(&self) -> Option<&str> {
        let is_whole = self.end == Some(TurnEnd::Answered) && json_in(&self.answer).is_ok();
        is_whole.then(|| without_fence(&self.answer))
    }

    /// Names the changed tests from the working directory, as the changed files are named.
    fn make_relative(&self, touched: &mut TouchedChecks) {
        let TouchedChecks { changed_tests, new_tests, check_files } = touched;
        for path in [changed_tests, new_tests, check_files].into_iter().flatten() {
            *path = Path::new(&shown(path, &self.cwd)).into();
        }
    }

    pub(crate) fn to_json(&self, exit: Exit, has_schema: bool) -> Value {
        let subtype = match (exit, self.end) {
            (Exit::Done, _) => "success",
            (Exit::Usage, _) => "usage",
            (Exit::Denied, _) => "denied",
            (Exit::HungUp | Exit::Interrupted | Exit::Terminated, _) => "interrupted",
            (Exit::Error | Exit::Limit, None | Some(TurnEnd::Answered)) => "error",
            (Exit::Error | Exit::Limit, Some(reason)) => code_of(reason),
        };
        let (usage, spend) = (self.cost.usage(), self.cost.spend());
        let structured = self.structured_answer().filter(|_| has_schema);
        let (mut goal, mut attempts) = (self.goal.clone(), self.attempts.clone());
        let of_attempts = attempts.iter_mut().map(|attempt| &mut attempt.touched);
        for touched in goal.iter_mut().map(|report| &mut report.touched).chain(of_attempts) {
            self.make_relative(touched);
        }
        json!({
            "type": "result",
            "subtype": subtype,
            "is_error": exit != Exit::Done,
            "exit_code": exit as u8,
            "result": structured.unwrap_or(self.answer.trim_end()),
            "structured_output": structured.and_then(|text| json_in(text).ok()),
            "error": self.error,
            "session_id": self.session,
            "total_cost_usd": spend.at_least(),
            "is_cost_incomplete": spend.is_incomplete,
            "usage": {
                "input_tokens": usage.input,
                "output_tokens": usage.output,
                "cache_read_input_tokens": usage.cache_read,
                "cache_creation_input_tokens": usage.cache_write,
            },
            "num_turns": self.requests,
            "duration_ms": self.started.elapsed().as_millis() as u64,
            "changed_files": self.files,
            "permission_denials": self.denials,
            "goal": goal,
            "attempts": attempts,
            "applied": self.applied,
        })
    }
}
