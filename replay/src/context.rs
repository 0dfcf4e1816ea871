//! What the model is sent. Any sequence of events folds to a conversation that providers accept.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use biu_events::{
    Api, Attachment, BlobId, Block, CallId, CallOutcome, Event, Image, Record, Seq, ToolCall,
    ToolOutput, ToolSpec,
};

use crate::activity::OUTCOME_UNKNOWN;

pub(crate) const LOST_START: &str = "<biu>The start of this conversation was lost.</biu>";
const SUMMARY_OPENING: &str = "The earlier part of this conversation was replaced by the summary \
    below. A request that follows it may already be partly done. The Recall tool, where it is \
    offered, searches what the summary left out.";
/// The room that an image takes in the window. Like every weight here, it is measured in bytes of
/// text.
const IMAGE_WEIGHT: usize = 6_400;

/// A copy shares the prompt and the items with its original, until either changes one. So a copy is
/// cheap, and an item that is still shared is known to be unchanged.
#[derive(Debug, Clone, Default)]
pub struct Context {
    prompt: Option<Arc<Prompt>>,
    items: Vec<Arc<Item>>,
    /// The record that added each item.
    seqs: Vec<Seq>,
    omissions: Vec<Omission>,
    /// The tools added since the prompt was rendered, each with the record that added it.
    added_tools: Vec<(Seq, ToolSpec)>,
    /// The size of all the tools as JSON. It is worked out on first use, and asked for before each request.
    tools_weight: OnceLock<usize>,
    /// The model of the last request, until its reply arrives.
    pending_origin: Option<Origin>,
    call_ids: Arc<HashSet<CallId>>,
    /// Text of the reply that is still arriving.
    streamed: String,
}

/// A context as it once was.
pub struct Bookmark(Context);

/// An image that one model is no longer sent.
#[derive(Debug, Clone, PartialEq)]
struct Omission {
    blob: BlobId,
    model: String,
    reason: String,
}

/// What precedes the conversation in every request.
#[derive(Debug, Clone)]
pub struct Prompt {
    pub instructions: String,
    pub surroundings: String,
    pub tools: Vec<ToolSpec>,
}

#[derive(Debug, Clone)]
pub enum Item {
    User { text: String, images: Vec<Image> },
    Step(Step),
}

/// A reply with the results of its calls, so that the two can never come apart.
#[derive(Debug, Clone)]
pub struct Step {
    /// Who wrote the reply, or `None` when the provider's own fields must not be sent back.
    pub origin: Option<Origin>,
    pub blocks: Vec<Block>,
    /// One result for each call, in call order.
    pub results: Vec<CallResult>,
}

/// Who wrote a reply.
#[derive(Debug, Clone)]
pub struct Origin {
    pub provider: String,
    pub model: String,
    pub api: Api,
}

#[derive(Debug, Clone)]
pub struct CallResult {
    pub call: CallId,
    /// The result's record, or 0 while the call has none.
    pub seq: Seq,
    pub output: ToolOutput,
    pub is_error: bool,
}

impl Prompt {
    pub fn text_weight(&self) -> usize {
        self.instructions.len() + self.surroundings.len()
    }
}

impl Context {
    pub(crate) fn tools_weight(&self) -> usize {
        *self.tools_weight.get_or_init(|| {
            serde_json::to_string(&self.tools().collect::<Vec<_>>()).map_or(0, |json| json.len())
        })
    }

