//! biu's terminal interface. It draws inline: finished output goes to the terminal's own
//! scrollback, and only a small live area below it is redrawn.
//!
//! Start reading at `app`, which holds the event loop. `feed` turns the session's records into
//! cells, `transcript` turns each cell into rows, and `terminal` writes those rows. The message
//! that the user is typing is called the draft, and lives in `editor`.
//!
//! This crate holds a session handle and knows nothing else of the engine.

mod app;
mod completion;
mod diff;
mod draft;
mod editor;
mod feed;
mod help;
mod inquiry;
mod markdown;
mod menu;
mod permission;
mod picker;
mod review;
mod status;
mod terminal;
mod text;
mod theme;
mod transcript;

use std::path::PathBuf;
use std::sync::Arc;

pub use app::ScriptStep;
use app::{App, Script};
use biu_events::{Op, Refusal, SessionHandle, SessionId};
use biu_headless::Exit;
use biu_replay::masking::KnownSecrets;

pub type SecretSource = Arc<dyn Fn() -> Arc<KnownSecrets> + Send + Sync>;

/// The options of the terminal interface. Running it requires stdin and stdout to be a terminal.
#[derive(Clone)]
pub struct Tui {
    /// The folder in which the input history and the chosen theme are stored.
    pub folder: PathBuf,
    /// Whether the session is logged. If not, the input history is not saved either, and no command
    /// for resuming is printed on exit.
    pub is_logged: bool,
    /// Whether the picker of conversations is open at the start.
    pub picks_session: bool,
    /// The command for returning to a session that another process serves. It is printed on exit in place
    /// of `biu --resume`.
    way_back: Option<String>,
    /// Returns the secrets to mask in the saved input history. It is called for each entry.
    pub secrets: SecretSource,
}

/// How the user has left the interface.
pub struct Ending {
    pub exit: Exit,
    /// The last log of the conversation that they want to visit next, if any.
    pub next: Option<SessionId>,
}

impl Tui {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            is_logged: true,
            picks_session: false,
            way_back: None,
            secrets: Arc::new(Arc::default),
        }
    }

    /// Runs until the user leaves, and closes the session. `prompt` is submitted first.
    pub async fn run(
        self,
        handle: &SessionHandle,
        prompt: Option<String>,
    ) -> Result<Exit, Refusal> {
        Ok(self.drive(handle, prompt, None).await?.exit)
    }

    /// Works like [`Self::run`], on a session that another process serves and others may be following. So
    /// `/resume` does not switch that session, but ends the visit.
    pub async fn visit(self, handle: &SessionHandle, way_back: String) -> Result<Ending, Refusal> {
        Self { way_back: Some(way_back), ..self }.drive(handle, None, None).await
    }

    /// Takes each of `steps` as a user would, at a pace that can be watched.
    pub async fn play(
        self,
        handle: &SessionHandle,
        steps: Vec<ScriptStep>,
    ) -> Result<Exit, Refusal> {
        Ok(self.drive(handle, None, Some(Script::new(steps))).await?.exit)
    }

    async fn drive(
        self,
        handle: &SessionHandle,
        prompt: Option<String>,
        script: Option<Script>,
    ) -> Result<Ending, Refusal> {
        let ended =
            async { App::open(handle.clone(), self, script).await?.run(prompt).await }.await;
        // If the interface failed, it has not closed the session.
        let _ = handle.op(Op::Close).await;
        ended
    }
}
