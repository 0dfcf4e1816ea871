//! Builds a well-formed log from what a transcript says, in whatever order it says it: every reply lies in a
//! turn, and every call has an id of its own and a result.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use biu_events::{
    Attachment, BlobId, Block, CallId, CallKind, CallLabel, CallOutcome, Event, Image, MessageId,
    NewsTopic, Record, Seq, StopReason, ToolCall, ToolOutput, TurnEnd,
};
use jiff::Timestamp;
use serde_json::Value;

use super::{Imported, items, text};
use crate::activity::OUTCOME_UNKNOWN;
use crate::one_line;

const MEDIA_TYPES: [&str; 5] = ["image/gif", "image/jpeg", "image/png", "image/webp", Image::PDF];
const MAX_TITLE_BYTES: usize = 200;
/// A reply is split once it is this large, so that a run of them cannot fill the memory.
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_OPEN_CALLS: usize = 10_000;

#[derive(Default)]
pub(super) struct Builder {
    pub(super) made: Imported,
    last: Seq,
    ts: Timestamp,
    line: u64,
    /// Each record gets its line's number, so there is none that only keeps the books.
    is_line_by_line: bool,
    /// The blocks of the reply that may still go on, their size, and the line and the time of the first.
    reply: Vec<Block>,
    reply_bytes: usize,
    reply_line: u64,
    reply_ts: Timestamp,
    /// The calls without a result, by their id in the transcript. That id may be reused, or be one that no
    /// API accepts.
    open_calls: BTreeMap<String, CallId>,
    calls: u64,
    /// How the open turn would end if nothing followed, or `None` between turns.
    turn_end: Option<TurnEnd>,
    /// For each of the user's messages, the record before its turn, and its own.
    messages: Vec<(Seq, Seq)>,
    title: Option<String>,
}

impl Builder {
    pub(super) fn new(ts: Timestamp) -> Self {
        Self { ts, ..Self::default() }
    }

    pub(super) fn line_by_line(ts: Timestamp) -> Self {
        Self { is_line_by_line: true, ..Self::new(ts) }
    }

    pub(super) fn go_to_line(&mut self, line: u64, ts: Option<Timestamp>) {
        self.line = line;
        self.ts = ts.unwrap_or(self.ts);
    }

    pub(super) fn next_record(&self) -> Seq {
        self.last.next()
    }

    pub(super) fn messages(&self) -> usize {
        self.messages.len()
    }

    pub(super) fn push(&mut self, event: Event) {
        self.push_for_line(self.line, event);
    }

    fn push_for_line(&mut self, line: u64, event: Event) {
        while self.is_line_by_line && self.last.next() < Seq(line) {
            self.append(Event::RecordOmitted);
        }
        self.append(event);
    }

    fn push_bookkeeping(&mut self, event: Event) {
        if !self.is_line_by_line {
            self.append(event);
        }
    }

    fn append(&mut self, event: Event) {
        self.last = self.last.next();
        self.made.records.push(Record { seq: self.last, ts: self.ts, agent: None, event });
    }

    /// Reads a message or a result: a string, or a list of texts and images in any agent's spelling.
    pub(super) fn read_content(&mut self, content: &Value) -> ToolOutput {
        let mut texts = Vec::from_iter(content.as_str());
        let mut images = Vec::new();
        for part in items(content) {
            texts.extend(part["text"].as_str());
            images.extend(self.read_image(part));
        }
        ToolOutput { text: texts.join("\n"), images, ..ToolOutput::default() }
    }

    fn read_image(&mut self, part: &Value) -> Option<Image> {
        let (media_type, data) = if let Some(url) = part["image_url"].as_str() {
            url.strip_prefix("data:")?.split_once(";base64,")?
        } else if part["source"].is_object() {
            (text(&part["source"]["media_type"]), text(&part["source"]["data"]))
        } else {
            (text(&part["mimeType"]), text(&part["data"]))
        };
        if !MEDIA_TYPES.contains(&media_type) {
            return None;
        }
        let bytes = BASE64_STANDARD.decode(data).ok().filter(|bytes| !bytes.is_empty())?;
        let image = Image {
            blob: BlobId::of(&bytes),
            media_type: media_type.to_owned(),
            bytes: bytes.len() as u64,
        };
        self.made.blobs.push(bytes);
        Some(image)
    }

    /// Adds a message of the user's. `typed` is the slash command that it came from.
    pub(super) fn user_says(
        &mut self,
        message: ToolOutput,
        typed: Option<String>,
        uuid: Option<MessageId>,
    ) {
        if message.text.trim().is_empty() && message.images.is_empty() {
            return;
        }
        self.end_turn();
        let before = self.last;
        self.begin_turn();
        let attach = |(index, image)| Attachment {
            name: format!("image {}", index + 1),
            path: None,
            hash: None,
            unseen: None,
            text: String::new(),
            images: vec![image],
        };
        let attachments = message.images.into_iter().enumerate().map(attach).collect();
        let uuid = uuid.unwrap_or_else(MessageId::generate);
        self.push(Event::UserMessage { uuid, content: message.text, typed, attachments });
        self.messages.push((before, self.last));
    }

    pub(super) fn tell(&mut self, topic: NewsTopic, text: &str) {
        self.end_reply();
        self.push(Event::NewsAdded { topic, text: text.to_owned() });
    }

