//! Keeps the context small. Old tool output is set aside once that saves money, or makes room. Where that
//! is not enough, a summary replaces the older part of the conversation: on request, when the context is
//! nearly full, and after the provider has refused a request as too long.

mod cut;
mod in_use;
mod set_aside;
mod summarise;

use crate::config::ModelFacts;
use biu_events::{CompactionReason, Event, LogError, Refusal, Seq, TurnEnd};
use biu_replay::BYTES_PER_TOKEN;
use cut::Cut;
use in_use::InUse;
use jiff::Timestamp;
use set_aside::OldOutput;
use summarise::Summariser;

use super::turn::{CompactionTries, Turn};
use super::{Models, Session, Stop};

/// The limit both on failed summary requests in a row, and on compactions in a row that free too little.
const MAX_TRIES: u32 = 3;
/// The latest steps stay as they are, up to this size and a tenth of the window.
const MAX_KEPT_BYTES: u64 = 60_000;
/// The tokens that must be free for the whole conversation to be summarised in one request.
const ROOM_FOR_SUMMARY: u64 = 8_000;
/// The price of a cache miss in cached readings, for a model without prices. It is that of most others.
const USUAL_MISS_FACTOR: f64 = 12.0;

impl CompactionTries {
    /// Counts one more attempt, and returns whether it is allowed.
    fn allows_another(&mut self) -> bool {
        self.in_a_row += 1;
        self.in_a_row <= MAX_TRIES && !self.has_given_up
    }
}

/// Why a compaction did not happen.
enum CompactionError {
    NothingToCut,
    Failed(String),
    Stopped(Stop),
}

impl From<LogError> for CompactionError {
    fn from(error: LogError) -> Self {
        Self::Stopped(error.into())
    }
}

impl From<Refusal> for CompactionError {
    fn from(refusal: Refusal) -> Self {
        Self::Stopped(refusal.into())
    }
}

impl CompactionError {
    /// Describes the failure for the user, or passes the `Stop` on if the turn must end.
    fn in_words(self) -> Result<String, Stop> {
        match self {
            Self::NothingToCut => Ok("there is nothing left to compact".to_owned()),
            Self::Failed(problem) => Ok(format!(
                "compaction failed and changed nothing: {}",
                problem.trim_end_matches('.')
            )),
            Self::Stopped(stop) => Err(stop),
        }
    }
}

impl Session {
    pub(super) fn has_anything_to_compact(&self) -> bool {
        let cut = |state: &biu_replay::SessionState| {
            Cut::choose(&state.conversation, Seq(u64::MAX), MAX_KEPT_BYTES as usize, &[])
        };
        self.journal.read(cut).is_some()
    }

    /// Returns the number of tokens at which a conversation with this model is made smaller, if that is
    /// known. It lies before the end of the window, and before the size at which the prices rise.
    pub(crate) fn context_limit(&self, facts: &ModelFacts) -> Option<u64> {
        let most = facts.context.into_iter().chain(facts.dearer_above()).min()?;
        Some(most.saturating_mul(self.compaction.at_percent) / 100)
    }
}

impl Turn {
    pub(super) async fn compact_on_request(&self, focus: &str) -> Result<(), Stop> {
        let Err(error) =
            self.compact(self.session.models()?, CompactionReason::Manual, focus).await
        else {
            return Ok(());
        };
        let message = format!("{}. {}.", error.in_words()?, self.what_takes_the_space());
        Err(Stop::new(TurnEnd::Failed, message))
    }

