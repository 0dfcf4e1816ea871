//! Decides which model the next request goes to. Local servers are looked for only when a model is needed.

mod offers;
mod settings;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use biu_events::{Event, ModelChoice, Refusal, RefusalKind};
use biu_replay::Measurement;
use tokio::sync::OnceCell;

use super::{SessionOptions, retry};
use crate::config::{Config, ConfigError, EFFORTS, Efforts, ModelFacts, RouteMode};
use crate::extensions::ModelPreference;
use crate::journal::Journal;
use crate::providers;
use crate::providers::{
    FailureKind, Lessons, LocalModel, LocalServer, ModelName, ModelSource, ModelTable, Offer,
    ProviderClient, Route, Routing, Tier, usable_ids,
};
use crate::system::{Environment, lock};

/// The fallback model stands in this long, before the first is tried again.
const FALLBACK_TIME: Duration = Duration::from_secs(5 * 60);

/// The session's provider, and the models that it can choose from.
pub(crate) struct Models {
    /// An error here is kept for later, so that a bad config stops only what needs a model.
    routing: Result<Routing, ConfigError>,
    table: ModelTable,
    config_path: PathBuf,
    flag_model: Option<String>,
    flag_effort: Option<String>,
    configured_model: Option<String>,
    configured_effort: Option<String>,
    fallback_model: Option<String>,
    /// The models that the fallback model stands in for, each with the time at which that began.
    unavailable: Mutex<HashMap<String, Instant>>,
    has_fallback_failed: AtomicBool,
    offers: OnceCell<Vec<Offer>>,
    local_server: OnceCell<Option<LocalServer>>,
    /// The models that the server has been asked about, with what a local server has said.
    studied: Mutex<HashMap<String, Option<LocalModel>>>,
    lessons: Lessons,
    client: OnceCell<ProviderClient>,
    /// Whether anything in this run has needed a model. Until then, the status names none.
    is_in_use: AtomicBool,
    /// The model of a conversation that has none of its own. It reaches the log with the first request.
    default: OnceCell<ModelChoice>,
    has_warned_of_truncation: AtomicBool,
    /// Whether a person takes part.
    is_attended: bool,
}

impl Models {
    pub(crate) fn new(
        config: &Config,
        settings_model: Option<String>,
        options: &SessionOptions,
        env: &Environment,
    ) -> Self {
        let flag_model = options.model.as_deref().map(str::trim).filter(|model| !model.is_empty());
        let routing = Routing::resolve(config, &options.route, env);
        let table = ModelTable::new(&config.models);
        if let Ok(Routing::Known(_, route)) = &routing {
            table.set_vendor(route.vendor);
        }
        Self {
            routing,
            table,
            flag_effort: options.effort.clone(),
            configured_effort: config.default.effort.clone(),
            fallback_model: config.default.fallback_model.clone(),
            unavailable: Mutex::default(),
            has_fallback_failed: AtomicBool::new(false),
            offers: OnceCell::new(),
            local_server: OnceCell::new(),
            studied: Mutex::default(),
            lessons: Lessons::new(env),
            config_path: config.path.clone(),
            flag_model: flag_model.map(str::to_owned),
            configured_model: settings_model.or_else(|| config.default.model.clone()),
            client: OnceCell::new(),
            is_in_use: AtomicBool::new(false),
            default: OnceCell::new(),
            has_warned_of_truncation: AtomicBool::new(false),
            is_attended: options.is_attended,
        }
    }

    pub(super) fn mode(&self) -> RouteMode {
        self.routing.as_ref().map_or(RouteMode::Direct, Routing::mode)
    }

    /// Returns the current model without asking any server, or `None` if nothing has needed one yet.
    pub(super) fn known(&self, journal: &Journal) -> Option<ModelChoice> {
        if !self.is_in_use.load(Ordering::Relaxed) {
            return None;
        }
        let provider = match &self.routing {
            Ok(Routing::Known(_, route)) => &route.provider,
            _ => &self.client.get()?.route.provider,
        };
        self.logged(provider, journal).or_else(|| self.default.get().cloned())
    }

    /// Returns the model that the log has selected, unless this run must use another.
    fn logged(&self, provider: &str, journal: &Journal) -> Option<ModelChoice> {
        let (choice, seq) = journal.read(|state| (state.model.clone(), state.model_selected_at));
        let choice = choice?;
        // Another provider would not know the conversation's model.
        if choice.provider != provider {
            return None;
        }
        // The bridge reopens its sessions by itself. A model that a client chose in such a session is
        // newer than the daemon's --model, so it wins. So does any model that was chosen in this run.
        let is_newer_than_flag = journal.has_written(seq) || journal.alias().is_some();
        if is_newer_than_flag {
            return Some(choice);
        }
        let names_it =
            |flag: &String| *flag == choice.model || ModelName::of(&choice.model).is_called(flag);
        if !self.flag_model.as_ref().is_none_or(names_it) {
            return None;
        }
        Some(ModelChoice { effort: self.flag_effort.clone().or(choice.effort), ..choice })
    }

