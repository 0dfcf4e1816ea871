//! Text for people, in which nothing from a model or a file can steer the terminal.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use biu_events::Status;
use biu_events::{Query, Reply, Request, SessionHandle};
use biu_replay::inert;
pub use biu_replay::render;

/// Writes `[biu] text` to stderr, outside a run.
pub fn notice(text: &str) {
    // There is nowhere left to report that stderr is closed.
    let _ = writeln!(std::io::stderr(), "[biu] {}", inert(text));
}

/// Returns the notice that names a run's route, provider and model, or `None` until a model is
/// chosen.
pub fn start_line(status: &Status) -> Option<String> {
    let choice = status.model.as_ref()?;
    Some(format!("mode={} provider={} model={}", status.route_mode, choice.provider, choice.model))
}

/// Returns the escape sequence that asks the terminal to put `text` on the clipboard, which works
/// over SSH too.
pub fn copy_request(text: &str) -> String {
    format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text))
}

/// Names the work that the session leaves in its worktree, and that the project does not have.
pub async fn unmerged_work(handle: &SessionHandle) -> Option<String> {
    match handle.request(Request::Query(Query::UnmergedWork)).await {
        Ok(Reply::Command(output)) if !output.sections.is_empty() => {
            Some(render(&output).trim_end().to_owned())
        }
        _ => None,
    }
}
