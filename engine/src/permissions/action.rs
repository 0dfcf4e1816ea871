//! Describes what a tool call is about to do, in the terms that permissions are decided in.

use std::borrow::Cow;
use std::path::PathBuf;

use reqwest::Url;

use super::grant::Grant;
use super::sandbox::Need;
use super::shell::{Command, Reach, ShellScript, needs_user, needs_user_loosely};
use crate::git::git_hazard;
use crate::system::Environment;
use crate::system::paths::ResolvedPath;

/// A tool call as the gate sees it: the tool's name, and what the call would do.
pub(crate) struct Action {
    pub(crate) tool: Cow<'static, str>,
    pub(crate) access: Access,
}

/// The kind of thing that a call would do, and what it would do it to.
pub(crate) enum Access {
    /// The call touches nothing outside the session.
    Session,
    /// The call starts an agent type or loads a skill, which has these names.
    Extension(Vec<String>),
    Read {
        target: ResolvedPath,
        /// The pattern that is searched for, if the call is a search.
        query: Option<String>,
    },
    Edit(ResolvedPath),
    Fetch(Url),
    Run(ShellCall),
    /// The call does something else that cannot be taken back. The text completes a sentence that
    /// starts with "it", such as "deletes a memory".
    Effect(&'static str),
    /// The call makes a change that destroys nothing. The text completes a sentence that starts
    /// with "it", such as "leaves the worktree".
    State(&'static str),
    /// The call searches for these words, and changes nothing.
    Query(String),
    /// The call leaves plan mode. Commands with these prefixes would then run without a prompt.
    Plan(Vec<String>),
    Remote(RemoteCall),
    /// A confined command that is already running needs more than the sandbox gives it.
    Need {
        need: Need,
        command: String,
    },
}

/// A call to a tool of an MCP server.
pub(crate) struct RemoteCall {
    pub(crate) server: String,
    /// The tool's name before it was made to fit the model APIs.
    pub(crate) full_name: String,
    /// The argument that a rule's pattern is matched against.
    pub(crate) subject: Option<String>,
    /// The resolved form of `subject`, if that is a path.
    pub(crate) target: Option<ResolvedPath>,
}

/// A shell command: its text, its parsed form, and how far it would be sandboxed.
pub(crate) struct ShellCall {
    pub(super) text: String,
    pub(super) script: ShellScript,
    pub(crate) confinement: Confinement,
    /// Why biu runs the command outside the sandbox, if that is its own decision.
    pub(super) reason_to_leave: Option<String>,
    /// The paths that the command opens, and that lie in the sandbox's own folders.
    pub(super) private_targets: Vec<PathBuf>,
}

/// The files whose text a command prints.
#[derive(Default)]
pub(crate) struct PrintedFiles {
    /// The paths that the command names.
    pub(crate) named: Vec<PathBuf>,
    /// The folders that a path in the output of a search or a patch may start at. It is empty if the
    /// command prints neither.
    pub(crate) searches_in: Vec<PathBuf>,
}

/// How far the sandbox confines a command, from the tightest level to the loosest.
///
/// The order matters: a grant covers the level that it was made at, and all tighter ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Confinement {
    /// The command runs in the sandbox, where it can change nothing and has no network.
    ReadOnly,
    /// The command runs in the sandbox, and reaches only the hosts that the proxy allows.
    Full,
    /// The command runs in the sandbox, with the network open.
    Networked,
    /// The command runs outside the sandbox, because biu can see that it would not work inside.
    Outside,
    /// The call asks to leave the sandbox.
    Lifted,
    /// The sandbox is not in use.
    NoSandbox,
}

impl Action {
    /// Returns the action of reading `target` with the `Read` tool.
    pub(crate) fn reading(target: ResolvedPath) -> Self {
        Self { tool: "Read".into(), access: Access::Read { target, query: None } }
    }

    /// Returns the paths at which the action works, as far as that is known.
    pub(crate) fn places(&self, env: &Environment) -> Vec<PathBuf> {
        let Access::Run(run) = &self.access else {
            return Vec::from_iter(self.target().map(|target| target.real.clone()));
        };
        let mut places: Vec<_> =
            run.script.commands.iter().flat_map(Command::directories).collect();
        places.extend(run.printed_files(env).named);
        places.extend(run.named_paths(env));
        places
    }

    /// Returns the path that the action reads or edits, if it is a file action.
    pub(crate) fn target(&self) -> Option<&ResolvedPath> {
        match &self.access {
            Access::Read { target, .. } | Access::Edit(target) => Some(target),
            _ => None,
        }
    }
}

impl Access {
    /// Describes what the call really acts on, such as a path with its links resolved.
    pub(crate) fn subject(&self) -> Option<String> {
        match self {
            Self::Read { target, query: None } | Self::Edit(target) => {
                Some(target.real.display().to_string())
            }
            Self::Read { target, query: Some(query) } => {
                Some(format!("{query} in {}", target.real.display()))
            }
            Self::Fetch(url) => Some(url.to_string()),
            Self::Run(run) => Some(run.text.clone()),
            Self::Query(words) => Some(words.clone()),
            Self::Plan(prefixes) => {
                let line = |prefix: &String| {
                    format!("{} will run without asking.", Grant::Planned(prefix.clone()))
                };
                Some(prefixes.iter().map(line).collect::<Vec<_>>().join("\n"))
            }
            Self::Session
            | Self::Extension(_)
            | Self::Effect(_)
            | Self::State(_)
            | Self::Remote(_)
            | Self::Need { .. } => None,
        }
    }
}

impl ShellCall {
    pub(crate) fn new(command: &str, confinement: Confinement, env: &Environment) -> Self {
        // The shell gets the command unchanged, so only what the shell takes for a blank is
        // trimmed. `trim` would remove other Unicode spaces too.
        let text = command.trim_matches([' ', '\t', '\n']).to_owned();
        let script = ShellScript::parse(command, env);
        Self { script, text, confinement, reason_to_leave: None, private_targets: Vec::new() }
    }

