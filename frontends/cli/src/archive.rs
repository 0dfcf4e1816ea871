//! `biu sessions`, which lists, searches, exports, imports, deletes and purges stored conversations.

use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;

use biu_engine::{Archive, OutputError, SessionScope};
use biu_events::{Refusal, RefusalKind, SessionId};
use biu_headless::{Exit, notice};
use biu_replay::{ExportFormat, ExportOptions};
use clap::Subcommand;
use clap::builder::BoolishValueParser;

use crate::import::Import;
use crate::output::{finish, print, print_json};

#[derive(Subcommand)]
pub(crate) enum Sessions {
    /// List this project's conversations, newest first; takes --json
    List(ScopeFlag),
    /// List the conversations that contain a text
    Search {
        #[arg(value_name = "TEXT", allow_hyphen_values = true)]
        wanted: String,
        #[command(flatten)]
        scope_flag: ScopeFlag,
    },
    /// Print a conversation's records as JSONL, as they are stored
    Show(SessionArg),
    /// Draw this project's logs, and how they descend
    Tree,
    /// Print the body of a model request, exactly as it was sent
    Request {
        #[command(flatten)]
        session: SessionArg,
        /// Counted from 1
        #[arg(value_name = "N")]
        number: std::num::NonZeroUsize,
    },
    /// Write a conversation out, with secrets masked
    Export(Export),
    /// Take in a bundle, or a conversation from Claude Code, Codex or pi
    Import(Import),
    /// Delete a log, unless another goes on from it
    Delete {
        #[command(flatten)]
        session: SessionArg,
        /// Also delete its earlier logs, as far as no other conversation needs them
        #[arg(long)]
        chain: bool,
    },
    /// Delete the blobs that no log needs
    Gc,
    /// Remove a secret, which is read from stdin, from all that biu has stored
    Purge {
        /// Only report where it is
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct SessionArg {
    /// As `biu sessions list` shows it
    id: String,
}

#[derive(clap::Args)]
pub(crate) struct ScopeFlag {
    /// Take in every project
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
pub(crate) struct Export {
    #[command(flatten)]
    session: SessionArg,
    /// markdown, json, anthropic-replay, atif, or bundle to go on elsewhere
    #[arg(short, long, default_value = "markdown")]
    format: Format,
    /// With =false, hide what tools returned
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, hide_possible_values = true)]
    #[arg(default_value = "true", default_missing_value = "true", value_parser = BoolishValueParser::new())]
    include_tool_output: std::primitive::bool,
    /// Cut each result to this size; 0 is no limit. It is 4096, and 0 for atif
    #[arg(long, value_name = "N")]
    max_tool_output_bytes: Option<usize>,
    /// Write to this file, not to stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Format {
    Document(ExportFormat),
    Bundle,
}

impl std::str::FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if name.trim().eq_ignore_ascii_case("bundle") {
            return Ok(Self::Bundle);
        }
        name.parse().map(Self::Document).map_err(|problem| format!("{problem}, or bundle"))
    }
}

impl SessionArg {
    fn id(&self) -> SessionId {
        SessionId::new(self.id.trim())
    }
}

impl ScopeFlag {
    fn scope(&self) -> SessionScope {
        if self.all { SessionScope::All } else { SessionScope::Project }
    }
}

impl Sessions {
    pub(crate) fn run(&self, mut archive: Archive, as_json: bool) -> Result<Exit, Refusal> {
        let mut out = biu_headless::stdout();
        let written = self.write(&mut archive, as_json, &mut out);
        for text in archive.take_notices() {
            notice(&text);
        }
        finish(written, &mut out)
    }

    fn write(
        &self,
        archive: &mut Archive,
        as_json: bool,
        out: &mut dyn Write,
    ) -> Result<(), OutputError> {
        match self {
            Self::List(scope_flag) if as_json => {
                print_json(serde_json::json!(archive.conversations(scope_flag.scope())), out)
            }
            Self::List(scope_flag) => print(&archive.list(scope_flag.scope()), out),
            Self::Search { wanted, scope_flag } => {
                print(&archive.search(wanted, scope_flag.scope())?, out)
            }
            Self::Show(session) => archive.show(&session.id(), out),
            Self::Tree => print(&archive.tree(), out),
            Self::Request { session, number } => {
                out.write_all(&archive.request(&session.id(), number.get())?).map_err(Into::into)
            }
            Self::Export(export) => export.write(archive, out),
            Self::Import(import) => import.run(archive, out),
            Self::Delete { session, chain } => print(&archive.delete(&session.id(), *chain)?, out),
            Self::Gc => print(&archive.gc()?, out),
            Self::Purge { dry_run } => {
                let mut output = archive.purge(&read_secret()?, *dry_run)?;
                let failure = output.failure.take();
                print(&output, out)?;
                match failure {
                    Some(message) => Err(Refusal::new(RefusalKind::Storage, message).into()),
                    None => Ok(()),
                }
            }
        }
    }
}

/// Reads the secret to purge: one line from a terminal, which does not show it, or all of a pipe.
fn read_secret() -> Result<String, Refusal> {
    /// This is more than a secret may have, so a longer input is refused and not cut short.
    const MAX_READ_BYTES: u64 = 1 << 20;
    let secret = if io::stdin().is_terminal() {
        crate::setup::ask_secretly("The secret to remove (it is not shown):")?.unwrap_or_default()
    } else {
        io::read_to_string(io::stdin().take(MAX_READ_BYTES)).map_err(|cause| {
            Refusal::new(RefusalKind::Usage, format!("cannot read the secret from stdin: {cause}."))
        })?
    };
    Ok(secret.trim_start_matches('\u{feff}').trim().to_owned())
}

impl Export {
    fn write(&self, archive: &mut Archive, out: &mut dyn Write) -> Result<(), OutputError> {
        let id = self.session.id();
        let file = self.output.as_deref().filter(|path| path.as_os_str() != "-");
        match (self.format, file) {
            (Format::Document(format), Some(path)) => {
                Ok(archive.export_to_file(&id, self.options(format), path)?)
            }
            (Format::Document(format), None) => archive.export(&id, self.options(format), out),
            (Format::Bundle, _)
                if !self.include_tool_output || self.max_tool_output_bytes.is_some() =>
            {
                Err(Refusal::new(
                    RefusalKind::Usage,
                    "a bundle holds all that tools returned, as the model needs it.",
                )
                .into())
            }
            (Format::Bundle, None) if io::stdout().is_terminal() => {
                Err(Refusal::new(RefusalKind::Usage, "a bundle is no text. Name a file with -o.")
                    .into())
            }
            (Format::Bundle, file) => archive.export_bundle(&id, file, out),
        }
    }

    fn options(&self, format: ExportFormat) -> ExportOptions {
        let max_output_bytes =
            self.max_tool_output_bytes.unwrap_or(ExportOptions::new(format).max_output_bytes);
        ExportOptions { format, includes_output: self.include_tool_output, max_output_bytes }
    }
}
