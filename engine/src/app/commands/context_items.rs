//! Handles `/context`, which lists the messages and tool results in the context, and drops or pins them.

use std::cmp::Reverse;

use biu_events::{CommandOutput, Count, Event, Refusal, Seq};
use biu_replay::{BYTES_PER_TOKEN, Conversation, Item, one_line};
use clap::{Args, Parser, Subcommand};

use super::{Arguments, CommandResult, context, usage};
use crate::session::Session;

const LISTED_ITEMS: usize = 10;
const MAX_NAME_BYTES: usize = 60;

#[derive(Parser)]
struct ContextArguments {
    #[command(subcommand)]
    action: Option<ContextAction>,
}

#[derive(Subcommand)]
enum ContextAction {
    All,
    Drop(Numbers),
    Pin(Numbers),
    Unpin(Numbers),
}

#[derive(Args)]
struct Numbers {
    #[arg(required = true)]
    numbers: Vec<u64>,
}

/// A message or a tool result. Its number is that of its record.
struct ContextItem {
    seq: Seq,
    name: String,
    bytes: usize,
    is_pinned: bool,
}

pub(super) async fn context(session: &Session, given: &Arguments<'_>) -> CommandResult {
    let ContextArguments { action } = given.parse()?;
    let mut items = session.journal.conversation(items_of);
    match action {
        None => {
            let summary = context::summary(session).await?;
            items.sort_by_key(|item| (!item.is_pinned, Reverse(item.bytes)));
            items.truncate(LISTED_ITEMS + items.iter().filter(|item| item.is_pinned).count());
            Ok(with_listing(summary, "The largest items", &items))
        }
        Some(ContextAction::All) if items.is_empty() => {
            Ok(CommandOutput::text("The conversation is empty."))
        }
        Some(ContextAction::All) => Ok(with_listing(CommandOutput::default(), "All items", &items)),
        Some(ContextAction::Drop(numbers)) => {
            let chosen = numbers.among(items)?;
            let tokens = chosen.iter().map(ContextItem::tokens).sum::<u64>();
            let count = Count::new(chosen.len(), "item", "items");
            let items = chosen.iter().map(|item| item.seq).collect();
            session.journal.commit(Event::ItemsSetAside { items, chosen: true })?;
            Ok(CommandOutput::text(format!(
                "Dropped {count} of about {tokens} tokens. The log keeps all, and the model can recall it."
            )))
        }
        Some(ContextAction::Pin(numbers)) => set_pinned(session, &numbers.among(items)?, true),
        Some(ContextAction::Unpin(numbers)) => set_pinned(session, &numbers.among(items)?, false),
    }
}

impl Numbers {
    /// Returns the items that have these numbers. Fails if any number is no item's.
    fn among(&self, mut items: Vec<ContextItem>) -> Result<Vec<ContextItem>, Refusal> {
        for number in &self.numbers {
            if items.iter().all(|item| item.seq.0 != *number) {
                return Err(usage(format!(
                    "the context has no item {number}. /context all lists them."
                )));
            }
        }
        items.retain(|item| self.numbers.contains(&item.seq.0));
        Ok(items)
    }
}

impl ContextItem {
    fn tokens(&self) -> u64 {
        (self.bytes as u64).div_ceil(BYTES_PER_TOKEN)
    }
}

fn set_pinned(session: &Session, items: &[ContextItem], pinned: bool) -> CommandResult {
    for item in items {
        session.journal.commit(Event::ItemPinned { item: item.seq, pinned })?;
    }
    let count = Count::new(items.len(), "item", "items");
    Ok(CommandOutput::text(match pinned {
        true => format!("Pinned {count}. What is pinned is never set aside or summarised."),
        false => format!("Unpinned {count}."),
    }))
}

/// Returns the items that have not been set aside, oldest first.
fn items_of(own: &Conversation) -> Vec<ContextItem> {
    let mut items = Vec::new();
    let mut add = |seq: Seq, name: String, bytes: usize| {
        // A summary, and the result of a call that is still running, have no record.
        if seq >= Seq::FIRST && !own.set_aside.contains(&seq) {
            let name = one_line(&name, MAX_NAME_BYTES);
            items.push(ContextItem { seq, name, bytes, is_pinned: own.pinned.contains(&seq) });
        }
    };
    for (seq, item) in own.context.numbered_items() {
        match item {
            Item::User { text, .. } => {
                add(seq, text.replace("<biu>", "biu: ").replace("</biu>", ""), item.weight())
            }
            Item::Step(step) => {
                for (call, result) in step.calls() {
                    add(result.seq, call.summary(), result.weight());
                }
            }
        }
    }
    items
}

fn with_listing(output: CommandOutput, title: &str, items: &[ContextItem]) -> CommandOutput {
    if items.is_empty() {
        return output;
    }
    let mut rows = vec![["n", "item", "tokens, estimated", ""].map(str::to_owned).to_vec()];
    for item in items {
        let state = if item.is_pinned { "pinned" } else { "" };
        let tokens = item.tokens().to_string();
        rows.push(vec![item.seq.to_string(), item.name.clone(), tokens, state.to_owned()]);
    }
    output
        .with_text(format!("{title}, for /context drop <n> or /context pin <n>:"))
        .with_table(rows)
}
