//! Serialises a request's body. Every request holds the whole conversation, so the part that the last
//! request had too is copied from that one, and only the rest is rendered.

use std::ops::Range;

use biu_events::RequestSettings;
use biu_replay::Bookmark;
use serde::Serialize;
use tokio_util::bytes::Bytes;

use super::ModelRequest;

/// A request's body, with what the next request needs in order to reuse it.
pub(crate) struct Rendered {
    pub(crate) bytes: Bytes,
    settings: RequestSettings,
    context: Bookmark,
    settled_parts: usize,
    settled_bytes: Range<usize>,
}

/// The list that holds the conversation. It is made of parts, each of which gives any number of elements.
pub(super) struct List {
    pub(super) key: &'static str,
    pub(super) parts: usize,
    /// How many parts at the start would be rendered the same, whatever was added to the conversation.
    pub(super) settled_parts: usize,
}

/// Serialises `head` with one more field, the list. That comes last, so that a longer conversation only
/// adds bytes at the end. The head must not depend on the conversation's items.
/// `elements_of` renders the part with the given index.
pub(super) fn render<'a, Head: Serialize, Elements: IntoIterator<Item: Serialize>>(
    request: &ModelRequest<'a>,
    head: fn(&ModelRequest<'a>) -> Head,
    list: List,
    elements_of: impl Fn(usize) -> Elements,
) -> Rendered {
    let mut body = Vec::new();
    let mut first_new_part = 0;
    let start;
    if let Some(earlier) = request.earlier
        && earlier.settled_parts <= list.settled_parts
        && earlier.settings == *request.settings
        && request.context.extends(&earlier.context)
    {
        body.reserve(earlier.bytes.len());
        body.extend_from_slice(&earlier.bytes[..earlier.settled_bytes.end]);
        start = earlier.settled_bytes.start;
        first_new_part = earlier.settled_parts;
    } else {
        serde_json::to_writer(&mut body, &head(request))
            .expect("a JSON value can be written to memory");
        // Removing the closing brace reopens the object.
        body.pop();
        body.extend(format!(",\"{}\":[", list.key).bytes());
        start = body.len();
    }

    let mut settled_end = body.len();
    for part in first_new_part..list.parts {
        for element in elements_of(part) {
            if body.len() > start {
                body.push(b',');
            }
            serde_json::to_writer(&mut body, &element)
                .expect("a JSON value can be written to memory");
        }
        if part < list.settled_parts {
            settled_end = body.len();
        }
    }
    body.extend(b"]}");
    Rendered {
        bytes: body.into(),
        settings: request.settings.clone(),
        context: request.context.bookmark(),
        settled_parts: list.settled_parts,
        settled_bytes: start..settled_end,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use biu_events::{Api, BlobStore, Event, Quirk, Record};
    use biu_replay::Context;

    use super::*;

    const STORE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/format-1");

    /// Returns the records of each project's main conversation.
    fn stored_conversations() -> Vec<Vec<Record>> {
        let mut conversations = Vec::new();
        for project in fs::read_dir(format!("{STORE}/sessions")).unwrap() {
            let mut records: Vec<Record> = Vec::new();
            for log in fs::read_dir(project.unwrap().path()).unwrap() {
                let text = fs::read_to_string(log.unwrap().path()).unwrap();
                records.extend(text.lines().filter_map(|line| serde_json::from_str(line).ok()));
            }
            records.retain(|record| record.agent.is_none());
            records.sort_by_key(|record| record.seq);
            conversations.push(records);
        }
        conversations
    }

    fn all_kinds_of_settings(conversations: &[Vec<Record>]) -> Vec<RequestSettings> {
        let logged = conversations.iter().flatten().find_map(|record| match &record.event {
            Event::ModelRequested(settings) => Some(settings),
            _ => None,
        });
        let mut all = Vec::new();
        for api in [Api::Anthropic, Api::Chat, Api::Responses, Api::Ollama] {
            for quirks in [vec![], vec![Quirk::NoCacheMarks], vec![Quirk::AlternatingRoles]] {
                for appends_tools in [false, true] {
                    let quirks = quirks.iter().copied().collect();
                    let logged = logged.unwrap().clone();
                    all.push(RequestSettings { api, quirks, appends_tools, ..logged });
                }
            }
        }
        all
    }

    #[test]
    fn a_body_that_reuses_an_earlier_one_is_the_same_as_a_fresh_one() {
        let blobs = BlobStore::new(format!("{STORE}/blobs").into());
        let conversations = stored_conversations();
        let mut reuses = 0;
        for settings in all_kinds_of_settings(&conversations) {
            for records in &conversations {
                let mut context = Context::default();
                let mut earlier: Option<Rendered> = None;
                for record in records {
                    context.apply(record);
                    if !matches!(
                        record.event,
                        Event::ModelRequested(_)
                            | Event::ModelReplied { .. }
                            | Event::ToolsAdded { .. }
                    ) {
                        continue;
                    }
                    let request = ModelRequest::new(&settings, &context, None, &blobs);
                    let body = request.body_after(earlier.as_ref());
                    assert_eq!(body.bytes, request.body(), "{settings:?} at {:?}", record.seq);
                    if earlier
                        .is_some_and(|it| it.settled_parts > 0 && context.extends(&it.context))
                    {
                        reuses += 1;
                    }
                    earlier = Some(body);
                }
            }
        }
        assert!(reuses > 100, "{reuses}");
    }
}
