//! The settings that the command line gives for one run.

use std::path::{Path, PathBuf};

use crate::config::FileDialect;
use crate::config::rules::{RuleEffect, RuleSource, RuleText};
use crate::system::Environment;

#[derive(Debug, Default)]
pub(crate) struct RunSettings {
    /// A further layer, which is the strongest and counts as the user's own.
    pub(super) file: Option<PathBuf>,
    pub(super) allow: Vec<RuleText>,
    pub(super) deny: Vec<RuleText>,
}

impl RunSettings {
    /// Checks the flags. A rule that is skipped or a file that is missing could leave a run unguarded, so
    /// either is an error.
    pub(crate) fn new(
        file: Option<&Path>,
        allow: &[String],
        deny: &[String],
        env: &Environment,
    ) -> Result<Self, String> {
        let parse = |flag: &str, rules: &[String]| {
            let parsed = rules
                .iter()
                .map(|rule| rule.parse().map_err(|problem| format!("{flag}: {problem}.")));
            parsed.collect::<Result<Vec<_>, _>>()
        };
        let find = |file: &Path| {
            let found = env.project().join(file).canonicalize();
            found.map_err(|cause| format!("--settings: cannot read {}: {cause}.", file.display()))
        };
        let run = Self {
            file: file.map(find).transpose()?,
            allow: parse("--allow", allow)?,
            deny: parse("--deny", deny)?,
        };
        for (rule, written) in run.deny.iter().zip(deny) {
            if let Some(mistake) = rule.mistake(RuleEffect::Forbids, &Self::source(), env) {
                return Err(format!("--deny: the rule {written:.200} {mistake}"));
            }
        }
        Ok(run)
    }

    /// Returns the source of the rules that flags give.
    pub(crate) fn source() -> RuleSource {
        RuleSource { file: "the command line".to_owned(), folder: None, dialect: FileDialect::Biu }
    }
}
