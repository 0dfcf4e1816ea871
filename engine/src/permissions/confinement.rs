//! Decides whether a session's commands run in the sandbox, and how far each one is confined.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use biu_events::{PermissionMode, SandboxStatus};

use super::sandbox::SandboxBounds;
use super::sensitive::is_sensitive;
use super::shell::checked_out_files;
use super::{Authority, Confinement, ReadFilter, ShellCall};
use crate::config::rules::Pattern;
use crate::config::settings::Settings;
use crate::git::Repository;
use crate::system::lock;
use crate::system::paths::{ResolvedPath, real_path};
use crate::system::sandbox::{Rights, SandboxPolicy};
use crate::system::secrets::has_secret_name;

/// Finding the denied files takes a walk of the project, so its result serves for this long.
const DENIED_FILES_LIFE: Duration = Duration::from_secs(20);
/// What a file tool reads here depends on the process, so the sandbox's rights do not carry over.
const PROCESS_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];

impl Authority {
    /// Returns whether a flag or the settings ask for the sandbox, so that no command may run without it.
    pub(crate) fn requires_sandbox(&self) -> bool {
        self.has_sandbox_flag || self.settings.current().sandbox.is_on
    }

    /// Returns whether the mode is `auto`, or will be again once a plan is approved.
    pub(crate) fn is_auto(&self) -> bool {
        self.is_auto_by(&self.settings.current())
    }

    pub(crate) fn is_auto_by(&self, settings: &Settings) -> bool {
        lock(&self.choices).working_mode(settings) == PermissionMode::Auto
    }

    /// Returns whether commands are confined, as far as that is known without starting the sandbox.
    pub(crate) fn sandbox_status(&self) -> SandboxStatus {
        let settings = self.settings.current();
        if !self.has_sandbox_flag && !settings.sandbox.is_on && !self.is_auto_by(&settings) {
            SandboxStatus::Off
        } else if self.sandbox.known_problem().is_some() {
            SandboxStatus::Unavailable
        } else {
            SandboxStatus::On
        }
    }

    /// Returns what to tell the user if the mode is `auto` and there can be no sandbox. It starts the sandbox.
    pub(crate) fn auto_mode_problem(&self) -> Option<String> {
        let problem = self.is_auto().then(|| self.sandbox.start())?.err()?;
        let outcome = if self.requires_sandbox() { "refuses them" } else { "asks for them" };
        Some(format!("auto mode cannot confine commands, so it {outcome}: {problem}"))
    }

    fn uses_sandbox(&self) -> bool {
        let settings = self.settings.current();
        let is_auto = self.is_auto_by(&settings);
        self.has_sandbox_flag || settings.sandbox.is_on || (is_auto && self.sandbox.start().is_ok())
    }

    /// Parses a command, and decides how far it is confined. `wanted` is what the call itself asks for.
    pub(crate) fn shell_call(
        &self,
        command: &str,
        wanted: Confinement,
        is_planning: bool,
    ) -> ShellCall {
        let mut run = ShellCall::new(command, wanted, &self.env);
        if is_planning && wanted == Confinement::Full && self.sandbox.start().is_ok() {
            run.confinement = Confinement::ReadOnly;
        } else if !self.uses_sandbox() {
            run.confinement = Confinement::NoSandbox;
        }
        if !run.confinement.is_in_sandbox() {
            return run;
        }
        let closed_target = self.sort_redirections(&mut run);
        if run.confinement == Confinement::ReadOnly {
            self.sort_readings(&mut run);
        }
        // bypassPermissions asks nobody, so there only the model can take a command out of the sandbox.
        if is_planning || self.mode() == PermissionMode::BypassPermissions {
            return run;
        }
        let writes = || {
            let closed = closed_target.filter(|_| self.is_auto());
            let closed = closed.or_else(|| self.closed_file_of_checkout(&run))?;
            Some(format!("it writes to {}", closed.display()))
        };
        if let Some(reason) = run.need_of_user().or_else(writes) {
            run.reason_to_leave = Some(reason);
            run.confinement = Confinement::Outside;
        }
        run
    }

