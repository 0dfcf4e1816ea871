//! Handles `/agents`, and the commands that hand work to a subagent.

use biu_events::{AgentId, CommandOutput, Refusal};
use biu_replay::{SessionState, one_line};
use clap::Parser;

use super::arguments::not_blank;
use super::{Arguments, CommandResult, TurnResult, cannot, row, usage};
use crate::extensions::{AgentScope, create_agent};
use crate::session::{CommandOutcome, DelegatedTask, Session, TurnOpening};

const MAX_DESCRIPTION_BYTES: usize = 80;
const USUAL_SCOPE: &str = "this branch's changes, committed or not";

#[derive(Parser)]
struct CreateArguments {
    /// This is no subcommand, so that the flags may also come before it.
    #[arg(value_parser = ["create"])]
    _verb: String,
    name: String,
    #[arg(long, allow_hyphen_values = true, value_parser = not_blank)]
    scope: Option<String>,
    #[arg(long, allow_hyphen_values = true, value_parser = not_blank)]
    from: Option<String>,
    #[arg(long)]
    force: bool,
}

#[derive(Parser)]
struct DirectArguments {
    verb: String,
    id: String,
    message: Option<String>,
}

pub(super) async fn agents(session: &Session, given: &Arguments<'_>) -> CommandResult {
    if matches!(given.text, "" | "list") {
        return Ok(list(session));
    }
    match given.first_word() {
        Some("stop" | "send") => direct(session, given),
        _ => create(session, given.parse_quoted()?),
    }
}

/// Stops a subagent or an attempt that is at work, or sends it a message.
fn direct(session: &Session, given: &Arguments) -> CommandResult {
    let DirectArguments { verb, id, message } = given.parse_with_text_after(2)?;
    let id = AgentId::new(id);
    let (is_at_work, done) = match (&*verb, message) {
        ("stop", None) => (session.crew.stop(&id), "is being stopped"),
        ("send", Some(message)) => {
            (session.crew.send(&id, &message)?, "gets that before its next step")
        }
        _ => return Err(given.usage()),
    };
    if !is_at_work {
        return Err(cannot(format!(
            "{:.64} is not at work. /agents lists those that are",
            id.as_str()
        )));
    }
    Ok(CommandOutput::text(format!("{id} {done}.")))
}

fn at_work(state: &SessionState) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for agent in state.activity.subagents() {
        let mut own_calls =
            state.activity.calls().iter().filter(|open| open.agent.as_ref() == Some(&agent.id));
        let doing = own_calls.next_back().map_or("thinking".to_owned(), |open| open.call.summary());
        let cost =
            state.conversation.subagents.get(&agent.id).map(|it| it.cost.spend().to_string());
        rows.push(vec![
            agent.name(),
            cost.unwrap_or_default(),
            one_line(&doing, MAX_DESCRIPTION_BYTES),
        ]);
    }
    rows
}

fn list(session: &Session) -> CommandOutput {
    let catalog = session.extensions.catalog();
    let rows = catalog
        .agents
        .iter()
        .map(|agent| row([&agent.name, &agent.source.to_string(), &agent.description]));
    let remarks = catalog.agents.iter().flat_map(|agent| &agent.unhonoured);
    let mut output = CommandOutput::default();
    // A resumed log can have subagents that have ended with its process.
    if !session.crew.is_empty() {
        output = output
            .with_text("At work")
            .with_table(session.journal.read(at_work))
            .with_text("\nTypes");
    }
    remarks.fold(output.with_table(rows.collect()), |output, remark| {
        output.with_text(format!("Note: {remark}"))
    })
}

fn create(session: &Session, arguments: CreateArguments) -> CommandResult {
    let CreateArguments { name, scope, from, force, .. } = arguments;
    let scope = scope.as_deref().map_or(Ok(AgentScope::User), str::parse).map_err(usage)?;
    let preset = from.as_deref().map(str::parse).transpose().map_err(usage)?;
    let path = create_agent(&name, scope, preset, force, &session.env).map_err(cannot)?;
    session.refresh_extensions();
    Ok(CommandOutput::text(format!(
        "Wrote {}. Edit its description and its prompt.",
        path.display()
    )))
}

pub(super) async fn review(_: &Session, given: &Arguments<'_>) -> TurnResult {
    Ok(delegate("CodeReview", "Review", &scope(given)?))
}

pub(super) async fn verify(_: &Session, given: &Arguments<'_>) -> TurnResult {
    Ok(delegate("Verification", "Verify by running it, and end with the verdict", &scope(given)?))
}

pub(super) async fn ultraplan(_: &Session, given: &Arguments<'_>) -> TurnResult {
    let task = given.free_text()?;
    if task.is_empty() {
        return Err(given.usage());
    }
    Ok(delegate("Plan", "Design a plan for this task", &task))
}

/// Returns what the user wants reviewed or verified, which by default is this branch's changes.
fn scope(given: &Arguments) -> Result<String, Refusal> {
    let text = given.free_text()?;
    Ok(if text.is_empty() { USUAL_SCOPE.to_owned() } else { text })
}

/// Asks the session for a turn in which a subagent applies `instruction` to `subject`.
fn delegate(agent_type: &'static str, instruction: &str, subject: &str) -> CommandOutcome {
    CommandOutcome::Open(TurnOpening::Delegate(DelegatedTask {
        agent_type: agent_type.to_owned(),
        description: one_line(subject, MAX_DESCRIPTION_BYTES),
        task: format!("{instruction}: {subject}"),
        submits_plan: agent_type == "Plan",
    }))
}
