//! The questions before a first session, as plain lines: trust in the folder, and a provider.

mod init;
mod lines;

use std::io;

use biu_engine::{FirstRun, NewProvider};
use biu_events::Refusal;
pub(crate) use init::Init;
use lines::{ask_secretly, ask_until, confirm, say};
use rustix::termios::{QueueSelector, tcflush};

/// Each with its name in the config. The last two need an address.
const PROVIDERS: [(&str, &str); 7] = [
    ("anthropic", "Anthropic"),
    ("openai", "OpenAI"),
    ("openrouter", "OpenRouter"),
    ("deepseek", "DeepSeek"),
    ("gemini", "Gemini"),
    (SERVER, "Another server that speaks Chat Completions, such as Ollama or vLLM"),
    (RELAY, "A model relay"),
];
const DIRECT_PROVIDERS: &[(&str, &str)] = PROVIDERS.split_at(6).0;
const VENDORS: &[(&str, &str)] = PROVIDERS.split_at(5).0;
const SERVER: &str = "server";
const RELAY: &str = "relay";
const MAX_LISTED_MODELS: usize = 15;

/// Nothing is asked of a folder that has nothing waiting.
pub(crate) fn ask_about_trust(first_run: &FirstRun) -> Result<(), Refusal> {
    let waiting = first_run.awaiting_trust()?;
    if waiting.is_empty() {
        return Ok(());
    }
    say(&format!(
        "{} has settings of its own, which can run commands and allow calls:",
        first_run.folder().display()
    ))?;
    waiting.iter().try_for_each(|keys| say(&format!("  {keys}")))?;
    // What was typed before the question appeared is no answer to it.
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    match confirm("Trust this folder? Without that, biu works and skips them.")? {
        true => first_run.trust_folder(),
        false => Ok(()),
    }
}

/// The short form of `biu init`. It goes on until a provider has answered, and saves that one.
pub(crate) async fn choose_provider(first_run: &FirstRun) -> Result<(), Refusal> {
    say("biu needs a model. (`biu demo` needs none.) Where is yours?")?;
    let (mut provider, models) = loop {
        let mut provider = NewProvider::default();
        ask_name(DIRECT_PROVIDERS)?.clone_into(&mut provider.name);
        ask_address_and_key(&mut provider)?;
        match first_run.models_to_choose_from(&provider).await {
            Ok(models) => break (provider, models),
            Err(problem) => {
                say(&format!("That did not work: {problem}\nTry again, or leave with Ctrl-C."))?
            }
        }
    };
    provider.model = models.map(|models| choose_model(&models)).transpose()?;
    save(first_run, &provider)
}

fn save(first_run: &FirstRun, provider: &NewProvider) -> Result<(), Refusal> {
    let backup = first_run.save(provider)?;
    say(&format!("Saved in {}.", first_run.config_path().display()))?;
    backup.map_or(Ok(()), |backup| say(&format!("The earlier one is now {}.", backup.display())))
}

fn ask_name(choices: &[(&'static str, &str)]) -> Result<&'static str, Refusal> {
    let numbered = || choices.iter().zip(1..);
    numbered().try_for_each(|((_, label), number)| say(&format!("  {number}  {label}")))?;
    ask_until("Number:", |answer| {
        let is_meant =
            |name: &str, number| answer.eq_ignore_ascii_case(name) || answer.parse() == Ok(number);
        numbered().find(|((name, _), number)| is_meant(name, *number)).map(|((name, _), _)| *name)
    })
}

/// Asks for what is not known yet.
fn ask_address_and_key(provider: &mut NewProvider) -> Result<(), Refusal> {
    let is_vendor = VENDORS.iter().any(|(name, _)| *name == provider.name);
    let (address, key) = match (provider.is_relay(), is_vendor) {
        (true, _) => {
            (Some("The relay's URL:"), "Its token, or none for `biu auth login` (not shown):")
        }
        (_, true) => (None, "API key (not shown):"),
        _ => (
            Some("Its address, such as http://127.0.0.1:11434:"),
            "API key, if it needs one (not shown):",
        ),
    };
    if let Some(question) = address.filter(|_| provider.endpoint.is_none()) {
        // A relay is far away, and gets a token.
        let scheme = if provider.is_relay() { "https" } else { "http" };
        provider.endpoint = Some(ask_until(question, |address| match address {
            "" => None,
            _ if address.contains("://") => Some(address.to_owned()),
            _ => Some(format!("{scheme}://{address}")),
        })?);
    }
    if provider.api_key.is_none() {
        provider.api_key = ask_secretly(key)?;
    }
    Ok(())
}

fn choose_model(models: &[String]) -> Result<String, Refusal> {
    let listed = &models[..models.len().min(MAX_LISTED_MODELS)];
    if let [only] = listed {
        return Ok(only.clone());
    }
    listed.iter().zip(1..).try_for_each(|(id, number)| say(&format!("  {number:>2}  {id}")))?;
    ask_until("Which model? Its number, or any id:", |answer| match answer.parse::<usize>() {
        Ok(number) => listed.get(number.wrapping_sub(1)).cloned(),
        Err(_) => (!answer.is_empty()).then(|| answer.to_owned()),
    })
}
