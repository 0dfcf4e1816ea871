//! Opens a session that plays recorded replies through the real gate and tools.

use std::path::Path;
use std::sync::Arc;

use biu_events::{Chain, Refusal, RefusalKind, SessionHandle, SessionId};
use biu_replay::Recording;

use crate::config::settings::Trust;
use crate::session::{RecordedReplies, ReplySource, SessionBuilder, SessionOptions};
use crate::system::Environment;
use crate::workspace::ScratchCopy;

/// The folder in which a playback works.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PlaybackPlace {
    /// A copy of the current directory, put back as the session found it. Nothing is kept.
    ScratchCopy,
    /// The current directory as it is. The changes are real, so they are logged as usual.
    Here,
}

/// A session whose model replies come from a recording. To play it, send the recording's messages
/// in order, one turn each.
pub struct Playback {
    handle: SessionHandle,
    recording: Recording,
    _removed_on_drop: Option<ScratchCopy>,
}

impl Playback {
    /// Opens a playback of `session`, which is the path of a log or an id.
    pub fn open(
        mut env: Environment,
        session: &Path,
        place: PlaybackPlace,
        options: &SessionOptions,
    ) -> Result<Self, Refusal> {
        // Trust is taken from the original folder, so that a scratch copy is trusted just as far.
        let trust = Trust::new(&env);
        let mut options = options.clone();
        let (recording, mut notices) = load(session, &env)?;
        let config = Arc::new(options.load_config(&env, &mut notices)?);
        let copy = match place {
            PlaybackPlace::ScratchCopy => Some(copy_of(env.project())?),
            PlaybackPlace::Here => None,
        };
        if let Some(copy) = &copy {
            notices.extend(copy.rewind(
                recording.first_states(),
                recording.directories(),
                &env.blobs(),
            ));
            env = env.with_project(copy.root().to_owned());
            options.no_log = true;
        }
        options.worktree = None;
        let replies =
            ReplySource::Recorded(RecordedReplies::new(&recording, env.project(), env.home()));
        let setup = SessionBuilder::new(env, config, trust, &options, notices)?;
        let handle = setup.start(&options, replies, Arc::new(super::open::Biu))?;
        Ok(Self { handle, recording, _removed_on_drop: copy })
    }

    pub fn handle(&self) -> &SessionHandle {
        &self.handle
    }

    pub fn recording(&self) -> &Recording {
        &self.recording
    }
}

fn load(session: &Path, env: &Environment) -> Result<(Recording, Vec<String>), Refusal> {
    let is_path = session.is_file() || session.extension().is_some() || session.iter().count() > 1;
    let chain = if is_path {
        Chain::ending_at(session, &env.sessions())?
    } else {
        env.sessions().chain(&SessionId::new(session.to_string_lossy()))?
    };
    let mut recording = Recording::default();
    let warnings = chain.fold(|record| recording.apply(record))?;
    if recording.exchanges().is_empty() {
        let message =
            format!("{} holds no conversation. Name a session's id or its log.", session.display());
        return Err(Refusal::new(RefusalKind::Storage, message));
    }
    Ok((recording, warnings))
}

fn copy_of(folder: &Path) -> Result<ScratchCopy, Refusal> {
    ScratchCopy::of(folder).map_err(|cause| {
        let message = format!(
            "cannot make a scratch copy of {}: {cause}. Replay from a smaller folder, or use --here.",
            folder.display()
        );
        Refusal::new(RefusalKind::Storage, message)
    })
}
