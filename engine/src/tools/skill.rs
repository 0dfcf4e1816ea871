//! The `Skill` tool, which loads a skill's instructions.

use std::sync::Arc;

use biu_events::{CallKind, CallOutcome, LogError};
use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::arguments::Alias;
use super::{CallContext, Concurrency, PreparedCall, Tool, ToolError, Toolbox, failed};
use crate::extensions::{Expansion, TemplatePiece};
use crate::permissions::Access;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Skill {
    skill: String,
    args: Option<String>,
}

impl Tool for Skill {
    const NAME: &str = "Skill";
    const ALIASES: &[Alias] = &[("skill", "name command"), ("args", "arguments")];
    const KIND: CallKind = CallKind::Other;
    const DESCRIPTION: &str = "Load a listed skill's instructions, before a task that it fits.";
    const CONCURRENCY: Concurrency = Concurrency::Delegating;

    fn is_usable(tools: &Toolbox) -> bool {
        tools.extensions.catalog().skills.iter().any(|skill| skill.is_for_model)
    }

    fn subject(&self) -> String {
        self.skill.clone()
    }

    fn prepare(self, cx: &CallContext) -> Result<PreparedCall<'_>, ToolError> {
        let catalog = cx.tools.extensions.catalog();
        let name = self.skill.trim().trim_start_matches('/');
        let skill = catalog.skill(name).filter(|skill| skill.is_for_model).ok_or_else(|| {
            let skills = catalog.skills.iter().filter(|skill| skill.is_for_model);
            let names: Vec<_> = skills.map(|skill| &*skill.template.name).collect();
            failed(format!("There is no skill {name:?}. The skills are: {}.", names.join(", ")))
        })?;
        let expansion =
            skill.template.expand(self.args.as_deref().unwrap_or_default(), &cx.tools.env);
        let names = skill.template.source.names_of(&skill.template.name);
        Ok(PreparedCall::new(Access::Extension(names), async move {
            // The model could give itself any right of a skill's by loading it. So those end with the
            // commands that the skill's own text runs.
            let loan = cx.tools.authority.lend(&expansion.allowed, &[]);
            let text = cx.tools.fill(&expansion, &cx.cancel).await?;
            drop(loan);
            let Some(agent) = expansion.agent.filter(|_| cx.tools.may_use("Agent")) else {
                return Ok(text.into());
            };
            let input = json!({"subagent_type": agent, "description": self.skill, "prompt": text, "run_in_background": false});
            match cx.tools.call("Agent", input, &cx.cancel).boxed().await? {
                (CallOutcome::Ok, output) => Ok(output),
                (outcome, output) => Err(ToolError::Result(outcome, output)),
            }
        }))
    }
}

impl Toolbox {
    /// Returns the expansion's text, with each inline command replaced by its output. The commands pass the
    /// gate like any other call.
    pub(crate) fn fill<'a>(
        self: &'a Arc<Self>,
        expansion: &'a Expansion,
        cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, Result<String, LogError>> {
        async move {
            self.tell_once(&expansion.unhonoured);
            let id = self.journal.own_id();
            let with_id = |text: &str| text.replace("${CLAUDE_SESSION_ID}", id.as_str());
            let mut text = String::new();
            for piece in &expansion.pieces {
                match piece {
                    TemplatePiece::Text(words) => text += &with_id(words),
                    TemplatePiece::Shell(command) => {
                        let command = with_id(command);
                        let (outcome, output) =
                            self.call("Bash", json!({"command": command}), cancel).await?;
                        text += &match outcome {
                            CallOutcome::Denied => {
                                format!("<biu>`{command}` was not allowed to run.</biu>")
                            }
                            CallOutcome::Ok | CallOutcome::Interrupted | CallOutcome::Error => {
                                output.text.trim_end().to_owned()
                            }
                        };
                    }
                }
            }
            Ok(text)
        }
        .boxed()
    }
}
