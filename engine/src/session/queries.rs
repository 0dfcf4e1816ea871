//! Answers queries, and runs commands that may take a while. Each runs beside the actor, so it delays no
//! op.

use std::sync::Arc;

use biu_events::{BlobId, CallId, CommandOutput, Query, Refusal, RefusalKind, Reply, ToolCall};
use serde_json::{Value, json};

use super::CommandOutcome;
use super::Session;
use crate::journal::{SessionScope, search};
use crate::system::{blocking, paths};
use crate::tools::{FileVersions, Toolbox};

/// The largest blob that a frontend can fetch. A stored file can be ten times this, which none could show.
const MAX_SENT_BLOB_BYTES: usize = 100 << 20;

impl Session {
    /// Runs a command that only prints output. It refuses one that needs a turn.
    pub(super) async fn output_of_command(
        self: &Arc<Self>,
        text: &str,
    ) -> Result<CommandOutput, Refusal> {
        match self.app.run_command(self, text).await? {
            CommandOutcome::Output(output) => Ok(output),
            CommandOutcome::Aside(question) => self.answer_aside(&question).await,
            CommandOutcome::Compact { .. }
            | CommandOutcome::Open(_)
            | CommandOutcome::Continue
            | CommandOutcome::Job(_)
            | CommandOutcome::Restore(_) => {
                Err(Refusal::new(RefusalKind::Usage, format!("{text} needs a turn of its own")))
            }
        }
    }

    pub(super) async fn query(self: Arc<Self>, query: Query) -> Result<Reply, Refusal> {
        let env = &self.env;
        Ok(match query {
            Query::Status => unreachable!("only the actor knows the status"),
            Query::Commands => {
                self.refresh_extensions();
                Reply::Commands(self.app.list_commands(&self))
            }
            Query::Sessions => {
                let list = move || {
                    crate::journal::listing::conversations(&self.env, SessionScope::Project).0
                };
                Reply::Sessions(blocking(list).await)
            }
            Query::SearchSessions { text } => Reply::SessionMatches(
                blocking(move || search::conversations_with(&text, &self.env)).await,
            ),
            Query::Review { arguments, with_reviewed } => {
                Reply::Review(self.review(&arguments, with_reviewed).await?)
            }
            Query::FileReview { scope, path, with_sides } => {
                Reply::FileReview(self.file_review(scope, path, with_sides).await?)
            }
            Query::UnmergedWork => Reply::Command(
                self.tools.unmerged_work().await.map(CommandOutput::text).unwrap_or_default(),
            ),
            Query::Model => Reply::Model(self.models()?.current(&self.journal).await?),
            Query::Models => Reply::Models(self.models()?.on_offer(&self.journal).await?),
            Query::Paths { typed } => {
                let folder =
                    paths::locate(&typed[..typed.rfind('/').map_or(0, |end| end + 1)], env);
                self.authority.within_ceiling(|ceiling| ceiling.allow_reading(&folder))?;
                Reply::Paths(blocking(move || self.paths.complete(&typed, &self.env)).await)
            }
            Query::Preview { call } => {
                let (tools, call) = self.open_call(&call)?;
                Reply::Preview(tools.preview(&call).await)
            }
            Query::Proposal { call } => {
                let (tools, call) = self.open_call(&call)?;
                let files = tools.proposal(&call).await.1;
                let Ok([(_, sides)]) = <[_; 1]>::try_from(files) else {
                    return Err(Refusal::new(
                        RefusalKind::Failed,
                        "that call is no edit of one file.",
                    ));
                };
                Reply::Comparison(blocking(move || sides.compare()).await?)
            }
            Query::Comparison { before, after } => {
                let side = move |blob: Option<BlobId>| blob.map(|blob| self.blob(blob)).transpose();
                let compare =
                    move || FileVersions { old: side(before)?, new: side(after)? }.compare();
                Reply::Comparison(blocking(compare).await?)
            }
            Query::StatusLine => {
                let settings = self.settings.current();
                let input = || self.status_line_input();
                Reply::StatusLine(self.status_line.refresh(&settings, input, env).await)
            }
            Query::Blob { blob } => Reply::Blob(blocking(move || self.blob(blob)).await?),
        })
    }

    /// Returns a call with the tools of the agent that has made it, which may work in a copy.
    fn open_call(&self, id: &CallId) -> Result<(Arc<Toolbox>, ToolCall), Refusal> {
        let open = self
            .journal
            .read(|state| state.activity.call(id).map(|it| (it.agent.clone(), it.call.clone())));
        let (agent, call) =
            open.ok_or_else(|| Refusal::new(RefusalKind::Stale, "that call is over"))?;
        let own = agent.and_then(|agent| self.crew.tools_of(&agent));
        Ok((own.unwrap_or_else(|| self.tools.clone()), call))
    }

    fn blob(&self, blob: BlobId) -> Result<Vec<u8>, Refusal> {
        self.journal.blobs().get_up_to(blob, MAX_SENT_BLOB_BYTES).map_err(|cause| {
            Refusal::new(RefusalKind::Storage, format!("cannot read the blob {blob}: {cause}"))
        })
    }

    fn status_line_input(&self) -> Value {
        let (turns, spend, usage) =
            self.journal.read(|state| (state.messages, state.cost.spend(), state.cost.usage()));
        json!({
            "model": self.model_name(),
            "cwd": self.env.cwd().to_string_lossy(),
            "mode": self.authority.mode(),
            "turns": turns,
            "cost_usd": spend.known,
            "input_tokens": usage.prompt(),
        })
    }
}
