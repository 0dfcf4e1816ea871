//! Keeps the model's context up to date. Where possible it appends a note, called news, which keeps the
//! prompt cache valid. Otherwise it rebuilds the context.

use std::collections::HashMap;

use biu_events::{Event, LogError, NewsTopic, RebuildCause, TodoStatus, ToolSpec};
use biu_replay::{Context, Conversation, SessionState, Task, one_line};

use super::instructions::paragraphs;
use super::surroundings;
use super::turn::Turn;
use crate::tools::Toolbox;
use biu_replay::masking::KnownSecrets;

/// The size of one list in the inventory. Its entries share this equally, within the next two bounds.
const LIST_BYTES: usize = 20_000;
const MIN_DESCRIPTION_BYTES: usize = 100;
const MAX_DESCRIPTION_BYTES: usize = 1500;

impl Turn {
    /// Updates the system prompt, the tools and the news. It runs at the start of a turn and after a
    /// compaction.
    pub(super) async fn bring_context_up_to_date(&self) -> Result<(), LogError> {
        self.wait_for_servers().await;
        let journal = self.journal();
        let system_prompt = &self.session.system_prompt;
        let outdated_by = journal.conversation(|own| own.outdated_by);
        if outdated_by.is_some() && self.is_main() {
            system_prompt.forget_files();
        }
        if outdated_by.is_some() {
            journal
                .commit_from(|state| open_work(state.conversation.of(journal.agent()), state))?;
        }
        let cause = match outdated_by {
            Some(cause) => Some(cause),
            None => self.cause_to_rebuild().await,
        };
        match cause {
            Some(cause) => self.rebuild_context(cause).await?,
            None => self.bring_tools_up_to_date().await?,
        }
        if self.is_main() {
            journal.commit_from(|state| surroundings::news(state, &self.tools.env))?;
        }
        Ok(())
    }

    /// Returns why the prompt has to be rendered anew, or `None` if the log's is still right.
    async fn cause_to_rebuild(&self) -> Option<RebuildCause> {
        let journal = self.journal();
        if journal.conversation(|own| own.context.prompt().is_none()) {
            return Some(RebuildCause::Start);
        }
        self.fit_tools_to_model().await;
        // They are compared with the log's, which are masked.
        let mut instructions = self.session.system_prompt.render(&self.tools);
        journal.secrets().mask(&mut instructions);
        let is_same = |own: &Conversation| {
            own.context.prompt().is_some_and(|it| it.instructions == instructions)
        };
        if journal.conversation(is_same) {
            return None;
        }
        let mut tools = self.tools.specs();
        journal.secrets().mask_tools(&mut tools);
        Some(if journal.conversation(|own| own.context.tools().ne(&tools)) {
            RebuildCause::ToolsChanged
        } else {
            RebuildCause::InstructionsChanged
        })
    }

    /// Tells the model of the background tasks that have ended since its last step.
    pub(super) fn tell_of_ended_tasks(&self) -> Result<(), LogError> {
        let report =
            |task: &Task| format!("{}: {}.\n{}", task.name(), task.state(), task.last_lines);
        let agent = self.journal().agent();
        self.journal().commit_from(|state| {
            news(NewsTopic::TasksEnded, state.tasks.unreported(agent).map(report))
        })?;
        Ok(())
    }

    /// Offers the editing tool that this turn's model was trained on, and no more tools than its window holds.
    async fn fit_tools_to_model(&self) {
        if let Ok(models) = self.session.models()
            && let Some(Ok(choice)) =
                self.cancel.run_until_cancelled(self.model_choice(models)).await
        {
            self.tools.fit_to_model(&choice.model, models.facts(&choice.model).context);
            self.tools.tell_once(models.remark_on_window(&choice.model).as_slice());
        }
    }

