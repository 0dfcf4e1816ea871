//! Tests the three stream decoders on recorded, hand-written and fuzzed streams.

use std::path::Path;

use biu_events::{Api, Block, StopReason, Usage};
use serde_json::{Value, json};

use super::decode::ReplyDecoder;
use super::{FailureKind, ModelReply, ProviderError, StreamPiece, StreamProgress};

fn decode<'a>(
    api: Api,
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> Result<(ModelReply, StreamProgress), ProviderError> {
    let mut decoder = ReplyDecoder::new(super::Wire::of(api));
    let mut progress = StreamProgress::default();
    for chunk in chunks {
        decoder.feed(chunk, &mut progress)?;
    }
    Ok((decoder.finish(&mut progress)?, progress))
}

fn events(api: Api, events: &[Value]) -> (ModelReply, StreamProgress) {
    let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    decode(api, [stream.as_bytes()]).unwrap()
}

fn chat(deltas: &[Value]) -> ModelReply {
    let chunks = deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]}));
    let end = json!({"choices": [{"finish_reason": "stop"}]});
    events(Api::Chat, &chunks.chain([end]).collect::<Vec<_>>()).0
}

fn calls(reply: &ModelReply) -> Vec<String> {
    let calls = reply.blocks.iter().filter_map(Block::as_call);
    calls.map(|call| format!("{} {}{}", call.id, call.name, call.arguments)).collect()
}

#[track_caller]
fn assert_the_same_however_it_is_split(api: Api, stream: &[u8]) -> (ModelReply, StreamProgress) {
    let whole = decode(api, [stream]).unwrap();
    assert_eq!(decode(api, stream.chunks(1)).unwrap(), whole);
    for at in 0..stream.len() {
        assert_eq!(decode(api, [&stream[..at], &stream[at..]]).unwrap(), whole, "split at {at}");
    }
    whole
}

#[test]
fn a_real_servers_streams_parse_split_at_any_byte() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/streams");
    for (api, name) in
        [(Api::Chat, "chat"), (Api::Anthropic, "messages"), (Api::Responses, "responses")]
    {
        let recorded = |kind| {
            let stream =
                std::fs::read(folder.join(format!("llama-cpp-{name}-{kind}.sse"))).unwrap();
            assert_the_same_however_it_is_split(api, &stream)
        };
        let (reply, progress) = recorded("toolcall");
        let call = reply.blocks[0].as_call().unwrap();
        assert_eq!((&*call.name, &reply.stop), ("Write", &StopReason::ToolUse));
        assert_eq!(
            json!(call.input().unwrap()),
            json!({"file_path": "hello.txt", "content": "hello world"})
        );
        assert!(progress.usage.is_some_and(|usage| usage.prompt() > 300 && usage.output > 20));

        let (reply, progress) = recorded("text");
        assert_eq!(progress.pieces, [StreamPiece::Text(reply.blocks[0].as_text().unwrap().into())]);
        assert_eq!(reply.stop, StopReason::EndTurn);
    }
}

#[test]
fn line_endings_comments_and_wide_characters_survive_any_split() {
    for end in ["\n", "\r\n", "\r"] {
        let stream = "\u{feff}: hello\n\nid: 1\ndata:{\"choices\":[{\"delta\":\ndata: {\"content\":\"é世🦀\"}}]}\n\n\
            data: {\"choices\":[{\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]";
        let (reply, _) =
            assert_the_same_however_it_is_split(Api::Chat, stream.replace('\n', end).as_bytes());
        assert_eq!(reply.blocks, [Block::text("é世🦀")]);
    }
}

