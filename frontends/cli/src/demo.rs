//! `biu demo`: a bundled session, replayed on a bundled project.

use std::path::Path;
use std::{fs, io};

use biu_engine::{Environment, Playback, PlaybackPlace, SessionOptions};
use biu_events::{Refusal, RefusalKind};
use biu_headless::{Exit, Headless, notice};
use biu_tui::{ScriptStep, Tui};

const SESSION: &str = include_str!("../../../fixtures/demo/session.jsonl");
const PROJECT: [(&str, &str); 3] = [
    ("notes.txt", include_str!("../../../fixtures/demo/project/notes.txt")),
    ("duration.sh", include_str!("../../../fixtures/demo/project/duration.sh")),
    ("test.sh", include_str!("../../../fixtures/demo/project/test.sh")),
];

/// Plays the demo through `headless`, or in the terminal interface if that is `None`.
pub(crate) async fn run(headless: Option<Headless>) -> Result<Exit, Refusal> {
    let cannot = |cause: io::Error| {
        let message = format!("cannot set up the demo in a temporary folder: {cause}. Set TMPDIR.");
        Refusal::new(RefusalKind::Storage, message)
    };
    let home = tempfile::Builder::new().prefix("biu-demo-").tempdir().map_err(cannot)?;
    let project = home.path().join("sample");
    let log = home.path().join("session.jsonl");
    unpack(&project, &log).map_err(cannot)?;
    let variables = std::env::vars_os().filter(|(name, _)| name != "BIU_CONFIG");
    let env = Environment::new(home.path().into(), &project, variables).map_err(cannot)?;
    // Auto mode needs a sandbox, which a new user may not have yet. The calls are all in the recording,
    // so allowing them in advance is as safe, and looks the same.
    let mut options = SessionOptions::default();
    options.allow = vec!["Bash".to_owned(), "Edit".to_owned()];
    let playback = Playback::open(env, &log, PlaybackPlace::Here, &options)?;
    notice("demo: the model's side is recorded, from a script, so no model is called.");
    notice(&format!(
        "the tools are real. They work unasked in {}, which is removed afterwards.",
        project.display()
    ));
    if let Some(headless) = headless {
        return Ok(headless.replay(playback.handle(), playback.recording()).await);
    }
    let mut steps = Vec::new();
    for exchange in playback.recording().exchanges() {
        steps.push(ScriptStep::Line(exchange.message.clone()));
        // The session's one restore is an undo. Before it, the user keeps the fix and sees the deletion.
        if !exchange.restores.is_empty() {
            steps.push(ScriptStep::Line("/changes".to_owned()));
            steps.extend(['y', 'q'].map(ScriptStep::ReviewKey));
            steps.push(ScriptStep::Line("/undo".to_owned()));
        }
    }
    let mut tui = Tui::new(home.path().into());
    tui.is_logged = false;
    tui.play(playback.handle(), steps).await
}

fn unpack(project: &Path, log: &Path) -> io::Result<()> {
    fs::create_dir(project)?;
    for (name, contents) in PROJECT {
        fs::write(project.join(name), contents)?;
    }
    fs::write(log, SESSION)
}
