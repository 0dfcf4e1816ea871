//! Reads a prompt with placeholders: the body of a command, a workflow or a skill.

use std::path::{Path, PathBuf};

use super::discovery::{ExtensionKind, FoundFile};
use super::expansion::{Expansion, Placeholders};
use super::syntax::Syntax;
use super::text::{check_name, first_line, summary};
use super::{ModelPreference, Source, text};
use crate::config::rules::RuleText;
use crate::system::Environment;

const MAX_NAME_LENGTH: usize = 32;
/// The limit for an argument hint, and for a description that is taken from the body's first line.
const MAX_FALLBACK_CHARS: usize = 100;
const MAX_DESCRIPTION_CHARS: usize = 1024;
const HONOURED_KEYS: &str = "agent allowed-tools argument-hint arguments context disable-model-invocation \
    disallowed-tools hide-from-slash-command-tool model user-invocable when-to-use";
/// Some keys of Claude Code's frontmatter that biu ignores, each with what happens instead.
const UNHONOURED_KEYS: [(&str, &str); 4] = [
    ("hooks", "hooks come from settings and plugins"),
    ("effort", "the conversation's effort applies"),
    ("paths", "it is offered whichever files are in use"),
    ("shell", "commands run as Bash calls"),
];

#[derive(Debug, Clone)]
pub(crate) struct Template {
    pub(crate) name: String,
    /// What the prompt is for, on one line.
    pub(crate) description: String,
    /// A hint at the arguments that it takes, which is empty if the file gives none.
    pub(crate) argument_hint: String,
    pub(crate) source: Source,
    pub(crate) path: PathBuf,
    /// A sentence for each thing that the file asks for and biu ignores.
    pub(crate) unhonoured: Vec<String>,
    body: String,
    kind: ExtensionKind,
    syntax: Syntax,
    plugin_variables: Vec<(&'static str, PathBuf)>,
    allowed: Vec<RuleText>,
    denied: Vec<RuleText>,
    agent: Option<String>,
    argument_names: Vec<String>,
    model: Option<ModelPreference>,
}

impl Template {
    /// Reads a command, which takes its name from its path and not from its frontmatter.
    pub(super) fn command(found: &FoundFile) -> Result<Self, String> {
        if !found.place.syntax.is_like_claude_code() {
            check_name(&found.name, MAX_NAME_LENGTH)?;
        } else if found.name.contains(char::is_whitespace) {
            return Err("a command's name cannot hold a space".to_owned());
        }
        Self::new(found, found.name.clone(), found.document.text("description"))
    }

    pub(super) fn new(
        found: &FoundFile,
        name: String,
        description: Option<String>,
    ) -> Result<Self, String> {
        let FoundFile { document, place, .. } = found;
        if document.body.is_empty() {
            return Err("it holds no prompt".to_owned());
        }
        let mut template = Self {
            name,
            description: match description {
                Some(description) => summary(&description, MAX_DESCRIPTION_CHARS),
                None => summary(first_line(&document.body), MAX_FALLBACK_CHARS),
            },
            argument_hint: String::new(),
            source: place.source.clone(),
            path: found.path.clone(),
            unhonoured: Vec::new(),
            body: document.body.clone(),
            kind: place.kind,
            syntax: place.syntax,
            plugin_variables: place.plugin_variables.clone(),
            allowed: Vec::new(),
            denied: Vec::new(),
            agent: None,
            argument_names: Vec::new(),
            model: None,
        };
        if place.syntax.is_like_claude_code() {
            let hint = document.text("argument-hint").unwrap_or_default();
            template.argument_hint = summary(&hint, MAX_FALLBACK_CHARS);
            template.argument_names = document.words("arguments").unwrap_or_default();
            template.model = document.word("model").and_then(ModelPreference::parse);
            template.unhonoured = found.unhonoured(HONOURED_KEYS, &UNHONOURED_KEYS);
            for variable in ["${CLAUDE_EFFORT}", "${user_config."] {
                if document.body.contains(variable) {
                    template.unhonoured.push(found.ignores(variable, "it stays as written"));
                }
            }
        }
        template.allowed = template.rules_under("allowed-tools", found);
        // biu reads ordinary files unasked, so these would only be consent to read secret ones.
        template.allowed.retain(|rule| !rule.is_same_as("Read") && !rule.is_same_as("Grep"));
        template.denied = template.rules_under("disallowed-tools", found);
        if document.word("context").as_deref() == Some("fork") {
            template.agent = Some(document.word("agent").unwrap_or("general-purpose".to_owned()));
        }
        Ok(template)
    }

