//! Parses frontmatter: the `key: value` block that may open a Markdown file.
//!
//! It looks like YAML, but people put `: `, `#` and `[a] [b]` in unquoted values, which a YAML
//! parser refuses or cuts short. So it has a lenient parser of its own.

use std::path::Path;

use super::text;

/// A Markdown file, split into its frontmatter and its body.
pub(super) struct Document {
    fields: Vec<Field>,
    pub(super) body: String,
}

struct Field {
    key: String,
    written_key: String,
    /// The text after the colon, on the key's own line.
    head: String,
    /// The following lines that belong to this field, trimmed.
    lines: Vec<String>,
}

impl Document {
    pub(super) fn read(path: &Path) -> Result<Self, String> {
        Self::parse(&text::read(path)?)
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let is_rule = |line: &str| line.trim_end() == "---";
        let mut lines = text.trim_start_matches('\n').split_inclusive('\n').peekable();
        let mut fields = Vec::<Field>::new();
        if lines.next_if(|line| is_rule(line)).is_some() {
            let mut key_indent = usize::MAX;
            loop {
                let line = lines.next().ok_or("its frontmatter has no closing --- line")?;
                if is_rule(line) {
                    break;
                }
                let indent = line.len() - line.trim_start().len();
                let line = line.trim();
                let is_nested = indent > key_indent || line.starts_with("- ");
                match line.split_once(':') {
                    _ if !is_nested && line.starts_with('#') => {}
                    Some((key, head)) if !is_nested && !continues_example(key, &fields) => {
                        key_indent = indent;
                        fields.push(Field::new(key, head));
                    }
                    _ => {
                        if let Some(field) = fields.last_mut() {
                            field.lines.push(line.into());
                        }
                    }
                }
            }
        }
        let body: String = lines.skip_while(|line| line.trim().is_empty()).collect();
        Ok(Self { fields, body: body.trim_end().to_owned() })
    }

    /// Returns the value as prose, in which a `#` is an ordinary character. Returns `None` if the
    /// key is missing or its value is empty.
    pub(super) fn text(&self, key: &str) -> Option<String> {
        let field = self.field(key)?;
        let text = match field.block_separator() {
            Some(separator) => field.lines.join(separator).trim().to_owned(),
            None => unquoted(&field.joined(|line| line)),
        };
        Some(text).filter(|text| !text.is_empty())
    }

    /// Returns the value as a name or a number, after which a `#` starts a comment.
    pub(super) fn word(&self, key: &str) -> Option<String> {
        Some(unquoted(&self.field(key)?.joined(without_comment))).filter(|word| !word.is_empty())
    }

    pub(super) fn flag(&self, key: &str) -> Option<bool> {
        self.word(key).map(|word| crate::system::is_listed("true yes 1", &word.to_lowercase()))
    }

    /// Returns the value as a list, written with dashes or with commas. `[]` gives an empty list,
    /// while a key without any value gives `None`.
    pub(super) fn list(&self, key: &str) -> Option<Vec<String>> {
        let field = self.field(key)?;
        let joined = field.joined(without_comment);
        if joined.starts_with("- ") {
            let items = field.lines.iter().filter_map(|line| line.strip_prefix("- "));
            return Some(items.map(|item| unquoted(without_comment(item))).collect());
        }
        let line = match field.block_separator() {
            Some(_) => field.lines.join(","),
            None => Some(unquoted(&joined)).filter(|line| !line.is_empty())?,
        };
        let inside = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        Some(split(inside.unwrap_or(&line), |c| c == ','))
    }

    /// Returns the value as a list whose items may also be separated by spaces alone.
    pub(super) fn words(&self, key: &str) -> Option<Vec<String>> {
        Some(self.list(key)?.iter().flat_map(|item| split(item, char::is_whitespace)).collect())
    }

