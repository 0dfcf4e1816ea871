//! Who answers a permission prompt when there is no screen.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read};

use biu_events::{Answer, PermissionPrompt, ToolCall};
use serde_json::Value;
use tokio::sync::mpsc;

const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_NAMED_RULES: usize = 20;

/// How permission prompts are answered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Policy {
    /// Every prompt is denied, so that a run fails rather than hangs.
    #[default]
    Deny,
    Allow,
    /// A person answers with a line.
    Stdin,
    /// A program answers with a line of JSON.
    StdinJson,
}

impl Policy {
    pub fn answers_questions(self) -> bool {
        self == Self::Stdin
    }

    pub fn reads_stdin(self) -> bool {
        matches!(self, Self::Stdin | Self::StdinJson)
    }
}

/// Answers permission prompts by a [`Policy`], and reads the lines of stdin that this takes.
pub(crate) struct Answerer {
    policy: Policy,
    /// The lines of stdin. The reader starts when the first line is needed.
    lines: Option<mpsc::Receiver<String>>,
    /// How many prompts the `deny` policy has refused.
    pub(crate) refused: usize,
    /// The allow rules that would have spared those prompts.
    missing_rules: BTreeSet<String>,
}

impl Answerer {
    pub(crate) fn new(policy: Policy) -> Self {
        Self { policy, lines: None, refused: 0, missing_rules: BTreeSet::new() }
    }

    /// Says what the `deny` policy has refused, and names the narrowest way to allow that.
    pub(crate) fn advice(&self) -> String {
        let quoted = |rule: &String| format!("--allow '{}'", rule.replace('\'', r"'\''"));
        let flags: Vec<_> = self.missing_rules.iter().take(MAX_NAMED_RULES).map(quoted).collect();
        let remedy = if flags.is_empty() {
            "No allow rule covers them. With --permission-policy stdin, you can answer.".to_owned()
        } else {
            format!("To allow just those, add: {}", flags.join(" "))
        };
        let calls = biu_events::Count::new(self.refused, "call", "calls");
        format!("the deny policy refused {calls} that needed permission. {remedy}")
    }

    /// Returns what a person should read of a prompt before it is answered, if anything.
    pub(crate) fn announcement(
        &self,
        call: &ToolCall,
        prompt: &PermissionPrompt,
    ) -> Option<String> {
        let summary = call.summary();
        let PermissionPrompt { reason, grant, .. } = prompt;
        let suggestions = prompt
            .suggestions
            .iter()
            .map(|offer| format!("  {}: {}\n", offer.hot_key, offer.label));
        match self.policy {
            Policy::Deny => Some(format!("denied {summary}: {reason}")),
            Policy::Stdin => Some(format!(
                "{summary} needs permission: {reason}\n  a: {}\n{}{}  d and a sentence: deny, and tell the model\n  anything else: deny",
                if grant.is_empty() { "approve" } else { "allow once" },
                if grant.is_empty() {
                    String::new()
                } else {
                    format!("  s: allow {grant} for this run\n")
                },
                suggestions.collect::<String>()
            )),
            Policy::Allow | Policy::StdinJson => None,
        }
    }

    pub(crate) async fn answer(&mut self, call: &ToolCall, prompt: &PermissionPrompt) -> Answer {
        let answer = match self.policy {
            Policy::Allow => Some(Answer::Allow),
            Policy::Deny => {
                self.refused += 1;
                self.missing_rules.extend(prompt.rules.iter().cloned());
                return Answer::Deny {
                    reason: format!(
                        "{}, and nobody is here to approve that",
                        prompt.reason.trim_end_matches('.')
                    ),
                    message: String::new(),
                };
            }
            Policy::Stdin => self.ask_person(prompt).await,
            Policy::StdinJson => self.ask_program(call).await,
        };
        answer.unwrap_or_else(Answer::refusal)
    }

    async fn ask_person(&mut self, prompt: &PermissionPrompt) -> Option<Answer> {
        let line = self.next_line().await?;
        if let Some(message) = line.trim().strip_prefix("d ") {
            return Some(Answer::refusal_with(message));
        }
        match line.trim().to_lowercase().as_str() {
            "a" | "allow" => Some(Answer::Allow),
            "s" | "always" | "shift+a" => Some(Answer::Remember),
            key => {
                let chosen =
                    prompt.suggestions.iter().position(|offer| offer.hot_key.to_string() == key);
                chosen.map(|index| Answer::Suggestion { index })
            }
        }
    }

    /// Reads lines until one is a JSON object about `call` or about no call. Returns `None` if that
    /// object neither allows the call nor has a message.
    async fn ask_program(&mut self, call: &ToolCall) -> Option<Answer> {
        loop {
            let Ok(line @ Value::Object(_)) = serde_json::from_str(&self.next_line().await?) else {
                continue;
            };
            let id = &line["tool_use_id"];
            if id.is_null() || id == "" || id == call.id.as_str() {
                return match line["decision"].as_str()?.to_lowercase().as_str() {
                    "allow" | "allow_once" => {
                        let chosen = line["selected_suggestion"]
                            .as_u64()
                            .and_then(|index| index.try_into().ok());
                        Some(chosen.map_or(Answer::Allow, |index| Answer::Suggestion { index }))
                    }
                    "always" | "allow_always" => Some(Answer::Remember),
                    _ => line["message"].as_str().map(Answer::refusal_with),
                };
            }
        }
    }

    pub(crate) async fn next_line(&mut self) -> Option<String> {
        self.lines.get_or_insert_with(read_lines).recv().await
    }
}

/// Reads stdin's lines on a thread of its own, since a read that never returns must not hold up the
/// exit.
fn read_lines() -> mpsc::Receiver<String> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut stdin = BufReader::new(crate::stdin());
        let mut line = Vec::new();
        while let Ok(length @ 1..) = (&mut stdin).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)
        {
            if length as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
                // The rest of an overlong line must not pass for an answer.
                let _ = stdin.skip_until(b'\n');
                line.clear();
            }
            let text = String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').to_owned();
            if sender.blocking_send(text).is_err() {
                return;
            }
            line.clear();
        }
    });
    lines
}
