//! Defines what a check has found, and how a list of findings is shown.

use std::path::{Path, PathBuf};

use biu_events::CommandOutput;
use biu_replay::{inert, one_line};

use super::secrets::Secrets;

const MAX_TEXT_BYTES: usize = 1000;

/// How serious a finding is, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mark {
    Fine,
    /// biu works, but some part of it does not.
    Warning,
    Failure,
}

/// The result of one check.
pub(super) struct Finding {
    pub(super) mark: Mark,
    topic: &'static str,
    text: String,
    /// The file that `text` is about.
    file: Option<PathBuf>,
}

impl Finding {
    pub(super) fn fine(topic: &'static str, text: impl ToString) -> Self {
        Self { mark: Mark::Fine, topic, text: text.to_string(), file: None }
    }

    pub(super) fn warning(topic: &'static str, problem: impl ToString, advice: &str) -> Self {
        let problem = problem.to_string();
        let stop = if problem.ends_with('?') { "" } else { "." };
        let text = format!("{}{stop} {advice}", problem.trim_end_matches('.'));
        Self { mark: Mark::Warning, ..Self::fine(topic, text) }
    }

    /// Creates a failure. `advice` may be empty only if `problem` already says what to do.
    pub(super) fn failure(topic: &'static str, problem: impl ToString, advice: &str) -> Self {
        Self { mark: Mark::Failure, ..Self::warning(topic, problem, advice) }
    }

    pub(super) fn about(self, file: &Path) -> Self {
        Self { file: Some(file.to_owned()), ..self }
    }

    /// Returns whether the doctor shows this finding. A good finding without text, such as that an
    /// optional file is absent, is left out.
    pub(super) fn is_worth_a_line(&self) -> bool {
        self.mark != Mark::Fine || !self.text.is_empty()
    }

    /// Returns the text for display. It is masked before it is cut, so that no half of a secret is
    /// left.
    fn shown(&self, secrets: &Secrets) -> String {
        inert(&one_line(&secrets.hidden_in(&self.text), MAX_TEXT_BYTES))
    }
}

/// Shows each finding on one line, marked `✓`, `!` or `✗`.
pub(super) fn checklist(findings: &[Finding], secrets: &Secrets) -> CommandOutput {
    let row = |finding: &Finding| {
        let mark = match finding.mark {
            Mark::Fine => '✓',
            Mark::Warning => '!',
            Mark::Failure => '✗',
        };
        vec![format!("{mark} {}", finding.topic), finding.shown(secrets)]
    };
    let mut failed = Vec::new();
    for finding in findings.iter().filter(|finding| finding.mark == Mark::Failure) {
        if !failed.contains(&finding.topic) {
            failed.push(finding.topic);
        }
    }
    let mut output = CommandOutput::table(findings.iter().map(row).collect());
    if !failed.is_empty() {
        output.failure = Some(format!("these checks failed: {}.", failed.join(", ")));
    }
    output
}

/// Shows each file with its worst mark, and its problems below it.
pub(super) fn by_file(findings: &[Finding], secrets: &Secrets) -> CommandOutput {
    let mut files: Vec<&Path> = Vec::new();
    for file in findings.iter().filter_map(|finding| finding.file.as_deref()) {
        if !files.contains(&file) {
            files.push(file);
        }
    }
    let mut rows = Vec::new();
    let mut failed = Vec::new();
    for file in files {
        let own = findings.iter().filter(|finding| finding.file.as_deref() == Some(file));
        let name = inert(&file.display().to_string());
        let verdict = match own.clone().map(|finding| finding.mark).max() {
            Some(Mark::Failure) => "fail",
            Some(Mark::Warning) => "warn",
            Some(Mark::Fine) | None => "ok",
        };
        if verdict == "fail" {
            failed.push(name.clone());
        }
        let absence = if file.exists() { "" } else { " (absent)" };
        rows.push(vec![verdict.to_owned(), format!("{name}{absence}")]);
        let problems = own.filter(|finding| finding.mark != Mark::Fine);
        for problem in problems.map(|problem| problem.shown(secrets)) {
            let problem = problem.strip_prefix(&format!("{name}: ")).unwrap_or(&problem);
            rows.push(vec![String::new(), format!("  {problem}")]);
        }
    }
    let mut output = CommandOutput::table(rows);
    if !failed.is_empty() {
        output.failure = Some(format!("not valid: {}.", failed.join(", ")));
    }
    output
}
