//! One shell word, read from the source a second time. Where this reading and the grammar's
//! disagree, the command is not understood.

use std::iter::Peekable;
use std::ops::Range;
use std::path::Path;
use std::str::CharIndices;

#[derive(Debug, Clone)]
pub(super) struct Word {
    pub(super) raw: String,
    /// Without its quotes. An expansion stays as it was written.
    pub(super) text: String,
    pub(super) kind: Kind,
}

/// How much of a word's value is known beforehand, from all of it to none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Fixed,
    /// It has `*` or `?`.
    Glob,
    /// It takes in another command's output.
    Output,
    Unknown,
}

/// A range of the word that the grammar took for an expansion.
pub(super) struct Hole {
    pub(super) range: Range<usize>,
    pub(super) kind: Kind,
}

impl Word {
    pub(super) fn fixed(text: &str) -> Self {
        Self { raw: text.to_owned(), text: text.to_owned(), kind: Kind::Fixed }
    }

    /// Arguments that another program supplies.
    pub(super) fn unknown() -> Self {
        Self { kind: Kind::Unknown, ..Self::fixed("…") }
    }

    pub(super) fn value(&self) -> Option<&str> {
        (self.kind == Kind::Fixed).then_some(&self.text)
    }

    /// The name that it assigns to, if it is `NAME=value`.
    pub(super) fn assigned_name(&self) -> Option<&str> {
        let name = self.text.split_once('=')?.0.trim_end_matches('+');
        (!name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
            .then_some(name)
    }

    /// Absent when `raw` is not one word with exactly these holes.
    pub(super) fn read(raw: &str, holes: &[Hole], home: &Path) -> Option<Self> {
        let mut word = Self { raw: raw.to_owned(), text: String::new(), kind: Kind::Fixed };
        let (mut chars, mut holes) = (raw.char_indices().peekable(), holes.iter().peekable());
        let (mut is_quoted, mut is_in_braces, last_closing) = (false, false, raw.rfind('}'));
        while let Some((at, c)) = chars.next() {
            let rest = &raw[at + c.len_utf8()..];
            if let Some(hole) = holes.next_if(|hole| hole.range.start == at) {
                word.push(&raw[hole.range.clone()], hole.kind);
                while chars.next_if(|(at, _)| *at < hole.range.end).is_some() {}
                continue;
            }
            match c {
                '"' => is_quoted = !is_quoted,
                '\\' => match chars.next()?.1 {
                    '\n' => {}
                    escaped if is_quoted && !"$`\"\\".contains(escaped) => {
                        word.text.extend(['\\', escaped])
                    }
                    escaped => word.text.push(escaped),
                },
                '`' => return None,
                '$' if rest
                    .starts_with(|c: char| c.is_alphanumeric() || "_({[@*#?$!-\\".contains(c)) =>
                {
                    return None;
                }
                _ if is_quoted => word.text.push(c),
                '$' if rest.starts_with('"') => return None,
                '$' if rest.starts_with('\'') => word.push_ansi_c(&mut chars)?,
                '\'' => {
                    let quoted = &rest[..rest.find('\'')?];
                    word.text += quoted;
                    chars.nth(quoted.chars().count());
                }
                ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')' => return None,
                '#' if at == 0 => return None,
                '~' if at == 0 && (rest.is_empty() || rest.starts_with('/')) => {
                    word.text += home.to_str()?
                }
                '~' if at == 0 => word.push("~", Kind::Unknown),
                '*' | '?' => word.push(&raw[at..=at], Kind::Glob),
                '[' if rest.contains(']') => word.push("[", Kind::Unknown),
                ',' | '.'
                    if is_in_braces
                        && Some(at) < last_closing
                        && (c == ',' || rest.starts_with('.')) =>
                {
                    word.push(&raw[at..=at], Kind::Unknown)
                }
                _ => {
                    is_in_braces |= c == '{';
                    word.text.push(c);
                }
            }
        }
        (!is_quoted && holes.next().is_none()).then_some(word)
    }

    fn push(&mut self, text: &str, kind: Kind) {
        self.text += text;
        self.kind = self.kind.max(kind);
    }

    /// `$'…'`. An escape by number can spell anything, so it is decoded for the deny rules, and
    /// its word counts as unknown.
    fn push_ansi_c(&mut self, chars: &mut Peekable<CharIndices>) -> Option<()> {
        chars.next();
        loop {
            let c = match chars.next()?.1 {
                '\'' => return Some(()),
                '\\' => match chars.next()?.1 {
                    'n' => '\n',
                    't' => '\t',
                    'r' => '\r',
                    same @ ('\\' | '\'' | '"') => same,
                    start => {
                        self.kind = Kind::Unknown;
                        numbered(start, chars)?
                    }
                },
                c => c,
            };
            self.text.push(c);
        }
    }
}

fn numbered(start: char, chars: &mut Peekable<CharIndices>) -> Option<char> {
    let (radix, digits, mut number) = match start {
        'x' => (16, 2, 0),
        'u' => (16, 4, 0),
        'e' => return Some('\x1b'),
        _ => (8, 2, start.to_digit(8)?),
    };
    for _ in 0..digits {
        let Some((_, digit)) = chars.next_if(|(_, c)| c.is_digit(radix)) else { break };
        number = number * radix + digit.to_digit(radix)?;
    }
    char::from_u32(number)
}
