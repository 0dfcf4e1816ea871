//! What the model knows. It is the part of a session that `/clear` and a rewind take back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use biu_events::{
    AgentId, Event, FilePath, Goal, NewsTopic, RebuildCause, Record, Seq, Todo, TurnEnd,
};
use jiff::{SignedDuration, Timestamp};

use crate::{Context, Prompt, SeenFiles, Subagents};

/// The usual density of prose and code, for text that no provider has counted yet.
pub const BYTES_PER_TOKEN: u64 = 4;
/// The conversations of this many subagents are kept after their end, so that they can go on.
const MAX_ENDED_CONVERSATIONS: usize = 20;

/// One agent's context, with what biu has told that agent and what it has seen.
#[derive(Debug, Default)]
pub struct Conversation {
    /// The context is shared, so that a request can be built from it while the session goes on.
    pub context: Arc<Context>,
    pub todos: Vec<Todo>,
    pub measured: Option<Measurement>,
    /// When the model was last told the date and its directory, and which directory that was.
    pub last_oriented: Option<(Timestamp, FilePath)>,
    /// What the model was last told of its permissions.
    pub permission_news: Option<String>,
    pub seen_files: SeenFiles,
    /// The instruction files of subfolders that are in the context, by their records.
    pub added_instructions: BTreeMap<Seq, FilePath>,
    /// The slash commands that messages in the context came from, by the messages' records.
    pub typed_commands: BTreeMap<Seq, String>,
    /// The records of the messages and results that the user has pinned.
    pub pinned: BTreeSet<Seq>,
    /// The records of the messages and results that have been set aside.
    pub set_aside: BTreeSet<Seq>,
    /// When the last request will surely have left the provider's cache.
    pub cached_until: Option<Timestamp>,
    /// Why the prompt must be rendered again before the next request.
    pub outdated_by: Option<RebuildCause>,
    /// The records of the user's messages in the last turn that had any. They are removed once that
    /// turn is answered.
    pub requests: Vec<Seq>,
    /// The record of the last `/clear`, or 0 if there was none.
    pub began: Seq,
    /// The record of the last compaction.
    pub compacted: Option<Seq>,
    /// The last approved plan, and its record.
    pub plan: Option<(Seq, String)>,
    /// The deferred tools that the model has asked for.
    pub loaded_tools: BTreeSet<String>,
    /// The latest news of skills and the like, if any came after the system prompt was rendered.
    pub inventory_news: Option<String>,
    /// How the last message is to be worked on, if not in the usual way, and the record that says so.
    pub goal: Option<(Seq, Goal)>,
    /// The same for the last message that has had attempts.
    pub last_attempts: Option<(Seq, Goal)>,
    pub subagents: Subagents,
    /// The goal that waits for its message.
    next_goal: Option<(Seq, Goal)>,
    /// The conversations of the subagents, and those of the summaries and asides that are running.
    side_conversations: HashMap<AgentId, Self>,
    /// The record with which this subagent has ended, unless it was cut short or has gone on since.
    ended: Option<Seq>,
    /// The first record of the latest turn, or of the one that it carries on.
    turn: Seq,
    requested_model: String,
    permission_news_at: Seq,
}

/// The context's size as a provider last counted it.
#[derive(Debug, Clone)]
pub struct Measurement {
    pub model: String,
    /// The tokens of the request.
    pub prompt: u64,
    /// The tokens of the request and its reply together.
    pub total: u64,
    /// The record that reported these counts.
    at: Seq,
}

impl Conversation {
    /// Applies a record to the conversation of the agent that wrote it. `cwd` is the session's
    /// working directory at that record, which no rewind changes.
    pub fn apply(&mut self, record: &Record, cwd: &FilePath) {
        self.subagents.apply(record);
        match (&record.agent, &record.event) {
            (Some(agent), Event::ContextForked { before, of }) => {
                let source = self.of(of.as_ref());
                let fork = Self { context: source.context.fork(*before).into(), ..Self::default() };
                let fork = if agent.is_attempt() { source.hand_over_to(fork) } else { fork };
                self.side_conversations.insert(agent.clone(), fork);
            }
            (Some(agent), Event::AgentEnded { reason, .. }) => {
                self.end_side_conversation(agent, *reason, record.seq)
            }
            (Some(agent), _) => {
                self.side_conversations.entry(agent.clone()).or_default().apply_own(record, cwd)
            }
            (None, _) => self.apply_own(record, cwd),
        }
    }

