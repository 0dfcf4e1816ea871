//! The tools that run commands.

mod background;
mod bash;
mod lines;
mod tasks;

pub(crate) use background::Background;
pub(super) use bash::Bash;
pub(super) use tasks::{BashOutput, KillBash};

/// Colours and cursor movements only cost the model tokens.
fn plain_text(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    // By lines, so that a sequence which never ends cannot swallow the rest.
    text.split_inclusive('\n').flat_map(anstream::adapter::strip_str).collect()
}