    /// Returns the keys, as they are written, that are not among the space-separated `known`.
    pub(super) fn keys_other_than(&self, known: &str) -> Vec<&str> {
        let is_known =
            |field: &&Field| known.split_whitespace().any(|key| folded_key(key) == field.key);
        self.fields
            .iter()
            .filter(|field| !is_known(field))
            .map(|field| &*field.written_key)
            .collect()
    }

    /// Reads one of Codex's agent types, which is a TOML file, as the same in Markdown.
    pub(super) fn of_codex_agent(path: &Path) -> Result<Self, String> {
        let table: toml::Table = toml::from_str(&text::read(path)?)
            .map_err(|cause| format!("it is not TOML: {}", cause.message()))?;
        let mut document = Self { fields: Vec::new(), body: String::new() };
        for (key, value) in &table {
            let text = value.as_str().unwrap_or("set");
            match key.as_str() {
                "developer_instructions" => document.body = text.trim().to_owned(),
                "sandbox_mode" if text == "read-only" => document.push("permissionMode", "plan"),
                // Its model is one of OpenAI's, which the user's provider may not have.
                "model" => document.push("Codex model", text),
                _ => document.push(key, &written(text)),
            }
        }
        Ok(document)
    }

    fn push(&mut self, key: &str, head: &str) {
        self.fields.push(Field::new(key, head));
    }

    fn field(&self, key: &str) -> Option<&Field> {
        let key = folded_key(key);
        self.fields.iter().rfind(|field| field.key == key)
    }
}

/// Returns whether a line such as `user: "…"` is a part of an example in the description above it. Agents'
/// descriptions often have those without any indentation.
fn continues_example(key: &str, fields: &[Field]) -> bool {
    let is_speaker = ["Context", "user", "assistant"].contains(&key) || key.starts_with('<');
    is_speaker && fields.last().is_some_and(|field| field.key == "description")
}

impl Field {
    fn new(key: &str, head: &str) -> Self {
        let (written_key, head) = (key.trim().to_owned(), head.trim().to_owned());
        Self { key: folded_key(key), written_key, head, lines: Vec::new() }
    }

    /// Returns the text that joins the lines of a block value, which starts with `|` or `>`.
    /// Returns `None` for any other value.
    fn block_separator(&self) -> Option<&'static str> {
        match without_comment(&self.head).trim_end_matches(|c| "+-123456789".contains(c)) {
            "|" => Some("\n"),
            ">" => Some(" "),
            _ => None,
        }
    }

    /// Joins the field's lines with spaces, after applying `clean` to each. Comment lines are left
    /// out.
    fn joined(&self, clean: fn(&str) -> &str) -> String {
        let below = self.lines.iter().filter(|line| !line.starts_with('#'));
        let lines = [&self.head].into_iter().chain(below).map(|line| clean(line));
        lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
    }
}

/// Writes a one-line value so that both biu and a YAML parser read it back unchanged.
pub(super) fn written(value: &str) -> String {
    let is_plain =
        value.starts_with(char::is_alphanumeric) && !value.contains(": ") && !value.contains(" #");
    if is_plain { value.to_owned() } else { serde_json::Value::from(value).to_string() }
}

