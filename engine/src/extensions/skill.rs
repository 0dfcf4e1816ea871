//! Reads a skill: a folder with a `SKILL.md` prompt, which the user or the model can invoke.

use std::path::PathBuf;

use super::Template;
use super::discovery::FoundFile;
use super::path_pattern::PathPattern;
use crate::system::Environment;
use crate::system::files::read_small;

#[derive(Debug, Clone)]
pub(crate) struct Skill {
    pub(crate) template: Template,
    pub(crate) folder: PathBuf,
    /// Whether the user may invoke the skill.
    pub(crate) is_for_user: bool,
    /// Whether the model may invoke the skill.
    pub(crate) is_for_model: bool,
    /// Whether the skill's `paths` match the project, so that its body joins the system prompt.
    pub(crate) is_automatic: bool,
}

impl Skill {
    pub(super) fn new(found: &FoundFile, env: &Environment) -> Result<Self, String> {
        let document = &found.document;
        // A title such as "PDF Tools" cannot be typed after a slash.
        let mut name = found.declared_name();
        if name.contains(' ') {
            name = found.name.replace(' ', "-");
        }
        let purposes =
            ["description", "when-to-use"].into_iter().flat_map(|key| document.text(key));
        let description = purposes.reduce(|what, when| format!("{what} {when}"));
        let mut template = Template::new(found, name, description)?;
        // Codex keeps a skill's settings in a file of its own.
        let codex_file = template.folder().join("agents/openai.yaml");
        let mut is_explicit = false;
        for line in read_small(&codex_file).unwrap_or_default().lines() {
            is_explicit |=
                line.split_whitespace().take(2).eq(["allow_implicit_invocation:", "false"]);
            if line.starts_with("dependencies:") {
                template.unhonoured.push(format!(
                    "biu ignores `dependencies` in {}: its servers can go into .mcp.json.",
                    codex_file.display()
                ));
            }
        }
        Ok(Self {
            folder: template.folder().to_owned(),
            template,
            is_for_user: document.flag("user-invocable").unwrap_or(true),
            is_for_model: document.flag("disable-model-invocation") != Some(true) && !is_explicit,
            // In Claude Code, `paths` means something else: the files that the model works on.
            is_automatic: !found.place.syntax.is_like_claude_code()
                && covers_project(&document.list("paths").unwrap_or_default(), env)?,
        })
    }
}

/// Returns whether a pattern matches the project's folder or one above it. Patterns that match
/// everything are ignored.
fn covers_project(patterns: &[String], env: &Environment) -> Result<bool, String> {
    let patterns = patterns.iter().map(|pattern| pattern.trim_end_matches("/**"));
    for written in patterns.filter(|pattern| !["*", "**"].contains(pattern)) {
        let pattern = PathPattern::new(written, env.home())?;
        if env.project().ancestors().any(|folder| pattern.matches(folder)) {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use crate::extensions::ExtensionCatalog;
    use crate::extensions::scratch::Scratch;

    #[test]
    fn paths_are_matched_against_the_project() {
        let scratch = Scratch::started_in("home/apps/web/src");
        for (paths, expected) in [
            ("apps/web/**", true),
            ("[other, 'apps/w*']", true),
            ("~/apps/*/src", true),
            ("*, **, **/**", false),
            ("apps/api", false),
        ] {
            scratch
                .write("home/.biumind/skills/it/SKILL.md", format!("---\nPaths: {paths}\n---\na"));
            assert_eq!(
                ExtensionCatalog::load(&scratch.trusted()).skills[0].is_automatic,
                expected,
                "{paths}"
            );
        }
    }

    #[test]
    fn the_model_learns_where_a_skills_other_files_are() {
        let scratch = Scratch::new();
        scratch.write("project/.agents/skills/it/SKILL.md", "---\nuserInvocable: no\n---\nDo it.");
        let skill = &ExtensionCatalog::load(&scratch.trusted()).skills[0];
        assert!(skill.is_for_model && !skill.is_for_user);
        let text = || skill.template.expand("", &scratch.env).to_string();
        assert_eq!(text(), "Do it.");
        scratch.write("project/.agents/skills/it/scripts/run", "");
        assert!(text().ends_with(".agents/skills/it"));
    }
}
