//! Compares attempts by their check, their changes and their cost.

use biu_events::{
    AgentId, AttemptSummary, CommandOutput, Count, Goal, Refusal, Section, Seq, TurnEnd,
};
use biu_replay::{Scope, Spend, SubagentState};

use crate::session::{Session, touched_checks};
use crate::workspace::review::{ChangeFilter, FileVersions};

impl Session {
    /// Compares the attempts of the last message that has had any, or returns `None` if there is none.
    pub(crate) async fn compare_last_attempts(&self) -> Result<Option<CommandOutput>, Refusal> {
        let Some((since, goal)) = self.journal.conversation(|main| main.last_attempts.clone())
        else {
            return Ok(None);
        };
        let attempts = self.compare_attempts(since, &goal).await?;
        Ok((!attempts.is_empty()).then(|| table(attempts, true)))
    }

    /// Returns the message of the turn that applies an attempt, or `None` if there is no such attempt. It names
    /// the task and the model, as `/rewind` and `biu blame` show only this.
    pub(crate) async fn message_that_applies(
        &self,
        id: &AgentId,
    ) -> Result<Option<String>, Refusal> {
        let found = self.journal.conversation(|main| {
            let attempt = main.subagents.get(id).filter(|it| !it.copies.is_empty())?;
            Some((attempt.started, format!("Apply {id}, by {}", attempt.description)))
        });
        let Some((started, text)) = found else { return Ok(None) };
        self.with_history(move |history, _| {
            let task = history.messages().iter().rfind(|message| message.seq < started);
            Ok(task.map(|task| format!("{text}, of: {}", task.text)))
        })
        .await
    }

    /// Sums up each attempt that was started after the record `since`.
    pub(super) async fn compare_attempts(
        &self,
        since: Seq,
        goal: &Goal,
    ) -> Result<Vec<AttemptSummary>, Refusal> {
        let check = goal.check.clone();
        let mut attempts: Vec<_> = self.journal.conversation(|main| {
            main.subagents
                .attempts_after(since)
                .into_iter()
                .map(|it| summary_of(it, check.is_some()))
                .collect()
        });
        self.with_history(move |history, tools| {
            for attempt in &mut attempts {
                let Some(work) = history.of_copy(&attempt.id) else { continue };
                let filter =
                    ChangeFilter { attempt: Some(attempt.id.clone()), ..ChangeFilter::default() };
                for lineage in filter.lineages(history)? {
                    let versions = FileVersions::load(lineage, tools.journal.blobs());
                    if let Some(file) =
                        versions.outline().and_then(|it| it.summary(true, &tools.env.cwd()))
                    {
                        attempt.files += 1;
                        attempt.added += file.added;
                        attempt.removed += file.removed;
                    }
                }
                if let Some(check) = &check {
                    attempt.touched =
                        touched_checks::find(check, &work.history, &Scope::CONVERSATION, tools);
                }
            }
            Ok(attempts)
        })
        .await
    }
}

fn summary_of(attempt: &SubagentState, has_check: bool) -> AttemptSummary {
    let end = attempt.end.as_ref().map_or(TurnEnd::Interrupted, |end| end.reason);
    let outcome = match end {
        TurnEnd::Answered if has_check => "passes",
        TurnEnd::Answered => "done",
        TurnEnd::NoProgress => "fails",
        TurnEnd::MaxCost => "out of budget",
        TurnEnd::MaxTurns => "out of turns",
        TurnEnd::Interrupted | TurnEnd::Crashed | TurnEnd::Blocked => "stopped",
        TurnEnd::RepeatedFailure | TurnEnd::OutputLimit | TurnEnd::Refused | TurnEnd::Failed => {
            "error"
        }
    };
    AttemptSummary {
        id: attempt.id.clone(),
        model: attempt.description.clone(),
        end,
        outcome: outcome.to_owned(),
        files: 0,
        added: 0,
        removed: 0,
        usd: attempt.cost.spend().at_least(),
        touched: Default::default(),
    }
}

/// Returns the attempts that have finished, with the smallest change first. The smallest way to pass is often
/// to weaken a test, so an attempt that has changed one comes after all that have not. One with nothing to apply
/// has passed by luck, or by what it has left in ignored paths, and comes last.
pub(super) fn ranked(attempts: &[AttemptSummary]) -> Vec<AgentId> {
    let mut finished: Vec<_> =
        attempts.iter().filter(|attempt| attempt.end == TurnEnd::Answered).collect();
    finished.sort_by_key(|it| {
        (it.files == 0, it.touched.may_be_weakened(), it.added + it.removed + it.files)
    });
    finished.into_iter().map(|attempt| attempt.id.clone()).collect()
}

pub(super) fn table(attempts: Vec<AttemptSummary>, awaits_pick: bool) -> CommandOutput {
    let mut rows =
        vec![["Attempt", "Model", "Result", "Changes", "Cost"].map(str::to_owned).to_vec()];
    for attempt in &attempts {
        let AttemptSummary { id, model, outcome, files, added, removed, usd, touched, .. } =
            attempt;
        let remark = match (touched.check_files.is_empty(), touched.changed_tests.is_empty()) {
            (false, _) => ", changed the check",
            (true, false) => ", changed tests",
            (true, true) => "",
        };
        let changes = format!("{} +{added} -{removed}", Count::new(*files, "file", "files"));
        rows.push(vec![
            id.number().to_string(),
            model.clone(),
            format!("{outcome}{remark}"),
            changes,
            Spend::from(*usd).to_string(),
        ]);
    }
    let mut output = CommandOutput::table(rows);
    let advice = if awaits_pick { ", and /pick <n> applies it" } else { "" };
    output = output.with_text(format!("/changes attempt-<n> shows one{advice}."));
    output.sections.push(Section::Attempts { attempts, awaits_pick });
    output
}
