//! Tool calls as a client shows them, with the files that each has changed as diffs.

use std::collections::HashMap;
use std::path::PathBuf;

use agent_client_protocol_schema::v1 as acp;
use biu_events::Preview;
use biu_events::{
    CallId, CallKind, CallOutcome, Event, Query, Reply, Request, SessionHandle, ToolCall,
    ToolOutput,
};
use biu_replay::{ChangedFile, LiveOutput, inert, one_line, plain, shown};

use crate::updates::fenced;

const MAX_TITLE_BYTES: usize = 200;
const MAX_DIFFS: usize = 20;

/// Follows the calls that the client has been told of and that have not ended.
pub(crate) struct Calls {
    pub(crate) cwd: PathBuf,
    handle: SessionHandle,
    open: HashMap<CallId, CallProgress>,
}

#[derive(Default)]
struct CallProgress {
    output: LiveOutput,
    files: Vec<ChangedFile>,
}

impl Calls {
    pub(crate) fn new(handle: SessionHandle, cwd: PathBuf) -> Self {
        Self { cwd, handle, open: HashMap::new() }
    }

    /// Returns the update that announces a call, or `None` for the task list, which is shown as a
    /// plan.
    pub(crate) fn announce(&mut self, call: &ToolCall) -> Option<acp::SessionUpdate> {
        if call.label.kind == CallKind::TaskList {
            return None;
        }
        self.open.insert(call.id.clone(), CallProgress::default());
        Some(acp::SessionUpdate::ToolCall(self.describe(call)))
    }

    pub(crate) fn start(&self, call: &CallId) -> Option<acp::SessionUpdate> {
        let fields = acp::ToolCallUpdateFields::new().status(acp::ToolCallStatus::InProgress);
        self.open.contains_key(call).then(|| update(call, fields))
    }

    pub(crate) fn output(&mut self, call: &CallId, text: &str) -> Option<acp::SessionUpdate> {
        let output = &mut self.open.get_mut(call)?.output;
        output.add(text);
        Some(update(
            call,
            acp::ToolCallUpdateFields::new().content(vec![fenced(&output.shown()).into()]),
        ))
    }

    /// Remembers a file that an open call has changed, to show its diff when the call ends.
    pub(crate) fn note_change(&mut self, event: &Event) {
        if let Event::FileChanged { call: Some(call), path, before, after, flags, .. } = event
            && biu_events::copy_of(path).is_none()
            && !flags.unsure
            && biu_events::git_dir_of(path).is_none()
            && let Some(CallProgress { files, .. }) = self.open.get_mut(call)
            && files.len() < MAX_DIFFS
        {
            files.push(ChangedFile::new(path.clone(), before.clone(), after.clone()));
        }
    }

    pub(crate) async fn finish(
        &mut self,
        call: &ToolCall,
        outcome: CallOutcome,
        output: &ToolOutput,
    ) -> Option<acp::SessionUpdate> {
        let is_ok = outcome == CallOutcome::Ok;
        let mut content = Vec::new();
        for file in self.open.remove(&call.id)?.files {
            let Some(query) = file.comparison() else { continue };
            content.extend(self.diff(file.path.to_path_buf(), query).await);
        }
        // A successful edit's result only repeats its diff, so it is left out when the diff is
        // shown.
        if content.is_empty() || !is_ok || call.label.kind != CallKind::Edit {
            content.insert(0, fenced(&plain(&output.text)).into());
        }
        let status =
            if is_ok { acp::ToolCallStatus::Completed } else { acp::ToolCallStatus::Failed };
        Some(update(&call.id, acp::ToolCallUpdateFields::new().status(status).content(content)))
    }

    /// Describes a call for a permission prompt, with all that it would do and why biu asks.
    pub(crate) async fn proposal(&self, call: &ToolCall, reason: &str) -> acp::ToolCallUpdate {
        let Preview { subject, diff } = self.handle.preview(call).await;
        let query = Query::Proposal { call: call.id.clone() };
        let content = match self.diff(subject.clone().into(), query).await {
            Some(diff) => diff,
            None if let Some(plan) = call.label.plan() => inert(plan).into(),
            None => fenced(&diff.unwrap_or(subject)).into(),
        };
        self.describe(call)
            .content(vec![content, fenced(&format!("biu asks because {reason}")).into()])
            .into()
    }

    async fn diff(&self, path: PathBuf, query: Query) -> Option<acp::ToolCallContent> {
        let Ok(Reply::Comparison(sides)) = self.handle.request(Request::Query(query)).await else {
            return None;
        };
        Some(
            acp::Diff::new(path.to_str()?, sides.after.unwrap_or_default())
                .old_text(sides.before)
                .into(),
        )
    }

    fn describe(&self, call: &ToolCall) -> acp::ToolCall {
        let input = call.input().unwrap_or_default();
        let files: Vec<_> = call.label.files().iter().map(|path| self.cwd.join(path)).collect();
        let names: Vec<_> = files.iter().map(|path| shown(path, &self.cwd)).collect();
        let subject = if names.is_empty() { call.label.subject.clone() } else { names.join(", ") };
        let title = inert(&one_line(&format!("{} {subject}", call.name), MAX_TITLE_BYTES));
        let locations =
            files.iter().filter_map(|path| path.to_str()).map(acp::ToolCallLocation::new);
        acp::ToolCall::new(call.id.to_string(), title)
            .kind(kind_of(call.label.kind))
            .locations(locations.collect())
            .raw_input(serde_json::Value::from(input))
    }
}

fn update(call: &CallId, fields: acp::ToolCallUpdateFields) -> acp::SessionUpdate {
    acp::SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(call.to_string(), fields))
}

fn kind_of(kind: CallKind) -> acp::ToolKind {
    match kind {
        CallKind::Read => acp::ToolKind::Read,
        CallKind::Edit => acp::ToolKind::Edit,
        CallKind::Search => acp::ToolKind::Search,
        CallKind::Command | CallKind::UserCommand | CallKind::BackgroundTask => {
            acp::ToolKind::Execute
        }
        CallKind::Fetch => acp::ToolKind::Fetch,
        CallKind::Mode | CallKind::Plan => acp::ToolKind::SwitchMode,
        CallKind::Subagent => acp::ToolKind::Think,
        CallKind::Question | CallKind::TaskList | CallKind::Remote | CallKind::Other => {
            acp::ToolKind::Other
        }
    }
}
