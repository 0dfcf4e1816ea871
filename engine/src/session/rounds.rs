//! Runs a goal's check after each answer, and notices when the work no longer gets closer to passing it.

use std::collections::HashSet;
use std::sync::LazyLock;

use biu_events::{BlobId, CallOutcome, NewsTopic, TurnEnd};
use regex::Regex;

use super::Stop;
use super::turn::Turn;
use crate::system::lock;
use crate::tools::CommandPurpose;

/// The most rounds in a row in which the model changes nothing.
const MAX_IDLE_ROUNDS: u32 = 3;
/// The most rounds in a row in which the check fails in a way that it has failed before.
const MAX_STALE_ROUNDS: u32 = 5;
const MAX_ROUNDS: u32 = 40;

/// The rounds of one turn or attempt. A round ends with an answer, and the check after it.
pub(super) struct Rounds {
    pub(super) check: String,
    pub(super) count: u32,
    pub(super) has_passed: bool,
    failures: HashSet<BlobId>,
    idle: u32,
    stale: u32,
    /// The counts of changes and of round trips when the last check had ended.
    changes: Option<u64>,
    round_trips: u32,
}

impl Rounds {
    pub(super) fn new(check: String) -> Self {
        Self {
            check,
            count: 0,
            has_passed: false,
            failures: HashSet::new(),
            idle: 0,
            stale: 0,
            changes: None,
            round_trips: 0,
        }
    }

    /// Counts a failure, and returns the reason to give up if there is one.
    fn note_failure(
        &mut self,
        output: &str,
        has_changed_files: bool,
        has_made_calls: bool,
    ) -> Option<String> {
        let is_new = self.failures.insert(fingerprint(output));
        self.stale = if is_new { 0 } else { self.stale + 1 };
        let has_progress = has_changed_files || (has_made_calls && is_new);
        self.idle = if has_progress { 0 } else { self.idle + 1 };
        if self.idle >= MAX_IDLE_ROUNDS {
            Some(format!("the model has changed nothing in {MAX_IDLE_ROUNDS} rounds"))
        } else if self.stale >= MAX_STALE_ROUNDS {
            Some(format!("{MAX_STALE_ROUNDS} rounds have made no difference to it"))
        } else {
            (self.count >= MAX_ROUNDS).then(|| format!("it has had {MAX_ROUNDS} rounds"))
        }
    }
}

/// Identifies a failure, whatever times, addresses and process ids it has.
fn fingerprint(output: &str) -> BlobId {
    static VARYING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[0-9]+([.:][0-9]+)+|0x[0-9a-fA-F]+|[0-9]+ ?m?s(?-u:\b)|[0-9]{4,}|/tmp/[!-~]+")
            .expect("the pattern is valid")
    });
    BlobId::of(VARYING.replace_all(output, "").as_bytes())
}

impl Turn {
    /// Makes sure that the check may run, before any request is paid for.
    pub(super) async fn approve_check(&self, check: &str) -> Result<(), Stop> {
        if lock(&self.session.approved_checks).contains(check) {
            return Ok(());
        }
        let (outcome, output) =
            self.tools.run_users_command(CommandPurpose::LoggedCheck, check, &self.cancel).await?;
        self.stop_if_interrupted()?;
        if outcome != CallOutcome::Ok {
            let message = format!(
                "the check may not run. To go on, give it again: --until <command> with /continue. {}",
                output.text
            );
            return Err(Stop::new(TurnEnd::Failed, message));
        }
        lock(&self.session.approved_checks).insert(check.to_owned());
        Ok(())
    }

    /// Returns a number that grows with each change to the files that this turn works on.
    pub(super) fn count_changes(&self) -> u64 {
        self.journal().read(|state| state.changes_around(&self.tools.env.cwd()))
    }

    /// Runs the check, if there is one, and returns whether it has passed. If not, the model has been told.
    pub(super) async fn run_check(&mut self) -> Result<bool, Stop> {
        let Some(check) = self.rounds.as_ref().map(|rounds| rounds.check.clone()) else {
            return Ok(true);
        };
        let tools = self.tools.clone();
        let changes = self.count_changes();
        let (outcome, output) =
            tools.run_users_command(CommandPurpose::Check, &check, &self.cancel).await?;
        self.stop_if_interrupted()?;
        let changes_after_check = self.count_changes();
        let rounds = self.rounds.as_mut().expect("there is a check");
        rounds.count += 1;
        rounds.has_passed = outcome == CallOutcome::Ok;
        if rounds.has_passed {
            return Ok(true);
        }
        let has_made_calls = self.round_trips > rounds.round_trips + 1;
        let has_changed_files = rounds.changes.map_or(has_made_calls, |earlier| earlier != changes);
        rounds.changes = Some(changes_after_check);
        rounds.round_trips = self.round_trips;
        let reason_to_stop = rounds.note_failure(&output.text, has_changed_files, has_made_calls);
        self.tell_model(
            NewsTopic::Goal,
            format!("You are not done, as the check has failed:\n{}", output.text),
        )?;
        match reason_to_stop {
            Some(reason) => Err(Stop::new(
                TurnEnd::NoProgress,
                format!("stopped, as the check still fails and {reason}."),
            )),
            None => Ok(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::fingerprint;

    #[test]
    fn a_failure_is_the_same_at_another_time_but_not_with_another_count() {
        let first = fingerprint(
            "2 failed in 0.31s at 10:02:03, pid 48211, <A at 0x7f3a> /tmp/pytest-1/a 12 ms",
        );
        assert_eq!(
            first,
            fingerprint(
                "2 failed in 1.5s at 10:04:59, pid 50001, <A at 0x55bc> /tmp/pytest-2/b 9 ms"
            )
        );
        assert_ne!(fingerprint("2 failed in 0.31s"), fingerprint("1 failed in 0.31s"));
    }
}
