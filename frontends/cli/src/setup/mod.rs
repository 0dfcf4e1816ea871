//! The questions before a first session, as plain lines: trust in the folder, a provider, and a mode.

mod init;
mod lines;

use std::io;

use biu_engine::{FirstRun, KnownVendor, NewProvider};
use biu_events::{PermissionMode, Refusal};
pub(crate) use init::Init;
use lines::{ask_optionally, confirm, say, stdin_is_terminal};
pub(crate) use lines::{ask_secretly, ask_until};
use rustix::termios::{QueueSelector, tcflush};

/// The number of vendors that stand before the choices of another server and a relay. Scripts rely on
/// those two numbers.
const FIRST_VENDORS: usize = 5;
const SERVER: &str = "server";
const RELAY: &str = "relay";
const MAX_LISTED_MODELS: usize = 15;

/// Asks whether to trust the folder, if it has settings that apply only once it is trusted.
pub(crate) fn ask_about_trust(first_run: &FirstRun) -> Result<(), Refusal> {
    let waiting = first_run.awaiting_trust()?;
    if waiting.is_empty() {
        return Ok(());
    }
    say(&format!(
        "{} has settings of its own, which can run commands and allow calls:",
        first_run.folder().display()
    ))?;
    for keys in &waiting {
        say(&format!("  {keys}"))?;
    }
    // What was typed before the question appeared is no answer to it.
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    if confirm("Trust this folder? Without that, biu works and skips them.")? {
        first_run.trust_folder()?;
    }
    Ok(())
}

/// Runs the short form of `biu init`. It asks again until a provider has answered, and saves that
/// one.
pub(crate) async fn choose_provider(first_run: &FirstRun) -> Result<(), Refusal> {
    say("biu needs a model. (`biu demo` needs none.) Where is yours?")?;
    let (mut provider, models) = loop {
        let name = ask_name(false)?.to_owned();
        let mut provider = NewProvider { name, ..NewProvider::default() };
        ask_address_and_key(&mut provider)?;
        match first_run.models_to_choose_from(&provider).await {
            Ok(models) => break (provider, models),
            Err(problem) => {
                say(&format!("That did not work: {problem}\nTry again, or leave with Ctrl-C."))?
            }
        }
    };
    if let Some(models) = models {
        provider.model = Some(choose_model(&models)?);
    }
    save(first_run, &provider, choose_mode(first_run)?)
}

/// Recommends auto mode. Returns `None` if the user has a mode already, or a pipe gives no answer.
fn choose_mode(first_run: &FirstRun) -> Result<Option<PermissionMode>, Refusal> {
    if first_run.has_mode() {
        return Ok(None);
    }
    say("In auto mode, biu edits and runs commands in a sandbox, without asking.")?;
    say("/undo takes that back. biu still asks before it pushes, uses your")?;
    say("credentials, or reaches an unknown host.")?;
    if let Some(problem) = first_run.sandbox_problem() {
        say(&format!("Here it would ask before commands for now, because {problem}."))?;
    }
    let answer = ask_optionally("Use auto mode (recommended)? [Y/n]")?.map(|it| it.to_lowercase());
    Ok(match answer.as_deref() {
        // A script that was written without this question has not agreed.
        None if !stdin_is_terminal() => None,
        None | Some("y" | "yes") => Some(PermissionMode::Auto),
        Some(_) => Some(PermissionMode::Default),
    })
}

fn save(
    first_run: &FirstRun,
    provider: &NewProvider,
    mode: Option<PermissionMode>,
) -> Result<(), Refusal> {
    let backup = first_run.save(provider, mode)?;
    say(&format!("Saved in {}.", first_run.config_path().display()))?;
    if let Some(backup) = backup {
        say(&format!("The earlier one is now {}.", backup.display()))?;
    }
    Ok(())
}

fn ask_name(may_be_relay: bool) -> Result<&'static str, Refusal> {
    let mut choices: Vec<_> = KnownVendor::all().iter().map(|it| (it.name, it.label)).collect();
    if may_be_relay {
        choices.insert(FIRST_VENDORS, (RELAY, "A model relay"));
    }
    choices.insert(FIRST_VENDORS, (SERVER, "Another server that speaks Chat Completions"));
    for ((_, label), number) in choices.iter().zip(1..) {
        say(&format!("  {number}  {label}"))?;
    }
    ask_until("Number:", |answer| {
        for ((name, _), number) in choices.iter().zip(1..) {
            if answer.eq_ignore_ascii_case(name) || answer.parse::<i32>() == Ok(number) {
                return Some(*name);
            }
        }
        None
    })
}

/// Asks for the provider's address and key, where they are needed and not known yet.
fn ask_address_and_key(provider: &mut NewProvider) -> Result<(), Refusal> {
    let vendor =
        KnownVendor::all().into_iter().find(|it| it.name == provider.name && !it.is_self_hosted);
    for (key, question, is_optional) in vendor.iter().flat_map(|vendor| &vendor.url_parts) {
        if provider.endpoint.is_none() && !provider.url_parts.contains_key(*key) {
            let answer = if *is_optional {
                ask_optionally(question)?
            } else {
                Some(ask_until(question, |answer| (!answer.is_empty()).then(|| answer.to_owned()))?)
            };
            provider.url_parts.extend(answer.map(|answer| ((*key).to_owned(), answer)));
        }
    }
    let (address_question, key_question) = if provider.is_relay() {
        (Some("The relay's URL:"), "Its token, or none for `biu auth login` (not shown):")
    } else if vendor.is_some() {
        (None, "API key (not shown):")
    } else {
        (
            Some("Its address, such as http://127.0.0.1:11434:"),
            "API key, if it needs one (not shown):",
        )
    };
    if provider.endpoint.is_none()
        && let Some(question) = address_question
    {
        // A relay is usually on another machine and is sent a token, so it defaults to HTTPS.
        let scheme = if provider.is_relay() { "https" } else { "http" };
        provider.endpoint = Some(ask_until(question, |address| match address {
            "" => None,
            _ if address.contains("://") => Some(address.to_owned()),
            _ => Some(format!("{scheme}://{address}")),
        })?);
    }
    if provider.api_key.is_none() && provider.api_key_command.is_none() {
        match vendor.and_then(|vendor| vendor.key_command) {
            Some(command) => say(&format!("biu gets its key from `{command}`."))?,
            None => provider.api_key = ask_secretly(key_question)?,
        }
    }
    Ok(())
}

fn choose_model(models: &[String]) -> Result<String, Refusal> {
    let listed = &models[..models.len().min(MAX_LISTED_MODELS)];
    if let [only] = listed {
        return Ok(only.clone());
    }
    if listed.is_empty() {
        let question = "The id of the model, or the name of its deployment:";
        return ask_until(question, |answer| (!answer.is_empty()).then(|| answer.to_owned()));
    }
    for (id, number) in listed.iter().zip(1..) {
        say(&format!("  {number:>2}  {id}"))?;
    }
    ask_until("Which model? Its number, or any id:", |answer| match answer.parse::<usize>() {
        Ok(number) => listed.get(number.wrapping_sub(1)).cloned(),
        Err(_) => (!answer.is_empty()).then(|| answer.to_owned()),
    })
}
