//! Lists the stored conversations. There is one for each log that no later log continues.

use std::collections::{HashMap, HashSet};

use biu_events::{Alias, LogError, LogFile, SessionId, SessionInfo, SessionStore};
use biu_replay::one_line;

use super::aliases;
use crate::system::Environment;

const MAX_PROMPT_BYTES: usize = 100;
pub(crate) const MAX_TITLE_BYTES: usize = 200;

/// Says which stored sessions a list covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SessionScope {
    /// Only the sessions that were started in the current directory are listed.
    Project,
    All,
}

/// Returns the logs in `scope`, newest first, and a message for each log that cannot be read.
pub(crate) fn logs(env: &Environment, scope: SessionScope) -> (Vec<LogFile>, Vec<String>) {
    let project = match scope {
        SessionScope::Project => Some(env.project()),
        SessionScope::All => None,
    };
    let mut logs = Vec::new();
    let mut problems = Vec::new();
    for log in env.sessions().logs(project) {
        match log {
            Ok(log) if log.needs_import => {
                problems.push(LogError::NotImported { path: log.path }.to_string())
            }
            Ok(log) => logs.push(log),
            Err(problem) => problems.push(problem.to_string()),
        }
    }
    (logs, problems)
}

/// Returns the conversations in `scope` that have a prompt, and a message for each log that cannot
/// be read.
pub(crate) fn conversations(
    env: &Environment,
    scope: SessionScope,
) -> (Vec<SessionInfo>, Vec<String>) {
    let (logs, problems) = logs(env, scope);
    let store = env.sessions();
    let by_id: HashMap<_, _> = logs.iter().map(|log| (&log.id, log)).collect();
    let superseded: HashSet<_> = logs.iter().filter_map(LogFile::succeeds).collect();
    let mut conversations = Vec::new();
    for tip in logs.iter().filter(|log| !superseded.contains(&log.id)) {
        let description = describe(tip, &lineage(tip, &by_id, &store));
        if description.has_prompt {
            conversations.push(description.info);
        }
    }
    (conversations, problems)
}

/// Returns the project's conversations as a server lists them, each with the alias that opens it. Those with
/// no message yet are among them if a server has made them.
pub(crate) fn aliased(env: &Environment) -> Vec<SessionInfo> {
    let store = env.sessions();
    let (logs, _problems) = logs(env, SessionScope::Project);
    let by_id: HashMap<_, _> = logs.iter().map(|log| (&log.id, log)).collect();
    let mut conversations = Vec::new();
    for (tip, alias) in aliases::of_tips(&logs) {
        let Description { mut info, has_prompt } = describe(tip, &lineage(tip, &by_id, &store));
        info.is_open = tip.is_running();
        info.is_waiting = info.is_open && tip.is_waiting();
        if has_prompt || alias.is_recorded {
            conversations.push(SessionInfo { alias: Some(alias.name), ..info });
        }
    }
    conversations
}

/// Returns the last log of the conversation that [`aliased`] lists under `alias`.
pub(crate) fn tip_with_alias(alias: &Alias, env: &Environment) -> Option<LogFile> {
    let (logs, _problems) = logs(env, SessionScope::Project);
    aliases::of_tips(&logs)
        .into_iter()
        .find(|(_, own)| own.name == *alias)
        .map(|(tip, _)| tip.clone())
}

struct Description {
    info: SessionInfo,
    has_prompt: bool,
}

/// Describes the conversation whose last log is `tip`.
fn describe(tip: &LogFile, lineage: &[LogFile]) -> Description {
    let prompt = lineage.iter().rev().find_map(LogFile::first_prompt);
    let label = match tip.title() {
        Some(title) => one_line(&title, MAX_TITLE_BYTES),
        None => one_line(prompt.as_deref().unwrap_or_default(), MAX_PROMPT_BYTES),
    };
    let folder = || tip.path.parent()?.file_name().map(|name| name.display().to_string());
    let cwd = tip.cwd.as_ref().map(|cwd| cwd.display().to_string());
    let info = SessionInfo {
        id: tip.id.clone(),
        written: tip.written,
        bytes: lineage.iter().map(|log| log.bytes).sum(),
        label,
        project: cwd.or_else(folder).unwrap_or_default(),
        branch: lineage.iter().any(|log| log.is_branch),
        alias: tip.alias.clone(),
        is_open: false,
        is_waiting: false,
    };
    Description { info, has_prompt: prompt.is_some() }
}

/// Returns `tip`, followed by its ancestors. `known` holds logs that need not be opened again.
fn lineage(
    tip: &LogFile,
    known: &HashMap<&SessionId, &LogFile>,
    store: &SessionStore,
) -> Vec<LogFile> {
    let mut seen = HashSet::new();
    let parent_of = |log: &LogFile| {
        let parent = log.parent.as_ref()?;
        // This branch took only its parent's header, so the parent's prompt is not the branch's.
        if log.is_branch && parent.seq <= biu_events::Seq::FIRST {
            return None;
        }
        match known.get(&parent.id) {
            Some(&known_parent) => Some(known_parent.clone()),
            None => LogFile::open(&store.find(&parent.id)?).ok(),
        }
    };
    std::iter::successors(Some(tip.clone()), parent_of)
        .take_while(|log| seen.insert(log.id.clone()))
        .collect()
}

/// Returns the last log of each conversation that continues from the end of the log `id`, or `id`
/// itself if none does.
pub(crate) fn tips_of(id: &SessionId, env: &Environment) -> Vec<SessionId> {
    let (logs, _problems) = logs(env, SessionScope::All);
    let mut successors = HashMap::<_, Vec<_>>::new();
    for log in &logs {
        successors.entry(log.succeeds()).or_default().push(&log.id);
    }
    let mut pending = vec![id];
    let mut tips = Vec::new();
    while let Some(id) = pending.pop() {
        match successors.remove(&Some(id)) {
            Some(later) => pending.extend(later),
            None => tips.push(id.clone()),
        }
    }
    tips
}