    /// Applies a record. All records must come from the same agent.
    pub fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::ContextRebuilt { instructions, surroundings, tools, .. } => {
                self.prompt = Some(Arc::new(Prompt {
                    instructions: instructions.clone(),
                    surroundings: surroundings.clone(),
                    tools: tools.clone(),
                }));
                self.added_tools.clear();
                self.tools_weight.take();
                self.forget_origins();
            }
            Event::ToolsAdded { tools } => {
                self.added_tools.extend(tools.iter().map(|tool| (record.seq, tool.clone())));
                self.tools_weight.take();
            }
            Event::ContextCompacted { summary, kept_from, pinned, .. } => {
                self.retain(|seq| seq >= *kept_from || pinned.contains(&seq));
                self.forget_origins();
                let text = format!("<biu>{SUMMARY_OPENING}\n\n{summary}</biu>");
                self.items.insert(0, Arc::new(Item::User { text, images: Vec::new() }));
                self.seqs.insert(0, Seq::default());
            }
            Event::UserMessage { content, attachments, .. } => {
                let ToolOutput { text, images, .. } = message_as_sent(content, attachments);
                self.push_user(&text, &images);
            }
            Event::ItemsSetAside { items, .. } => self.set_aside(items),
            Event::NewsAdded { text, .. } | Event::InstructionsAdded { text, .. } => {
                self.push_user(&format!("<biu>{text}</biu>"), &[])
            }
            Event::ImageOmitted { blob, model, reason } => {
                self.omissions.push(Omission {
                    blob: *blob,
                    model: model.clone(),
                    reason: reason.clone(),
                });
            }
            Event::ModelRequested(settings) => {
                self.keep_streamed_text();
                self.pending_origin = Some(Origin {
                    provider: settings.choice.provider.clone(),
                    model: settings.choice.model.clone(),
                    api: settings.api,
                });
            }
            Event::TextStreamed { text } => self.streamed.push_str(text),
            Event::RequestFailed { .. } => self.streamed = String::new(),
            Event::ModelReplied { blocks, .. } => {
                self.streamed = String::new();
                let origin = self.pending_origin.take();
                self.push_step(origin, blocks.clone());
            }
            Event::ToolFinished { call, outcome, output } => {
                let mut results = self.steps_mut().rev().flat_map(|step| &mut step.results);
                if let Some(result) = results.find(|result| result.call == *call) {
                    result.seq = record.seq;
                    result.output = output.clone();
                    result.is_error = *outcome != CallOutcome::Ok;
                }
            }
            Event::TurnEnded { .. } => self.keep_streamed_text(),
            _ => {}
        }
        self.seqs.resize(self.items.len(), record.seq);
    }

    /// Replaces the messages and results of these records by a note each.
    fn set_aside(&mut self, records: &[Seq]) {
        let records: HashSet<_> = records.iter().collect();
        for (seq, item) in self.seqs.iter().zip(&mut self.items) {
            match Arc::make_mut(item) {
                Item::User { text, images } if records.contains(seq) => {
                    *text = set_aside_note(*seq, weight_of(text, images));
                    images.clear();
                }
                Item::User { .. } => {}
                Item::Step(step) => {
                    for result in step.results.iter_mut().filter(|it| records.contains(&it.seq)) {
                        result.output = set_aside_note(result.seq, result.weight()).into();
                    }
                }
            }
        }
        self.forget_origins();
        self.pending_origin = None;
    }

    /// Returns a copy without the items from `before` on.
    pub(crate) fn fork(&self, before: Seq) -> Self {
        let mut fork = self.clone();
        fork.retain(|seq| seq < before);
        fork
    }

    fn retain(&mut self, is_kept: impl Fn(Seq) -> bool) {
        let mut seqs = self.seqs.iter();
        self.items.retain(|_| seqs.next().is_some_and(|&seq| is_kept(seq)));
        self.seqs.retain(|&seq| is_kept(seq));
    }

    /// Returns each item with the record that added it. A compaction's summary has the number 0.
    pub fn numbered_items(&self) -> impl DoubleEndedIterator<Item = (Seq, &Item)> {
        self.seqs.iter().copied().zip(self.items.iter().map(Arc::as_ref))
    }

    pub fn prompt(&self) -> Option<&Prompt> {
        self.prompt.as_deref()
    }

    pub fn added_tools(&self) -> &[(Seq, ToolSpec)] {
        &self.added_tools
    }

    /// Returns the prompt's tools, then the added ones.
    pub fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        let first = self.prompt.iter().flat_map(|prompt| &prompt.tools);
        first.chain(self.added_tools.iter().map(|(_, tool)| tool))
    }

    pub fn items(&self) -> &[Arc<Item>] {
        &self.items
    }

    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.items.iter().filter_map(|item| item.as_step())
    }

    /// Returns whether the items have no image, and at most `limit` bytes of text.
    pub fn is_text_within(&self, limit: usize) -> bool {
        let mut bytes = 0;
        for (text, images) in self.items.iter().flat_map(|item| item.parts()) {
            bytes += text.len();
            if bytes > limit || !images.is_empty() {
                return false;
            }
        }
        true
    }

    /// Returns a copy that is good only for [`Self::extends`]. It leaves out the ids of the calls,
    /// which the original would otherwise have to copy at its next reply.
    pub fn bookmark(&self) -> Bookmark {
        Bookmark(Self { call_ids: Arc::default(), ..self.clone() })
    }

    /// Returns whether nothing has happened since the bookmark, except that items were added at the end.
    pub fn extends(&self, Bookmark(earlier): &Bookmark) -> bool {
        self.prompt.as_ref().map(Arc::as_ptr) == earlier.prompt.as_ref().map(Arc::as_ptr)
            && self.omissions == earlier.omissions
            && self.added_tools == earlier.added_tools
            && self.items.len() >= earlier.items.len()
            && self.items.iter().zip(&earlier.items).all(|(now, then)| Arc::ptr_eq(now, then))
    }

    /// Returns each call with its result, oldest first.
    pub fn calls(&self) -> impl Iterator<Item = (&ToolCall, &CallResult)> {
        self.steps().flat_map(Step::calls)
    }

    /// Returns whether a message or a result that the model has been given holds `part`.
    pub fn has_shown(&self, part: &str) -> bool {
        self.items.iter().flat_map(|item| item.parts()).any(|(text, _)| text.contains(part))
    }

    /// Returns whether any reply would be sent back with its provider's own fields.
    pub fn has_provider_state(&self) -> bool {
        let is_plain = |block: &Block| match block {
            Block::Text { extra, .. } => extra.is_empty(),
            Block::ToolCall(call) => call.extra.is_empty(),
            Block::Reasoning { .. } | Block::Opaque { .. } | Block::Unknown => false,
        };
        self.steps().any(|step| step.origin.is_some() && !step.blocks.iter().all(is_plain))
    }

    /// Returns why this image is kept from `model`, or `None` if it is sent.
    pub fn omission(&self, image: &Image, model: &str) -> Option<&str> {
        let omission = self.omissions.iter().find(|o| o.blob == image.blob && o.model == model);
        omission.map(|omission| omission.reason.as_str())
    }

    /// Returns the image that a provider most likely refused: the largest that it has not yet
    /// accepted, or else the largest of all.
    pub fn suspect_image(&self, model: &str) -> Option<&Image> {
        self.untried_image(model).or_else(|| self.largest_image(&self.items, model))
    }

    /// Returns the largest image that has come since the last reply.
    pub fn untried_image(&self, model: &str) -> Option<&Image> {
        let last_step = self.items.iter().rposition(|item| item.as_step().is_some());
        self.largest_image(&self.items[last_step.unwrap_or(0)..], model)
    }

    fn largest_image<'a>(&self, items: &'a [Arc<Item>], model: &str) -> Option<&'a Image> {
        let images = items.iter().flat_map(|item| item.parts()).flat_map(|(_, images)| images);
        images.filter(|image| self.omission(image, model).is_none()).max_by_key(|image| image.bytes)
    }

    /// Returns the bytes of the user's messages and the tool results, which any tokenizer has to
    /// count.
    pub fn text_bytes(&self) -> usize {
        self.items.iter().flat_map(|item| item.parts()).map(|(text, _)| text.len()).sum()
    }

    /// Stops the providers' own fields from being sent back, as the prefix before them has changed.
    fn forget_origins(&mut self) {
        for step in self.steps_mut() {
            step.origin = None;
        }
    }

    fn steps_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut Step> {
        // `make_mut` copies an item that is shared, so the user's messages are filtered out before it.
        let steps = self.items.iter_mut().filter(|item| item.as_step().is_some());
        steps.filter_map(|item| match Arc::make_mut(item) {
            Item::Step(step) => Some(step),
            Item::User { .. } => None,
        })
    }

    /// Keeps a reply that was interrupted, or cut short by a crash, as far as it was shown.
    fn keep_streamed_text(&mut self) {
        let text = std::mem::take(&mut self.streamed);
        self.push_step(None, vec![Block::text(text)]);
    }

    fn push_user(&mut self, text: &str, images: &[Image]) {
        self.keep_streamed_text();
        if !is_blank(text) || !images.is_empty() {
            self.items
                .push(Arc::new(Item::User { text: text.to_owned(), images: images.to_vec() }));
        }
    }

    fn push_step(&mut self, mut origin: Option<Origin>, mut blocks: Vec<Block>) {
        // Drop each call whose id is malformed or already used. Only damage to a log gives such a
        // call, and it would spoil every later request.
        let mut is_sound = |call: &CallId| {
            call.is_portable() && Arc::make_mut(&mut self.call_ids).insert(call.clone())
        };
        let count_before = blocks.len();
        blocks.retain(|block| block.as_call().is_none_or(|call| is_sound(&call.id)));
        if blocks.len() < count_before {
            origin = None;
        }

        blocks.retain(|block| *block != Block::Unknown && !block.as_text().is_some_and(is_blank));
        if blocks.is_empty() {
            return;
        }
        if self.items.is_empty() {
            self.items
                .push(Arc::new(Item::User { text: LOST_START.to_owned(), images: Vec::new() }));
        }
        let results = (blocks.iter().filter_map(Block::as_call))
            .map(|call| CallResult {
                call: call.id.clone(),
                seq: Seq::default(),
                output: OUTCOME_UNKNOWN.to_owned().into(),
                is_error: true,
            })
            .collect();
        self.items.push(Arc::new(Item::Step(Step { origin, blocks, results })));
    }
}

