//! Fills in a template's placeholders. Only the template's own text is searched, so an argument can
//! never become a placeholder, a shell command or a file reference.

use std::fmt;

use super::ModelPreference;
use super::markdown::{Fence, code_spans};
use super::shell_script::{ScriptBuilder, split_words};
use super::syntax::Syntax;
use crate::config::rules::RuleText;

/// A template with its placeholders filled in. Its shell commands have not run yet.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Expansion {
    pub(crate) pieces: Vec<TemplatePiece>,
    /// The word after each `@` in the template. Not all of them need be paths.
    pub(crate) files: Vec<String>,
    pub(crate) model: Option<ModelPreference>,
    /// The rules of `allowed-tools` and `disallowed-tools`, which hold while the prompt is worked on.
    pub(crate) allowed: Vec<RuleText>,
    pub(crate) denied: Vec<RuleText>,
    /// The type of subagent that works on the prompt, if one does.
    pub(crate) agent: Option<String>,
    /// A sentence for each thing that the file asks for and biu ignores.
    pub(crate) unhonoured: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum TemplatePiece {
    Text(String),
    /// A command whose output goes here.
    Shell(String),
}

/// The placeholders of one template.
pub(super) struct Placeholders<'a> {
    pub(super) syntax: Syntax,
    /// The names that stand for the whole line of arguments, such as `$ARGUMENTS`.
    pub(super) all_arguments: &'a [&'a str],
    /// The names whose values do not depend on the arguments, such as `$CWD`, with those values.
    pub(super) constants: Vec<(String, String)>,
    /// The names that the file gives to its arguments, in the order of their positions.
    pub(super) argument_names: &'a [String],
}

/// A stretch of filled-in text, by where it came from. In a shell command, only the template's own
/// text is code, and the others are quoted.
#[derive(Clone, Copy)]
enum Segment<'a> {
    /// The template's own text.
    Written(&'a str),
    Constant(&'a str),
    Argument(&'a str),
    AllArguments(&'a str),
}

/// Replaces the placeholders of one template with the arguments of one invocation.
struct Filler<'a> {
    /// The number by which the template refers to the first argument: 0 or 1.
    first_position: usize,
    placeholders: &'a Placeholders<'a>,
    arguments: &'a str,
    /// The `arguments`, split into words.
    words: Vec<String>,
}

impl Expansion {
    /// Fills in `body`. If it has no placeholder for the arguments, they are appended.
    pub(super) fn of(body: &str, arguments: &str, placeholders: &Placeholders) -> Self {
        let filler = Filler {
            first_position: if placeholders.syntax == Syntax::CodexPrompt {
                1
            } else {
                first_position(body)
            },
            placeholders,
            arguments,
            words: split_words(arguments),
        };
        let is_claude_code = placeholders.syntax.is_like_claude_code();
        let mut expansion = Self::default();
        let mut rest = body;
        let mut are_arguments_placed = false;
        while !rest.is_empty() {
            let split = if is_claude_code { split_at_command(rest) } else { None };
            let (prose, command, after) = split.unwrap_or((rest, "", ""));
            let prose_segments = filler.segments(prose);
            let command_segments = filler.segments(command);
            are_arguments_placed |=
                prose_segments.iter().chain(&command_segments).any(Segment::is_argument);
            expansion.push_text(&joined(&prose_segments));
            if is_claude_code {
                expansion.files.extend(filler.references(prose));
            }
            if !command.is_empty() {
                expansion.pieces.push(TemplatePiece::Shell(script(&command_segments)));
            }
            rest = after;
        }
        if !are_arguments_placed && !arguments.is_empty() {
            let label = if is_claude_code { "ARGUMENTS: " } else { "" };
            expansion.push_text(&format!("\n\n{label}{arguments}"));
        }
        expansion
    }

    pub(super) fn push_text(&mut self, text: &str) {
        match self.pieces.last_mut() {
            Some(TemplatePiece::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.pieces.push(TemplatePiece::Text(text.to_owned())),
        }
    }
}

impl fmt::Display for Expansion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.pieces.iter().try_for_each(|piece| match piece {
            TemplatePiece::Text(text) => f.write_str(text),
            TemplatePiece::Shell(lines) if lines.contains(['\n', '`']) => {
                write!(f, "```!\n{lines}\n```")
            }
            TemplatePiece::Shell(line) => write!(f, "!`{line}`"),
        })
    }
}

impl Segment<'_> {
    fn text(&self) -> &str {
        match self {
            Self::Written(text)
            | Self::Constant(text)
            | Self::Argument(text)
            | Self::AllArguments(text) => text,
        }
    }

    fn is_argument(&self) -> bool {
        matches!(self, Self::Argument(_) | Self::AllArguments(_))
    }
}

