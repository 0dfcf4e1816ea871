//! Moving `auth.json` into the keychain.

use biu_events::{CommandOutput, Refusal};
use futures::TryFutureExt;
use serde_json::json;

use super::store::Place;
use super::token::Token;
use super::{Account, LOG_IN, cannot};

impl Account {
    /// The file is deleted only once the keychain has given the same login back.
    pub async fn migrate(&self) -> Result<CommandOutput, Refusal> {
        let turn = self.store.turn().await.map_err(cannot)?;
        let Some(token) = self.login_in_file().await? else { return Ok(self.nothing_to_move()) };
        let (file, keychain) = (self.store.name(Place::File), self.store.keychain);
        let stays = |problem: String| {
            cannot(format!(
                "{problem}. The login stays in {file}, where it works. Try again in a desktop \
                 session with an unlocked keychain"
            ))
        };
        let text = json!(token).to_string();
        let copy = keychain.write(text.clone()).and_then(|()| keychain.read()).await;
        if copy.map_err(|problem| stays(problem.to_string()))? != Some(text) {
            return Err(stays("the keychain did not keep the login".to_owned()));
        }
        turn.delete(Place::File).await.map_err(cannot)?;
        Ok(CommandOutput::text(format!("Moved the login from {file} into the keychain.")))
    }

    /// What [`Self::migrate`] would do.
    pub async fn preview_migration(&self) -> Result<CommandOutput, Refusal> {
        if self.login_in_file().await?.is_none() {
            return Ok(self.nothing_to_move());
        }
        let file = self.store.name(Place::File);
        Ok(CommandOutput::text(match self.store.keychain.connect().await {
            Ok(()) => format!("Would move the login from {file} into the keychain."),
            Err(problem) => format!("Would leave the login in {file}: {problem}."),
        }))
    }

    async fn login_in_file(&self) -> Result<Option<Token>, Refusal> {
        let token = self.store.load_from(Place::File).await;
        token.map_err(|problem| cannot(format!("{problem}. {LOG_IN}")))
    }

    fn nothing_to_move(&self) -> CommandOutput {
        let file = self.store.name(Place::File);
        CommandOutput::text(format!("Nothing to migrate: {file} does not exist."))
    }
}
