//! Answers a frontend's questions about the agent's changes, and logs what the user has reviewed.

use std::sync::{Arc, Mutex};

use biu_events::{
    Chain, Entry, Event, FilePath, FileReview, Refusal, RefusalKind, Review, ReviewMark,
    ReviewScope, SessionId,
};
use biu_replay::FileHistory;
use biu_replay::authorship::Lineage;
use rayon::prelude::*;

use super::Session;
use crate::journal::listing::tips_of;
use crate::system::{blocking, lock, shell_words};
use crate::tools::Toolbox;
use crate::workspace::review::{ChangeFilter, FileVersions, Outline};

/// The history of changes, with the log that it ends in. A review asks for it with every key, so from the
/// first time on it is kept, and only later records are read.
#[derive(Clone, Default)]
pub(super) struct KeptHistory(Arc<Mutex<Option<Kept>>>);

struct Kept {
    tip: Option<SessionId>,
    history: FileHistory,
}

/// The files that the arguments of `/changes` name.
pub(crate) struct ChangedFiles {
    pub(crate) filter: ChangeFilter,
    pub(crate) lineages: Vec<Lineage>,
    /// Names the changes that are left out because they may be somebody else's.
    pub(crate) notice: Option<String>,
    /// The start of the message that the arguments name, if they name one.
    message_text: Option<String>,
}

impl Session {
    /// Calls `look` with the history of all changes so far, on a thread that may block.
    pub(super) async fn with_history<T: Send + 'static>(
        &self,
        look: impl FnOnce(&FileHistory, &Toolbox) -> Result<T, String> + Send + 'static,
    ) -> Result<T, Refusal> {
        let tools = self.tools.clone();
        let kept = self.kept_history.clone();
        blocking(move || {
            tools.workspace.catch_up()?;
            let chain = latest_chain(&tools)?;
            let mut kept = lock(&kept.0);
            kept.take_if(|kept| kept.tip != chain.tip_id());
            let Kept { history, .. } = kept.get_or_insert_with(|| Kept {
                tip: chain.tip_id(),
                history: FileHistory::default(),
            });
            for entry in chain.entries_from(history.last_seq().next()) {
                if let Entry::Record(record) = entry? {
                    history.apply(&record);
                }
            }
            look(history, &tools).map_err(|problem| Refusal::new(RefusalKind::Stale, problem))
        })
        .await
    }

    /// Reads the arguments `[<uuid>] [<path>…]`.
    pub(crate) async fn filter_changes(&self, words: Vec<String>) -> Result<ChangeFilter, Refusal> {
        self.with_history(move |history, tools| ChangeFilter::parse(&words, history, &tools.env))
            .await
    }

    pub(crate) async fn changed_files(&self, words: Vec<String>) -> Result<ChangedFiles, Refusal> {
        self.with_history(move |history, tools| {
            let filter = ChangeFilter::parse(&words, history, &tools.env)?;
            let message =
                filter.message.as_ref().and_then(|uuid| history.message(uuid.as_str()).ok());
            Ok(ChangedFiles {
                lineages: readable_lineages(&filter, history, tools)?,
                notice: filter.unsure_notice(history, &tools.env.cwd()),
                message_text: message.map(|message| message.text.clone()),
                filter,
            })
        })
        .await
    }

    pub(super) async fn review(
        &self,
        arguments: &str,
        with_reviewed: bool,
    ) -> Result<Review, Refusal> {
        let ChangedFiles { filter, lineages, notice, message_text } =
            self.changed_files(shell_words(arguments)).await?;
        let blobs = self.journal.blobs().clone();
        let cwd = self.env.cwd();
        let summaries: Vec<_> = blocking(move || {
            let summarise = |lineage| {
                Some(FileVersions::load(lineage, &blobs).outline()?.summary(with_reviewed, &cwd))
            };
            lineages.into_par_iter().filter_map(summarise).collect()
        })
        .await;
        Ok(Review {
            title: match (&filter.attempt, message_text) {
                (Some(attempt), _) => format!("Changes of {attempt}"),
                (None, Some(text)) => format!("Changes for \"{text}\""),
                (None, None) => "Changes".to_owned(),
            },
            scope: ReviewScope { message: filter.message, attempt: filter.attempt, with_reviewed },
            hidden: summaries.iter().filter(|summary| summary.is_none()).count(),
            files: summaries.into_iter().flatten().collect(),
            notice,
        })
    }

    pub(super) async fn file_review(
        &self,
        scope: ReviewScope,
        path: FilePath,
        with_sides: bool,
    ) -> Result<Option<Box<FileReview>>, Refusal> {
        self.with_history(move |history, tools| {
            let filter = ChangeFilter {
                message: scope.message,
                attempt: scope.attempt,
                paths: vec![path.clone()],
            };
            let mut lineages = readable_lineages(&filter, history, tools)?.into_iter();
            let Some(lineage) = lineages.find(|lineage| lineage.path == path) else {
                return Ok(None);
            };
            let versions = FileVersions::load(lineage, tools.journal.blobs());
            let review = |outline: Outline| {
                outline.review(scope.with_reviewed, with_sides, &tools.env.cwd())
            };
            Ok(versions.outline().and_then(review).map(Box::new))
        })
        .await
    }

    pub(super) async fn mark_reviewed(&self, marks: Vec<ReviewMark>) -> Result<(), Refusal> {
        self.follow_to_tip().await?;
        for mark in marks {
            self.journal.commit(Event::ChangesReviewed(mark))?;
        }
        Ok(())
    }
}

/// Leaves out what the session's ceiling does not let it read. A resumed log may name any path.
fn readable_lineages(
    filter: &ChangeFilter,
    history: &FileHistory,
    tools: &Toolbox,
) -> Result<Vec<Lineage>, String> {
    let mut lineages = filter.lineages(history)?;
    lineages.retain(|lineage| {
        let folder = lineage.path.parent().unwrap_or(&lineage.path);
        tools.authority.within_ceiling(|ceiling| ceiling.allow_reading(folder)).is_ok()
    });
    Ok(lineages)
}

/// Returns the chain that a restore would start from, so that both number the hunks alike.
fn latest_chain(tools: &Toolbox) -> Result<Chain, Refusal> {
    let own = tools.journal.chain();
    let store = tools.env.sessions();
    if let Some(id) = tools.journal.untouched_parent()
        && tools.journal.alias().is_none()
        && !store.resumes_of(&own).is_empty()
        && let [tip] = &tips_of(&id, &tools.env)[..]
    {
        return Ok(store.chain(tip)?);
    }
    Ok(own)
}