    pub(crate) fn facts(&self, model: &str) -> ModelFacts {
        self.table.facts(model)
    }

    pub(crate) async fn client(&self) -> Result<&ProviderClient, Refusal> {
        let connect = || async {
            let mistake = |cause: String| Refusal::new(RefusalKind::Config, cause);
            match self.routing.as_ref().map_err(Clone::clone)? {
                Routing::Known(_, route) => ProviderClient::new((**route).clone()).map_err(mistake),
                Routing::Search(routes) => providers::first_running(routes)
                    .await
                    .ok_or_else(|| Refusal::new(RefusalKind::NoProvider, self.choices())),
            }
        };
        let client = self.client.get_or_try_init(connect).await?;
        self.table.set_vendor(client.route.vendor);
        Ok(client)
    }

    /// Returns the route. A configured one needs no client, which spares start-up the loading of
    /// certificates.
    async fn route(&self) -> Result<&Route, Refusal> {
        self.is_in_use.store(true, Ordering::Relaxed);
        match &self.routing {
            Ok(Routing::Known(_, route)) => Ok(route),
            _ => Ok(&self.client().await?.route),
        }
    }

    /// Explains the ways to choose a provider.
    fn choices(&self) -> String {
        format!(
            "no model provider is chosen. Do one of these:\n  \
             - run `biu init`\n  \
             - set ANTHROPIC_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY, GEMINI_API_KEY or another vendor's key\n  \
             - set OPENAI_BASE_URL to any server that speaks Chat Completions\n  \
             - start Ollama, llama.cpp or LM Studio on this machine\n  \
             - set default.provider, or model-relay.endpoint, in {}\n\
             `biu demo` needs none of them.",
            self.config_path.display()
        )
    }

    /// Returns the model of the next request: that of `--model`, else the conversation's, else the default.
    pub(crate) async fn current(&self, journal: &Journal) -> Result<ModelChoice, Refusal> {
        match self.logged(&self.route().await?.provider, journal) {
            Some(choice) => Ok(choice),
            None => self.default.get_or_try_init(|| self.configured()).await.cloned(),
        }
    }

    /// Returns the model that a new conversation would get.
    pub(crate) async fn configured(&self) -> Result<ModelChoice, Refusal> {
        let choice = match self.flag_model.as_ref().or(self.configured_model.as_ref()) {
            Some(model) => self.named(model).await?,
            None => self.default_choice().await?,
        };
        match self.flag_effort.as_ref().or(self.configured_effort.as_ref()) {
            Some(effort) => self.with_effort(choice, effort).await,
            None => Ok(choice),
        }
    }

    /// Returns the choice of `model` at its provider's own default effort. The name of a family, such as
    /// `sonnet`, stands for its newest model.
    pub(crate) async fn named(&self, model: &str) -> Result<ModelChoice, Refusal> {
        let route = self.route().await?;
        let model = self.newest_called(model, route).await.unwrap_or_else(|| model.to_owned());
        Ok(ModelChoice { provider: route.provider.clone(), model, effort: None })
    }

