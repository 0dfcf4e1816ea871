//! Exports a conversation as a document, with its secrets masked. The document is written as the
//! log is folded, so its length costs no memory.
//!
//! A first pass over the log builds an [`Overview`], and a second feeds [`Export`]. Each format
//! implements `Document` in a file of its own.

mod atif;
mod json;
mod markdown;
mod messages;

use std::collections::BTreeMap;
use std::io::{self, Write};

use biu_events::{Api, Event, Record, SessionId, ToolCall};
use jiff::Timestamp;
use serde_json::Value;

use crate::masking::{KnownSecrets, mask_json, mask_text};
use crate::{Call, Passage, Passages, Timeline};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExportFormat {
    Markdown,
    Json,
    /// A request body for the Messages API.
    AnthropicReplay,
    /// A trajectory in the Agent Trajectory Interchange Format, which Harbor and Terminal-Bench read.
    Atif,
}

impl std::str::FromStr for ExportFormat {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.trim().to_lowercase().as_str() {
            "markdown" | "md" => Ok(Self::Markdown),
            "json" => Ok(Self::Json),
            "anthropic-replay" | "replay" => Ok(Self::AnthropicReplay),
            "atif" => Ok(Self::Atif),
            _ => Err(format!(
                "there is no format {name:?}; the formats are markdown, json, anthropic-replay and atif"
            )),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct ExportOptions {
    pub format: ExportFormat,
    pub includes_output: bool,
    /// The most bytes to keep of each tool result, or 0 for no limit.
    pub max_output_bytes: usize,
}

impl ExportOptions {
    pub fn new(format: ExportFormat) -> Self {
        // A trajectory is for programs, which need all that the model has seen.
        let max_output_bytes = if format == ExportFormat::Atif { 0 } else { 4096 };
        Self { format, includes_output: true, max_output_bytes }
    }
}

/// The facts that an export needs before it writes the conversation. They take a pass of their own
/// over the log.
#[derive(Debug)]
pub struct Overview {
    id: SessionId,
    bytes: u64,
    counts: BTreeMap<String, u64>,
    span: Option<(Timestamp, Timestamp)>,
    claude_model: Option<String>,
    timeline: Timeline,
}

impl Overview {
    pub fn new(id: SessionId) -> Self {
        Self {
            id,
            bytes: 0,
            counts: BTreeMap::new(),
            span: None,
            claude_model: None,
            timeline: Timeline::default(),
        }
    }

    /// Counts one line of the log as it is stored, since a newer biu may have record types of its own.
    pub fn count(&mut self, kind: &str, line: &[u8]) {
        self.bytes += line.len() as u64 + 1;
        *self.counts.entry(kind.to_owned()).or_default() += 1;
    }

    pub fn apply(&mut self, record: &Record) {
        self.span = Some((self.span.map_or(record.ts, |(first, _)| first), record.ts));
        self.timeline.apply(record);
        if let Event::ModelRequested(settings) = &record.event
            && settings.api == Api::Anthropic
        {
            self.claude_model = Some(settings.choice.model.clone());
        }
    }
}

/// The writer of one export format.
trait Document {
    fn begin(&mut self, overview: &Overview, out: &mut dyn Write) -> io::Result<()>;

    /// Sees each record before its passages, for a format that needs more than those.
    fn follow(&mut self, _: &Record, _: &Masking, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    /// Writes a passage, which is already masked and shortened.
    fn add(&mut self, passage: &Passage, is_rewound: bool, out: &mut dyn Write) -> io::Result<()>;

    fn end(&mut self, out: &mut dyn Write) -> io::Result<()>;
}

pub struct Export<'a> {
    document: Box<dyn Document>,
    masking: Masking<'a>,
    timeline: Timeline,
    passages: Passages,
    out: &'a mut dyn Write,
}

/// Makes the log's texts fit to be passed on.
struct Masking<'a> {
    options: ExportOptions,
    /// A log can hold secrets that biu did not know when it wrote the log.
    secrets: &'a KnownSecrets,
}

impl<'a> Export<'a> {
    pub fn begin(
        overview: Overview,
        options: ExportOptions,
        secrets: &'a KnownSecrets,
        out: &'a mut dyn Write,
    ) -> io::Result<Self> {
        let mut document: Box<dyn Document> = match options.format {
            ExportFormat::Markdown => Box::new(markdown::Markdown),
            ExportFormat::Json => Box::<json::Turns>::default(),
            ExportFormat::AnthropicReplay => Box::<messages::Messages>::default(),
            ExportFormat::Atif => Box::<atif::Trajectories>::default(),
        };
        document.begin(&overview, out)?;
        Ok(Self {
            document,
            masking: Masking { options, secrets },
            timeline: overview.timeline,
            passages: Passages::default(),
            out,
        })
    }

    pub fn apply(&mut self, record: &Record) -> io::Result<()> {
        self.document.follow(record, &self.masking, self.out)?;
        self.passages.apply(record).into_iter().try_for_each(|passage| self.add(passage))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.passages.finish().into_iter().try_for_each(|passage| self.add(passage))?;
        self.document.end(self.out)?;
        self.out.flush()
    }

    fn add(&mut self, mut passage: Passage) -> io::Result<()> {
        passage.text = self.masking.text(&passage.text);
        for Call { call, end, .. } in &mut passage.calls {
            call.label.subject = self.masking.text(&call.label.subject);
            call.arguments = self.masking.input(call).to_string();
            if let Some(end) = end {
                end.output = self.masking.output(&end.output);
            }
        }
        self.document.add(&passage, !self.timeline.is_live(passage.seq), self.out)
    }
}

impl Masking<'_> {
    fn text(&self, text: &str) -> String {
        mask_text(&self.secrets.masked(text))
    }

    fn input(&self, call: &ToolCall) -> Value {
        let mut input = call.input().unwrap_or_default().into();
        self.secrets.mask_json(&mut input);
        mask_json(input)
    }

    /// Masks and shortens a tool's output, or hides it, as the options say.
    fn output(&self, output: &str) -> String {
        if !self.options.includes_output {
            return format!("[hidden — {} bytes]", output.len());
        }
        let mut output = self.text(output);
        let limit = self.options.max_output_bytes;
        if limit > 0 && output.len() > limit {
            output.truncate(output.floor_char_boundary(limit));
            output += "\n…[truncated]";
        }
        output
    }
}

fn input(call: &Call) -> Value {
    call.call.input().unwrap_or_default().into()
}

/// Returns the name that the log uses for `reason`.
fn reason_name(reason: biu_events::TurnEnd) -> String {
    serde_json::json!(reason).as_str().unwrap_or_default().to_owned()
}