    pub(super) fn model_says(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.add_block(Block::text(text), text.len());
        }
    }

    /// Adds a call. The subject of a tool that biu lacks is its arguments, so that screens show those.
    pub(super) fn model_calls(&mut self, id: &str, name: &str, input: &Value) {
        if self.open_calls.len() >= MAX_OPEN_CALLS {
            self.end_turn();
        }
        // Some APIs refuse arguments that are no object.
        let arguments = match input {
            Value::Object(_) => input.to_string(),
            Value::Null => "{}".to_owned(),
            other => serde_json::json!({ "input": other }).to_string(),
        };
        self.calls += 1;
        let mut call =
            ToolCall::new(CallId::new(format!("imported_{}", self.calls)), name, arguments);
        call.label = call.label_by_name();
        if name == "apply_patch" {
            call.label = CallLabel::new(CallKind::Edit, patched_files(text(&input["input"])));
        }
        if call.label.subject.is_empty() && call.label.kind != CallKind::TaskList {
            call.label = CallLabel::new(CallKind::Other, &*call.arguments);
        }
        if let Some(earlier) = self.open_calls.insert(id.to_owned(), call.id.clone()) {
            // Two open calls share an id, so the first can never get its result.
            self.open_calls.insert(format!("{id} {earlier}"), earlier);
        }
        let bytes = call.arguments.len();
        self.add_block(Block::ToolCall(call), bytes);
    }

    fn add_block(&mut self, block: Block, bytes: usize) {
        if self.reply_bytes > MAX_REPLY_BYTES {
            self.end_reply();
        }
        if self.reply.is_empty() {
            self.begin_turn();
            self.reply_line = self.line;
            self.reply_ts = self.ts;
        }
        self.reply.push(block);
        self.reply_bytes += bytes;
    }

    pub(super) fn end_reply(&mut self) {
        if self.reply.is_empty() {
            return;
        }
        let blocks = std::mem::take(&mut self.reply);
        self.reply_bytes = 0;
        let now = std::mem::replace(&mut self.ts, self.reply_ts);
        let calls: Vec<_> =
            blocks.iter().filter_map(Block::as_call).map(|call| call.id.clone()).collect();
        let text = blocks.iter().filter_map(Block::as_text).collect::<Vec<_>>().join("\n\n");
        if !text.is_empty() {
            self.push_bookkeeping(Event::TextStreamed { text });
        }
        let stop = if calls.is_empty() { StopReason::EndTurn } else { StopReason::ToolUse };
        self.push_for_line(self.reply_line, Event::ModelReplied { stop, blocks });
        self.turn_end =
            Some(if calls.is_empty() { TurnEnd::Answered } else { TurnEnd::Interrupted });
        for call in calls {
            self.push_bookkeeping(Event::ToolStarted { call });
        }
        self.ts = now;
    }

    /// Adds the result of a call. One that belongs to no open call is dropped.
    pub(super) fn tool_returns(&mut self, id: &str, output: ToolOutput, is_error: bool) {
        let Some(call) = self.open_calls.remove(id) else { return };
        self.end_reply();
        let outcome = if is_error { CallOutcome::Error } else { CallOutcome::Ok };
        self.push(Event::ToolFinished { call, outcome, output });
    }

    fn begin_turn(&mut self) {
        if self.turn_end.is_none() {
            self.push_bookkeeping(Event::TurnStarted);
            self.turn_end = Some(TurnEnd::Interrupted);
        }
    }

    pub(super) fn interrupt(&mut self) {
        self.end_reply();
        self.turn_end = self.turn_end.and(Some(TurnEnd::Interrupted));
        self.end_turn();
    }

    pub(super) fn end_turn(&mut self) {
        self.end_reply();
        if !self.is_line_by_line {
            for call in std::mem::take(&mut self.open_calls).into_values() {
                let output = OUTCOME_UNKNOWN.to_owned().into();
                self.push(Event::ToolFinished { call, outcome: CallOutcome::Interrupted, output });
            }
        }
        if let Some(reason) = self.turn_end.take() {
            self.push_bookkeeping(Event::TurnEnded {
                reason,
                message: None,
                title: self.title.clone(),
            });
        }
    }

    /// Lets `summary` stand in for all before `kept_from`, apart from the last `kept_messages` of the user's.
    pub(super) fn compact(&mut self, summary: &str, kept_from: Option<Seq>, kept_messages: usize) {
        self.end_reply();
        // Without a summary that biu can read, the whole conversation stays until biu makes its own.
        if summary.trim().is_empty() {
            return;
        }
        let kept = &self.messages[self.messages.len().saturating_sub(kept_messages)..];
        self.push(Event::ContextCompacted {
            summary: summary.to_owned(),
            kept_from: kept_from.unwrap_or(self.last.next()),
            pinned: kept.iter().map(|(_, message)| *message).collect(),
            tokens: None,
        });
    }

    /// Takes back the last `count` messages of the user's, with all that followed them.
    pub(super) fn rewind(&mut self, count: usize) {
        self.end_turn();
        let taken_back = self.messages.split_off(self.messages.len().saturating_sub(count));
        if let Some(&(to, _)) = taken_back.first() {
            self.push(Event::ConversationRewound { to });
        }
    }

    pub(super) fn set_title(&mut self, title: &str) {
        let title = Some(one_line(title, MAX_TITLE_BYTES)).filter(|title| !title.is_empty());
        if title != self.title {
            self.title = title;
            if self.is_line_by_line {
                self.end_reply();
                self.push(Event::SessionRenamed { title: self.title.clone() });
            }
        }
    }

    pub(super) fn finish(&mut self) {
        // A list looks for the title at a log's end.
        if self.title.is_some() {
            self.push_bookkeeping(Event::SessionRenamed { title: self.title.clone() });
        }
        if self.is_line_by_line && self.last < Seq(self.line) {
            self.push(Event::RecordOmitted);
        }
    }
}

/// Returns the paths that a patch names, one on each line.
fn patched_files(patch: &str) -> String {
    let headers = patch.lines().filter_map(|line| line.strip_prefix("*** ")?.split_once(" File: "));
    headers.map(|(_, path)| path).collect::<Vec<_>>().join("\n")
}