impl Step {
    /// Returns each call with its result.
    pub fn calls(&self) -> impl Iterator<Item = (&ToolCall, &CallResult)> {
        self.blocks.iter().filter_map(Block::as_call).zip(&self.results)
    }
}

impl Item {
    pub fn as_step(&self) -> Option<&Step> {
        match self {
            Self::Step(step) => Some(step),
            Self::User { .. } => None,
        }
    }

    /// Returns the item's size, as bytes of text.
    pub fn weight(&self) -> usize {
        self.reply_weight() + self.given_weight()
    }

    /// Returns the size of what the model wrote.
    pub fn reply_weight(&self) -> usize {
        let Self::Step(step) = self else { return 0 };
        let weights = step.blocks.iter().map(|block| match block {
            Block::Text { text, .. } => text.len(),
            Block::ToolCall(call) => call.name.len() + call.arguments.len(),
            Block::Reasoning { raw } if step.origin.is_some() => {
                raw.values().filter_map(|value| value.as_str()).map(str::len).sum()
            }
            Block::Reasoning { .. } | Block::Opaque { .. } | Block::Unknown => 0,
        });
        weights.sum()
    }

    /// Returns the size of what the model was given: a message, or a step's results.
    pub(crate) fn given_weight(&self) -> usize {
        self.parts().into_iter().map(|(text, images)| weight_of(text, images)).sum()
    }

