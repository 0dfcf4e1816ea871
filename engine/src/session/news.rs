//! Keeping the model's context up to date: by appending news where that is enough.

use std::collections::HashMap;

use biu_events::{Event, LogError, NewsTopic, RebuildCause, TodoStatus, ToolSpec};
use biu_replay::{Context, Conversation, SessionState, Task, one_line};

use super::instructions::paragraphs;
use super::surroundings;
use super::turn::Turn;
use crate::tools::Toolbox;

/// Of one list in the inventory. Its entries share that, within the next two bounds.
const LIST_BYTES: usize = 20_000;
const MIN_DESCRIPTION_BYTES: usize = 100;
const MAX_DESCRIPTION_BYTES: usize = 1500;

impl Turn {
    /// At the start of a turn, and after a compaction.
    pub(super) async fn bring_context_up_to_date(&self) -> Result<(), LogError> {
        self.wait_for_servers().await;
        let (journal, system_prompt) = (self.journal(), &self.session.system_prompt);
        let outdated_by = journal.conversation(|own| own.outdated_by);
        if outdated_by.is_some() && self.is_main() {
            system_prompt.forget_files();
        }
        if outdated_by.is_some() {
            journal
                .commit_from(|state| open_work(state.conversation.of(journal.agent()), state))?;
        }
        let (instructions, tools) = (system_prompt.render(&self.tools), self.tools.specs());
        let cause = outdated_by.or(journal.conversation(|own| match own.context.prompt() {
            None => Some(RebuildCause::Start),
            Some(prompt) if prompt.instructions == instructions => None,
            Some(_) if own.context.tools().ne(&tools) => Some(RebuildCause::ToolsChanged),
            Some(_) => Some(RebuildCause::InstructionsChanged),
        }));
        match cause {
            Some(cause) => self.rebuild_context(cause).await?,
            None => self.bring_tools_up_to_date().await?,
        }
        if self.is_main() {
            journal.commit_from(|state| surroundings::news(state, &self.tools.env))?;
            journal.commit_from(ended_tasks)?;
        }
        Ok(())
    }

    /// Before each request, as a server may have connected or a deferred tool been loaded.
    pub(super) async fn bring_tools_up_to_date(&self) -> Result<(), LogError> {
        let (journal, offered, may_stay) =
            (self.journal(), self.tools.offered(), self.tools.lingering());
        let wanted = offered.iter().map(|tool| tool.spec()).collect();
        match journal.conversation(|own| additions(&own.context, wanted, may_stay)) {
            Some(tools) if tools.is_empty() => {}
            Some(tools) if self.can_append_tools().await => {
                self.commit(Event::ToolsAdded { tools })?
            }
            _ => return self.rebuild_context(RebuildCause::ToolsChanged).await,
        }
        let (text, is_any_late) =
            (inventory(&self.tools), self.tools.extensions.mcp.is_any_starting());
        let news = |own: &Conversation| {
            let first = own.context.prompt().map_or("", |prompt| &prompt.surroundings);
            let told = own.inventory_news.as_deref().unwrap_or(first);
            // What a late server had before a resume is about to come back.
            let is_known = told.ends_with(&text)
                || (is_any_late && text.lines().all(|line| told.contains(line)));
            (!is_known).then_some(Event::NewsAdded { topic: NewsTopic::Inventory, text })
        };
        journal.commit_from_conversation(news).map(drop)
    }

    pub(super) async fn rebuild_context(&self, cause: RebuildCause) -> Result<(), LogError> {
        let surroundings = surroundings::describe(&self.tools.env).await;
        self.commit(Event::ContextRebuilt {
            cause,
            instructions: self.session.system_prompt.render(&self.tools),
            surroundings: paragraphs(&[surroundings, inventory(&self.tools)]),
            tools: self.tools.specs(),
        })
    }

    async fn wait_for_servers(&self) {
        let late =
            self.cancel.run_until_cancelled(self.tools.extensions.mcp.wait_for_start()).await;
        let notice = |name| {
            format!("the MCP server {name} is still starting. Its tools join when it is ready")
        };
        self.tools.tell_once(&late.into_iter().flatten().map(notice).collect::<Vec<_>>());
    }

    async fn can_append_tools(&self) -> bool {
        let Ok(models) = self.session.models() else { return false };
        let Ok(choice) = self.model_choice(models).await else { return false };
        models.appends_tools(&choice.model).await
    }
}

/// Absent if a tool that the model has was changed or taken away.
fn additions(
    context: &Context,
    mut wanted: Vec<&ToolSpec>,
    may_stay: impl Fn(&str) -> bool,
) -> Option<Vec<ToolSpec>> {
    let mut known: HashMap<_, _> = context.tools().map(|tool| (&tool.name, tool)).collect();
    let mut is_changed = false;
    wanted.retain(|tool| {
        known.remove(&tool.name).inspect(|&known| is_changed |= known != *tool).is_none()
    });
    (known.keys().all(|name| may_stay(name)) && !is_changed)
        .then(|| wanted.into_iter().cloned().collect())
}

/// What the model can ask for by name. It is no part of the tools, so that it can change as news.
fn inventory(tools: &Toolbox) -> String {
    let catalog = tools.extensions.catalog();
    let list = |tool: &str, heading: &str, entries: Vec<(&String, &String)>| {
        let limit =
            (LIST_BYTES / entries.len().max(1)).clamp(MIN_DESCRIPTION_BYTES, MAX_DESCRIPTION_BYTES);
        let line =
            |(name, text): (&String, &String)| format!("\n- {name}: {}", one_line(text, limit));
        match tools.has(tool) {
            true => heading.to_owned() + &entries.into_iter().map(line).collect::<String>(),
            false => String::new(),
        }
    };
    let agents = catalog.agents.iter().map(|agent| (&agent.name, &agent.description));
    let skills = catalog.skills.iter().filter(|skill| skill.is_for_model);
    let skills = skills.map(|skill| (&skill.template.name, &skill.template.description));
    paragraphs(&[
        list("Agent", "Subagent types:", agents.collect()),
        list("Skill", "Skills:", skills.collect()),
        tools.servers_inventory(),
    ])
}

fn open_work(own: &Conversation, state: &SessionState) -> Option<Event> {
    let plan = own.plan.iter().map(|(_, plan)| {
        format!("The user approved this plan earlier. What is done or dropped stays so:\n{plan}\n")
    });
    let todos = own.todos.iter().map(|todo| {
        let status = match todo.status {
            TodoStatus::Completed => "completed",
            TodoStatus::InProgress => "in_progress",
            _ => "pending",
        };
        format!("Your task list has ({status}): {}", todo.content)
    });
    let tasks = state.tasks.running().map(|task| format!("{}: running.", named(task)));
    news(NewsTopic::OpenWork, plan.chain(todos).chain(tasks))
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