    /// Parses a command that never leaves the sandbox, if the session has one. A check runs code that the
    /// model has written.
    pub(crate) fn confined_call(&self, command: &str) -> ShellCall {
        let mut run = self.shell_call(command, Confinement::Full, false);
        if run.reason_to_leave.take().is_some() {
            run.confinement = Confinement::Full;
        }
        run
    }

    /// Notes which redirections stay in the sandbox's own folders. Returns a target that the sandbox would
    /// not let the command write to, if there is one.
    fn sort_redirections(&self, run: &mut ShellCall) -> Option<PathBuf> {
        let mut policy = None;
        let mut closed = None;
        for redirect in &run.script.redirects {
            for target in redirect.targets.iter().flatten().flat_map(|it| ResolvedPath::of(it)) {
                let is_plain = target.real.starts_with(self.env.cwd())
                    && !is_sensitive(&target, &self.settings.guarded_paths());
                if is_plain {
                    continue;
                }
                let rights =
                    policy.get_or_insert_with(|| self.sandbox_policy()).rights_at(&target.real);
                if matches!(rights, Rights::Temporary | Rights::Cache)
                    || target.named.starts_with("/dev")
                {
                    run.private_targets.push(target.real);
                } else if redirect.writes && rights != Rights::Write {
                    closed = Some(target.real);
                }
            }
        }
        closed
    }

    /// Returns a file that git is about to check out, and that the sandbox would not let it write. Git would
    /// go on without that file, and the next commit would then take its change back.
    fn closed_file_of_checkout(&self, run: &ShellCall) -> Option<PathBuf> {
        let commands = run.script.commands.iter();
        let files: Vec<_> = commands.flat_map(|it| checked_out_files(it, &self.env)).collect();
        if files.is_empty() {
            return None;
        }
        let policy = self.sandbox_policy();
        files
            .into_iter()
            .find(|file| matches!(policy.rights_at(file), Rights::Read | Rights::Hidden))
    }

    /// Notes which of the paths that the command reads lie in the sandbox's own temporary folders.
    fn sort_readings(&self, run: &mut ShellCall) {
        let readings = run.script.commands.iter().map(|command| command.reading(&self.env));
        let paths =
            readings.flat_map(|reading| reading.paths).flat_map(|(path, _)| real_path(&path));
        let mut paths: Vec<_> = paths.filter(|path| !path.starts_with(self.env.cwd())).collect();
        if !paths.is_empty() {
            let policy = self.sandbox_policy();
            paths.retain(|path| policy.rights_at(path) == Rights::Temporary);
            run.private_targets.extend(paths);
        }
    }

    /// Returns what a confined command may touch.
    pub(crate) fn sandbox_bounds(&self, settings: &Settings) -> SandboxBounds {
        let mut bounds = SandboxBounds {
            directories: lock(&self.choices).directories(settings, &self.env),
            guarded: self.settings.guarded_paths(),
            hidden: self.settings.private_paths(),
            denied: self.denied_files(settings),
            ..SandboxBounds::default()
        };
        // What is hidden or guarded in the project is so in its worktrees and copies too.
        let secret = [&bounds.denied[..], &bounds.hidden, &settings.sandbox.read_deny].concat();
        for checkout in self.env.checkouts() {
            let twins = |paths: &[PathBuf]| -> Vec<_> {
                paths
                    .iter()
                    .filter_map(|path| self.env.twin_in(&checkout, path))
                    .filter(|twin| twin.exists())
                    .collect()
            };
            if self.env.cwd().starts_with(&checkout) {
                bounds.guarded.extend(twins(&settings.sandbox.write_deny));
                // A set-up may read the project, and a copy borrows the objects of its repository.
                bounds.needed.push(self.env.root().to_owned());
                bounds.needed.extend(Repository::around(self.env.root()).map(|it| it.common_dir()));
            }
            bounds.denied.extend(twins(&secret));
        }
        bounds
    }

    fn sandbox_policy(&self) -> SandboxPolicy {
        let settings = self.settings.current();
        self.sandbox.policy(&settings, &self.sandbox_bounds(&settings))
    }

