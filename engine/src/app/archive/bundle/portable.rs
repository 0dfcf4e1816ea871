//! Decides what may travel in a bundle. Anyone may have written one, so an import applies the same rules as the
//! export did.

use std::path::{Component, Path};

use biu_events::{
    Block, CallOutcome, ChangeOrigin, Event, FileState, Image, NewsTopic, PermissionMode, Section,
    without_dots,
};

use crate::config::settings::GUARDED_NAMES;

/// Returns why no bundle may write `path`, which starts at the top of the project.
pub(super) fn objection_to_path(path: &Path) -> Option<&'static str> {
    if path.as_os_str().is_empty()
        || !path.components().all(|part| matches!(part, Component::Normal(_)))
    {
        return Some("it lies outside the project");
    }
    let is_guarded = |part: &std::ffi::OsStr| {
        // Some file systems ignore case, and macOS also ignores some invisible characters.
        let name: String = part.to_string_lossy().chars().filter(|c| !is_invisible(*c)).collect();
        GUARDED_NAMES
            .iter()
            .chain(&[".git", ".biu"])
            .any(|guarded| name.eq_ignore_ascii_case(guarded))
    };
    path.iter().any(is_guarded).then_some("it could grant permissions or run programs")
}

fn is_invisible(c: char) -> bool {
    matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}')
}

/// Returns why no bundle may put `state` at `path`.
pub(super) fn objection_to_state(state: &FileState, path: &Path) -> Option<&'static str> {
    let FileState::Symlink { target } = state else { return None };
    // After a name, `..` could lead anywhere, as that name may be a link too.
    let mut down = target
        .components()
        .skip_while(|part| matches!(part, Component::ParentDir | Component::CurDir));
    let ups = target.components().filter(|part| *part == Component::ParentDir).count();
    let is_inside =
        down.all(|part| matches!(part, Component::Normal(_))) && ups < path.iter().count();
    let end = without_dots(&Path::new("/").join(path).with_file_name(&**target));
    let is_guarded = end
        .strip_prefix("/")
        .is_ok_and(|end| !end.as_os_str().is_empty() && objection_to_path(end).is_some());
    (!is_inside || is_guarded).then_some("it is a link that leads out of the project's own files")
}

/// Takes from a mode the bits that make a file run as its owner.
pub(super) fn limit_mode(state: &mut FileState) {
    if let FileState::File { mode, .. } | FileState::Directory { mode } | FileState::Pipe { mode } =
        state
    {
        *mode &= 0o777;
    }
}

/// Returns the images that an event names.
pub(super) fn images_of(event: &Event) -> Vec<&Image> {
    match event {
        Event::UserMessage { attachments, .. } | Event::MessageQueued { attachments, .. } => {
            attachments.iter().flat_map(|attachment| &attachment.images).collect()
        }
        Event::ToolFinished { output, .. } => output.images.iter().collect(),
        _ => Vec::new(),
    }
}

