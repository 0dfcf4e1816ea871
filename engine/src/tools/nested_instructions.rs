//! Gives the model the instruction files of a subfolder, and the rules about certain paths, when it first works there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use biu_events::{Event, LogError};
use biu_replay::Conversation;

use super::CallContext;
use super::ignored::is_ignored;
use crate::extensions::{Instructions, PathRule};
use crate::permissions::Action;
use crate::system::paths::real_path;

/// A command can name any number of paths, and each costs a few system calls.
const MAX_PLACES: usize = 20;

impl CallContext {
    /// Appends the instruction files on the way to each path that `action` works on, unless the model has
    /// them already.
    pub(super) fn add_instructions_for(&self, action: &Action) -> Result<(), LogError> {
        let extensions = &self.tools.extensions;
        let mut folders = Vec::from_iter(self.subfolders_of(action));
        // What lies in an ignored folder, such as a package, was not written for this project.
        folders.retain(|folder| Instructions::are_in(folder) && !is_ignored(folder, &self.cwd()));
        for folder in &folders {
            let found =
                extensions.with_search_scope(|scope| Instructions::of_folder(folder, scope));
            self.add_instructions(&found, &self.shown(folder))?;
        }
        self.add_rules_for(action, &folders)
    }

    /// Appends the files of `.claude/rules` whose `paths` name something that `action` works on.
    fn add_rules_for(&self, action: &Action, subfolders: &[PathBuf]) -> Result<(), LogError> {
        let env = &self.tools.env;
        let mut folders = env.project_folders();
        folders.extend(subfolders.iter().map(PathBuf::as_path));
        let has_rules = |claude_dir: PathBuf| claude_dir.join("rules").is_dir();
        if !has_rules(env.claude_dir()) && !folders.iter().any(|it| has_rules(it.join(".claude"))) {
            return Ok(());
        }
        let mut places = action.places(env);
        places.truncate(MAX_PLACES);
        // A rule about a file of the project also holds for its twin in a worktree or a copy.
        let top = env.top();
        let twins: Vec<_> = places
            .iter()
            .flat_map(|it| it.strip_prefix(&top))
            .map(|it| env.root().join(it))
            .collect();
        places.extend(twins);
        self.tools.extensions.with_search_scope(|scope| {
            for rule in PathRule::all(&folders, scope) {
                let is_added = self.journal().conversation(|own| has_file(own, &rule.file));
                if !is_added && places.iter().any(|place| rule.covers(place)) {
                    self.add_instructions(&rule.load(scope), &rule.patterns.join(", "))?;
                }
            }
            Ok(())
        })
    }

    /// Appends the files that the model does not have. They are for its work in `place`.
    fn add_instructions(&self, found: &Instructions, place: &str) -> Result<(), LogError> {
        self.tools.tell_once(&found.notices);
        for file in &found.files {
            self.journal().commit_from_conversation(|own| {
                let prompt = own.context.prompt().map_or("", |prompt| &prompt.instructions);
                if has_file(own, &file.path) || file.is_part_of(prompt) {
                    return None;
                }
                let text = file.as_news(&self.shown(&file.path), place);
                Some(Event::InstructionsAdded { path: file.path.as_path().into(), text })
            })?;
        }
        Ok(())
    }

    /// Returns the folders of the project that hold the action's paths, outermost first. Those that the
    /// system prompt covers are left out: the working directories and all above them.
    fn subfolders_of(&self, action: &Action) -> BTreeSet<PathBuf> {
        let env = &self.tools.env;
        let mut places = action.places(env);
        places.retain(|place| **place != *self.cwd());
        // A wildcard gives many files of one folder, and those that are next to each other count once.
        places.dedup_by(|next, first| next.parent() == first.parent() && !next.is_dir());
        let mut folders = BTreeSet::new();
        if places.is_empty() {
            return folders;
        }
        let directories = self.tools.authority.directories();
        let is_subfolder = |folder: &&Path| {
            let mut tops = directories.iter().map(PathBuf::as_path).chain([env.root()]);
            tops.any(|top| folder.starts_with(top))
                && !directories.iter().any(|directory| directory.starts_with(folder))
                && !env.project().starts_with(folder)
        };
        for place in places.iter().take(MAX_PLACES).flat_map(|place| real_path(place)) {
            folders.extend(place.ancestors().take_while(is_subfolder).map(Path::to_owned));
        }
        folders
    }
}

fn has_file(conversation: &Conversation, file: &Path) -> bool {
    conversation.added_instructions.values().any(|path| **path == *file)
}