    /// Returns where the file tools find what confined commands see at the real path `path`, if that is
    /// in one of the sandbox's own folders. A file that only the user's own folder has is left where it is.
    pub(crate) fn place_in_sandbox(&self, path: &Path) -> Option<PathBuf> {
        self.new_place_in_sandbox(path).filter(|own| own.exists() || !path.exists())
    }

    /// Works like [`Self::place_in_sandbox`], whatever the user's own folder has.
    pub(crate) fn new_place_in_sandbox(&self, path: &Path) -> Option<PathBuf> {
        if path.starts_with(self.env.cwd()) || !self.uses_sandbox() {
            return None;
        }
        self.sandbox.locate(path, &self.sandbox_policy())
    }

    /// Returns whether auto mode lets a confined command read all of `path`, so that asking about a file
    /// tool would protect nothing.
    pub(super) fn is_readable_in_auto(&self, path: &ResolvedPath) -> bool {
        let is_special =
            |path: &Path| PROCESS_FOLDERS.iter().any(|folder| path.starts_with(folder));
        let ResolvedPath { real, named } = path;
        if real.starts_with(self.env.cwd()) || is_special(real) || is_special(named) {
            return false;
        }
        if !self.is_auto() || self.sandbox.start().is_err() {
            return false;
        }
        let policy = self.sandbox_policy();
        let is_closed = |rights: Rights| matches!(rights, Rights::Hidden | Rights::Temporary);
        let mut below = policy.areas.iter().filter(|(area, _)| area.starts_with(real));
        self.sandbox.is_in_layer(real)
            || !(is_closed(policy.rights_at(real))
                || below.any(|(_, rights)| is_closed(*rights))
                || policy.stand_ins.keys().any(|file| file.starts_with(real)))
    }

    /// Returns the paths that `Read` rules deny, and that the sandbox hides too.
    ///
    /// In the project, people also deny what is merely large, such as `dist`, and hiding that would break
    /// the build. So there only what looks secret is hidden, unless git has a copy of it anyway.
    fn denied_files(&self, settings: &Settings) -> Vec<PathBuf> {
        let cwd = self.env.cwd();
        let mut found = Vec::new();
        for rule in settings.rules.deny.iter().filter(|rule| rule.tool == "read") {
            if let Pattern::Path(pattern) = &rule.pattern {
                let is_apart =
                    |path: &&PathBuf| !path.starts_with(self.env.root()) && !cwd.starts_with(path);
                found.extend(pattern.plain_paths().filter(is_apart).cloned());
            }
        }
        let filter_of = |folder: &Path| {
            let root = ResolvedPath { real: folder.to_owned(), named: folder.to_owned() };
            ReadFilter::new("Read", &root, &settings.rules.deny)
        };
        let key = (cwd.clone(), filter_of(&cwd).written_rules());
        let mut cached = lock(&self.denied_files);
        cached.take_if(|it| it.key != key || it.found_at.elapsed() > DENIED_FILES_LIFE);
        let denied = cached.get_or_insert_with(|| {
            let mut files = Vec::new();
            // From a worktree, the project's own files can be read too.
            for folder in BTreeSet::from([&*cwd, self.env.project()]) {
                let mut own = filter_of(folder).existing_files();
                own.retain(|file| looks_secret(file.strip_prefix(folder).unwrap_or(file)));
                let copied = Repository::around(folder)
                    .map(|it| it.copied_files(&own, &self.env))
                    .unwrap_or_default();
                files.extend(own.into_iter().filter(|file| !copied.contains(file)));
            }
            DeniedFiles { key, found_at: Instant::now(), files }
        });
        found.extend_from_slice(&denied.files);
        found
    }
}

/// The result of the last search for denied files.
pub(super) struct DeniedFiles {
    /// The folder that was searched, and the rules that applied there.
    key: (std::sync::Arc<Path>, Vec<String>),
    found_at: Instant,
    files: Vec<PathBuf>,
}

fn looks_secret(path: &Path) -> bool {
    let text = path.to_string_lossy().to_lowercase();
    has_secret_name(path)
        || ["confidential", "credential", "key", "passw", "private", "secret", "token"]
            .iter()
            .any(|word| text.contains(word))
}