    /// Makes the context smaller before a request, if that pays or the context is nearly full.
    pub(super) async fn keep_context_small(&mut self, models: &Models) -> Result<(), Stop> {
        let choice = self.model_choice(models).await?;
        let facts = models.facts(&choice.model);
        let limit = self.session.context_limit(&facts).unwrap_or(u64::MAX);
        let lesson = models.lesson(&choice.model).await?;
        let tokens = self.journal().conversation(|own| own.tokens());
        let settings = models.settings_for(choice, tokens, &lesson).await?;
        let is_long_cache = models.uses_long_cache(self.journal(), &settings);
        let miss_factor = facts.cache_miss_factor(is_long_cache).unwrap_or(USUAL_MISS_FACTOR);
        if tokens >= limit {
            self.set_aside_to_make_room(limit).await?;
        } else {
            self.set_aside_if_it_pays(miss_factor).await?;
        }
        self.compact_if_full(models, limit).await
    }

    async fn set_aside_if_it_pays(&self, miss_factor: f64) -> Result<bool, LogError> {
        let old = self.journal().conversation(|own| {
            // Once the prompt has left the cache, changing it costs nothing.
            let is_cached = own.cached_until.is_some_and(|until| Timestamp::now() < until);
            let old = OldOutput::find(own, usize::MAX);
            old.is_worth_a_cache_miss(own, if is_cached { miss_factor } else { 0.0 }).then_some(old)
        });
        self.set_aside(old).await
    }

    /// Sets old output aside if that frees a third of the context. Less would soon be filled again, and a
    /// summary is cheapest while the cache still holds the conversation as it is.
    async fn set_aside_to_make_room(&self, limit: u64) -> Result<bool, LogError> {
        let old = self.journal().conversation(|own| {
            // Recent output may keep a fifth of the limit.
            let old = OldOutput::find(own, (limit / 5 * BYTES_PER_TOKEN) as usize);
            (!old.records.is_empty() && old.tokens() >= own.tokens() / 3).then_some(old)
        });
        self.set_aside(old).await
    }

    /// Returns whether anything has been set aside.
    async fn set_aside(&self, old: Option<OldOutput>) -> Result<bool, LogError> {
        let settings = self.session.compaction;
        let Some(old) = old else { return Ok(false) };
        if !settings.auto || !settings.set_aside || !self.tools.may_use("Recall") {
            return Ok(false);
        }
        self.commit(Event::ItemsSetAside { items: old.records, chosen: false })?;
        self.bring_tools_up_to_date().await?;
        Ok(true)
    }

    /// Compacts if the context has reached `limit`. A failure is only a warning, as the request may still fit.
    async fn compact_if_full(&mut self, models: &Models, limit: u64) -> Result<(), Stop> {
        let settings = self.session.compaction;
        let journal = self.journal();
        let (tokens, last_prompt) =
            journal.conversation(|own| (own.tokens(), own.measured.as_ref().map(|m| m.prompt)));
        if last_prompt.is_none_or(|prompt| prompt < limit) {
            self.compactions.in_a_row = 0;
        }
        if !settings.auto || tokens < limit || self.compactions.has_given_up {
            return Ok(());
        }
        let problem = if self.compactions.allows_another() {
            match self.compact(models, CompactionReason::Auto, "").await {
                Ok(()) | Err(CompactionError::NothingToCut) => return Ok(()),
                Err(error) => error.in_words()?,
            }
        } else {
            "compacting it again would not help".to_owned()
        };
        self.compactions.has_given_up = true;
        let message =
            format!("the window is nearly full, and {problem}. {}", self.what_takes_the_space());
        Ok(self.commit(Event::WarningRaised { message })?)
    }

    /// Makes room after the provider has refused a request as too long. If that fails, the turn ends with a
    /// message that starts with `refusal`.
    pub(super) async fn make_room(&mut self, models: &Models, refusal: &str) -> Result<(), Stop> {
        if self.set_aside_to_make_room(self.journal().conversation(|own| own.tokens())).await? {
            return Ok(());
        }
        let may_try = self.compactions.allows_another();
        let problem = if !self.session.compaction.auto {
            "compaction.auto is off. Try /compact".to_owned()
        } else if may_try {
            match self.compact(models, CompactionReason::Overflow, "").await {
                Ok(()) => return Ok(()),
                Err(error) => error.in_words()?,
            }
        } else {
            "compacting it has not helped".to_owned()
        };
        let space = self.what_takes_the_space();
        let message = format!(
            "{refusal} The conversation does not fit the model, and {problem}. {space}. Use /clear or /rewind, or choose a model with a larger window."
        );
        Err(Stop::new(TurnEnd::Failed, message))
    }

