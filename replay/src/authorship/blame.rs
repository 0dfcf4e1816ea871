//! Finds the message behind each line of a file, across conversations and everyone's later edits.

use std::collections::{HashMap, HashSet};

use biu_events::{
    AgentId, CallId, ChangeOrigin, Event, FilePath, FileState, MessageId, Record, Seq, SessionId,
};
use jiff::Timestamp;

use super::edits::{Edit, Line, between, lines};

/// A line with fewer letters and digits than this, such as a brace, could be anybody's.
const MIN_TELLING_CHARACTERS: usize = 4;

/// What one model did to a file in answer to one message.
#[derive(Debug, Clone)]
pub struct Writing {
    pub ts: Timestamp,
    pub before: FileState,
    pub after: FileState,
    pub moved_from: Option<FilePath>,
    pub cause: Cause,
    pub seq: Seq,
}

/// What has led to a change. A part is `None` if the records that were read do not have it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cause {
    pub session: Option<SessionId>,
    pub message: Option<(MessageId, String)>,
    pub model: Option<String>,
}

/// The fold that collects the agent's changes to one file.
pub struct Writings<'a> {
    /// Says whether the file may have been changed under a path.
    paths: &'a dyn Fn(&FilePath) -> bool,
    log: Option<SessionId>,
    /// The latest message, and its log.
    latest: Cause,
    models: HashMap<Option<AgentId>, String>,
    calls: HashMap<CallId, Cause>,
    found: Vec<Writing>,
    unsure: HashSet<Seq>,
}

impl<'a> Writings<'a> {
    /// The types of the records that the fold needs, apart from the file's own `file_changed`.
    pub const TYPES: [&'static str; 5] = [
        "session_started",
        "user_message",
        "model_requested",
        "tool_started",
        "changes_reassessed",
    ];

    pub fn of(paths: &'a dyn Fn(&FilePath) -> bool) -> Self {
        Self {
            paths,
            log: None,
            latest: Cause::default(),
            models: HashMap::new(),
            calls: HashMap::new(),
            found: Vec::new(),
            unsure: HashSet::new(),
        }
    }

    pub fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::SessionStarted { id, .. } => self.log = Some(id.clone()),
            Event::UserMessage { uuid, content, typed, .. } if record.agent.is_none() => {
                self.latest.session.clone_from(&self.log);
                self.latest.message =
                    Some((uuid.clone(), typed.as_ref().unwrap_or(content).clone()));
            }
            Event::ModelRequested(settings) => {
                self.models.insert(record.agent.clone(), settings.choice.model.clone());
            }
            Event::ToolStarted { call } => {
                self.calls.insert(call.clone(), self.cause_of(record));
            }
            Event::ChangesReassessed { changes, unsure: true } => self.unsure.extend(changes),
            Event::ChangesReassessed { changes, unsure: false } => {
                self.unsure.retain(|seq| !changes.contains(seq));
            }
            Event::FileChanged { call, origin, path, before, after, moved_from, flags, .. }
                if *origin != ChangeOrigin::Restored
                    && (self.paths)(path)
                    && biu_events::copy_of(path).is_none() =>
            {
                if flags.unsure {
                    self.unsure.insert(record.seq);
                }
                // A background task may write long after the message that started it.
                let of_call = call.as_ref().and_then(|call| self.calls.get(call)).cloned();
                self.found.push(Writing {
                    ts: record.ts,
                    before: before.clone(),
                    after: after.clone(),
                    moved_from: moved_from.clone(),
                    cause: of_call.unwrap_or_else(|| self.cause_of(record)),
                    seq: record.seq,
                });
            }
            _ => {}
        }
    }

    fn cause_of(&self, record: &Record) -> Cause {
        Cause { model: self.models.get(&record.agent).cloned(), ..self.latest.clone() }
    }

    /// Returns the changes from the record `first` on that are surely the agent's. Those with one cause
    /// are joined, so that lines which it only took away and put back, as with a stash, are not its own.
    pub fn finish(self, first: Seq) -> Vec<Writing> {
        let mut writings = Vec::<Writing>::new();
        for writing in self.found {
            if writing.seq < first || self.unsure.contains(&writing.seq) {
                continue;
            }
            match writings.last_mut() {
                Some(last) if last.cause == writing.cause && last.after == writing.before => {
                    last.after = writing.after;
                    last.ts = writing.ts;
                }
                _ => writings.push(writing),
            }
        }
        writings
    }
}

