//! Gets one reply from the model. Each attempt is logged as it streams. A failed request is retried, or
//! repaired and sent again, where that can help.

use std::collections::HashMap;
use std::time::Duration;

use biu_events::{AgentId, Event, NewsTopic, RequestSettings};
use tokio::time::sleep;

use super::repair::Refused;
use super::retry::Retries;
use super::stream_log::StreamLog;
use super::turn::Turn;
use super::{Models, Stop, retry};
use crate::journal::Journal;
use crate::providers::{
    FailureKind, Lesson, ModelReply, ModelRequest, ProviderClient, ProviderError,
};
use crate::system::{blocking, lock};

/// Where there is a fallback model, it takes over rather than wait this long.
const LONG_WAIT: Duration = Duration::from_secs(30);
/// A conversation of this size is encoded in about a millisecond.
const SMALL_BYTES: usize = 128 << 10;

/// Why a request gave no reply.
pub(super) enum Unanswered {
    /// The provider refused the request, even after all retries. The message is for the user.
    Refused {
        failure: FailureKind,
        message: String,
    },
    Stopped(Stop),
}

impl<E: Into<Stop>> From<E> for Unanswered {
    fn from(stop: E) -> Self {
        Self::Stopped(stop.into())
    }
}

impl Turn {
    /// Sends this turn's context to the model, or that of the side conversation `beside` if there is one.
    pub(super) async fn ask(
        &self,
        models: &Models,
        beside: Option<&Journal>,
    ) -> Result<ModelReply, Unanswered> {
        let journal = beside.unwrap_or(self.journal());
        let client = models.client().await?;
        let mut retries = Retries::default();
        // What the refusals teach is kept only once a request has worked with it.
        let mut lessons = HashMap::new();
        loop {
            self.stop_if_interrupted()?;
            let choice = self.model_choice(models).await?;
            // The model of one turn or subagent does not become the conversation's.
            if self.model.is_none() {
                models.select(choice.clone(), &self.session.journal)?;
            }
            let choice = models.available(choice).await?;
            let model = choice.model.clone();
            self.cancel.run_until_cancelled(Box::pin(models.study(&model))).await;
            let lesson = lessons.entry(model.clone()).or_insert(models.lesson(&model).await?);
            let settings = models.next_request(journal, choice, lesson).await?;
            if self.session.budget.has_limit() {
                models.require_price(&model).await?;
            }
            let tokens = || journal.conversation(|own| own.tokens_at_most());
            if let Err(error) = models.refuse_cut(&settings, tokens) {
                let message = format!("the request was not sent, as {error}.");
                return Err(Unanswered::Refused { failure: error.failure, message });
            }
            let error = match self.attempt(client, &settings, models, journal).await? {
                Ok(reply) => {
                    models.keep_lesson(&model, lesson).await?;
                    return Ok(reply);
                }
                Err(error) => error,
            };
            let refused = Refused { error: &error, settings: &settings, journal, models };
            Box::pin(self.recover(refused, lesson, &mut retries)).await?;
        }
    }

    /// Logs a failure and prepares the next try: by a repair, by the fallback model or by waiting.
    async fn recover(
        &self,
        refused: Refused<'_>,
        lesson: &mut Lesson,
        retries: &mut Retries,
    ) -> Result<(), Unanswered> {
        let Refused { error, settings, journal, models } = refused;
        let route = &models.client().await?.route;
        let model = &settings.choice.model;
        let earlier = retries.total();
        let mut wait = retries.next_wait(error, route.timeouts.retries, self.session.max_wait);
        let can_fall_back = retry::is_unavailable(error) && models.has_fallback_for(model).await;
        let is_long = earlier >= retry::USUAL_RETRIES || wait.is_some_and(|wait| wait > LONG_WAIT);
        if can_fall_back && is_long {
            wait = None;
        }
        let retry_in_ms = wait.map(|wait| wait.as_millis() as u64);
        journal.commit(Event::RequestFailed { error: error.message.clone(), retry_in_ms })?;
        if let Some(wait) = wait {
            self.cancel.run_until_cancelled(sleep(wait)).await;
            return Ok(());
        }
        if self.repair(refused, lesson).await? {
            return Ok(());
        }
        let is_no_use = matches!(error.failure, FailureKind::NotFound | FailureKind::BadKey);
        let message = if can_fall_back {
            let fallback = models.fall_back_from(&settings.choice).await?.model;
            format!("{model} is unavailable, so {fallback} takes over: {error}")
        } else if is_no_use && models.give_up_fallback(model).await {
            format!("going back to the first model, as the fallback {model} is refused: {error}")
        } else {
            let mut message = retry::explain(error, route, earlier);
            if error.failure == FailureKind::Permanent
                && journal.conversation(|own| own.measured.is_some())
            {
                message += " If it objects to an earlier message, /compact replaces that.";
            }
            return Err(Unanswered::Refused { failure: error.failure, message });
        };
        *retries = Retries::default();
        Ok(self.commit(Event::WarningRaised { message })?)
    }

