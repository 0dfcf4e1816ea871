//! Chooses the old tool output that is set aside. The calls stay, and `Recall` brings any result back.
//!
//! Changing the context makes the provider write the rest of it to the cache again, at many times the
//! price of reading it. So output is set aside seldom, and then all at once.

use biu_events::{CallKind, Seq, ToolCall};
use biu_replay::{BYTES_PER_TOKEN, CallResult, Conversation};

use super::in_use::is_skill;

/// The results of this many last steps stay, and so do more while they fit in [`RECENT_BYTES`].
const RECENT_STEPS: usize = 10;
const RECENT_BYTES: usize = 40_000;
/// A smaller result costs little more than the note that would stand in for it.
pub(super) const MIN_RESULT_BYTES: usize = 500;
/// For a smaller saving, the model may as well keep what it has read.
const MIN_FREED_BYTES: usize = 80_000;

/// The tool results that can be set aside now.
#[derive(Default)]
pub(super) struct OldOutput {
    pub(super) records: Vec<Seq>,
    bytes: usize,
    /// The bytes of these results that requests have carried since each became old.
    carried_bytes: usize,
}

impl OldOutput {
    /// Finds the results that the model has probably done with. At most `room` bytes of recent results
    /// stay, apart from those of the last step, which it may not have read yet.
    pub(super) fn find(own: &Conversation, room: usize) -> Self {
        let mut old = Self::default();
        let mut recent_bytes = 0;
        let mut requests_since_old = 0;
        let steps = own.context.steps().rev();
        for (age, step) in steps.enumerate() {
            let results = step.calls().filter(|(call, result)| may_set_aside(call, result, own));
            let results: Vec<_> = results.map(|(_, result)| result).collect();
            let bytes: usize = results.iter().map(|result| result.weight()).sum();
            recent_bytes += bytes;
            let is_recent = age < RECENT_STEPS || recent_bytes <= RECENT_BYTES;
            if age == 0 || (is_recent && recent_bytes <= room) {
                continue;
            }
            requests_since_old += 1;
            old.records.extend(results.iter().map(|result| result.seq));
            old.bytes += bytes;
            old.carried_bytes += bytes * requests_since_old;
        }
        old.records.sort();
        old
    }

    pub(super) fn tokens(&self) -> u64 {
        self.bytes as u64 / BYTES_PER_TOKEN
    }

    /// Returns whether carrying the old output has by now cost as much as a cache miss on the rest would.
    /// Nobody knows how long the conversation will go on, and this rule then never costs more than twice
    /// what the best choice would. `miss_factor` is the price of a miss, in cached readings.
    pub(super) fn is_worth_a_cache_miss(&self, own: &Conversation, miss_factor: f64) -> bool {
        // The saving cannot be larger than the bill, which goes by the provider's own count.
        let billed_bytes = own.tokens_in_use().saturating_mul(BYTES_PER_TOKEN);
        if billed_bytes.min(self.bytes as u64) < MIN_FREED_BYTES as u64 {
            return false;
        }
        let all_bytes: usize = own.context.items().iter().map(|item| item.weight()).sum();
        self.carried_bytes as f64 >= (all_bytes - self.bytes) as f64 * miss_factor
    }
}

fn may_set_aside(call: &ToolCall, result: &CallResult, own: &Conversation) -> bool {
    // What the user has answered or approved, and what a subagent has worked out, guides all later work.
    let is_lasting = is_skill(call)
        || matches!(call.label.kind, CallKind::Question | CallKind::Plan | CallKind::Subagent);
    !is_lasting && result.weight() >= MIN_RESULT_BYTES && !own.pinned.contains(&result.seq)
}
