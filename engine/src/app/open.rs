//! Opens a session, and gives it the slash commands, which the session layer cannot import itself.

use std::sync::Arc;

use biu_events::{CommandInfo, Refusal, SessionHandle};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::commands::dispatch;
use super::upkeep::telemetry;
use super::upkeep::update::announce_release;
use crate::config::settings::Trust;
use crate::session::{App, CommandOutcome, CommandTiming, Session};
use crate::session::{Models, ReplySource, SessionBuilder, SessionOptions, resume};
use crate::system::Environment;

/// Starts a session on the current Tokio runtime. It writes nothing until something changes.
pub fn open(env: Environment, options: &SessionOptions) -> Result<SessionHandle, Refusal> {
    let trust = Trust::new(&env);
    let mut notices = Vec::new();
    let config = Arc::new(options.load_config(&env, &mut notices)?);
    let mut setup = SessionBuilder::new(env, config.clone(), trust, options, notices)?;
    let models = Models::new(&config, setup.settings.model.clone(), options, &setup.env);
    setup.resumed = resume::load(options, &setup.env, &mut setup.notices)?;
    setup.observer = Some(telemetry::count_records());
    setup.start(options, ReplySource::Live(Box::new(models)), Arc::new(Biu))
}

/// Gives a session what it needs from this layer: slash commands, the update check and telemetry.
pub(super) struct Biu;

impl App for Biu {
    fn recognise_command(
        &self,
        session: &Session,
        text: &str,
    ) -> Result<Option<CommandTiming>, Refusal> {
        dispatch::recognise(session, text)
    }

    fn run_command<'a>(
        &self,
        session: &'a Session,
        text: &'a str,
    ) -> BoxFuture<'a, Result<CommandOutcome, Refusal>> {
        dispatch::run(session, text).boxed()
    }

    fn list_commands(&self, session: &Session) -> Vec<CommandInfo> {
        dispatch::list(session)
    }

    fn welcome(&self, session: &Session) -> Vec<String> {
        super::welcome::summary(session)
    }

    fn on_prepare(&self, session: &Session) {
        let Session { config, env, journal, .. } = session;
        tokio::spawn(announce_release(config.clone(), env.clone(), journal.clone()));
    }

    fn on_refusal(&self, refusal: &Refusal) {
        telemetry::note_refusal(refusal.kind);
    }
}