    /// Tells an attempt's conversation all that this one has been told, so that nothing is said twice.
    fn hand_over_to(&self, fork: Self) -> Self {
        Self {
            todos: self.todos.clone(),
            measured: self.measured.clone(),
            permission_news: self.permission_news.clone(),
            inventory_news: self.inventory_news.clone(),
            loaded_tools: self.loaded_tools.clone(),
            pinned: self.pinned.clone(),
            set_aside: self.set_aside.clone(),
            requests: self.requests.clone(),
            plan: self.plan.clone(),
            ..fork
        }
    }

    fn end_side_conversation(&mut self, agent: &AgentId, reason: TurnEnd, seq: Seq) {
        let may_go_on = self.subagents.get(agent).is_some()
            && !(agent.is_attempt() && reason == TurnEnd::Answered);
        match self.side_conversations.get_mut(agent) {
            Some(own) if may_go_on => own.ended = Some(seq),
            _ => drop(self.side_conversations.remove(agent)),
        }
        // A subagent that was cut short must be able to go on, however many there are.
        for agent in self.subagents.cut_short() {
            self.side_conversations.entry(agent.id.clone()).and_modify(|own| own.ended = None);
        }
        let mut ends: Vec<_> =
            self.side_conversations.values().filter_map(|own| own.ended).collect();
        ends.sort();
        if let Some(&last_dropped) = ends.iter().rev().nth(MAX_ENDED_CONVERSATIONS) {
            self.side_conversations.retain(|_, own| own.ended.is_none_or(|end| end > last_dropped));
        }
    }

    /// Forgets the conversations of summaries and drafts, which have no record of their end.
    fn drop_finished_sides(&mut self) {
        self.side_conversations
            .retain(|agent, _| agent.is_aside() || self.subagents.get(agent).is_some());
    }

    /// Returns whether enough of that subagent's conversation is kept for it to go on.
    pub fn remembers(&self, agent: &AgentId) -> bool {
        self.side_conversations.get(agent).is_some_and(|own| !own.context.items().is_empty())
    }

    /// Returns whether the work on the last message has been cut short. An answer empties `requests`.
    pub fn is_cut_short(&self) -> bool {
        !self.requests.is_empty()
    }

    fn apply_own(&mut self, record: &Record, cwd: &FilePath) {
        Arc::make_mut(&mut self.context).apply(record);
        self.seen_files.apply(record);
        match &record.event {
            Event::ContextRebuilt { .. } => {
                self.outdated_by = None;
                self.inventory_news = None;
                self.last_oriented = Some((record.ts, cwd.clone()));
            }
            Event::NewsAdded { topic: NewsTopic::Surroundings, .. } => {
                self.last_oriented = Some((record.ts, cwd.clone()))
            }
            Event::NewsAdded { topic: NewsTopic::Inventory, text } => {
                self.inventory_news = Some(text.clone());
            }
            Event::PlanApproved { plan, .. } => self.plan = Some((record.seq, plan.clone())),
            Event::ToolsLoaded { names } => self.loaded_tools.extend(names.iter().cloned()),
            Event::NewsAdded { topic: NewsTopic::Permissions, text } => {
                self.permission_news = Some(text.clone());
                self.permission_news_at = record.seq;
            }
            Event::InstructionsAdded { path, .. } => {
                self.added_instructions.insert(record.seq, path.clone());
            }
            Event::ItemPinned { item, pinned: true } => {
                self.pinned.insert(*item);
            }
            Event::ItemPinned { item, pinned: false } => {
                self.pinned.remove(item);
            }
            Event::ItemsSetAside { items, .. } => {
                self.measured = None;
                self.set_aside.extend(items);
                // The mode holds whether or not the model knows of it, so it is told again.
                if items.contains(&self.permission_news_at) {
                    self.permission_news = None;
                }
                self.pinned.retain(|item| !items.contains(item));
            }
            Event::ContextCompacted { kept_from, pinned, .. } => {
                let is_kept = |seq: &Seq| seq >= kept_from || pinned.contains(seq);
                self.added_instructions.retain(|seq, _| is_kept(seq));
                self.typed_commands.retain(|seq, _| is_kept(seq));
                self.measured = None;
                self.permission_news = None;
                self.compacted = Some(record.seq);
                self.outdated_by = Some(RebuildCause::Compacted);
                self.drop_finished_sides();
            }
            Event::ContextCleared => {
                let outdated_by = Some(RebuildCause::Cleared);
                *self = Self { outdated_by, began: record.seq, ..Self::default() };
            }
            // An aside has ended with the earlier process.
            Event::SessionStarted { .. } => {
                self.side_conversations.retain(|agent, _| !agent.is_aside())
            }
            Event::AgentStarted { .. } => self.ended = None,
            Event::TurnStarted => {
                self.turn = record.seq;
                self.next_goal = None;
            }
            // The messages of the turn that is carried on count as this turn's.
            Event::TurnContinued => {
                self.turn = self.requests.first().map_or(self.turn, |first| first.previous())
            }
            Event::GoalSet(goal) if self.requests.last().is_some_and(|last| *last > self.turn) => {
                self.goal =
                    Some((self.goal.as_ref().map_or(record.seq, |(seq, _)| *seq), goal.clone()));
            }
            Event::GoalSet(goal) => self.next_goal = Some((record.seq, goal.clone())),
            Event::UserMessage { typed, .. } => {
                if let Some(typed) = typed {
                    self.typed_commands.insert(record.seq, typed.clone());
                }
                self.requests.retain(|&earlier| earlier > self.turn && self.turn >= Seq::FIRST);
                if self.requests.is_empty() {
                    self.goal = self.next_goal.take();
                    if self.goal.as_ref().is_some_and(|(_, goal)| !goal.attempts.is_empty()) {
                        self.last_attempts.clone_from(&self.goal);
                    }
                }
                self.requests.push(record.seq);
            }
            Event::TurnEnded { reason, .. } => {
                if *reason == TurnEnd::Answered {
                    self.requests.retain(|&seq| seq < self.turn);
                }
                self.drop_finished_sides();
            }
            Event::ModelRequested(settings) => {
                self.requested_model.clone_from(&settings.choice.model);
                let life = SignedDuration::from_mins(settings.cache_minutes());
                self.cached_until = record.ts.checked_add(life).ok();
            }
            Event::UsageReported { usage, .. } => {
                self.measured = Some(Measurement {
                    model: self.requested_model.clone(),
                    prompt: usage.prompt(),
                    total: usage.total(),
                    at: record.seq,
                });
            }
            Event::TodosUpdated { todos } => self.todos.clone_from(todos),
            _ => {}
        }
    }

