//! Where a compaction cuts. A call and its result are one item, so no cut parts them.

use biu_events::Seq;
use biu_replay::{Conversation, Item};

/// Less than this, with no reply in it, is not worth a summary.
const MIN_DROPPED_WEIGHT: usize = 2 << 10;

pub(super) struct Cut {
    pub(super) kept_from: Seq,
    /// The user's open requests, which stay word for word.
    pub(super) pinned: Vec<Seq>,
}

impl Cut {
    /// Keeps the requests of the turn that began at `turn`, and up to `allowance` bytes of its
    /// last steps or of an earlier request that was never answered. Absent if too little would go.
    pub(super) fn choose(conversation: &Conversation, turn: Seq, allowance: usize) -> Option<Self> {
        let items = || conversation.context.numbered_items();
        let is_request = |seq, item: &Item| {
            conversation.requests.contains(&seq) && (seq > turn || item.weight() <= allowance)
        };
        let mut room = allowance.min(items().map(|(_, item)| item.weight()).sum::<usize>() / 2);
        let tail = items().rev().take_while(|&(seq, item)| {
            let weight = if is_request(seq, item) { 0 } else { item.weight() };
            seq > turn && room.checked_sub(weight).map(|left| room = left).is_some()
        });
        let after_all = items().next_back()?.0.next();
        let kept_from = tail.last().map_or(after_all, |(seq, _)| seq);

        let earlier = items().filter(|(seq, _)| (Seq::FIRST..kept_from).contains(seq));
        let (pinned, dropped): (Vec<_>, Vec<_>) =
            earlier.partition(|&(seq, item)| is_request(seq, item));
        let is_worth_it = dropped.iter().any(|(_, item)| matches!(item, Item::Step(_)))
            || dropped.iter().map(|(_, item)| item.weight()).sum::<usize>() >= MIN_DROPPED_WEIGHT;
        is_worth_it
            .then(|| Self { kept_from, pinned: pinned.into_iter().map(|(seq, _)| seq).collect() })
    }
}
