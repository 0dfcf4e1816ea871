//! Defines the agent types that need no file. Their descriptions are sent in every request, so they
//! are kept short.

use biu_events::PermissionMode;

use super::{AgentType, DEFAULT_MAX_TURNS};
use crate::extensions::{ModelPreference, Source};
use crate::providers::Tier;

const RESEARCH_TOOLS: [&str; 5] = ["Read", "Glob", "Grep", "Bash", "WebFetch"];

pub(in crate::extensions) fn built_in() -> Vec<AgentType> {
    let general = inheriting("general-purpose", "any task, with all tools");
    vec![general, explore(), plan(), code_review(), verification()]
}

pub(super) fn explore() -> AgentType {
    let prompt = "You find things in a codebase for another agent, and change nothing. Search \
        widely, with independent calls in one reply, and read only the lines you need. Your last \
        message is all that it sees: give the answer with path:line for each finding, and say what \
        you could not find.";
    let model = Some(ModelPreference::Tier(Tier::Low));
    AgentType { model, ..specialist("Explore", "finds things in the code", prompt, &[]) }
}

pub(super) fn plan() -> AgentType {
    let prompt = "You design a change, and do not make it. Read the code that it touches first, and \
        reuse what is there. Your last message is the plan, in Markdown: the approach and why, the \
        steps in order with their files, the risks, and how to test the result.";
    let mode = Some(PermissionMode::Plan);
    AgentType { mode, ..specialist("Plan", "designs a change", prompt, &["ExitPlanMode"]) }
}

pub(super) fn code_review() -> AgentType {
    let prompt = "You review a change, and edit nothing. Unless told otherwise, take this branch's \
        diff with its uncommitted work. Read the code around it, and confirm each fault before you \
        report it. Your last message lists the findings, the gravest first, each with path:line, \
        what goes wrong, a fix, and one tag: BLOCKER, MAJOR, MINOR, NITPICK, QUESTION or PRAISE.";
    let model = Some(ModelPreference::Tier(Tier::Medium));
    AgentType { model, ..specialist("CodeReview", "reviews a diff", prompt, &[]) }
}

pub(super) fn verification() -> AgentType {
    let prompt = "You find out whether a change works by running it; reading it proves nothing. \
        Build it, run its tests, then use it as a user would, with bad input too. Do not edit the \
        project, and stop what you start. Your last message gives each command and what it showed. \
        Its last line is VERDICT: PASS, VERDICT: FAIL, or VERDICT: PARTIAL if something could not \
        be run.";
    let description = "runs a change to see if it works";
    let tools = ["BashOutput", "KillBash"];
    let model = Some(ModelPreference::Tier(Tier::Medium));
    AgentType { model, ..specialist("Verification", description, prompt, &tools) }
}

/// Returns an agent type with its own prompt, and with only [`RESEARCH_TOOLS`] and `more_tools`.
fn specialist(name: &str, description: &str, prompt: &str, more_tools: &[&str]) -> AgentType {
    let tools = RESEARCH_TOOLS.iter().chain(more_tools).map(|tool| tool.to_string()).collect();
    AgentType {
        prompt: Some(prompt.to_owned()),
        tools: Some(tools),
        ..inheriting(name, description)
    }
}

/// Returns an agent type that takes its prompt, model, mode and tools from its parent.
fn inheriting(name: &str, description: &str) -> AgentType {
    AgentType {
        name: name.to_owned(),
        description: description.to_owned(),
        prompt: None,
        model: None,
        mode: None,
        max_turns: DEFAULT_MAX_TURNS,
        skills: Vec::new(),
        is_in_background: false,
        is_isolated: false,
        source: Source::BuiltIn,
        unhonoured: Vec::new(),
        tools: None,
        disallowed_tools: Vec::new(),
    }
}