impl Filler<'_> {
    /// Splits `text` at its placeholders, and gives each its value.
    fn segments<'a>(&'a self, text: &'a str) -> Vec<Segment<'a>> {
        let mut segments = Vec::new();
        let mut done = 0;
        for (at, _) in text.match_indices('$') {
            if at < done {
                continue;
            }
            let Some((segment, after)) = self.placeholder(&text[at..]) else { continue };
            let before = &text[done..at];
            let end = text.len() - after.len();
            let can_be_escaped = self.placeholders.syntax.is_like_claude_code()
                && !matches!(segment, Segment::Constant(_));
            segments.extend(match before.strip_suffix('\\') {
                Some(before) if can_be_escaped && !before.ends_with('\\') => {
                    [Segment::Written(before), Segment::Written(&text[at..end])]
                }
                _ => [Segment::Written(before), segment],
            });
            done = end;
        }
        segments.push(Segment::Written(&text[done..]));
        segments
    }

    /// Returns what the placeholder at the start of `text` stands for, and the text after it.
    fn placeholder<'a>(&'a self, text: &'a str) -> Option<(Segment<'a>, &'a str)> {
        let Placeholders { syntax, all_arguments, constants, argument_names } = self.placeholders;
        if *syntax == Syntax::CodexPrompt
            && let Some(found) = self.placeholder_of_codex(text)
        {
            return Some(found);
        }
        if syntax.is_like_claude_code()
            && let Some((index, after)) = position(text)
        {
            let segment = match self.words.get(index.saturating_sub(self.first_position)) {
                Some(word) => Segment::Argument(word),
                None => Segment::Written(&text[..text.len() - after.len()]),
            };
            return Some((segment, after));
        }
        for name in *all_arguments {
            if let Some(after) = strip_name(text, name) {
                return Some((Segment::AllArguments(self.arguments), after));
            }
        }
        for (name, value) in constants {
            if let Some(after) = strip_name(text, name) {
                return Some((Segment::Constant(value), after));
            }
        }
        for (index, name) in argument_names.iter().enumerate() {
            // These names are declared without their `$`.
            if let Some(after) = strip_name(&text[1..], name) {
                let word = self.words.get(index).map_or("", String::as_str);
                return Some((Segment::Argument(word), after));
            }
        }
        None
    }

    fn placeholder_of_codex<'a>(&'a self, text: &'a str) -> Option<(Segment<'a>, &'a str)> {
        if let Some(after) = text.strip_prefix("$$") {
            return Some((Segment::Written("$"), after));
        }
        if let Some(after) = text.strip_prefix("$0") {
            return Some((Segment::Written("$0"), after));
        }
        for (name, value) in self.words.iter().filter_map(|word| word.split_once('=')) {
            if name.starts_with(|c: char| c.is_ascii_uppercase())
                && let Some(after) = strip_name(&text[1..], name)
            {
                return Some((Segment::Argument(value), after));
            }
        }
        None
    }

    /// Returns the paths that `prose` refers to with `@`, except those that contain an argument.
    fn references(&self, prose: &str) -> Vec<String> {
        let words = prose.split(|c: char| c.is_whitespace() || c == '(');
        let paths = words.filter_map(|word| word.strip_prefix('@'));
        let paths = paths.map(|path| path.trim_end_matches(['.', ',', ';', ':', '!', '?', ')']));
        let segments = paths.filter(|path| !path.is_empty()).map(|path| self.segments(path));
        segments
            .filter(|segments| !segments.iter().any(Segment::is_argument))
            .map(|it| joined(&it))
            .collect()
    }
}