    fn rules_under(&mut self, key: &str, found: &FoundFile) -> Vec<RuleText> {
        let mut rules = Vec::new();
        for written in found.document.words(key).unwrap_or_default() {
            let written = written.replace("${CLAUDE_SKILL_DIR}", &self.folder().to_string_lossy());
            match found.with_plugin_folders(&written).parse::<RuleText>() {
                Ok(rule) => rules.push(rule),
                Err(problem) => self.unhonoured.push(found.ignores(key, &problem)),
            }
        }
        rules
    }

    pub(crate) fn expand(&self, arguments: &str, env: &Environment) -> Expansion {
        let placeholders = self.placeholders(env);
        let mut expansion = Expansion::of(&self.body, arguments.trim(), &placeholders);
        let has_other_files =
            || text::visible_entries(self.folder()).is_ok_and(|all| all.len() > 1);
        if self.kind == ExtensionKind::Skill && has_other_files() {
            expansion
                .push_text(&format!("\n\nThis skill's files are in {}", self.folder().display()));
        }
        let Self { model, allowed, denied, agent, unhonoured, .. } = self.clone();
        Expansion { model, allowed, denied, agent, unhonoured, ..expansion }
    }

    /// Returns whether `asked` is this template's name with its plugin in front, as in
    /// `kit:review`.
    pub(super) fn is_alias(&self, asked: &str) -> bool {
        self.source.is_qualified_name(asked, &self.name)
    }

    /// Returns a name with the template's origin in front, which no built-in command has.
    pub(crate) fn long_name(&self) -> String {
        let name = &self.name;
        match &self.source {
            _ if self.syntax == Syntax::CodexPrompt => format!("prompts:{name}"),
            Source::Plugin(_) => self.source.names_of(name).swap_remove(1),
            source => format!("{source}:{name}"),
        }
    }

    /// Returns the sentence that a built-in command has this template's name.
    pub(crate) fn notice_of_built_in(&self) -> String {
        let Self { name, path, .. } = self;
        format!("/{name} is built in. To run {}, type /{}", path.display(), self.long_name())
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Returns the placeholders that this kind of file has, with their values.
    fn placeholders(&self, env: &Environment) -> Placeholders<'_> {
        let shown = |path: &Path| path.display().to_string();
        let (all_arguments, constants): (&[&str], _) = match (self.syntax, self.kind) {
            (Syntax::ClaudeCode | Syntax::CodexPrompt, _) => (
                &["$ARGUMENTS"],
                vec![
                    ("${CLAUDE_SKILL_DIR}", shown(self.folder())),
                    ("${CLAUDE_PROJECT_DIR}", shown(env.project())),
                ],
            ),
            // Codex fills nothing into a skill, so a `$1` there belongs to some script.
            (Syntax::Codex, _) => (&["$ARGUMENTS"], Vec::new()),
            (Syntax::Biu, ExtensionKind::Skill) => (&["$ARGUMENTS", "$ARGS", "$1"], Vec::new()),
            (Syntax::Biu, _) => {
                let today = jiff::Timestamp::now().strftime("%F").to_string();
                (&["$ARGUMENTS"], vec![("$CWD", env.cwd().display().to_string()), ("$DATE", today)])
            }
        };
        let mut constants: Vec<_> =
            constants.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        for (name, folder) in &self.plugin_variables {
            constants.push((format!("${{{name}}}"), shown(folder)));
        }
        let argument_names = &self.argument_names;
        Placeholders { syntax: self.syntax, all_arguments, constants, argument_names }
    }
}
