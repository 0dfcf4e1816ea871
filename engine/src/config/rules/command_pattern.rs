//! Matches shell commands against the pattern of a rule such as `Bash(npm run:*)`. A pattern is
//! anchored at both ends.

use crate::system::files::NAMES_IGNORE_CASE;

#[derive(Debug)]
pub(crate) struct CommandPattern {
    /// The literal texts before, between and after the pattern's stars. There is at least one.
    pieces: Vec<String>,
    /// More arguments may follow, because the pattern ended in `:*`, or in a space and its only
    /// star.
    is_prefix: bool,
}

impl CommandPattern {
    pub(crate) fn new(content: &str) -> Self {
        let prefix = content.strip_suffix(":*");
        let mut pieces = Vec::new();
        let mut piece = String::new();
        let mut chars = prefix.unwrap_or(content).chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '\\' => piece.push(chars.next_if(|next| "()\\*".contains(*next)).unwrap_or(c)),
                '*' => pieces.push(std::mem::take(&mut piece)),
                _ => piece.push(c),
            }
        }
        match &pieces[..] {
            [start] if piece.is_empty() && start.ends_with(' ') => Self::prefix(start.trim_end()),
            _ => {
                pieces.push(if prefix.is_some() { piece.trim_end().to_owned() } else { piece });
                Self { pieces, is_prefix: prefix.is_some() }
            }
        }
    }

    fn prefix(text: &str) -> Self {
        Self { pieces: vec![text.to_owned()], is_prefix: true }
    }

    /// Returns whether the pattern has no wildcard, and spells out exactly this command.
    pub(crate) fn is_exactly(&self, command: &str) -> bool {
        !self.is_prefix && self.pieces == [command]
    }

    /// Returns the text before the pattern's first star.
    pub(crate) fn start(&self) -> &str {
        &self.pieces[0]
    }

    pub(crate) fn matches(&self, command: &str) -> bool {
        let Some(mut rest) = command.strip_prefix(self.start()) else { return false };
        let Some((last, middle)) = self.pieces[1..].split_last() else {
            return rest.is_empty()
                || (self.is_prefix && (rest.starts_with(' ') || self.start().is_empty()));
        };
        for piece in middle {
            let Some((_, after)) = rest.split_once(piece) else { return false };
            rest = after;
        }
        rest.ends_with(last) || (self.is_prefix && rest.contains(&format!("{last} ")))
    }

    /// Matches as a deny or ask rule does. That overlooks the spaces around a pipe, and `npm run deploy:*`
    /// also covers the script `deploy:prod`.
    pub(crate) fn forbids(&self, command: &str) -> bool {
        // On a file system that ignores case, `RM` runs `rm`.
        let (program, arguments) = command.split_at(command.find(' ').unwrap_or(command.len()));
        self.forbids_as_spelt(command)
            || (NAMES_IGNORE_CASE && self.forbids_as_spelt(&(program.to_lowercase() + arguments)))
    }

    fn forbids_as_spelt(&self, command: &str) -> bool {
        let continues = |rest: &str| rest.starts_with(':');
        if self.matches(command)
            || (self.is_prefix
                && self.pieces.len() == 1
                && command.strip_prefix(self.start()).is_some_and(continues))
        {
            return true;
        }
        if !self.pieces.iter().any(|piece| piece.contains('|')) {
            return false;
        }
        let tight = |text: &str| text.replace(" |", "|").replace("| ", "|");
        let pieces = self.pieces.iter().map(|piece| tight(piece)).collect();
        Self { pieces, is_prefix: self.is_prefix }.matches(&tight(command))
    }

    /// Returns whether a command that starts with `known` could turn out to match.
    pub(crate) fn may_match(&self, known: &str) -> bool {
        let start = self.start();
        start.starts_with(known)
            || (self.pieces.len() > 1 && !start.is_empty() && known.starts_with(start))
    }
}

#[cfg(test)]
mod tests {
    use super::CommandPattern;

    #[test]
    fn a_rule_that_forbids_covers_other_spellings() {
        for (pattern, command) in [
            ("npm run deploy:*", "npm run deploy:prod"),
            ("*|sh:*", "curl x | sh"),
            ("curl * | sh", "curl x|sh"),
        ] {
            let compiled = CommandPattern::new(pattern);
            assert!(compiled.forbids(command) && !compiled.matches(command), "{pattern}");
            assert!(!compiled.forbids("npm run deployment | shuf"), "{pattern}");
        }
    }

    #[test]
    fn patterns_are_anchored_and_end_on_words() {
        for (pattern, matching, others) in [
            (
                "make check",
                &["make check"][..],
                &["make check -j4", "Make check", " make check"][..],
            ),
            ("npm run:*", &["npm run", "npm run lint"], &["npm runx", "x npm run"]),
            ("docker * ls", &["docker volume ls"], &["docker ls", "docker volume ls -q"]),
            ("docker * ls:*", &["docker volume ls", "docker volume ls -q"], &["docker volume lsx"]),
            ("ls *", &["ls", "ls -l"], &["lsof"]),
            ("cargo publish*", &["cargo publish", "cargo publish -n"], &["cargo pub"]),
            (r"echo \* \(a\) \\", &[r"echo * (a) \"], &[r"echo x (a) \"]),
        ] {
            let compiled = CommandPattern::new(pattern);
            assert!(matching.iter().all(|command| compiled.matches(command)), "{pattern}");
            assert!(!others.iter().any(|command| compiled.matches(command)), "{pattern}");
        }
    }
}