/// Returns the number by which `body` refers to its first argument. Claude Code counts from 0, but
/// used to count from 1. A body that uses neither `$0` nor `$ARGUMENTS[N]` is taken to date from
/// then.
fn first_position(body: &str) -> usize {
    let mut used = body.match_indices('$').filter_map(|(at, _)| position(&body[at..]));
    let counts_from_one = used.all(|(index, _)| index > 0) && !body.contains("$ARGUMENTS[");
    if counts_from_one { 1 } else { 0 }
}

/// Parses `$ARGUMENTS[N]` or `$N` at the start of `text`. Returns N and the text after it.
fn position(text: &str) -> Option<(usize, &str)> {
    let bracketed = text.strip_prefix("$ARGUMENTS[");
    let digits = bracketed.unwrap_or(&text[1..]);
    let after = digits.trim_start_matches(|c: char| c.is_ascii_digit());
    let index = digits[..digits.len() - after.len()].parse().ok()?;
    match bracketed {
        Some(_) => Some((index, after.strip_prefix(']')?)),
        None => (!continues_name(after)).then_some((index, after)),
    }
}

/// Returns what follows `name` at the start of `text`, unless a longer name stands there.
fn strip_name<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let after = text.strip_prefix(name)?;
    (name.ends_with('}') || !continues_name(after)).then_some(after)
}

fn continues_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
}

/// Returns the text before the first inline shell command, that command, and the text after it. One in a code
/// block or a code span is only an example.
fn split_at_command(text: &str) -> Option<(&str, &str, &str)> {
    let mut fence = Fence::default();
    let mut line_start = 0;
    for line in text.split_inclusive('\n') {
        if !fence.is_open()
            && let Some(opened) = line.trim_start().strip_prefix("```!")
        {
            let code_start = line_start + line.len() - opened.len();
            let (command, after) = text[code_start..].split_once("```")?;
            return Some((&text[..code_start - "```!".len()], command.trim(), after));
        }
        if !fence.covers(line) {
            for span in code_spans(line) {
                let Some(before) = text[..line_start + span.start].strip_suffix('!') else {
                    continue;
                };
                let command = line[span.clone()].trim_matches('`').trim();
                if before.chars().next_back().is_none_or(char::is_whitespace) && !command.is_empty()
                {
                    return Some((before, command, &text[line_start + span.end..]));
                }
            }
        }
        line_start += line.len();
    }
    None
}

fn joined(segments: &[Segment]) -> String {
    segments.iter().map(Segment::text).collect()
}

