//! Describes a program that is ready to start, and builds that description for a shell script.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use biu_events::CallId;
use tempfile::TempPath;

use super::trace::{Screen, Tracer};
use crate::system::Environment;

/// A longer script is passed in a file. Linux refuses an argument of 128 KiB, and a script with a
/// here-document can be that long.
const MAX_ARGUMENT_BYTES: usize = 100_000;

/// These variables make programs that would wait for a person fail or go on at once.
const UNATTENDED: [(&str, &str); 8] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("TERM", "dumb"),
];

/// Everything that the supervisor needs to start a command.
#[derive(Default)]
pub(crate) struct Launch {
    pub(crate) program: PathBuf,
    pub(crate) arguments: Vec<OsString>,
    pub(super) variables: Vec<(String, OsString)>,
    /// The standard input. With `None`, the program reads from `/dev/null`.
    pub(crate) input: Option<OwnedFd>,
    /// The standard error. With `None`, it is merged into the output.
    pub(crate) errors: Option<OwnedFd>,
    /// The tool call for which the program runs.
    pub(crate) call: Option<CallId>,
    pub(crate) tracer: Option<Box<dyn Tracer>>,
    /// This sees each traced call before the tracer does. It is not used without a tracer.
    pub(crate) screen: Option<Box<dyn Screen>>,
    pub(crate) enclosure: Option<Arc<dyn Enclosure>>,
    /// The variables that the program does not inherit, besides biu's own credentials.
    pub(crate) withheld: Vec<String>,
    /// The temporary file that holds a script too long for an argument.
    pub(super) script_file: Option<TempPath>,
    /// A resource that is kept until the program and all that it started have ended.
    pub(crate) held: Option<Box<dyn Send + Sync>>,
}

/// The namespaces that a program starts in. Its methods run in children that share biu's memory, so
/// they must make only system calls.
#[cfg_attr(not(native_linux), expect(dead_code, reason = "only Linux has namespaces"))]
pub(crate) trait Enclosure: Send + Sync {
    /// Returns the inode of its mount namespace.
    fn view_id(&self) -> u64;

    /// Makes the children of the calling process start in its process namespace, which no process can
    /// join by itself.
    fn adopt_children(&self) -> io::Result<()>;

    /// Moves such a child into the other namespaces. `is_screened` says whether it has a [`Screen`].
    fn enter(&self, is_screened: bool) -> io::Result<()>;
}

impl Launch {
    pub(crate) fn new(
        program: PathBuf,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        Self {
            program,
            arguments: arguments.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// Prepares a shell that runs `script` unattended.
    pub(crate) fn of_script(script: &str, env: &Environment) -> io::Result<Self> {
        let script_file =
            if script.len() > MAX_ARGUMENT_BYTES { Some(save_script(script)?) } else { None };
        let launch = match &script_file {
            Some(file) => Self::new(shell(env), [file]),
            None => Self::new(shell(env), ["-c", "--", script]),
        };
        let variables = UNATTENDED.map(|(name, value)| (name.into(), value.into())).into();
        Ok(Self { variables, script_file, ..launch })
    }

    /// Gives the program a variable, in place of any that it would inherit.
    pub(crate) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.to_owned(), value.into()));
    }

    pub(crate) fn script_file(&self) -> Option<&Path> {
        self.script_file.as_deref()
    }

    /// Makes `wrapper` the program, and puts `arguments` before the present command line.
    #[cfg(any(test, not(native_linux)))]
    pub(crate) fn wrap(&mut self, wrapper: PathBuf, mut arguments: Vec<OsString>) {
        arguments.push(std::mem::replace(&mut self.program, wrapper).into());
        self.arguments.splice(..0, arguments);
    }
}

fn save_script(script: &str) -> io::Result<TempPath> {
    let mut file = tempfile::Builder::new().prefix("biu-command-").tempfile()?;
    file.write_all(script.as_bytes())?;
    Ok(file.into_temp_path())
}

/// Returns the path of bash, or `/bin/sh` if there is no bash.
pub(crate) fn shell(env: &Environment) -> PathBuf {
    let usual = || Some(PathBuf::from("/bin/bash")).filter(|path| path.is_file());
    env.find_program_outside_project("bash").or_else(usual).unwrap_or_else(|| "/bin/sh".into())
}