    /// Returns the text and the images of a message, or of each of a step's results.
    pub(crate) fn parts(&self) -> Vec<(&str, &[Image])> {
        match self {
            Self::User { text, images } => vec![(text, images)],
            Self::Step(step) => {
                step.results.iter().map(|r| (&*r.output.text, &*r.output.images)).collect()
            }
        }
    }
}

impl CallResult {
    pub fn weight(&self) -> usize {
        weight_of(&self.output.text, &self.output.images)
    }
}

/// Returns a user's message as the model gets it, with the attachments after the text.
pub fn message_as_sent(content: &str, attachments: &[Attachment]) -> ToolOutput {
    let mut message = ToolOutput::from(content.to_owned());
    for attached in attachments {
        message.text += &format!("\n\n<file name={:?}>\n{}</file>", attached.name, attached.text);
        message.images.extend_from_slice(&attached.images);
    }
    message
}

fn set_aside_note(record: Seq, weight: usize) -> String {
    format!("[{weight} bytes set aside. Recall with id {record} brings them back.]")
}

fn weight_of(text: &str, images: &[Image]) -> usize {
    text.len() + images.len() * IMAGE_WEIGHT
}

/// Returns `text`, or a placeholder if it is blank, because APIs refuse an empty result.
pub fn result_text(text: &str) -> &str {
    if is_blank(text) { "(no output)" } else { text }
}

fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}