    /// Replaces the messages that the provider keeps refusing by a summary, which is made from their text.
    pub(super) async fn replace_history(
        &mut self,
        models: &Models,
        refusal: String,
    ) -> Result<(), Stop> {
        if self.session.compaction.auto && self.compactions.allows_another() {
            // No step may stay, since any of them may be the one.
            self.compactions.in_a_row = MAX_TRIES;
            match self.compact(models, CompactionReason::Overflow, "").await {
                Ok(()) => {
                    let message =
                        format!("a summary replaces messages that were refused: {refusal}");
                    return Ok(self.commit(Event::WarningRaised { message })?);
                }
                Err(error) => error.in_words()?,
            };
        }
        Err(Stop::new(TurnEnd::Failed, refusal))
    }

    /// Returns the context window of this turn's model in tokens, if it is known.
    pub(super) async fn window(&self, models: &Models) -> Result<Option<u64>, Refusal> {
        Ok(models.facts(&self.model_choice(models).await?.model).context)
    }

    async fn compact(
        &self,
        models: &Models,
        reason: CompactionReason,
        focus: &str,
    ) -> Result<(), CompactionError> {
        let journal = self.journal();
        let is_overflow = reason == CompactionReason::Overflow;
        let window = self.window(models).await?;
        let allowance = match window {
            // The steps that the last compaction kept may themselves be too long, so keep none.
            _ if is_overflow && self.compactions.in_a_row > 1 => 0,
            Some(window) => MAX_KEPT_BYTES.min(window / 10 * BYTES_PER_TOKEN),
            None => MAX_KEPT_BYTES,
        };
        let item_count = || journal.conversation(|own| own.context.items().len());
        let catalog = self.tools.extensions.catalog();
        let (cut, in_use, tokens) = journal.read(|state| {
            let turn = state.activity.turn().unwrap_or_default();
            let own = state.conversation.of(journal.agent());
            let in_use = InUse::find(own, &catalog, allowance as usize);
            (Cut::choose(own, turn, allowance as usize, &in_use.items), in_use, own.tokens())
        });
        let Cut { kept_from, pinned } = cut.ok_or(CompactionError::NothingToCut)?;
        let original_count = item_count();
        if let Some(objection) = self.announce_compaction(reason, focus, original_count).await? {
            return Err(CompactionError::Failed(format!("a hook cancelled it: {objection}")));
        }
        self.commit(Event::CompactionStarted { reason, tokens })?;
        let fits = !is_overflow
            && window.is_none_or(|w| tokens.saturating_add(ROOM_FOR_SUMMARY.min(w / 20)) < w);
        let summariser = Summariser { turn: self, before: kept_from, focus, failures: 0 };
        let summary = summariser.summarise(fits, window).await?;
        let items = in_use.other_results_before(kept_from);
        if !items.is_empty() {
            self.commit(Event::ItemsSetAside { items, chosen: false })?;
        }
        let is_kept = |seq| seq >= kept_from || pinned.contains(&seq);
        let tokens = Some(journal.conversation(|own| own.tokens_with_summary(&summary, is_kept)));
        self.commit(Event::ContextCompacted {
            summary: summary.clone(),
            kept_from,
            pinned,
            tokens,
        })?;
        let new_count = item_count();
        self.bring_context_up_to_date().await?;
        if reason != CompactionReason::Manual {
            self.tell_of_goal()?;
        }
        Ok(self.announce_compacted(reason, &summary, original_count, new_count).await?)
    }
}