/// Joins the segments into a shell command in which no value can become code.
fn script(segments: &[Segment]) -> String {
    let mut script = ScriptBuilder::default();
    for segment in segments {
        match segment {
            Segment::Written(code) => script.push_code(code),
            Segment::Constant(value) | Segment::Argument(value) => script.push_value(value),
            Segment::AllArguments(line) => script.push_words(line),
        }
    }
    script.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::extensions::ExtensionCatalog;
    use crate::extensions::scratch::Scratch;

    fn expanded(file: &str, contents: &str, arguments: &str) -> (Expansion, String) {
        let scratch = Scratch::new();
        scratch.write(&format!("project/{file}"), contents);
        let catalog = ExtensionCatalog::load(&scratch.trusted());
        let template = catalog.command("it").or(catalog.skill("it").map(|skill| &skill.template));
        let expansion = template.unwrap().expand(arguments, &scratch.env);
        let text = expansion.to_string().replace(scratch.env.project().to_str().unwrap(), "/p");
        (expansion, text)
    }

    #[test]
    fn each_kind_of_file_has_its_own_placeholders() {
        let (command, skill) = (".biumind/commands/it.md", ".biumind/skills/it/SKILL.md");
        let claude = ".claude/commands/it.md";
        let codex = "../home/.codex/prompts/it.md";
        for (file, contents, arguments, expected) in [
            (command, "$ARGUMENTS in $CWD", " the $CWD ", "the $CWD in /p"),
            (command, "$1 $DATES !`ls`", "a", "$1 $DATES !`ls`\n\na"),
            (skill, "$ARGS|$1|$ARGUMENTS|$10", "a b", "a b|a b|a b|$10"),
            (".agents/skills/it/SKILL.md", "awk '{print $1}' $ARGS", "", "awk '{print $1}' $ARGS"),
            (codex, "$FILE|$FILES|$$5|$HOME", "FILE='a b' FILES=c", "a b|c|$5|$HOME"),
            (codex, "$1 $0 $2", "a b", "a $0 b"),
            (claude, "$1|$0|$ARGUMENTS[1]|$2|$CWD", "#7 'b c'", "b c|#7|b c|$2|$CWD"),
            (claude, r"\$1.00 \\$0 \$x", "a", r"$1.00 \\a \$x"),
            (claude, "---\narguments: [to, tone]\n---\n$tone|$to|$top", "a", "|a|$top"),
            (claude, "${CLAUDE_SKILL_DIR}/x", "a", "/p/.claude/commands/x\n\nARGUMENTS: a"),
            (claude, "!`git log $ARGUMENTS`", "-3 a;b", "!`git log -3 'a;b'`"),
        ] {
            assert_eq!(expanded(file, contents, arguments).1, expected);
        }
    }

    #[test]
    fn only_the_file_itself_runs_commands_and_attaches_files() {
        let contents = "---\nmodel: haiku\nallowed-tools: Bash\n---\n\
            !`pwd` Hi!`no` (@a.md), me@b @$0 $ARGUMENTS\n```!\nls\nid\n```";
        let (expansion, _) = expanded(".claude/commands/it.md", contents, "c @d !`id`");
        let text = TemplatePiece::Text(" Hi!`no` (@a.md), me@b @c c @d !`id`\n".to_owned());
        let shell = |command: &str| TemplatePiece::Shell(command.to_owned());
        assert_eq!(expansion.pieces, [shell("pwd"), text, shell("ls\nid")]);
        assert_eq!(expansion.files, ["a.md"]);
        assert_eq!(expansion.model, Some(ModelPreference::Tier(crate::providers::Tier::Low)));
        assert_eq!(expansion.allowed, ["Bash".parse().unwrap()]);
    }

    #[test]
    fn a_quoted_example_is_not_run() {
        let contents = "`` !`no` `` and `feat!` or `x`\n````md\n```!\nno\n```\n!`no`\n````\n~~~\n!`no`\n~~~\n- !`yes`";
        let (expansion, text) = expanded(".claude/commands/it.md", contents, "");
        assert_eq!(expansion.pieces[1..], [TemplatePiece::Shell("yes".to_owned())]);
        assert_eq!(text, contents);
    }

    #[test]
    fn fuzzed_templates_expand() {
        let scratch = Scratch::new();
        let samples = [
            "---\narguments: [to]\n---\n$to $1 $ARGUMENTS[0] \\$2 ${CLAUDE_SKILL_DIR} !`echo \"$(ls '$0')\" <<E` @a.txt\n```!\ncat <<END\n$1\nEND\n```",
        ];
        for text in biu_fuzz::texts(&samples) {
            scratch.write("project/.claude/commands/it.md", &text);
            let catalog = ExtensionCatalog::load(&scratch.trusted());
            let expansion =
                catalog.command("it").map(|it| it.expand("'é b' \"c", &scratch.env).to_string());
            assert!(expansion.is_none_or(|expanded| expanded.len() < 100 * text.len() + 100));
        }
    }
}
