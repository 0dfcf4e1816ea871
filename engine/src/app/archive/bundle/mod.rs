//! A bundle is one file with a conversation, the uncommitted changes and what undo needs.
//!
//! Start at `format`, and then `pack` or `unpack`. Both pass every record through `portable`, which decides what may
//! travel.

mod exchanges;
mod format;
mod line_endings;
mod local_work;
mod masking;
mod pack;
mod portable;
mod secrets;
mod unpack;

use std::io::Write;
use std::path::Path;

use biu_events::{Refusal, RefusalKind, SessionId};

use super::export::write_file;
use super::{Archive, OutputError};
pub(super) use format::is_bundle;
pub(super) use portable::strip;

impl Archive {
    /// Writes a bundle to the file at `path`, or else to `out`.
    pub fn export_bundle(
        &mut self,
        id: &SessionId,
        path: Option<&Path>,
        out: &mut dyn Write,
    ) -> Result<(), OutputError> {
        let chain = self.env.sessions().chain(id)?;
        let bundle =
            pack::Bundle::gather(&chain, &self.env, &mut self.notices).map_err(|cause| {
                let cause = cause.to_string();
                Refusal::new(
                    RefusalKind::Storage,
                    format!("cannot bundle {id}: {}.", cause.trim_end_matches('.')),
                )
            })?;
        match path {
            Some(path) => write_file(path, &self.env, |out| Ok(bundle.write(out)?))?,
            None => bundle.write(out)?,
        }
        bundle.remember();
        Ok(())
    }
}