    /// Returns the conversation of `agent` if it has one, or else the main conversation.
    pub fn of(&self, agent: Option<&AgentId>) -> &Self {
        agent.and_then(|agent| self.side_conversations.get(agent)).unwrap_or(self)
    }

    /// Returns the last request's size, or an estimate while no provider has counted this context.
    pub fn tokens_in_use(&self) -> u64 {
        match &self.measured {
            Some(measured) => measured.prompt,
            None if self.context.items().is_empty() => 0,
            None => self.tokens(),
        }
    }

    /// Estimates the context's size once `summary` has replaced the items that are not kept.
    pub fn tokens_with_summary(&self, summary: &str, is_kept: impl Fn(Seq) -> bool) -> u64 {
        let kept = self.context.numbered_items().filter(|(seq, _)| is_kept(*seq));
        let weight = self.fixed_weight()
            + summary.len()
            + kept.map(|(_, item)| item.weight()).sum::<usize>();
        weight as u64 / BYTES_PER_TOKEN
    }

    /// Returns the bytes of the system prompt and the tool definitions.
    fn fixed_weight(&self) -> usize {
        self.context.prompt().map_or(0, Prompt::text_weight) + self.context.tools_weight()
    }

    /// Works like [`Self::tokens`], but errs on the high side. Code is denser than prose, and many
    /// tokenizers take each digit by itself.
    pub fn tokens_at_most(&self) -> u64 {
        let counted_up_to = self.measured.as_ref().map(|measured| measured.at);
        let items = self.context.numbered_items().filter(|(seq, _)| Some(*seq) > counted_up_to);
        let bytes = items.flat_map(|(_, item)| item.parts()).flat_map(|(text, _)| text.bytes());
        let counted = self.measured.as_ref().map_or(0, |measured| measured.total);
        let tokens = self.tokens();
        tokens + (tokens - counted) / 3 + bytes.filter(u8::is_ascii_digit).count() as u64
    }

    /// Estimates the next request's size from the last count and what has been added since.
    pub fn tokens(&self) -> u64 {
        let items = self.context.numbered_items();
        let (counted, weight) = match &self.measured {
            Some(Measurement { total, at, .. }) => {
                let added = items.rev().take_while(|(seq, _)| seq > at);
                (*total, added.map(|(_, item)| item.given_weight()).sum())
            }
            None => (0, self.fixed_weight() + items.map(|(_, item)| item.weight()).sum::<usize>()),
        };
        counted.saturating_add(weight as u64 / BYTES_PER_TOKEN)
    }
}