    /// Tells the model of changes to its tools and the inventory. It runs before each request, as a server
    /// may have connected or a deferred tool may have been loaded.
    pub(super) async fn bring_tools_up_to_date(&self) -> Result<(), LogError> {
        self.fit_tools_to_model().await;
        let journal = self.journal();
        let may_stay = self.tools.lingering();
        let offered = self.tools.offered();
        let wanted = offered.iter().map(|tool| tool.spec()).collect();
        let secrets = journal.secrets();
        match journal.conversation(|own| additions(&own.context, wanted, may_stay, &secrets)) {
            Some(tools) if tools.is_empty() => {}
            Some(tools) if self.can_append_tools().await => {
                self.commit(Event::ToolsAdded { tools })?
            }
            _ => return self.rebuild_context(RebuildCause::ToolsChanged).await,
        }
        let mut text = inventory(&self.tools);
        secrets.mask(&mut text);
        let is_any_late = self.tools.extensions.mcp.is_any_starting();
        let news = |own: &Conversation| {
            let first = own.context.prompt().map_or("", |prompt| &prompt.surroundings);
            let told = own.inventory_news.as_deref().unwrap_or(first);
            // After a resume, the entries of a server that is still starting are missing. They will be back
            // soon, so their absence is not news.
            let is_known = told.ends_with(&text)
                || (is_any_late && text.lines().all(|line| told.contains(line)));
            (!is_known).then_some(Event::NewsAdded { topic: NewsTopic::Inventory, text })
        };
        journal.commit_from_conversation(news).map(drop)
    }

    pub(super) async fn rebuild_context(&self, cause: RebuildCause) -> Result<(), LogError> {
        // The model is looked up, and the prompt and the tools are rendered, while git is at work on the status.
        let render = async {
            self.fit_tools_to_model().await;
            (self.session.system_prompt.render(&self.tools), self.tools.specs())
        };
        let (surroundings, (instructions, tools)) =
            tokio::join!(biased; surroundings::describe(&self.tools.env), render);
        self.commit(Event::ContextRebuilt {
            cause,
            instructions,
            surroundings: paragraphs(&[surroundings, inventory(&self.tools)]),
            tools,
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

/// Returns the `wanted` tools that the context lacks, or `None` if a tool that it has was changed or
/// removed.
fn additions(
    context: &Context,
    wanted: Vec<&ToolSpec>,
    may_stay: impl Fn(&str) -> bool,
    secrets: &KnownSecrets,
) -> Option<Vec<ToolSpec>> {
    let mut known: HashMap<_, _> = context.tools().map(|tool| (&tool.name, tool)).collect();
    let mut added = Vec::new();
    for tool in wanted {
        match known.remove(&tool.name) {
            None => added.push(tool.clone()),
            Some(known) if known != tool => {
                // The log's copy is masked, which is no change.
                let mut masked = [tool.clone()];
                secrets.mask_tools(&mut masked);
                if *known != masked[0] {
                    return None;
                }
            }
            Some(_) => {}
        }
    }
    known.keys().all(|name| may_stay(name)).then_some(added)
}

/// Lists what the model can ask for by name: subagent types, skills and deferred tools. The list is kept
/// out of the tool definitions, so that a change to it can be sent as news.
fn inventory(tools: &Toolbox) -> String {
    let catalog = tools.extensions.catalog();
    let list = |tool: &str, heading: &str, entries: Vec<(&String, &String)>| {
        let limit =
            (LIST_BYTES / entries.len().max(1)).clamp(MIN_DESCRIPTION_BYTES, MAX_DESCRIPTION_BYTES);
        let line =
            |(name, text): (&String, &String)| format!("\n- {name}: {}", one_line(text, limit));
        if tools.has(tool) {
            heading.to_owned() + &entries.into_iter().map(line).collect::<String>()
        } else {
            String::new()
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

/// Reminds the model of its approved plan, its task list and the running background tasks.
fn open_work(own: &Conversation, state: &SessionState) -> Option<Event> {
    let plan = own.plan.iter().map(|(_, plan)| {
        format!("The user approved this plan earlier. What is done or dropped stays so:\n{plan}\n")
    });
    let todos = own.todos.iter().map(|todo| {
        let status = match todo.status {
            TodoStatus::Completed => "completed",
            TodoStatus::InProgress => "in_progress",
            TodoStatus::Pending => "pending",
        };
        format!("Your task list has ({status}): {}", todo.content)
    });
    let tasks = state.tasks.running().map(|task| format!("{}: running.", task.name()));
    news(NewsTopic::OpenWork, plan.chain(todos).chain(tasks))
}

fn news(topic: NewsTopic, lines: impl Iterator<Item = String>) -> Option<Event> {
    let text = lines.collect::<Vec<_>>().join("\n").trim_end().to_owned();
    (!text.is_empty()).then_some(Event::NewsAdded { topic, text })
}
