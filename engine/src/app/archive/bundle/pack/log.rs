//! Copies the conversation into a bundle, with its secrets masked and its paths made relative.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use biu_events::{AgentId, Chain, ChangeFlags, ChangeOrigin, Entry, Event, Record, Seq};
use biu_replay::SessionState;

use super::super::masking::{SecretCalls, mask_shapes};
use super::super::portable::{images_of, objection_to_state, strip};
use super::{Bundle, hash_of};
use crate::system::Environment;
use crate::system::secrets::is_secret_file;
use crate::workspace::present_state;

impl Bundle {
    /// Writes the chain as one log, in which each record keeps its number.
    pub(super) fn copy_log(
        &mut self,
        chain: &Chain,
        state: &SessionState,
        env: &Environment,
    ) -> io::Result<()> {
        let mut out = BufWriter::new(self.log.try_clone()?);
        let stream_ends = stream_ends(chain)?;
        let mut secret_calls = SecretCalls::new(self.secret_writers.clone(), env);
        let mut streamed = HashMap::<Option<AgentId>, String>::new();
        let records = chain.entries().filter_map(|entry| match entry {
            Ok(Entry::Record(record)) => Some(Ok(record)),
            Ok(Entry::Warning(_)) => None,
            Err(cause) => Some(Err(io::Error::other(cause))),
        });
        let records =
            records.take_while(|record| !record.as_ref().is_ok_and(|it| it.seq > state.last_seq));
        for (index, record) in
            records.chain(self.changes_left_open(state)?.into_iter().map(Ok)).enumerate()
        {
            let mut record = record?;
            // Half a secret is not recognised, so the pieces of a reply are joined.
            if let Event::TextStreamed { text } = &record.event {
                let whole = streamed.entry(record.agent.clone()).or_default();
                whole.push_str(text);
                let is_whole = stream_ends.contains(&record.seq);
                record.event = if is_whole {
                    Event::TextStreamed { text: std::mem::take(whole) }
                } else {
                    Event::RecordOmitted
                };
            }
            if index > 0 && matches!(record.event, Event::SessionStarted { .. }) {
                record.event = Event::RecordOmitted;
            }
            strip(&mut record.event);
            secret_calls.hide(&mut record.event);
            if self.move_paths(&mut record.event).is_none() {
                record.event = Event::RecordOmitted;
            }
            self.wanted_blobs.extend(images_of(&record.event).iter().map(|image| image.blob));
            self.secrets.mask(&mut record.event);
            let mut line = serde_json::to_value(&record)?;
            if !matches!(
                record.event,
                Event::FileChanged { .. } | Event::ChangesReviewed(_) | Event::RecordOmitted
            ) {
                mask_shapes(&mut line);
            }
            writeln!(out, "{line}")?;
        }
        out.flush()
    }

    /// Returns a record for each path that a command was changing when the session crashed.
    fn changes_left_open(&mut self, state: &SessionState) -> io::Result<Vec<Record>> {
        let mut records = Vec::new();
        for (path, touch) in &state.touched {
            let Some(relative) = self.relative(path) else { continue };
            let after = present_state(&self.tops[0].join(&relative), &self.blobs)?;
            if hash_of(&after).is_some_and(|hash| self.secrets.has_secret(hash))
                || is_secret_file(&self.tops[0].join(&relative))
            {
                continue;
            }
            let event = Event::FileChanged {
                call: touch.call.clone(),
                origin: ChangeOrigin::Traced,
                path: path.clone(),
                before: touch.before.clone(),
                after,
                moved_from: None,
                reverts: Vec::new(),
                // The user may have changed it since.
                flags: ChangeFlags { unsure: true, ..ChangeFlags::default() },
            };
            let seq = Seq(state.last_seq.0 + records.len() as u64).next();
            records.push(Record { seq, ts: touch.ts, agent: touch.agent.clone(), event });
        }
        Ok(records)
    }

    /// Makes the event's paths relative. Returns `None` if it is about one that does not travel.
    fn move_paths(&mut self, event: &mut Event) -> Option<()> {
        let moved = |path: &Path| self.relative(path).filter(|path| self.may_travel(path));
        match event {
            Event::SessionStarted { parent, alias, .. } => (*parent, *alias) = (None, None),
            Event::HeadSeen { repository, .. } => {
                self.tops.iter().find(|top| **top == **repository)?;
                *repository = Default::default();
            }
            Event::ChangesReviewed(mark) => mark.path = moved(&mark.path)?.into(),
            Event::FileChanged { path, before, after, moved_from, .. } => {
                *path = moved(path)?.into();
                *moved_from = moved_from.as_deref().and_then(moved).map(Into::into);
                if [&*before, &*after].iter().any(|state| objection_to_state(state, path).is_some())
                {
                    return None;
                }
                for state in [before, after] {
                    self.correct_mode(path, state);
                    self.include(state);
                }
                self.logged.insert(path.to_path_buf());
            }
            _ => {}
        }
        Some(())
    }
}

/// Returns the last record of each run of streamed text.
fn stream_ends(chain: &Chain) -> io::Result<HashSet<Seq>> {
    let mut open = HashMap::new();
    let mut ends = HashSet::new();
    let note = |record: &Record| match record.event {
        Event::TextStreamed { .. } => drop(open.insert(record.agent.clone(), record.seq)),
        Event::ModelRequested(_)
        | Event::ModelReplied { .. }
        | Event::RequestFailed { .. }
        | Event::TurnEnded { .. }
        | Event::AgentEnded { .. } => ends.extend(open.remove(&record.agent)),
        _ => {}
    };
    chain.fold(note).map_err(io::Error::other)?;
    ends.extend(open.into_values());
    Ok(ends)
}
