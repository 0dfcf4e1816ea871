//! What the request formats share.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use biu_events::{
    BlobStore, Image, JsonObject, Quirk, RequestSettings, Seq, SessionId, Thinking, ToolCall,
    ToolSpec,
};
use biu_replay::{Context, Item, Step};
use serde_json::{Value, json};

use super::rendering::Rendered;
use super::wire::Wire;

/// All that a request's body is made from. The same values give the same bytes.
#[derive(Clone, Copy)]
pub(crate) struct ModelRequest<'a> {
    pub(super) settings: &'a RequestSettings,
    pub(super) context: &'a Context,
    pub(super) blobs: &'a BlobStore,
    /// This is the same for all requests of a conversation, so that they reach the same cache.
    pub(super) cache_key: &'a str,
    /// An earlier body, whose start is copied where that gives the same bytes as rendering it would.
    pub(super) earlier: Option<&'a Rendered>,
}

/// One thing in the conversation: an item, or tools that were added at this point.
pub(super) enum Entry<'a> {
    Item(&'a Item),
    Tools(Vec<&'a ToolSpec>),
}

impl<'a> ModelRequest<'a> {
    /// Gathers a request's inputs. `root` is the id of the conversation's first log.
    pub(crate) fn new(
        settings: &'a RequestSettings,
        context: &'a Context,
        root: Option<&'a SessionId>,
        blobs: &'a BlobStore,
    ) -> Self {
        let cache_key = root.map_or("biu", SessionId::as_str);
        Self { settings, context, blobs, cache_key, earlier: None }
    }

    pub(super) fn system(&self) -> String {
        let prompt = self.context.prompt();
        prompt.map(|p| format!("{}\n\n{}", p.instructions, p.surroundings)).unwrap_or_default()
    }

    pub(super) fn effort(&self) -> Option<&'a str> {
        self.settings.choice.effort.as_deref().filter(|_| !self.settings.has(Quirk::NoEffort))
    }

    pub(super) fn thinking(&self) -> Option<Thinking> {
        self.settings.thinking.filter(|_| !self.settings.has(Quirk::NoThinking))
    }

    pub(super) fn output_limit(&self) -> Option<u64> {
        self.settings.max_output.filter(|_| !self.settings.has(Quirk::NoOutputLimit))
    }

    pub(super) fn has_cache_marks(&self) -> bool {
        let settings = self.settings;
        (Wire::of(settings.api).marks_cache)(settings)
            && !settings.skip_cache
            && !settings.has(Quirk::NoCacheMarks)
    }

    /// Returns the `cache_control` that asks for the prompt up to a block to be cached.
    pub(super) fn cache_mark(&self) -> Value {
        let mut mark = json!({"type": "ephemeral"});
        if self.settings.long_cache && !self.settings.has(Quirk::NoLongCache) {
            mark["ttl"] = "1h".into();
        }
        mark
    }

    /// Returns the tools that are declared at the start of the request, without the appended ones.
    pub(super) fn tools(&self) -> Vec<&'a ToolSpec> {
        let count = self.context.tools().count() - self.appended().len();
        self.context.tools().take(count).collect()
    }

    /// Returns the conversation, with appended tools just before the first reply that could use
    /// them.
    pub(super) fn entries(&self) -> Vec<Entry<'a>> {
        let mut entries = Vec::new();
        let mut waiting = self.appended();
        let tools_entry = |added: &'a [(Seq, ToolSpec)]| {
            Entry::Tools(added.iter().map(|(_, tool)| tool).collect())
        };
        for (seq, item) in self.context.numbered_items() {
            if matches!(item, Item::Step(_)) {
                let (due, later) = waiting.split_at(waiting.partition_point(|(at, _)| *at < seq));
                if !due.is_empty() {
                    entries.push(tools_entry(due));
                }
                waiting = later;
            }
            entries.push(Entry::Item(item));
        }
        if !waiting.is_empty() {
            entries.push(tools_entry(waiting));
        }
        entries
    }

    /// Returns the tools that are declared in mid-conversation, each with the record that added it.
    fn appended(&self) -> &'a [(Seq, ToolSpec)] {
        if self.settings.appends_tools { self.context.added_tools() } else { &[] }
    }

    /// Whether this server wrote the step, and so can take its own fields back.
    pub(super) fn is_from_this_provider(&self, step: &Step) -> bool {
        !self.settings.has(Quirk::NoOwnFields)
            && step.origin.as_ref().is_some_and(|origin| {
                origin.api == self.settings.api && origin.provider == self.settings.choice.provider
            })
    }

    pub(super) fn is_from_this_model(&self, step: &Step) -> bool {
        let model = step.origin.as_ref().map(|origin| &origin.model);
        self.is_from_this_provider(step) && model == Some(&self.settings.choice.model)
    }

    /// Returns the image's bytes in base64. The error is the text to send in the image's place.
    pub(super) fn base64(&self, image: &Image) -> Result<String, String> {
        if let Some(reason) = self.context.omission(image, &self.settings.choice.model) {
            return Err(format!("[The image is left out: {reason}]"));
        }
        let bytes = self.blobs.get(image.blob).map_err(|_| "[The image is no longer stored.]")?;
        Ok(BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn data_url(&self, image: &Image) -> Result<String, String> {
        Ok(format!("data:{};base64,{}", image.media_type, self.base64(image)?))
    }
}

/// Adds a provider's own fields to a block, if `is_own` says that the request goes back to the
/// provider that wrote them.
pub(super) fn with_extra(mut block: Value, extra: &JsonObject, is_own: bool) -> Value {
    if is_own && let Some(fields) = block.as_object_mut() {
        fields.extend(extra.clone());
    }
    block
}

/// Returns a call's arguments as the model wrote them, or `{}` if they are empty or malformed,
/// which servers would refuse.
pub(super) fn arguments(call: &ToolCall) -> &str {
    if call.arguments.trim().is_empty() || call.input().is_err() { "{}" } else { &call.arguments }
}

/// Describes a tool as Chat Completions and Ollama take it.
pub(super) fn as_function(tool: &ToolSpec) -> Value {
    let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.input_schema});
    json!({"type": "function", "function": function})
}
