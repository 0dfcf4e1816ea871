//! Reads Claude Code's transcripts. A reply has a line for each of its blocks, and much that the program
//! itself says has the user's role.

use biu_events::{NewsTopic, Seq};
use serde_json::Value;

use super::builder::Builder;
use super::{Tree, items, text, within};

#[derive(Default)]
pub(super) struct State {
    /// The slash command whose prompt is in the next line, if it has one.
    command: Option<String>,
    /// What stays beside the summary that is in the next line.
    kept_from: Option<Seq>,
    has_own_title: bool,
}

impl State {
    pub(super) fn take(&mut self, line: &Value, number: u64, tree: &mut Tree, log: &mut Builder) {
        let kind = text(&line["type"]);
        let content = &line["message"]["content"];
        if kind == "custom-title" {
            self.has_own_title = true;
            log.set_title(text(&line["customTitle"]));
        } else if kind == "ai-title" && !self.has_own_title {
            log.set_title(text(&line["aiTitle"]));
        }
        // The result of a parallel call may be on a branch of its own.
        for result in items(content).iter().filter(|part| part["type"] == "tool_result") {
            let output = log.read_content(&result["content"]);
            log.tool_returns(text(&result["tool_use_id"]), output, result["is_error"] == true);
        }
        if line["isSidechain"] == true || !tree.visit(number, log.next_record()) {
            return;
        }
        match kind {
            "assistant" if line["isApiErrorMessage"] != true => self.take_reply(content, log),
            "user" => self.take_message(line, log),
            "attachment" if line["attachment"]["type"] == "queued_command" => {
                self.take_words(&line["attachment"]["prompt"], log)
            }
            "system" if line["subtype"] == "compact_boundary" => {
                let head = &line["compactMetadata"]["preservedSegment"]["headUuid"];
                self.kept_from = tree.record_of(text(head));
            }
            _ => {}
        }
    }

    fn take_reply(&mut self, content: &Value, log: &mut Builder) {
        if let Some(typed) = self.command.take() {
            log.user_says(typed.into(), None, None);
        }
        log.model_says(text(content));
        for block in items(content) {
            match text(&block["type"]) {
                "text" => log.model_says(text(&block["text"])),
                "tool_use" => {
                    // `Task` is the earlier name of the same tool.
                    let name = if block["name"] == "Task" { "Agent" } else { text(&block["name"]) };
                    log.model_calls(text(&block["id"]), name, &block["input"]);
                }
                _ => {}
            }
        }
    }

    fn take_message(&mut self, line: &Value, log: &mut Builder) {
        let content = &line["message"]["content"];
        let command = self.command.take();
        if line["isCompactSummary"] == true {
            let summary = log.read_content(content);
            log.compact(&summary.text, self.kept_from.take(), 0);
        } else if line["isMeta"] != true {
            self.take_words(content, log);
        } else if command.is_some() {
            let prompt = log.read_content(content);
            if !prompt.text.starts_with("<local-command-") {
                log.user_says(prompt, command, None);
            }
        } else {
            // This is a skill's text, a hook's output or the like, which the model has acted on.
            let said = log.read_content(content).text;
            if !["<local-command-", "<system-reminder>", "[Image"]
                .iter()
                .any(|start| said.starts_with(start))
            {
                log.tell(NewsTopic::Imported, &said);
            }
        }
    }

    fn take_words(&mut self, content: &Value, log: &mut Builder) {
        let message = log.read_content(content);
        let said = message.text.trim_start();
        if said.starts_with("[Request interrupted by user") {
            log.interrupt();
        } else if said.starts_with("<command-")
            && let Some(name) = within(said, "command-name")
        {
            let arguments = within(said, "command-args").unwrap_or_default();
            self.command = Some(format!("{name} {arguments}").trim_end().to_owned());
        } else if said.starts_with("<bash-") {
            log.tell(NewsTopic::Shell, said);
        } else if said.starts_with("<task-notification>") {
            log.tell(NewsTopic::Subagents, said);
        } else if !said.starts_with("<local-command-") {
            log.user_says(message, None, None);
        }
    }
}
