//! Reads a whole conversation from the disk, for features that need more than the live state.

use biu_events::{Chain, LogError, Seq};
use biu_replay::{FileHistory, Passage, Passages};

pub(crate) fn file_history(chain: &Chain) -> Result<FileHistory, LogError> {
    let mut history = FileHistory::default();
    chain.fold(|record| history.apply(record))?;
    Ok(history)
}

/// Passes the passages of the wanted records to `take`. If a record cannot be read, the passages
/// before it still reach `take`.
pub(crate) fn each_passage(
    chain: &Chain,
    is_wanted: impl Fn(Seq) -> bool,
    mut take: impl FnMut(Passage),
) -> Result<(), LogError> {
    let mut passages = Passages::default();
    let read = chain.fold(|record| {
        if is_wanted(record.seq) {
            for passage in passages.apply(record) {
                take(passage);
            }
        }
    });
    for passage in passages.finish() {
        take(passage);
    }
    read?;
    Ok(())
}