#[test]
fn chat_calls_are_assembled_whatever_the_server_does_with_ids_and_indexes() {
    let piece = |id: Option<&str>, index: Option<u8>, name: Option<&str>, arguments: Value| json!({"tool_calls": [{"id": id, "index": index, "function": {"name": name, "arguments": arguments}}]});
    let open = |id, index, name| piece(id, index, Some(name), json!("{"));
    let close = |id, index| piece(id, index, None, json!("}"));
    let whole = |id, index, name| piece(id, index, Some(name), json!({}));
    let (a, b, zero, one) = (Some("a"), Some("b"), Some(0), Some(1));
    for (quirk, deltas, expected) in [
        (
            "interleaved",
            vec![open(a, zero, "A"), open(b, one, "B"), close(None, zero), close(None, one)],
            ["a A{}", "b B{}"],
        ),
        (
            "no later index",
            vec![open(a, zero, "A"), close(None, None), open(b, one, "B"), close(None, None)],
            ["a A{}", "b B{}"],
        ),
        (
            "one index",
            vec![open(a, zero, "A"), close(None, zero), open(b, zero, "A"), close(Some(""), zero)],
            ["a A{}", "b A{}"],
        ),
        (
            "id on every piece",
            vec![open(a, None, "A"), open(b, None, "B"), close(a, None), close(b, None)],
            ["a A{}", "b B{}"],
        ),
        (
            "name on every piece",
            vec![
                open(a, zero, "A"),
                piece(a, zero, Some("A"), json!("}")),
                piece(a, zero, Some("A"), json!("")),
                whole(b, one, "B"),
            ],
            ["a A{}", "b B{}"],
        ),
        (
            "one id",
            vec![open(a, zero, "A"), open(a, one, "A"), close(None, one), close(None, zero)],
            ["a A{}", "a A{}"],
        ),
        (
            "one id and index",
            vec![piece(a, zero, Some("A"), json!({"k": 1})), whole(a, zero, "A")],
            [r#"a A{"k":1}"#, "a A{}"],
        ),
        (
            "said again",
            vec![
                open(a, zero, "A"),
                close(None, zero),
                whole(a, zero, "A"),
                whole(b, one, "B"),
                piece(None, one, Some("B"), json!("")),
            ],
            ["a A{}", "b B{}"],
        ),
        (
            "late name",
            vec![
                open(a, zero, "A"),
                piece(b, one, None, json!("{")),
                piece(None, one, Some("B"), json!("}")),
                close(None, zero),
            ],
            ["a A{}", "b B{}"],
        ),
        (
            "placeholder",
            vec![whole(a, zero, "A"), piece(None, zero, None, json!("{ }")), whole(b, one, "B")],
            ["a A{ }", "b B{}"],
        ),
        ("neither", vec![whole(None, None, "A"), whole(None, None, "A")], [" A{}", " A{}"]),
    ] {
        let reply = chat(&deltas);
        assert_eq!(
            (calls(&reply), reply.stop),
            (expected.map(str::to_owned).to_vec(), StopReason::ToolUse),
            "{quirk}"
        );
    }
}

#[test]
fn chat_reasoning_is_kept_under_the_name_that_it_came_with() {
    let detail = |text: &str, signature: Option<&str>| json!([{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]);
    let signature = json!({"google": {"thought_signature": "sig"}});
    let reply = chat(&[
        json!({"reasoning_content": "", "reasoning": "One ", "reasoning_details": detail("One ", None)}),
        json!({"reasoning": "two", "reasoning_details": detail("two", Some("s"))}),
        json!({"tool_calls": [{"id": "a", "function": {"name": "A", "arguments": ""}}]}),
        json!({"tool_calls": [{"extra_content": signature}]}),
    ]);
    assert_eq!(
        json!(reply.blocks[0])["raw"],
        json!({"reasoning": "One two", "reasoning_details": detail("One two", Some("s"))})
    );
    assert_eq!(json!(reply.blocks[1])["extra"], json!({"extra_content": signature}));
}

#[test]
fn chat_usage_is_found_in_each_vendors_place() {
    let usage = |reported: Value| {
        events(Api::Chat, &[json!({"choices": [{"finish_reason": "stop", "usage": reported}]})]).1
    };
    let deepseek = usage(
        json!({"prompt_tokens": 10, "prompt_cache_hit_tokens": 7, "completion_tokens": 2, "cost": 0.5}),
    );
    assert_eq!(deepseek.usage, Some(Usage::new(3, 2).with_cache(7, 0, 0)));
    assert_eq!(deepseek.usd, Some(0.5));
    let gemini = usage(json!({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50}));
    assert_eq!(gemini.usage, Some(Usage::new(10, 40)));
}

#[test]
fn anthropic_blocks_keep_what_biu_does_not_know_and_usage_is_cumulative() {
    let blocks = [
        json!({"type": "redacted_thinking", "data": "opaque"}),
        json!({"type": "thinking", "thinking": "", "signature": "s"}),
        json!({"type": "hologram", "text": "depth", "angle": 3}),
        json!({"type": "tool_use", "id": "a", "name": "A", "input": {"k": 1}, "caller": "direct"}),
    ];
    let usage = json!({"input_tokens": 5, "output_tokens": 1, "cache_creation_input_tokens": 9, "cache_creation": {"ephemeral_1h_input_tokens": 4}});
    let mut stream = vec![
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "ping"}),
    ];
    stream.extend(
        (0..4).map(
            |n| json!({"type": "content_block_start", "index": n, "content_block": blocks[n]}),
        ),
    );
    stream.push(json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"input_tokens": null, "output_tokens": 8}}));
    stream.push(json!({"type": "message_stop"}));
    let (reply, progress) = events(Api::Anthropic, &stream);
    let stored = json!(reply.blocks);
    assert_eq!([0, 1, 2].map(|n| &stored[n]["raw"]), [&blocks[0], &blocks[1], &blocks[2]]);
    assert_eq!(
        (calls(&reply), &stored[3]["extra"]),
        (vec![r#"a A{"k":1}"#.to_owned()], &json!({"caller": "direct"}))
    );
    assert_eq!(progress.usage, Some(Usage::new(5, 8).with_cache(0, 9, 4)));
    assert_eq!(progress.pieces, []);
}

#[test]
fn a_responses_call_without_its_end_is_cut_off() {
    let item = json!({"type": "function_call", "call_id": "a", "name": "A", "arguments": ""});
    let (reply, _) = events(
        Api::Responses,
        &[
            json!({"type": "response.output_item.added", "item": item}),
            json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}}),
        ],
    );
    assert!(reply.blocks[0].as_call().unwrap().cut_off);
}

