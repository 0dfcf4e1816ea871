//! Replaces a folder by another one, wherever a text names it.

use std::path::Path;

use super::WORKTREES;

pub(crate) struct MovedFolder {
    /// The spellings of the folders that are replaced, longest first.
    from: Vec<String>,
    to: String,
}

impl MovedFolder {
    pub(crate) fn new<'a>(
        from: impl IntoIterator<Item = &'a Path>,
        to: &Path,
        home: &Path,
    ) -> Self {
        let home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
        let folders = from.into_iter().filter(|folder| folder.parent().is_some());
        let mut from: Vec<_> = folders.flat_map(|folder| spellings(folder, &home)).collect();
        from.sort_by_key(|folder| std::cmp::Reverse(folder.len()));
        Self { from, to: to.to_string_lossy().into_owned() }
    }

    /// Replaces whole paths only: `/srv/app2` and `lib/srv/app` stay as they are when `/srv/app` moves.
    pub(crate) fn in_text(&self, text: &str) -> String {
        let is_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
        let mut moved = String::new();
        let mut done = 0;
        for (at, _) in text.match_indices(['/', '~', '$']) {
            let goes_on = |rest: &str| rest.trim_start_matches('.').starts_with(is_name);
            let starts_here = |folder: &&String| {
                text[at..].strip_prefix(folder.as_str()).is_some_and(|rest| !goes_on(rest))
            };
            if at >= done
                && !text[..at].ends_with(is_name)
                && let Some(folder) = self.from.iter().find(starts_here)
            {
                let to = if folder.contains('\\') { escaped(&self.to) } else { self.to.clone() };
                // A worktree lies in the project, and so a path in it starts like one of the project's.
                let is_moved_already = to.contains(WORKTREES) && text[at..].starts_with(&to);
                if is_moved_already {
                    continue;
                }
                moved.extend([&text[done..at], &to]);
                done = at + folder.len();
            }
        }
        moved + &text[done..]
    }
}

/// Lists the ways in which a call may write `folder`: from `~`, `$HOME` or `${HOME}`, and in full.
fn spellings(folder: &Path, home: &Path) -> Vec<String> {
    let mut spellings = Vec::new();
    if let Ok(below_home) = folder.strip_prefix(home)
        && !below_home.as_os_str().is_empty()
    {
        for home in ["~", "$HOME", "${HOME}"] {
            spellings.push(Path::new(home).join(below_home).display().to_string());
        }
    }
    spellings.push(folder.display().to_string());
    let for_a_shell: Vec<_> = spellings.iter().map(|spelling| escaped(spelling)).collect();
    [spellings, for_a_shell].concat()
}

/// Returns a path as a shell takes it without quotes.
fn escaped(path: &str) -> String {
    let mut text = String::new();
    for character in path.chars() {
        if " ()&'".contains(character) {
            text.push('\\');
        }
        text.push(character);
    }
    text
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::MovedFolder;

    fn moved_to(folder: &str) -> MovedFolder {
        MovedFolder::new([Path::new("/srv/app")], folder.as_ref(), "/srv".as_ref())
    }

    #[test]
    fn only_the_folder_itself_moves() {
        let moved = moved_to("/tmp/srv/app");
        assert_eq!(
            moved.in_text("cd /srv/app && ls '/srv/app/a'"),
            "cd /tmp/srv/app && ls '/tmp/srv/app/a'"
        );
        assert_eq!(moved.in_text("It is in /srv/app."), "It is in /tmp/srv/app.");
        assert_eq!(moved.in_text("~/app/a \"${HOME}/app\""), "/tmp/srv/app/a \"/tmp/srv/app\"");
        let others = "/srv/app2 /srv/app.old lib/srv/app";
        assert_eq!(moved.in_text(others), others);
    }

    #[test]
    fn a_folder_with_spaces_moves_however_it_is_quoted() {
        let moved = MovedFolder::new([Path::new("/my app")], "/my app/w".as_ref(), "/srv".as_ref());
        assert_eq!(moved.in_text(r"cp /my\ app/a '/my app/b'"), r"cp /my\ app/w/a '/my app/w/b'");
    }

    #[test]
    fn a_path_moves_into_a_worktree_only_once() {
        let moved = moved_to("/srv/app/.biumind/worktrees/w");
        let once = moved.in_text("cat /srv/app/a");
        assert_eq!(once, "cat /srv/app/.biumind/worktrees/w/a");
        assert_eq!(moved.in_text(&once), once);
    }
}
