//! Keeping the model's context up to date: by appending news where that is enough.

use biu_events::{Event, LogError, NewsTopic, RebuildCause, TodoStatus};
use biu_replay::{SessionState, Task};

use super::turn::Turn;
use super::{Session, surroundings};

impl Turn {
    pub(super) async fn bring_context_up_to_date(&self) -> Result<(), LogError> {
        let Session { journal, tools, instructions, .. } = &*self.session;
        let specs = tools.specs();
        let cause = journal.read(|state| {
            state.conversation.outdated_by.or(match state.conversation.context.prompt() {
                None => Some(RebuildCause::Start),
                Some(prompt) if prompt.tools != specs => Some(RebuildCause::ToolsChanged),
                Some(prompt) if prompt.instructions != *instructions => {
                    Some(RebuildCause::InstructionsChanged)
                }
                Some(_) => None,
            })
        });
        if matches!(cause, Some(RebuildCause::Compacted | RebuildCause::Cleared)) {
            journal.commit_from(open_work)?;
        }
        if let Some(cause) = cause {
            self.rebuild_context(cause).await?;
        }
        journal.commit_from(|state| surroundings::news(state, &tools.env))?;
        journal.commit_from(ended_tasks).map(drop)
    }

    pub(super) async fn rebuild_context(&self, cause: RebuildCause) -> Result<(), LogError> {
        let Session { tools, instructions, .. } = &*self.session;
        self.commit(Event::ContextRebuilt {
            cause,
            instructions: instructions.clone(),
            surroundings: surroundings::describe(&tools.env).await,
            tools: tools.specs(),
        })
    }
}

fn open_work(state: &SessionState) -> Option<Event> {
    let todos = state.conversation.todos.iter().map(|todo| {
        let status = match todo.status {
            TodoStatus::Completed => "completed",
            TodoStatus::InProgress => "in_progress",
            _ => "pending",
        };
        format!("Your task list has ({status}): {}", todo.content)
    });
    let tasks = state.tasks.running().map(|task| format!("{}: running.", named(task)));
    news(NewsTopic::OpenWork, todos.chain(tasks))
}

fn ended_tasks(state: &SessionState) -> Option<Event> {
    let report = |task: &Task| format!("{}: {}.\n{}", named(task), task.state(), task.last_lines);
    news(NewsTopic::TasksEnded, state.tasks.unreported().map(report))
}

fn named(task: &Task) -> String {
    format!("Background task {} ({})", task.id, task.command.lines().next().unwrap_or_default())
}

fn news(topic: NewsTopic, lines: impl Iterator<Item = String>) -> Option<Event> {
    let text = lines.collect::<Vec<_>>().join("\n").trim_end().to_owned();
    (!text.is_empty()).then_some(Event::NewsAdded { topic, text })
}