    /// Sends one request in a side conversation that begins with `opening`. Tool calls in the reply do not
    /// run.
    pub(super) async fn ask_aside(
        &self,
        purpose: &str,
        opening: Event,
        topic: NewsTopic,
        text: String,
    ) -> Result<ModelReply, Unanswered> {
        let number = self.journal().read(|state| state.last_seq.next());
        let journal = self.journal().of_agent(AgentId::new(format!("{purpose}-{number}")));
        journal.commit(opening)?;
        journal.commit(Event::NewsAdded { topic, text })?;
        let reply = self.ask(self.session.models()?, Some(&journal)).await?;
        for result in journal.read(|state| state.activity.missing_results(journal.agent())) {
            journal.commit(result)?;
        }
        Ok(reply)
    }

    /// Sends the request once. The inner error is the provider's, and the outer one ends the turn.
    async fn attempt(
        &self,
        client: &ProviderClient,
        settings: &RequestSettings,
        models: &Models,
        journal: &Journal,
    ) -> Result<Result<ModelReply, ProviderError>, Stop> {
        let agent = journal.agent();
        let facts = models.facts(&settings.choice.model);
        let reserving = self.session.budget.reserve(facts.most_usd_of_a_request());
        let reservation =
            self.cancel.run_until_cancelled(reserving).await.ok_or(Stop::INTERRUPTED)??;
        let request = journal.commit(Event::ModelRequested(settings.clone()))?;
        let earlier = lock(&self.last_request).take();
        let render = move |request: ModelRequest| request.body_after(earlier.as_ref());
        let rendered = with_request(settings, journal, render).await;
        let body = rendered.bytes.clone();
        *lock(&self.last_request) = Some(rendered);
        let body_bytes = body.len();
        let mut log = StreamLog::new(journal, facts);
        let received = self.cancel.run_until_cancelled(log.receive(client, settings, body)).await;
        let reply = received.as_ref().and_then(|received| received.as_ref().ok()?.as_ref().ok());
        reservation.settle(log.usd_for_budget(body_bytes, reply));
        // Flush even after an interrupt or a failure, since what was generated is kept and paid for.
        log.finish()?;
        if !matches!(received, Some(Ok(Ok(_)))) {
            log.note_beginning()?;
        }
        let mut reply = match received.ok_or(Stop::INTERRUPTED)?? {
            Ok(reply) => {
                journal.read(|state| reply.with_usable_call_ids(|id| state.has_used(id), request))
            }
            Err(error) => return Ok(Err(error)),
        };
        let usage = log.logged_usage;
        if let Err(error) = models.refuse_cut(settings, || usage.unwrap_or_default().prompt()) {
            return Ok(Err(error));
        }
        self.tools.label_calls(&mut reply.blocks);
        if agent == self.journal().agent() {
            journal.commit_from_conversation(|own| {
                models.truncation_warning(settings, &usage?, own)
            })?;
            if reply.is_empty() {
                let message = "the model's reply was empty".to_owned();
                return Ok(Err(ProviderError { failure: FailureKind::Empty, message }));
            }
        }
        journal.commit(Event::ModelReplied {
            stop: reply.stop.clone(),
            blocks: reply.blocks.clone(),
        })?;
        Ok(Ok(reply))
    }
}

/// Does `work` on the journal's next request. Encoding one takes a while for a conversation that is long or
/// has images. It then uses a blocking thread, and so holds up neither the runtime nor the journal.
pub(super) async fn with_request<T: Send + 'static>(
    settings: &RequestSettings,
    journal: &Journal,
    work: impl FnOnce(ModelRequest) -> T + Send + 'static,
) -> T {
    let settings = settings.clone();
    let context = journal.conversation(|own| own.context.clone());
    let root = journal.read(|state| state.root.clone());
    let blobs = journal.blobs().clone();
    let is_small = context.is_text_within(SMALL_BYTES);
    let run = move || work(ModelRequest::new(&settings, &context, root.as_ref(), &blobs));
    if is_small { run() } else { blocking(run).await }
}
