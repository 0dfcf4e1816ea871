//! Recognises patterns that are well formed, but cannot match what their writer had in mind.

use std::path::Path;

use super::{RuleEffect, RuleSource, RuleText, unescaped};
use crate::config::FileDialect;
use crate::system::{Environment, is_listed, paths};

/// The names of tools' inputs, which people put before a pattern as they do with `domain:`.
const INPUT_NAMES: [&str; 7] =
    ["command:", "file:", "file_path:", "host:", "path:", "subagent_type:", "url:"];

impl RuleText {
    /// Says what is wrong with the rule, in words that follow "the rule …".
    pub(crate) fn mistake(
        &self,
        effect: RuleEffect,
        source: &RuleSource,
        env: &Environment,
    ) -> Option<String> {
        if effect == RuleEffect::Permits && self.tool.contains('*') && !names_a_server(&self.tool) {
            return Some(
                "allows nothing: a star may stand only for the tools of one MCP server".into(),
            );
        }
        let content = self.content.as_deref()?;
        let tool = self.written.split(['(', ':']).next().unwrap_or_default().trim();
        let instead = |right: &str| Some(format!("matches nothing. Did you mean {tool}({right})?"));
        if let Some((first, second)) =
            content.split_once(&format!("),{tool}(")).or(content.split_once(&format!("), {tool}(")))
        {
            return Some(format!(
                "is two rules in one. Write {tool}({first}) and {tool}({second})"
            ));
        }
        if let Some(rest) = INPUT_NAMES.iter().find_map(|name| content.strip_prefix(name))
            && rest != "*"
        {
            return instead(rest.trim());
        }
        for quote in ['"', '\''] {
            let inside = content.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote));
            if let Some(inside) = inside.filter(|inside| !inside.contains(quote)) {
                return instead(inside);
            }
        }
        if let Some((first, second)) = content.split_once(", ")
            && (first.ends_with('*') || self.tool != "bash")
            && !self.tool.starts_with("mcp__")
            && !is_listed("edit multiedit read websearch write", &self.tool)
        {
            return Some(format!(
                "is one pattern, not a list. Write {tool}({first}) and {tool}({second})"
            ));
        }
        let is_path = is_listed("edit multiedit read write", &self.tool);
        if is_path
            && !content.contains('{')
            && let Some((first, second)) = content.split_once([',', '|'])
            && !first.contains(' ')
        {
            let second = second.trim();
            return Some(format!(
                "is one pattern, not a list. Write {tool}({first}) and {tool}({second})"
            ));
        }
        match self.tool.as_str() {
            "bash" => instead(&corrected_command(content)?),
            "read" | "edit" | "write" | "multiedit" => {
                path_mistake(tool, &unescaped(content), source, env)
            }
            _ => None,
        }
    }
}

/// Returns whether a tool's name starts with that of one MCP server, without a star.
pub(crate) fn names_a_server(tool: &str) -> bool {
    let server = tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
    server.is_some_and(|(server, _)| !server.contains('*'))
}

/// Returns the pattern that a command's pattern stands for, if it can match nothing as it is.
fn corrected_command(content: &str) -> Option<String> {
    // `:*` means "any arguments" only at the end. Elsewhere its colon is plain text.
    if let Some((before, after)) = content.split_once(":* ")
        && !before.ends_with(['\\', ' '])
        && !before.contains(" run ")
    {
        return Some(format!("{before} * {after}"));
    }
    // No program has a colon in its name.
    if let Some((program, arguments)) = content.split_once(':')
        && arguments != "*"
        && program.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        && !program.is_empty()
    {
        return Some(format!("{program} {arguments}"));
    }
    // After a subcommand, `.*` is a regex. After a program that takes files, it may be their extension.
    if let Some(start) = content.strip_suffix(".*").filter(|start| !start.starts_with('^'))
        && start.ends_with(|c: char| c.is_ascii_alphabetic())
        && !start.contains(['/', '*'])
        && !is_listed("cat cp head less ls mv rm tail", start.split(' ').next()?)
    {
        return Some(format!("{start}*"));
    }
    if let Some(regex) = content.strip_prefix('^') {
        return Some(regex.trim_end_matches('$').replace(".*", "*"));
    }
    // A rule is compared with words that have one space between them.
    if content.contains("  ") && !content.contains(['\'', '"', '\n']) {
        return Some(content.split_whitespace().collect::<Vec<_>>().join(" "));
    }
    None
}

fn path_mistake(tool: &str, path: &str, source: &RuleSource, env: &Environment) -> Option<String> {
    let instead = |right: &str| Some(format!("matches nothing. Did you mean {tool}({right})?"));
    if path.starts_with('!') {
        return Some("matches nothing: a rule cannot make an exception from another".to_owned());
    }
    if path.contains("\\.") {
        return instead(&path.trim_matches(['^', '$']).replace(".*", "*").replace("\\.", "."));
    }
    if path.contains('\\') {
        return instead(&path.replace('\\', "/"));
    }
    if let Some((variable, rest)) = path.strip_prefix('$').and_then(|rest| rest.split_once('/'))
        && variable.chars().all(|c| c.is_ascii_uppercase() || c == '_')
    {
        return instead(&format!("${{{variable}}}/{rest}"));
    }
    if paths::expand(path, env).to_string_lossy().contains("${") {
        return Some("matches nothing, because its variable is not set".to_owned());
    }
    if source.dialect == FileDialect::Biu && is_meant_for_project(path, source, env) {
        return Some(format!("starts at the root of the disk. Did you mean {tool}(.{path})?"));
    }
    // A path that starts at the project would have the project's own folders in it twice.
    let top = path.strip_prefix('/').and_then(|rest| rest.split('/').next());
    let is_absolute = top.is_some_and(|top| ["Users", "etc", "home", "root"].contains(&top));
    if source.dialect == FileDialect::ClaudeCode && is_absolute && !env.root().join(top?).exists() {
        return Some(format!("starts at the project. Did you mean {tool}(/{path})?"));
    }
    None
}

/// Returns whether an absolute path was most likely written to start at the project, as it would in a
/// `.gitignore`: its first folder is not on the disk, or only the project has the place that it names.
pub(super) fn is_meant_for_project(path: &str, source: &RuleSource, env: &Environment) -> bool {
    let Some(below) = path.strip_prefix('/').filter(|below| !below.starts_with(['/', '*'])) else {
        return false;
    };
    let plain: Vec<_> =
        below.split('/').take_while(|part| !part.contains(['*', '?', '['])).collect();
    let Some(top) = plain.first() else { return false };
    let plain = plain.join("/");
    let project = source.folder.as_deref().unwrap_or(env.root());
    !Path::new("/").join(top).exists()
        || (project.join(&plain).exists() && !Path::new("/").join(&plain).exists())
}