#[test]
fn the_last_event_of_responses_repeats_no_call() {
    let call = json!({"type": "function_call", "call_id": "a", "name": "A", "arguments": "{}"});
    let done = json!({"type": "response.output_item.done", "item": call});
    let end = json!({"type": "response.completed", "response": {"output": [{"type": "reasoning"}, call]}});
    for stream in [&[done, end.clone()][..], &[end]] {
        assert_eq!(calls(&events(Api::Responses, stream).0), ["a A{}"]);
    }
}

#[test]
fn errors_after_status_200_are_failures() {
    let soon = FailureKind::Transient { retry_after: None };
    for (api, stream, expected) in [
        (
            Api::Chat,
            r#"error: {"code":400,"type":"exceed_context_size_error"}"#,
            FailureKind::Overflow,
        ),
        (Api::Chat, r#"data: {"error":{"code":502,"message":"Upstream"}}"#, soon),
        (Api::Chat, r#"data: {"choices":[{"finish_reason":"network_error"}]}"#, soon),
        (
            Api::Chat,
            r#"data: {"object":"error","message":"maximum context length"}"#,
            FailureKind::Overflow,
        ),
        (Api::Chat, "data: [DONE]", soon),
        (Api::Chat, "data: {broken", soon),
        (Api::Chat, r#"{"error":{"code":401,"message":"No"}}"#, FailureKind::BadKey),
        (
            Api::Anthropic,
            r#"data: {"type":"message_delta","delta":{"stop_reason":"end_turn"}}"#,
            soon,
        ),
        (
            Api::Responses,
            r#"data: {"type":"response.failed","response":{"error":{"code":"server_error"}}}"#,
            soon,
        ),
        (
            Api::Responses,
            r#"data: {"type":"error","code":"invalid_prompt","message":"No"}"#,
            FailureKind::Permanent,
        ),
    ] {
        assert_eq!(decode(api, [stream.as_bytes()]).unwrap_err().failure, expected, "{stream}");
    }
}
