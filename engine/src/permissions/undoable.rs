//! Tells the workspace how to record a command's changes, from the parsed command and the settings.

use std::time::Duration;

use biu_events::CallId;
use tokio_util::sync::CancellationToken;

use super::{Authority, ShellCall};
use crate::journal::Journal;
use crate::workspace::{RecordingMethod, WatchedWork, Workspace};

impl Authority {
    /// Describes work for the workspace to watch. It runs in the foreground, in the working
    /// directories, and names no path; callers override the fields that differ.
    pub(crate) fn work(
        &self,
        journal: &Journal,
        call: Option<&CallId>,
        timeout: Option<Duration>,
        cancel: &CancellationToken,
    ) -> WatchedWork {
        WatchedWork {
            journal: journal.clone(),
            call: call.cloned(),
            roots: self.directories(),
            named: Vec::new(),
            is_copier: false,
            timeout,
            is_background: false,
            may_lose: None,
            cancel: cancel.clone(),
        }
    }

    /// Chooses how the command's changes are recorded. The settings can rule out tracing.
    pub(crate) fn method_for(&self, run: &ShellCall, workspace: &Workspace) -> RecordingMethod {
        if self.settings.current().is_tracing_off {
            RecordingMethod::Scan
        } else if run.confinement.is_in_sandbox() {
            // No confined program gains privileges, so none loses any by being traced.
            workspace.method_for(&run.text, &[])
        } else {
            workspace.method_for(&run.text, &run.programs())
        }
    }
}
