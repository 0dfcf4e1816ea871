//! Prompts from the user's files: custom commands, skills and workflows.

use biu_events::{CommandEffect, CommandInfo, CommandOutput};
use clap::{Parser, Subcommand};

use super::arguments::not_a_flag;
use super::{Arguments, CommandResult, TurnResult, cannot, row};
use crate::extensions::{Expansion, ExtensionCatalog, Template, Workflow};
use crate::session::{CommandOutcome, Session, TurnOpening};

/// Returns the user's command with this name, or else the skill with this name if the user may run
/// it.
pub(super) fn find<'a>(catalog: &'a ExtensionCatalog, name: &str) -> Option<&'a Template> {
    let skill =
        || catalog.skill(name).filter(|skill| skill.is_for_user).map(|skill| &skill.template);
    catalog.command(name).or_else(skill)
}

/// Returns the user's commands and skills as entries for `/help`.
pub(super) fn table(
    catalog: &ExtensionCatalog,
    is_built_in: impl Fn(&str) -> bool,
) -> Vec<CommandInfo> {
    let info = |template: &Template, kind: &str| {
        let Template { name, argument_hint, description, source, .. } = template;
        let (effect, group) = (CommandEffect::Prompt, "Your commands and skills");
        let name = if is_built_in(name) { template.long_name() } else { name.clone() };
        let mut info = CommandInfo::new(&name, argument_hint, description, effect, group);
        info.source = Some(format!("{source}{kind}"));
        info
    };
    let skills = catalog
        .skills
        .iter()
        .filter(|skill| skill.is_for_user && catalog.command(&skill.template.name).is_none());
    let commands = catalog.commands.iter().map(|command| info(command, ""));
    commands.chain(skills.map(|skill| info(&skill.template, " skill"))).collect()
}

#[derive(Parser)]
struct SkillsArguments {
    #[command(subcommand)]
    action: Option<SkillsAction>,
}

#[derive(Subcommand)]
enum SkillsAction {
    List,
    Show {
        #[arg(allow_hyphen_values = true)]
        name: String,
        #[arg(default_value = "")]
        arguments: String,
    },
}

pub(super) async fn skills(session: &Session, given: &Arguments<'_>) -> CommandResult {
    let SkillsArguments { action } = given.parse_with_text_after(2)?;
    let catalog = session.extensions.catalog();
    match action.unwrap_or(SkillsAction::List) {
        SkillsAction::List => {
            Ok(list(catalog.skills.iter().map(|skill| &skill.template), "skills/<name>/SKILL.md"))
        }
        SkillsAction::Show { name, arguments } => match catalog.skill(&name) {
            Some(skill) => Ok(preview(&skill.template.expand(&arguments, &session.env))),
            None => Err(cannot(format!("there is no skill {name:?}. /skills lists them"))),
        },
    }
}

#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct WorkflowArguments {
    #[command(subcommand)]
    action: Option<WorkflowAction>,
    /// The workflow to run.
    #[arg(allow_hyphen_values = true, value_parser = not_a_flag)]
    name: Option<String>,
    #[arg(default_value = "")]
    arguments: String,
}

#[derive(Subcommand)]
enum WorkflowAction {
    Show {
        #[arg(allow_hyphen_values = true)]
        name: String,
        #[arg(default_value = "")]
        arguments: String,
    },
}

pub(super) async fn workflow(session: &Session, given: &Arguments<'_>) -> TurnResult {
    let words_up_to_name = if given.first_word() == Some("show") { 2 } else { 1 };
    let WorkflowArguments { action, name, arguments } =
        given.parse_with_text_after(words_up_to_name)?;
    let catalog = session.extensions.catalog();
    let env = &session.env;
    let named = |name: &str| {
        catalog
            .workflow(name)
            .ok_or_else(|| cannot(format!("there is no workflow {name:?}. /workflow lists them")))
    };
    if let Some(WorkflowAction::Show { name, arguments }) = action {
        let Workflow { template, requires, .. } = named(&name)?;
        let facts = [
            ("file", template.path.display().to_string()),
            ("args", template.argument_hint.clone()),
            ("requires", requires.join(", ")),
        ];
        let facts = facts
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| row([name, value]));
        let body = template.expand(&arguments, env);
        let output = CommandOutput::table(facts.collect()).with_text(format!("\n{body}"));
        return Ok(CommandOutcome::Output(output));
    }
    let Some(name) = name else {
        let templates = catalog.workflows.iter().map(|workflow| &workflow.template);
        return Ok(CommandOutcome::Output(list(templates, "workflows/<name>.md")));
    };
    let workflow = named(&name)?;
    workflow.check(env).await.map_err(cannot)?;
    Ok(CommandOutcome::Open(TurnOpening::Prompt(workflow.template.expand(&arguments, env))))
}

/// Lists the templates. If there are none, it suggests writing one at `place` in `~/.biumind`.
fn list<'a>(templates: impl ExactSizeIterator<Item = &'a Template>, place: &str) -> CommandOutput {
    let line = |template: &Template| {
        let name = format!("{} {}", template.name, template.argument_hint);
        row([name.trim_end(), &template.source.to_string(), &template.description])
    };
    match templates.len() {
        0 => CommandOutput::text(format!("There are none. Write one as ~/.biumind/{place}.")),
        _ => CommandOutput::table(templates.map(line).collect()),
    }
}

fn preview(expansion: &Expansion) -> CommandOutput {
    let output = CommandOutput::text(expansion.to_string());
    expansion
        .unhonoured
        .iter()
        .fold(output, |output, remark| output.with_text(format!("Note: {remark}")))
}