    /// Returns why the command needs the user's credentials or services, if its text shows that it does.
    pub(super) fn need_of_user(&self) -> Option<String> {
        for command in &self.script.commands {
            if let Some(reason) = needs_user(command) {
                return Some(format!("`{:.200}` {reason}", command.written()));
            }
        }
        self.script.doubt.as_ref()?;
        needs_user_loosely(&self.text).map(|reason| format!("a part of it {reason}"))
    }

    /// Returns the paths in `/tmp` that the command names.
    pub(crate) fn temp_paths(&self) -> Vec<String> {
        self.script.temp_paths().into_iter().map(str::to_owned).collect()
    }

    /// Returns the command as an approved plan keeps it, in which a known tool has its plain name.
    pub(crate) fn plain_spelling(&self) -> String {
        let command = self.script.commands.first();
        command.and_then(Command::plain_spelling).unwrap_or_else(|| self.text.clone())
    }

    /// Returns whether the text is exactly one fully understood command, with no redirection. A
    /// prefix that is approved with a plan must be such a command.
    pub(crate) fn is_one_plain_command(&self) -> bool {
        let ShellScript { commands, redirects, doubt, .. } = &self.script;
        let is_whole_text = |command: &Command| command.written() == self.text;
        doubt.is_none() && redirects.is_empty() && commands.first().is_some_and(is_whole_text)
    }

    /// Returns the programs that the command's text starts, as they are written.
    pub(crate) fn programs(&self) -> Vec<String> {
        self.script.programs(&self.text)
    }

    /// Returns the paths that the command's text names and that it may change.
    pub(crate) fn named_paths(&self, env: &Environment) -> Vec<PathBuf> {
        self.script.named_paths(env)
    }

    /// Returns whether the command's text shows that it copies or unpacks files, and moves none.
    pub(crate) fn is_copier(&self) -> bool {
        const COPIERS: [&str; 10] =
            ["cp", "curl", "ditto", "gunzip", "gzip", "install", "rsync", "tar", "unzip", "wget"];
        let programs = self.programs();
        let mut names = programs.iter().filter_map(|program| program.rsplit('/').next());
        names.clone().any(|name| COPIERS.contains(&name)) && names.all(|name| name != "mv")
    }

    /// Returns what the command's text shows of the files whose text it prints.
    pub(crate) fn printed_files(&self, env: &Environment) -> PrintedFiles {
        let mut printed = PrintedFiles::default();
        for command in &self.script.commands {
            let reading = command.reading(env);
            if reading.shows_no_text {
                continue;
            }
            if reading.is_search && reading.prints_unknown_files {
                printed.searches_in.extend(command.directories());
            }
            for (path, reach) in reading.paths {
                if matches!(reach, Reach::ContentsBelow | Reach::UnignoredContents | Reach::History)
                {
                    printed.searches_in.extend(command.directories());
                    printed.searches_in.extend([env.cwd().to_path_buf(), env.root().to_owned()]);
                    printed.searches_in.extend(reading.git_directories.iter().cloned());
                }
                if !matches!(reach, Reach::Name | Reach::NamesBelow) {
                    printed.named.push(path);
                }
            }
        }
        printed.searches_in.sort();
        printed.searches_in.dedup();
        printed
    }

    /// Returns whether the lines that a reader prints reach the output with the names of their files, so
    /// that biu can leave out those of secret and denied files.
    pub(super) fn keeps_names(&self, reach: Reach, env: &Environment) -> bool {
        let mut readings = self.script.commands.iter().map(|command| command.reading(env));
        !self.script.redirects.iter().any(|redirect| redirect.writes)
            && !readings.any(|it| it.drops_names || (reach == Reach::History && it.picks_lines))
    }

    /// Returns whether the command provably changes no file.
    pub(crate) fn only_reads(&self, env: &Environment) -> bool {
        let ShellScript { commands, redirects, doubt, .. } = &self.script;
        let is_safe_for_git = |place: &PathBuf| git_hazard(place, |_| false).is_none();
        let mut readings = commands.iter().map(|command| command.reading(env));
        doubt.is_none()
            && !redirects.iter().any(|redirect| redirect.writes)
            && readings.all(|reading| {
                reading.only_reads && reading.git_directories.iter().all(is_safe_for_git)
            })
    }
}

impl Confinement {
    /// Returns the words that follow a granted command wherever it is shown.
    pub(super) fn remark(self) -> &'static str {
        match self {
            Self::Networked => " with the network open",
            Self::Outside | Self::Lifted => " outside the sandbox",
            Self::ReadOnly | Self::Full | Self::NoSandbox => "",
        }
    }

    pub(crate) fn is_in_sandbox(self) -> bool {
        self <= Self::Networked
    }
}
