//! `biu init`. A flag answers its question, and `--yes` leaves the others to their defaults.

use biu_engine::{Environment, FirstRun, NewProvider, RouteMode, SessionOptions};
use biu_events::{CommandOutput, Refusal, RefusalKind};

use super::lines::{ask_optionally, confirm, is_typed, say};
use super::{
    DIRECT_PROVIDERS, PROVIDERS, RELAY, SERVER, ask_address_and_key, ask_name, choose_model, save,
};

/// The keys whose start shows whose they are.
const KEY_PREFIXES: [(&str, &str); 4] = [
    ("sk-ant-", "anthropic"),
    ("sk-or-", "openrouter"),
    ("sk-proj-", "openai"),
    ("AIza", "gemini"),
];

#[derive(clap::Args)]
pub(crate) struct Init {
    /// anthropic, openai, openrouter, deepseek, gemini, or a name for a server of your own
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// The provider's base URL
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// The provider's key
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
    /// The relay's bearer token
    #[arg(long, value_name = "TOKEN")]
    model_relay_token: Option<String>,
    /// Also write a starter BIUMIND.md here, if there is none
    #[arg(long)]
    with_memory: bool,
    /// Also write a starter ~/.biumind/settings.json, if there is none
    #[arg(long)]
    with_settings: bool,
    /// Ask nothing, and overwrite the config; a backup is kept
    #[arg(long, short)]
    yes: bool,
}

impl Init {
    /// Returns the test of the connection.
    pub(crate) async fn run(
        &self,
        env: Environment,
        options: &SessionOptions,
    ) -> Result<CommandOutput, Refusal> {
        let mut provider = self.given(options)?;
        let first_run = FirstRun::anew(env, options);
        let file = first_run.config_path();
        let question = format!("{} exists. Overwrite it, and keep a backup?", file.display());
        if !self.yes && file.exists() && !confirm(&question)? {
            say("It stays as it is.")?;
            self.write_starters(&first_run)?;
            return Ok(CommandOutput::default());
        }
        self.settle_name(&mut provider, &first_run).await?;
        if self.yes && provider.is_relay() && provider.endpoint.is_none() {
            let variable = filled(&std::env::var("BIUMIND_MODEL_RELAY_URL").ok());
            provider.endpoint =
                Some(variable.ok_or_else(|| usage("a relay needs --model-relay-url."))?);
        }
        if !self.yes {
            ask_address_and_key(&mut provider)?;
            ask_model(&mut provider, &first_run).await?;
        }
        save(&first_run, &provider)?;
        self.write_starters(&first_run)?;
        let mut flags = options.route.clone();
        if provider.is_relay() {
            (flags.relay_url, flags.relay_token) = (provider.endpoint, None);
        }
        first_run.test_connection(&flags).await
    }

    /// What the flags answer. One that would be dropped unseen is refused.
    fn given(&self, options: &SessionOptions) -> Result<NewProvider, Refusal> {
        let route = &options.route;
        let token = filled(&self.model_relay_token).or(filled(&route.relay_token));
        let relay_url = filled(&route.relay_url);
        let name = filled(&self.provider).map(|name| name.to_lowercase());
        let (endpoint, key) = (filled(&self.endpoint), filled(&self.api_key));
        let is_for_relay = relay_url.is_some() || token.is_some();
        let is_for_provider = name.is_some() || endpoint.is_some() || key.is_some();
        let mut provider = NewProvider::default();
        provider.mode = route.mode.or(is_for_relay.then_some(RouteMode::Cloud));
        provider.model = filled(&options.model);
        match provider.is_relay() {
            true if is_for_provider => Err(usage(
                "--provider, --endpoint and --api-key are for --mode direct. A relay takes \
                 --model-relay-url and --model-relay-token.",
            )),
            false if is_for_relay => {
                Err(usage("a relay's URL and token are for --mode cloud or --mode byo_endpoint."))
            }
            true => {
                (provider.endpoint, provider.api_key) = (relay_url, token);
                Ok(provider)
            }
            false => {
                let own_server = endpoint.as_ref().map(|_| SERVER);
                let guessed = own_server.or_else(|| vendor_of(key.as_ref()?));
                provider.name = name.unwrap_or_else(|| guessed.unwrap_or_default().to_owned());
                (provider.endpoint, provider.api_key) = (endpoint, key);
                Ok(provider)
            }
        }
    }

    async fn settle_name(
        &self,
        provider: &mut NewProvider,
        first_run: &FirstRun,
    ) -> Result<(), Refusal> {
        if provider.name.is_empty() && !provider.is_relay() {
            let has_key = provider.api_key.is_some();
            // A script that gives the key has nothing more to say.
            if self.yes || (has_key && !is_typed()) {
                // A key is not meant for whatever server happens to run here.
                match first_run
                    .provider_at_hand()
                    .await
                    .filter(|it| !has_key || it.endpoint.is_none())
                {
                    Some(found) => {
                        (provider.name, provider.endpoint) = (found.name, found.endpoint)
                    }
                    None if has_key => PROVIDERS[0].0.clone_into(&mut provider.name),
                    None => {
                        return Err(usage(
                            "there is no provider to save. Give --api-key, --endpoint or \
                             --model-relay-url, or leave out --yes.",
                        ));
                    }
                }
            } else {
                say("Where is your model?")?;
                let may_be_relay = provider.mode.is_none() && !has_key;
                match ask_name(if may_be_relay { &PROVIDERS } else { DIRECT_PROVIDERS })? {
                    RELAY => provider.mode = Some(RouteMode::Cloud),
                    name => name.clone_into(&mut provider.name),
                }
            }
        }
        provider.mode.get_or_insert(RouteMode::Direct);
        Ok(())
    }

    fn write_starters(&self, first_run: &FirstRun) -> Result<(), Refusal> {
        if self.with_memory {
            say(&first_run.write_starter_memory()?)?;
        }
        if self.with_settings {
            say(&first_run.write_starter_settings()?)?;
        }
        Ok(())
    }
}

/// What keeps the provider from listing its models is reported by the test that follows.
async fn ask_model(provider: &mut NewProvider, first_run: &FirstRun) -> Result<(), Refusal> {
    if provider.model.is_none() {
        // A pipe must meet the same questions, whatever the server answers.
        let listed = match is_typed() {
            true => first_run.models_to_choose_from(provider).await.ok().flatten(),
            false => None,
        };
        provider.model = match listed {
            Some(models) => Some(choose_model(&models)?),
            None => ask_optionally("Model, or none for the provider's default:")?,
        };
    }
    Ok(())
}

fn vendor_of(key: &str) -> Option<&'static str> {
    KEY_PREFIXES.iter().find(|(prefix, _)| key.starts_with(prefix)).map(|(_, vendor)| *vendor)
}

fn filled(flag: &Option<String>) -> Option<String> {
    flag.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}

fn usage(message: &str) -> Refusal {
    Refusal::new(RefusalKind::Usage, message)
}
