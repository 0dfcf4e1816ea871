//! The login to a relay. It is read from its store at each use, which is how another process's
//! login, refresh or logout reaches a running session.

mod bearer;
mod device;
mod keychain;
mod login;
mod logout;
mod migrate;
pub(crate) mod oauth;
mod sign_on;
mod status;
mod store;
mod token;

use std::path::Path;

pub(crate) use bearer::{Bearer, NotRenewed};
use biu_events::{Refusal, RefusalKind};
pub use device::Device;
use reqwest::Url;
use sign_on::SignOn;
pub(crate) use status::{TokenSource, token_source};
use store::Store;

use crate::config::{Config, ConfigError};
use crate::{Environment, RouteFlags};

pub(crate) const LOG_IN: &str = "Log in with `biu auth login`.";

/// Tells the user something beside the result.
type Notify<'a> = &'a (dyn Fn(&str) + Sync);

/// What `biu auth` works on. It needs no session.
#[derive(Debug, Clone)]
pub struct Account {
    env: Environment,
    store: Store,
    relay: Option<Url>,
    /// A mistake in it stops only what needs it: a login carries its own endpoints.
    sign_on: Result<SignOn, ConfigError>,
    /// The flag, variable or key whose token is sent in place of the login's.
    fixed_token_source: Option<String>,
}

impl Account {
    pub fn open(
        env: &Environment,
        config_file: Option<&Path>,
        flags: &RouteFlags,
        notify: Notify,
    ) -> Result<Self, Refusal> {
        let mut notices = Vec::new();
        let config = Config::load(config_file, env, &mut notices)?;
        notices.iter().for_each(|notice| notify(notice));
        Ok(Self::new(&config, flags, env))
    }

    /// Reads nothing yet.
    pub(crate) fn new(config: &Config, flags: &RouteFlags, env: &Environment) -> Self {
        let relay = flags.parsed_relay_url(config, env);
        Self {
            env: env.clone(),
            store: Store::new(env),
            relay: relay.clone().ok().flatten(),
            sign_on: relay.and_then(|relay| SignOn::resolve(config, relay.as_ref(), env)),
            fixed_token_source: flags.fixed_token(config, env).map(|(source, _)| source.to_owned()),
        }
    }
}

fn cannot(problem: impl std::fmt::Display) -> Refusal {
    Refusal::new(RefusalKind::Storage, format!("{}.", problem.to_string().trim_end_matches('.')))
}

/// Absent for what is no web address.
fn origin_of(url: &str) -> Option<String> {
    let url = Url::parse(url).ok().filter(crate::browser::is_web_page)?;
    Some(url.origin().ascii_serialization())
}

/// For a server's words, which may quote what it was sent.
fn without_secret(text: &str, secret: &str) -> String {
    /// Anything shorter would also match ordinary words.
    const MIN_BYTES: usize = 8;
    if secret.len() < MIN_BYTES {
        text.into()
    } else {
        text.replace(secret, &crate::masked(secret))
    }
}