/// Follows the lines of a text back through its earlier versions.
pub struct Blame<'a> {
    present: Vec<Line<'a>>,
    /// The number of the change that wrote each present line, if one has been found.
    pub authors: Vec<Option<usize>>,
    /// The version that has been reached.
    reached: Vec<u8>,
    /// For each line of that version, the present line that it has become, if that has no author yet.
    followed: Vec<Option<usize>>,
}

impl<'a> Blame<'a> {
    pub fn of(text: &'a [u8]) -> Self {
        let present = lines(text);
        Self {
            authors: vec![None; present.len()],
            followed: (0..present.len()).map(Some).collect(),
            reached: text.to_owned(),
            present,
        }
    }

    /// Returns whether every line has an author, so that no earlier change matters.
    pub fn is_complete(&self) -> bool {
        self.authors.iter().all(Option::is_some)
    }

    /// Steps back over the change with this `number`. The changes must come newest first.
    pub fn step_back(&mut self, number: usize, before: Vec<u8>, after: &[u8]) {
        // The change has been undone, or has changed no line.
        if before == self.reached {
            return;
        }
        let old = lines(&before);
        let new = lines(after);
        let mut followed = std::mem::take(&mut self.followed);
        if after != self.reached {
            followed = carried_back(&followed, &between(&new, &lines(&self.reached)));
        }
        let edits = between(&old, &new);
        self.find_lost_lines(&new, &edits, &mut followed);
        for edit in &edits {
            for &line in followed[edit.new.clone()].iter().flatten() {
                self.authors[line] = Some(number);
            }
        }
        self.followed = carried_back(&followed, &edits);
        self.reached = before;
    }

    /// Looks in `version` for present lines that a later version did not have, as on another branch.
    fn find_lost_lines(&self, version: &[Line], edits: &[Edit], followed: &mut [Option<usize>]) {
        let mut is_lost: Vec<_> = self.authors.iter().map(Option::is_none).collect();
        for &line in followed.iter().flatten() {
            is_lost[line] = false;
        }
        let is_telling = |line: &Line| {
            line.iter()
                .filter(|byte| !byte.is_ascii_punctuation() && !byte.is_ascii_whitespace())
                .count()
                >= MIN_TELLING_CHARACTERS
        };
        let lost = self.present.iter().zip(&is_lost).filter(|(_, is_lost)| **is_lost);
        let lost: HashSet<Line> = lost.map(|(line, _)| *line).filter(is_telling).collect();
        if !edits.iter().flat_map(|edit| &version[edit.new.clone()]).any(|line| lost.contains(line))
        {
            return;
        }
        let lost: Vec<_> =
            is_lost.iter().zip(0..).map(|(is_lost, line)| is_lost.then_some(line)).collect();
        for (known, found) in
            followed.iter_mut().zip(carried_back(&lost, &between(version, &self.present)))
        {
            *known = known.or(found);
        }
    }
}

/// Turns a value for each new line into one for each old line. Changed lines get `None`.
fn carried_back(values: &[Option<usize>], edits: &[Edit]) -> Vec<Option<usize>> {
    let mut carried = Vec::with_capacity(values.len());
    let mut at = 0;
    for edit in edits {
        carried.extend_from_slice(&values[at..edit.new.start]);
        carried.resize(edit.old.end, None);
        at = edit.new.end;
    }
    carried.extend_from_slice(&values[at..]);
    carried
}
