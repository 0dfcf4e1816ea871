//! Names the permission rules and the hooks that are about a tool, an agent type or a server that does not exist.

use super::hooks::{Hook, Matcher};
use super::table::BUILT_IN;
use crate::config::FileDialect;
use crate::config::rules::{Pattern, Rule, Rules};
use crate::config::settings::RunSettings;
use crate::extensions::ExtensionCatalog;
use crate::mcp::ServerConfig;
use crate::system::{is_listed, nearest};

/// The tools whose rules can have a pattern, apart from those of MCP servers.
const TOOLS_WITH_PATTERNS: &str =
    "agent bash edit glob grep multiedit read skill webfetch websearch write";
/// Claude Code has these tools, and biu does not. In its files, a rule about one is no mistake.
const CLAUDE_CODES_TOOLS: &str = "cd croncreate crondelete cronlist killshell listmcpresourcestool ls \
    lsp monitor notebookedit notebookread powershell pushnotification readmcpresourcetool remotetrigger \
    schedulewakeup sendmessage slashcommand taskcreate taskget tasklist taskoutput taskstop taskupdate \
    teamcreate teamdelete todoread workflow";
/// What other agents call biu's tools.
const OTHER_NAMES: [(&str, &str); 6] = [
    ("command", "Bash"),
    ("exec", "Bash"),
    ("fetch", "WebFetch"),
    ("sh", "Bash"),
    ("shell", "Bash"),
    ("terminal", "Bash"),
];

/// Returns a notice for each rule that can match no call.
pub(crate) fn check_rules(
    rules: &Rules,
    catalog: &ExtensionCatalog,
    servers: &[ServerConfig],
) -> Vec<String> {
    // Claude Code writes allow rules by itself, and one that matches nothing does no harm.
    let allowing = rules.allow.iter().filter(|rule| rule.source.dialect == FileDialect::Biu);
    let mut notices = Vec::new();
    for rule in rules.forbidding().chain(allowing) {
        if let Some(mistake) = mistake(rule, catalog, servers) {
            notices.push(format!("{}: the rule {:.200} {mistake}", rule.source.file, rule.written));
        }
    }
    notices
}

/// Fails if a rule of `--deny` names no tool, since the run would go on unguarded with nobody to see a notice.
pub(crate) fn check_denying_flags(rules: &Rules) -> Result<(), String> {
    for rule in rules.deny.iter().filter(|rule| rule.source.file == RunSettings::source().file) {
        if let Some(mistake) = unknown_tool(rule) {
            return Err(format!("--deny: the rule {:.200} {mistake}", rule.written));
        }
    }
    Ok(())
}

/// Returns a notice for each hook that misses the calls which its writer meant.
pub(crate) fn check_hooks(hooks: &[Hook]) -> Vec<String> {
    let mut notices = Vec::new();
    for hook in hooks.iter().filter(|hook| hook.is_about_calls()) {
        let start = format!("{}: a {} hook has the", hook.source.file, hook.event);
        if let Some(mistake) = matcher_mistake(&hook.matcher) {
            notices.push(format!("{start} matcher {:?}, which {mistake}", hook.matcher.text));
        }
        if let Some(rule) = hook.condition_rule()
            && let Some(mistake) = unknown_tool(rule)
        {
            notices.push(format!("{start} condition {:.200}, which {mistake}", rule.written));
        }
    }
    notices.dedup();
    notices
}

fn matcher_mistake(matcher: &Matcher) -> Option<String> {
    if let Some((tool, _)) = matcher.text.split_once('(')
        && built_in(tool).is_some()
        && !matcher.matches(tool)
    {
        return Some(format!(
            "matches no tool. Match {tool}, and give the rule as the hook's \"if\""
        ));
    }
    if !matcher.is_valid() {
        return Some("is not a valid regular expression".to_owned());
    }
    for name in matcher.names() {
        let is_known = BUILT_IN.iter().any(|tool| name.matches(tool.name))
            || is_listed(CLAUDE_CODES_TOOLS, &name.text.to_lowercase());
        // Any other name may be a part of the name of a server's tool, so only a near miss is named.
        if !is_known && let Some(meant) = meant_tool(&name.text) {
            return Some(format!("has {}, and that is no tool. Did you mean {meant}?", name.text));
        }
    }
    None
}

fn mistake(rule: &Rule, catalog: &ExtensionCatalog, servers: &[ServerConfig]) -> Option<String> {
    if rule.tool.contains('*') {
        return None;
    }
    if let Some(rest) = rule.tool.strip_prefix("mcp__") {
        return misspelt_server(rest, servers);
    }
    let Some(tool) = built_in(&rule.tool) else { return unknown_tool(rule) };
    match &rule.pattern {
        Pattern::WholeTool => None,
        Pattern::Name(name) if !name.contains('*') => misspelt_extension(tool, name, catalog),
        _ if is_listed(TOOLS_WITH_PATTERNS, &rule.tool) => None,
        _ => {
            Some(format!("matches nothing, because {tool} takes no pattern. Did you mean {tool}?"))
        }
    }
}

fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().map(|tool| tool.name).find(|known| known.eq_ignore_ascii_case(name))
}

/// Says that the rule names no tool, if that is so. It does not judge the names of servers' tools.
fn unknown_tool(rule: &Rule) -> Option<String> {
    let is_claude_codes =
        rule.source.dialect == FileDialect::ClaudeCode && is_listed(CLAUDE_CODES_TOOLS, &rule.tool);
    let is_open = rule.tool.contains('*') || rule.tool.starts_with("mcp__");
    if is_open || is_claude_codes || built_in(&rule.tool).is_some() {
        return None;
    }
    Some(match meant_tool(&rule.tool) {
        _ if rule.tool.starts_with("mcp") => {
            "names no tool. A server's are mcp__<server>__<tool>".into()
        }
        Some(meant) => format!("names no tool. Did you mean {meant}?"),
        None => "names no tool of biu's".to_owned(),
    })
}

/// Returns the tool that a wrong name most likely stands for.
fn meant_tool(name: &str) -> Option<&'static str> {
    let other_name = OTHER_NAMES.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
    let meant = built_in(name).or(other_name.map(|(_, own)| *own));
    meant.or_else(|| nearest(name, BUILT_IN.iter().map(|tool| tool.name)))
}

/// A rule may be about a server that only other projects have, so only a near miss is named.
fn misspelt_server(server_and_tool: &str, servers: &[ServerConfig]) -> Option<String> {
    let server_and_tool = server_and_tool.trim_start_matches("plugin_");
    let written = format!("mcp__{server_and_tool}__");
    let names: Vec<_> = servers.iter().map(ServerConfig::rule_name).collect();
    if names.iter().any(|name| written.starts_with(&format!("{name}__"))) {
        return None;
    }
    let server = server_and_tool.split("__").next()?;
    let known = names.iter().map(|name| name.trim_start_matches("mcp__"));
    Some(format!("names no configured server. Did you mean mcp__{}?", nearest(server, known)?))
}

/// As with servers, only a near miss is named.
fn misspelt_extension(tool: &str, name: &str, catalog: &ExtensionCatalog) -> Option<String> {
    let known: Vec<&str> = if tool == "Agent" {
        catalog.agents.iter().map(|agent| &*agent.name).collect()
    } else {
        catalog.skills.iter().map(|skill| &*skill.template.name).collect()
    };
    if known.iter().any(|known| known.eq_ignore_ascii_case(name)) {
        return None;
    }
    Some(format!("matches nothing. Did you mean {tool}({})?", nearest(name, known)?))
}
