//! Handles `/doctor`, `/env`, `/ide` and `/onboarding`.

use std::time::Duration;

use biu_events::CommandOutput;
use biu_replay::masking::masked;
use biu_replay::masking::setup as masking;
use biu_replay::one_line;
use reqwest::Url;

use super::arguments::{NoArguments, OptionalWord};
use super::{Arguments, CommandResult, cannot, row};
use crate::app::diagnosis::Checkup;
use crate::session::Session;
use crate::system::is_listed;

const OWN_PREFIXES: [&str; 7] =
    ["ANTHROPIC_", "BIUMIND_", "BIU_", "DEEPSEEK_", "GEMINI_", "OPENAI_", "OPENROUTER_"];
const SHARED_VARIABLES: &str = "ALL_PROXY BROWSER EDITOR HOME HTTPS_PROXY HTTP_PROXY NO_COLOR \
    NO_PROXY SSL_CERT_DIR SSL_CERT_FILE TERM TMPDIR VISUAL";
const MAX_VALUE_BYTES: usize = 300;
const MODEL_WAIT: Duration = Duration::from_secs(2);

pub(super) async fn doctor(session: &Session, given: &Arguments<'_>) -> CommandResult {
    let NoArguments {} = given.parse()?;
    let tools = &session.tools;
    let checkup = Checkup {
        env: tools.env.clone(),
        config: session.config.clone(),
        is_config_broken: false,
        route_flags: session.route_flags.clone(),
        model: model_of(session).await,
        settings: session.settings.clone(),
        authority: tools.authority.clone(),
        catalog: tools.extensions.catalog(),
    };
    tools.extensions.mcp.start();
    let mut built_in = session.app.list_commands(session);
    built_in.retain(|command| command.source.is_none());
    Ok(checkup.report(Checkup::wait_for(&tools.extensions.mcp.servers), &built_in).await)
}

/// Returns the session's model, or `None` if only the server knows it and does not answer in time.
/// The checkup then asks the server again.
async fn model_of(session: &Session) -> Option<String> {
    let choice =
        tokio::time::timeout(MODEL_WAIT, session.models().ok()?.current(&session.journal)).await;
    Some(choice.ok()?.ok()?.model)
}

pub(super) async fn env(session: &Session, given: &Arguments<'_>) -> CommandResult {
    let OptionalWord { word } = given.parse()?;
    let wanted = word.unwrap_or_default();
    let filter = wanted.to_uppercase();
    let settings = session.settings.current();
    let shown = |(name, value): (&str, &str)| {
        let capitals = name.to_uppercase();
        let is_known = OWN_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || is_listed(SHARED_VARIABLES, &capitals);
        let value = match (is_known, settings.env.contains_key(name)) {
            (false, false) => return None,
            (_, true) => format!("{} (from the settings)", masked(value)),
            (true, false) => one_line(&masking::named(name, value), MAX_VALUE_BYTES),
        };
        capitals.contains(&filter).then(|| row([&one_line(name, MAX_VALUE_BYTES), &value]))
    };
    let mut rows: Vec<_> = session.env.variables().filter_map(shown).collect();
    rows.sort();
    Ok(if !rows.is_empty() {
        CommandOutput::table(rows)
    } else if wanted.is_empty() {
        CommandOutput::text("No variable that bears on biu is set.")
    } else {
        CommandOutput::text(format!("No variable that bears on biu has {wanted:?} in its name."))
    })
}

pub(super) async fn ide(session: &Session, given: &Arguments<'_>) -> CommandResult {
    let NoArguments {} = given.parse()?;
    let env = &session.env;
    let Some(url) = env.var("BIU_BRIDGE_URL") else {
        return Ok(CommandOutput::text(
            "No IDE bridge is named: BIU_BRIDGE_URL is not set. `biu serve` starts one and prints \
             its address. Its token, if it has one, goes in BIU_BRIDGE_TOKEN.",
        ));
    };
    let shown = one_line(&masking::named("url", url), MAX_VALUE_BYTES);
    if !Url::parse(url).is_ok_and(|url| is_listed("http https ws wss", url.scheme())) {
        let problem =
            format!("BIU_BRIDGE_URL is {shown:?}. Set it to a URL such as http://127.0.0.1:8088");
        return Err(cannot(problem));
    }
    let (token, hookup) = match env.var("BIU_BRIDGE_TOKEN") {
        Some(token) => (masked(token), ", with the value of BIU_BRIDGE_TOKEN as its bearer token"),
        None => ("none: BIU_BRIDGE_TOKEN is not set".to_owned(), ""),
    };
    let facts = CommandOutput::table(vec![row(["bridge", &shown]), row(["token", &token])]);
    Ok(facts.with_text(format!(
        "Point the editor at that address{hookup}. biu has not checked that a bridge listens there."
    )))
}

pub(super) async fn onboarding(session: &Session, given: &Arguments<'_>) -> CommandResult {
    let NoArguments {} = given.parse()?;
    let instructions = if session.env.project().join("BIUMIND.md").exists() {
        row(["/memory", "shows what the model is told each time, such as your BIUMIND.md"])
    } else {
        row(["/init", "writes a BIUMIND.md, which the model reads in every session"])
    };
    let trust = if session.settings.current().is_trusted {
        row(["/trust", "shows why this folder's hooks, servers and settings count"])
    } else {
        row(["/trust here", "lets this folder's hooks, servers and settings count"])
    };
    let steps = vec![
        row(["/doctor", "checks the set-up; `biu init` chooses a provider"]),
        instructions,
        trust,
        row(["/permissions", "shows what runs unasked; biu asks about the rest"]),
        row(["/ultraplan <task>", "has a plan made for your approval, before anything changes"]),
        row(["/undo", "takes back the last turn's changes to files, a command's too"]),
        row(["/cost", "shows what the conversation has cost"]),
        row(["biu --continue", "goes on with this folder's last conversation"]),
    ];
    let welcome = "Type a task in plain words, such as \"explain this project\" or \"fix the failing \
                   test\".\n@path attaches a file, and Esc interrupts a turn.\n";
    Ok(CommandOutput::text(welcome).with_table(steps).with_text(
        "\n/help lists every command. `biu demo` shows a whole session, and needs no key.",
    ))
}