/// Normalises a key, so that `when-to-use`, `when_to_use` and `whenToUse` are the same.
fn folded_key(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn without_comment(line: &str) -> &str {
    let mut open_quote = None;
    let mut previous = ' ';
    for (at, c) in line.char_indices() {
        match (open_quote, c) {
            (None, '#') if previous.is_whitespace() => return line[..at].trim(),
            (None, '"' | '\'') if !previous.is_alphanumeric() => open_quote = Some(c),
            (Some(quote), _) if c == quote && previous != '\\' => open_quote = None,
            _ => {}
        }
        previous = c;
    }
    line.trim()
}

fn unquoted(value: &str) -> String {
    let bare = without_comment(value);
    let within = |quote| {
        let mut inner = [bare, value].into_iter().filter_map(|text| {
            text.strip_prefix(quote)?.strip_suffix(quote).map(|inside| (text, inside))
        });
        // `"a", "b"` starts and ends with a quote, and is still two values.
        let commas = [format!("{quote}, {quote}"), format!("{quote},{quote}")];
        inner.find(|(_, inside)| !commas.iter().any(|comma| inside.contains(comma)))
    };
    if let Ok(text) = serde_json::from_str(value) {
        text
    } else if let Some((quoted, inside)) = within('"') {
        serde_json::from_str(quoted).unwrap_or_else(|_| inside.to_owned())
    } else {
        within('\'').map_or_else(|| value.to_owned(), |(_, inside)| inside.replace("''", "'"))
    }
}

/// Splits `line` into items, but never inside brackets, as in `Bash(git add, git rm)` and
/// `*.{c,h}`.
fn split(line: &str, is_separator: fn(char) -> bool) -> Vec<String> {
    let mut depth = 0_usize;
    let items = line.split(|c| {
        match c {
            '(' | '{' => depth += 1,
            ')' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && is_separator(c)
    });
    items.map(|item| unquoted(item.trim())).filter(|item| !item.is_empty()).collect()
}

/// Whatever the frontmatter is, the body must stay as it was written.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_frontmatter(text: &str) {
    let Ok(document) = Document::parse(text) else { return };
    assert!(document.body.lines().all(|line| text.contains(line.trim())));
    for key in ["key", "list", "flag"] {
        drop((document.text(key), document.list(key), document.words(key), document.flag(key)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(block: &str) -> Document {
        Document::parse(&format!("---\n# note: a\n{block}\n\nlast: 1\n---\n\nbody\n")).unwrap()
    }

    #[test]
    fn text_reads_as_people_write_it() {
        for (block, expected) in [
            ("my-key: Note: fix #12", "Note: fix #12"),
            ("MyKey: [a] [b]", "[a] [b]"),
            (r#"my_key: "say \"hi\" #1" # why"#, r#"say "hi" #1"#),
            (r#"my-key: "C:\dir""#, r"C:\dir"),
            ("my-key: 'it''s'", "it's"),
            ("my-key: >-\n  one: a\n  two", "one: a two"),
            ("my-key: |\n  # one\n  ---\n  - two", "# one\n---\n- two"),
            ("my-key: one\n  two", "one two"),
            ("my-key: outer\nmetadata:\n  my-key: inner", "outer"),
        ] {
            assert_eq!(parsed(block).text("my-key").as_deref(), Some(expected), "{block}");
            assert_eq!(parsed(block).body, "body");
        }
    }

    #[test]
    fn a_list_has_many_spellings() {
        for value in [
            "a, b(c, d)",
            "[a, 'b(c, d)'] # why",
            r#""a, b(c, d)""#,
            r#""a", "b(c, d)""#,
            "a b(c, d)",
            "[\n  a,\n  b(c, d),\n]",
            "\n  - a # why\n  # - x\n  - \"b(c, d)\"",
            "# why\n- a\n- b(c, d)",
        ] {
            assert_eq!(parsed(&format!("k: {value}")).words("k").unwrap(), ["a", "b(c, d)"]);
        }
        assert_eq!(parsed("k: []").list("k"), Some(Vec::new()));
        assert_eq!(parsed("k:").list("k"), None);
    }

    #[test]
    fn what_is_written_reads_back() {
        for value in ["plain", r#""a", "b""#, "'a'", ">", "a: b # c", r"\n"] {
            assert_eq!(parsed(&format!("k: {}", written(value))).text("k").unwrap(), value);
        }
    }

    #[test]
    fn a_block_is_optional_but_must_close() {
        assert_eq!(Document::parse("a: b\n---\nc").unwrap().body, "a: b\n---\nc");
        assert!(Document::parse("---\na: b\n").is_err());
    }
}
