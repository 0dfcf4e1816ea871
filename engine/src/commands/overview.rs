//! `/stats` and `/summary`.

use std::collections::BTreeMap;

use biu_events::{CommandOutput, Record, Seq, TodoStatus};
use biu_replay::{Passage, Passages, Stats, Voice, one_line, some_of};
use jiff::SignedDuration;

use super::restore::net_paths;
use super::{Arguments, CommandResult, Handled, fold, labelled};
use crate::journal::file_history;
use crate::session::Session;

const MAX_LINE_BYTES: usize = 200;
const MAX_NAMED_PATHS: usize = 50;

pub(super) async fn stats(session: &Session, given: &Arguments<'_>) -> Handled {
    let [] = given.words[..] else { return None };
    let (usage, spend) = session.journal.read(|state| (state.cost.usage(), state.cost.spend()));
    Some(fold(session, Stats::default(), Stats::apply).await.map(|stats| {
        let span =
            stats.span.map_or(SignedDuration::ZERO, |(first, last)| last.duration_since(first));
        CommandOutput::table(labelled([
            (
                "Duration",
                format!("{}, of which {} working", in_words(span), in_words(stats.working)),
            ),
            ("Messages", format!("{} from you, {} from the model", stats.messages, stats.replies)),
            ("Tool calls", stats.tools.values().map(|tool| tool.calls).sum::<u64>().to_string()),
            (
                "Input tokens",
                format!(
                    "{}, and {} cache read, {} cache write",
                    usage.input, usage.cache_read, usage.cache_write
                ),
            ),
            ("Output tokens", usage.output.to_string()),
            ("Cost", spend.to_string()),
            (
                "Files",
                format!("{} changed, {} read", stats.files_changed.len(), stats.files_read.len()),
            ),
            ("Compactions", stats.compactions.to_string()),
        ]))
    }))
}

fn in_words(time: SignedDuration) -> String {
    match time.as_secs() {
        ..60 => format!("{:.1} s", time.as_secs_f64().max(0.0)),
        seconds @ ..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
    }
}

/// One message, and what came of it.
#[derive(Default)]
struct Exchange {
    seq: Seq,
    asked: String,
    calls: BTreeMap<String, usize>,
    answer: String,
}

#[derive(Default)]
struct Exchanges {
    passages: Passages,
    all: Vec<Exchange>,
}

impl Exchanges {
    fn apply(&mut self, record: &Record) {
        self.passages.apply(record).into_iter().for_each(|passage| self.add(passage));
    }

    fn add(&mut self, Passage { seq, voice, text, calls, .. }: Passage) {
        let line = one_line(&text, MAX_LINE_BYTES);
        match (voice, self.all.last_mut()) {
            (Voice::User, _) => self.all.push(Exchange { seq, asked: line, ..Exchange::default() }),
            (Voice::Model, Some(last)) => {
                calls.iter().for_each(|call| {
                    *last.calls.entry(call.call.portable_name()).or_default() += 1
                });
                last.answer = line;
            }
            (Voice::Stop(_), Some(last)) => last.answer = format!("(stopped) {line}"),
            _ => {}
        }
    }
}

pub(super) async fn summary(session: &Session, given: &Arguments<'_>) -> Handled {
    let [] = given.words[..] else { return None };
    Some(summarise(session).await)
}

async fn summarise(session: &Session) -> CommandResult {
    let (mut exchanges, chain) =
        (fold(session, Exchanges::default(), Exchanges::apply).await?, session.journal.chain());
    exchanges.passages.finish().into_iter().for_each(|passage| exchanges.add(passage));
    let history = crate::blocking(move || file_history(&chain)).await?;
    let changes = history.changes_by_message();
    let (timeline, todos) =
        session.journal.read(|state| (state.timeline.clone(), state.conversation.todos.clone()));
    let mut rows = Vec::new();
    for Exchange { seq, asked, calls, answer } in
        exchanges.all.into_iter().filter(|e| timeline.is_live(e.seq))
    {
        let calls: Vec<_> = calls.iter().map(|(tool, count)| format!("{tool} ×{count}")).collect();
        let changed = net_paths(changes.get(&seq).map_or(&[], |changes| changes));
        let changed = some_of(changed, MAX_NAMED_PATHS, session.tools.env.cwd());
        let parts = [
            ("Asked", asked),
            ("  Did", calls.join(", ")),
            ("  Changed", changed),
            ("  Said", answer),
        ];
        rows.extend(parts.into_iter().filter(|(_, text)| !text.is_empty()));
    }
    let open = todos.into_iter().filter(|todo| todo.status != TodoStatus::Completed);
    rows.extend(open.map(|todo| ("Open", one_line(&todo.content, MAX_LINE_BYTES))));
    Ok(match rows.is_empty() {
        true => CommandOutput::text("Nothing has been asked yet."),
        false => CommandOutput::table(labelled(rows)),
    })
}