    /// Returns the levels of effort that the model may take.
    pub(crate) async fn efforts(&self, model: &str) -> Vec<&'static str> {
        self.study(model).await;
        self.facts(model).efforts.unwrap_or(Efforts::ALL).names()
    }

    /// Sets the effort of `choice`, unless its model is known not to have that level.
    pub(crate) async fn with_effort(
        &self,
        choice: ModelChoice,
        effort: &str,
    ) -> Result<ModelChoice, Refusal> {
        let effort = effort.to_lowercase();
        let levels = self.efforts(&choice.model).await;
        // A model that does not reason is sent no effort, so any will do.
        if levels.contains(&effort.as_str())
            || (levels.is_empty() && EFFORTS.contains(&effort.as_str()))
        {
            return Ok(ModelChoice { effort: Some(effort), ..choice });
        }
        let levels = if levels.is_empty() { EFFORTS.join(", ") } else { levels.join(", ") };
        let message = format!("{} has no effort {effort:?}. Choose from {levels}.", choice.model);
        Err(Refusal::new(RefusalKind::Usage, message))
    }

    /// Returns the fallback model in place of `choice` while that is unavailable.
    pub(super) async fn available(&self, choice: ModelChoice) -> Result<ModelChoice, Refusal> {
        let since = lock(&self.unavailable).get(&choice.model).copied();
        match &self.fallback_model {
            Some(fallback) if since.is_some_and(|since| since.elapsed() < FALLBACK_TIME) => {
                Ok(ModelChoice { effort: choice.effort, ..self.named(fallback).await? })
            }
            _ => Ok(choice),
        }
    }

    pub(super) async fn has_fallback_for(&self, model: &str) -> bool {
        let Some(fallback) = &self.fallback_model else { return false };
        !self.has_fallback_failed.load(Ordering::Relaxed)
            && self.named(fallback).await.is_ok_and(|fallback| fallback.model != model)
    }

    /// Gives the fallback model up, if `model` is that one and stands in for another. Returns whether it is.
    pub(super) async fn give_up_fallback(&self, model: &str) -> bool {
        let stands_in = !lock(&self.unavailable).is_empty();
        if !stands_in || self.has_fallback_for(model).await {
            return false;
        }
        lock(&self.unavailable).clear();
        self.has_fallback_failed.store(true, Ordering::Relaxed);
        true
    }

    /// Lets the fallback model stand in for `choice`, and returns it.
    pub(super) async fn fall_back_from(
        &self,
        choice: &ModelChoice,
    ) -> Result<ModelChoice, Refusal> {
        lock(&self.unavailable).insert(choice.model.clone(), Instant::now());
        self.available(choice.clone()).await
    }

    /// Returns the model of `tier`, or `None` if the provider has no tiers.
    pub(crate) async fn tier(&self, tier: Tier) -> Result<Option<ModelChoice>, Refusal> {
        let route = self.route().await?;
        Ok(route.tiers.and_then(|vendor| self.table.tier(vendor, tier)).map(|tier| ModelChoice {
            provider: route.provider.clone(),
            model: tier.model.clone(),
            effort: Some(tier.effort.clone()),
        }))
    }

    async fn default_choice(&self) -> Result<ModelChoice, Refusal> {
        let route = self.route().await?;
        let listed = match route.default_model {
            ModelSource::RelayDefault => self.client().await?.relay_default_model().await,
            ModelSource::FirstListed => {
                let offers = self.client().await?.examined_models().await;
                offers.map(|all| usable_ids(all).into_iter().next())
            }
            ModelSource::Preset(model) => Ok(Some(model.to_owned())),
            ModelSource::MediumTier | ModelSource::Nowhere => Ok(None),
        };
        let problem = match listed {
            Ok(Some(model)) => return self.named(&model).await,
            Ok(None) => match self.tier(Tier::Medium).await? {
                Some(choice) => return Ok(self.as_gateway_has_it(choice, route).await),
                None if route.default_model == ModelSource::FirstListed => {
                    "lists no model that can call tools".to_owned()
                }
                None => "has no default model".to_owned(),
            },
            // The login was refused. Advice to name a model would only lead to the same refusal.
            Err(error) if error.failure == FailureKind::BadKey && route.login.is_some() => {
                return Err(Refusal::new(RefusalKind::Config, retry::explain(&error, route, 0)));
            }
            Err(error) => format!("did not list its models ({error})"),
        };
        let provider = &route.provider;
        let file = self.config_path.display();
        let message = format!(
            "the provider {provider} {problem}. Choose one with /model, or set default.model in {file}."
        );
        Err(Refusal::new(RefusalKind::Config, message))
    }

    /// Refuses a switch to a model that the conversation is too long for.
    pub(super) fn check_fit(&self, choice: &ModelChoice, journal: &Journal) -> Result<(), Refusal> {
        let used = journal.read(|state| state.conversation.measured.clone());
        if let Some(Measurement { model: last_model, total: used, .. }) = used
            && last_model != choice.model
            && let Some(window) = self.facts(&choice.model).context
            && used > window
        {
            let message = format!(
                "the conversation has {used} tokens, and {} takes {window}. Stay with \
                 {last_model}, or /compact it with that model first.",
                choice.model
            );
            return Err(Refusal::new(RefusalKind::Config, message));
        }
        Ok(())
    }

    /// Refuses a model whose cost biu cannot count, which a budget needs.
    pub(super) async fn require_price(&self, model: &str) -> Result<(), Refusal> {
        if self.facts(model).is_priced() || self.route().await?.vendor.reports_cost {
            return Ok(());
        }
        let message = format!(
            "--max-cost cannot be enforced, because the price of {model} is unknown. Set input and output \
             under [models.{model:?}] in {}, in USD per million tokens, and cache_read and cache_write \
             if it has a cache.",
            self.config_path.display()
        );
        Err(Refusal::new(RefusalKind::Config, message))
    }

    /// Makes `choice` the conversation's model, if it fits.
    pub(crate) fn select(&self, choice: ModelChoice, journal: &Journal) -> Result<(), Refusal> {
        self.check_fit(&choice, journal)?;
        if self.logged(&choice.provider, journal).as_ref() != Some(&choice) {
            journal.commit(Event::ModelSelected(choice))?;
        }
        Ok(())
    }

    /// Resolves the model that a command or agent type prefers. Returns `None` if the provider has no such
    /// tier.
    pub(super) async fn preferred(
        &self,
        preference: &ModelPreference,
    ) -> Result<Option<ModelChoice>, Refusal> {
        match preference {
            ModelPreference::Tier(tier) => self.tier(*tier).await,
            ModelPreference::Id(model) => self.named(model).await.map(Some),
        }
    }
}