/// Takes out of an event what grants something, or holds only on the machine that wrote it. Its paths are left
/// to the caller.
pub(in crate::app::archive) fn strip(event: &mut Event) {
    match event {
        Event::UserMessage { attachments, .. } | Event::MessageQueued { attachments, .. } => {
            for attachment in attachments {
                attachment.path = None;
                attachment.hash = None;
            }
        }
        Event::ModelReplied { blocks, .. } => {
            blocks.retain(|block| matches!(block, Block::Text { .. } | Block::ToolCall(_)));
            for block in blocks {
                match block {
                    Block::Text { extra, .. } => extra.clear(),
                    Block::ToolCall(call) => call.extra.clear(),
                    _ => {}
                }
            }
        }
        Event::ToolFinished { output, outcome, .. } => {
            if output.full_output.take().is_some() && *outcome == CallOutcome::Ok {
                output.text += "\n[The full output is no longer at hand.]";
            }
        }
        Event::CommandFinished { output } => {
            output
                .sections
                .retain(|section| matches!(section, Section::Text { .. } | Section::Table { .. }));
        }
        Event::PlanApproved { approvals, .. } => approvals.clear(),
        // Plan mode is kept, because it only restricts.
        Event::ModeChanged { mode, chosen } if *mode != PermissionMode::Plan => {
            *mode = PermissionMode::Default;
            *chosen = false;
        }
        // The scans stay behind, so a change counts from its own record on.
        Event::FileChanged { origin, before, after, flags, .. } => {
            if *origin == ChangeOrigin::Observed {
                *origin = ChangeOrigin::Traced;
            }
            flags.linked = false;
            limit_mode(before);
            limit_mode(after);
        }
        Event::NewsAdded { topic: NewsTopic::Permissions | NewsTopic::Inventory, .. }
        | Event::AliasReleased
        | Event::ModelSelected(_)
        | Event::ContextRebuilt { .. }
        | Event::ToolsAdded { .. }
        | Event::StyleSelected { .. }
        | Event::InstructionsAdded { .. }
        | Event::FileUploaded(_)
        | Event::GoalSet(_)
        | Event::CopyMade { .. }
        | Event::CopyMerged { .. }
        | Event::ReasoningStreamed { .. }
        | Event::SandboxChanged { .. }
        | Event::DirectoryAdded { .. }
        | Event::DirectoryRemoved { .. }
        | Event::TrustChanged { .. }
        | Event::FileRead { .. }
        | Event::FileTouched { .. }
        | Event::FileUnchanged { .. }
        | Event::CommandUntraced { .. }
        | Event::UncoveredChanged { .. }
        | Event::SnapshotTaken { .. }
        | Event::SnapshotClosed { .. }
        | Event::WorktreeEntered { .. }
        | Event::WorktreeLeft
        | Event::Unknown => *event = Event::RecordOmitted,
        // There is no wildcard, so that whoever adds an event must decide whether it travels.
        Event::SessionStarted { .. }
        | Event::SessionRenamed { .. }
        | Event::CacheBreakRequested
        | Event::ToolsLoaded { .. }
        | Event::NewsAdded { .. }
        | Event::ImageOmitted { .. }
        | Event::ContextForked { .. }
        | Event::CompactionStarted { .. }
        | Event::ContextCompacted { .. }
        | Event::ItemsSetAside { .. }
        | Event::ItemPinned { .. }
        | Event::ContextCleared
        | Event::ConversationRewound { .. }
        | Event::TurnStarted
        | Event::TurnContinued
        | Event::GoalEnded(_)
        | Event::MessageWithdrawn { .. }
        | Event::ShellRequested { .. }
        | Event::CommandStarted { .. }
        | Event::CallRequested { .. }
        | Event::AgentStarted { .. }
        | Event::AgentMessaged { .. }
        | Event::AgentEnded { .. }
        | Event::TurnEnded { .. }
        | Event::ModelRequested(_)
        | Event::TextStreamed { .. }
        | Event::ReplyBegan
        | Event::UsageReported { .. }
        | Event::RequestFailed { .. }
        | Event::ModeChanged { .. }
        | Event::HookRan { .. }
        | Event::CallRewritten { .. }
        | Event::PermissionRequested(_)
        | Event::PermissionDecided { .. }
        | Event::QuestionAsked(_)
        | Event::QuestionAnswered { .. }
        | Event::ToolStarted { .. }
        | Event::ChangesReassessed { .. }
        | Event::HeadSeen { .. }
        | Event::RestoreStarted { .. }
        | Event::RestoreEnded { .. }
        | Event::ChangesReviewed(_)
        | Event::TodosUpdated { .. }
        | Event::TaskStarted { .. }
        | Event::TaskEnded { .. }
        | Event::WarningRaised { .. }
        | Event::RecordOmitted => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_projects_own_files_may_be_written() {
        for path in [
            "",
            "/etc/x",
            "../x",
            "a/../../x",
            "a/.GIT/config",
            ".g\u{200c}it/x",
            "web/.claude/x",
            ".mcp.json",
        ] {
            assert!(objection_to_path(path.as_ref()).is_some(), "{path}");
        }
        assert_eq!(objection_to_path(".github/a.yml".as_ref()), None);
    }

    #[test]
    fn a_link_must_stay_among_those_files() {
        let objection = |target: &str| {
            objection_to_state(&FileState::Symlink { target: target.into() }, "a/link".as_ref())
        };
        for target in ["/etc", "../..", "b/../../..", "../.git/hooks"] {
            assert!(objection(target).is_some(), "{target}");
        }
        for target in ["b", "./b", "../c/d", ".."] {
            assert_eq!(objection(target), None, "{target}");
        }
    }
}
