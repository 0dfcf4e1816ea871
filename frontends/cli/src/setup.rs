//! The questions before a first session, as plain lines: trust in the folder, and a provider.

use std::io::{self, BufRead, Write};

use biu_engine::{FirstRun, NewProvider};
use biu_events::{Refusal, RefusalKind};
use biu_replay::inert;
use rustix::termios::{LocalModes, OptionalActions, QueueSelector, tcflush, tcgetattr, tcsetattr};

/// Each with its name in the config. The last needs an address.
const PROVIDERS: [(&str, &str); 6] = [
    ("anthropic", "Anthropic"),
    ("openai", "OpenAI"),
    ("openrouter", "OpenRouter"),
    ("deepseek", "DeepSeek"),
    ("gemini", "Gemini"),
    ("server", "Another server that speaks Chat Completions, such as Ollama or vLLM"),
];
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
    match ask("Trust this folder? Without that, biu works and skips them. [y/N]")?
        .to_lowercase()
        .as_str()
    {
        "y" | "yes" => first_run.trust_folder(),
        _ => Ok(()),
    }
}

/// Goes on until a provider has answered, and saves that one.
pub(crate) async fn choose_provider(first_run: &FirstRun) -> Result<(), Refusal> {
    say("biu needs a model. (`biu demo` needs none.) Where is yours?")?;
    let (mut provider, models) = loop {
        let provider = describe_provider()?;
        match first_run.models_to_choose_from(&provider).await {
            Ok(models) => break (provider, models),
            Err(problem) => {
                say(&format!("That did not work: {problem}\nTry again, or leave with Ctrl-C."))?
            }
        }
    };
    provider.model = models.map(|models| choose_model(&models)).transpose()?;
    first_run.save(&provider)?;
    say(&format!("Saved in {}.", first_run.config_path().display()))
}

fn describe_provider() -> Result<NewProvider, Refusal> {
    PROVIDERS
        .iter()
        .zip(1..)
        .try_for_each(|((_, label), number)| say(&format!("  {number}  {label}")))?;
    let name = loop {
        let answer = ask("Number:")?.to_lowercase();
        let named = PROVIDERS
            .iter()
            .zip(1..)
            .find(|((name, _), number)| answer == *name || answer.parse() == Ok(*number));
        if let Some(((name, _), _)) = named {
            break *name;
        }
    };
    let mut provider = NewProvider::default();
    name.clone_into(&mut provider.name);
    let mut question = "API key (not shown):";
    if name == "server" {
        let address = ask("Its address, such as http://127.0.0.1:11434:")?;
        provider.endpoint =
            Some(if address.contains("://") { address } else { format!("http://{address}") });
        question = "API key, if it needs one (not shown):";
    }
    provider.api_key = Some(ask_secretly(question)?).filter(|key| !key.is_empty());
    Ok(provider)
}

fn choose_model(models: &[String]) -> Result<String, Refusal> {
    let listed = &models[..models.len().min(MAX_LISTED_MODELS)];
    if let [only] = listed {
        return Ok(only.clone());
    }
    listed.iter().zip(1..).try_for_each(|(id, number)| say(&format!("  {number:>2}  {id}")))?;
    loop {
        let answer = ask("Which model? Its number, or any id:")?;
        match answer.parse::<usize>().map(|number| listed.get(number.wrapping_sub(1))) {
            Ok(Some(id)) => return Ok(id.clone()),
            Err(_) if !answer.is_empty() => return Ok(answer),
            _ => {}
        }
    }
}

fn say(text: &str) -> Result<(), Refusal> {
    writeln!(io::stdout(), "{}", inert(text)).map_err(unanswered)
}

fn ask(question: &str) -> Result<String, Refusal> {
    write!(io::stdout(), "{question} ").and_then(|()| io::stdout().flush()).map_err(unanswered)?;
    let line =
        io::stdin().lock().lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()));
    Ok(line.map_err(unanswered)?.trim().to_owned())
}

/// Ctrl-C ends the line in place of the process, so that the echo is always turned on again.
fn ask_secretly(question: &str) -> Result<String, Refusal> {
    const CTRL_C: u8 = 3;
    let usual = tcgetattr(io::stdin()).map_err(|cause| unanswered(cause.into()))?;
    let mut quiet = usual.clone();
    quiet.local_modes.remove(LocalModes::ECHO | LocalModes::ISIG);
    quiet.special_codes[rustix::termios::SpecialCodeIndex::VEOL] = CTRL_C;
    let mut line = [0; 4096];
    let read = (|| {
        tcsetattr(io::stdin(), OptionalActions::Now, &quiet)?;
        write!(io::stdout(), "{question} ").and_then(|()| io::stdout().flush())?;
        Ok(rustix::io::read(io::stdin(), &mut line)?)
    })();
    let _ = tcsetattr(io::stdin(), OptionalActions::Now, &usual);
    say("")?;
    match &line[..read.map_err(unanswered)?] {
        [] | [.., CTRL_C] => Err(unanswered(io::ErrorKind::UnexpectedEof.into())),
        typed => Ok(String::from_utf8_lossy(typed).trim().to_owned()),
    }
}

fn unanswered(cause: io::Error) -> Refusal {
    let message = match cause.kind() {
        io::ErrorKind::UnexpectedEof => "left without an answer; nothing was saved.".to_owned(),
        _ => format!("cannot ask: {cause}."),
    };
    Refusal::new(RefusalKind::Closed, message)
}
