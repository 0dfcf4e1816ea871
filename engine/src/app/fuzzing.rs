//! The parsers as `cargo fuzz` sees them. Each takes any bytes, and panics only on a fault of biu's.
//! `tests/fuzz/run` drives them, and the test below tries a few mutations of their samples.

#![cfg_attr(
    not(fuzzing),
    expect(unreachable_pub, reason = "only a build for fuzzing exports this")
)]

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use biu_events::{Entry, LogReader};
use biu_replay::agui::AgUi;
use biu_replay::frames::Frames;
use biu_replay::masking::{KnownSecrets, MaskedStream, mask_text, secrets_in};
use biu_replay::{Recording, SessionState, Transcript};

use super::archive::Archive;
use crate::config::FileDialect;
use crate::config::rules::{Rule, RuleSource};
use crate::permissions::{Access, Action, Confinement, ShellCall};
use crate::system::paths::ResolvedPath;
use crate::system::{Environment, html, proxy};
use crate::{extensions, providers, tools};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures");
const SECRET: &str = "hunter2-Xq7Lw9";

pub struct Parser {
    pub name: &'static str,
    pub run: fn(&[u8]),
}

pub const PARSERS: &[Parser] = &[
    Parser { name: "bundle", run: bundle },
    Parser { name: "command", run: command },
    Parser { name: "frontmatter", run: |input| extensions::fuzz_frontmatter(&text(input)) },
    Parser { name: "html", run: |input| drop(html::to_text(&text(input))) },
    Parser { name: "log", run: log },
    Parser { name: "masking", run: masking },
    Parser { name: "patch", run: tools::fuzz_patch },
    Parser { name: "proxy", run: proxy::fuzz_proxy },
    Parser { name: "rule", run: rule },
    Parser { name: "shell-patch", run: |input| tools::fuzz_shell_patch(&text(input)) },
    Parser { name: "stream", run: providers::fuzz_stream },
    Parser { name: "traced-path", run: traced_path },
    Parser { name: "transcript", run: transcript },
];

impl Parser {
    /// Returns the inputs to start from. Those in `fixtures/fuzz` include each one that has found a fault.
    pub fn samples(&self) -> Vec<Vec<u8>> {
        let mut samples = files_in(&Path::new(FIXTURES).join("fuzz").join(self.name));
        samples.extend(match self.name {
            "bundle" => vec![sample_bundle().0],
            "command" => sample_commands(),
            "log" => files_in(&Path::new(FIXTURES).join("format-1/sessions")),
            "stream" => files_in(&Path::new(FIXTURES).join("streams")),
            "transcript" => ["transcripts", "older-format"]
                .iter()
                .flat_map(|folder| files_in(&Path::new(FIXTURES).join(folder)))
                .collect(),
            _ => Vec::new(),
        });
        samples
    }
}

fn files_in(folder: &Path) -> Vec<Vec<u8>> {
    let entries = ignore::WalkBuilder::new(folder).sort_by_file_path(Path::cmp).build();
    entries.flatten().filter_map(|entry| fs::read(entry.path()).ok()).collect()
}

fn text(input: &[u8]) -> String {
    String::from_utf8_lossy(input).into_owned()
}

/// A home and a project, in a temporary folder.
struct Scratch {
    root: PathBuf,
    env: Environment,
    _removed_on_drop: tempfile::TempDir,
}

impl Scratch {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["home", "project"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        let variables = [("HOME", root.join("home"))];
        let env = Environment::new(root.join("home"), &root.join("project"), variables).unwrap();
        Self { root, env, _removed_on_drop: folder }
    }

    /// Imports these bytes. An import writes only in the project and the store, and a refused one leaves no log.
    fn import(&self, contents: &[u8]) {
        let file = self.root.join("input");
        fs::write(&file, contents).unwrap();
        let imported = Archive::new(self.env.clone()).import(&file, true);
        assert_eq!(fs::read_dir(&self.root).unwrap().count(), 3);
        assert!(
            fs::read_dir(self.env.home()).unwrap().flatten().all(|it| it.file_name() == ".biu")
        );
        let logs: Vec<_> = self.env.sessions().logs(None).into_iter().flatten().collect();
        assert_eq!(logs.len(), usize::from(imported.is_ok()));
        if imported.is_err() {
            assert_eq!(fs::read_dir(self.env.project()).unwrap().count(), 0);
        }
        for log in logs {
            fold(&log.path);
        }
    }
}

fn fold(log: &Path) {
    let mut frames = Frames::new("a");
    let mut stream = AgUi::new("a".into());
    let mut transcript = Transcript::default();
    let mut recording = Recording::default();
    let mut state = SessionState::default();
    for entry in LogReader::open(log).unwrap().map_while(Result::ok) {
        if let Entry::Record(record) = entry {
            drop((frames.apply(&record), stream.apply(&record), transcript.apply(&record)));
            recording.apply(&record);
            state.apply(&record);
        }
    }
}

fn log(input: &[u8]) {
    let file = tempfile::NamedTempFile::with_suffix(".jsonl").unwrap();
    fs::write(&file, input).unwrap();
    fold(file.path());
}

fn transcript(input: &[u8]) {
    Scratch::new().import(input);
}

/// Returns the manifest and the log of a real bundle, joined by a NUL byte, and its blobs by name.
fn sample_bundle() -> (Vec<u8>, Vec<(PathBuf, Vec<u8>)>) {
    let file = fs::File::open(Path::new(FIXTURES).join("format-1.bundle")).unwrap();
    let mut archive = tar::Archive::new(zstd::Decoder::new(file).unwrap());
    let mut entries = Vec::new();
    for mut entry in archive.entries().unwrap().map(Result::unwrap) {
        let mut contents = Vec::new();
        entry.read_to_end(&mut contents).unwrap();
        entries.push((entry.path().unwrap().into_owned(), contents));
    }
    let blobs = entries.split_off(2);
    ([&entries[0].1[..], &entries[1].1].join(&0), blobs)
}

/// The input is a manifest and a log, joined by a NUL byte. They are packed here, because a mutation
/// of compressed bytes would hardly ever get past the checksum.
fn bundle(input: &[u8]) {
    let names = ["bundle.json", "log.jsonl"].map(PathBuf::from);
    let own = names.into_iter().zip(input.splitn(2, |&byte| byte == 0).map(<[u8]>::to_vec));
    let mut archive = tar::Builder::new(Vec::new());
    for (name, contents) in own.chain(sample_bundle().1) {
        let mut header = tar::Header::new_ustar();
        header.set_size(contents.len() as u64);
        archive.append_data(&mut header, name, &contents[..]).unwrap();
    }
    Scratch::new().import(&zstd::encode_all(&archive.into_inner().unwrap()[..], 1).unwrap());
}

fn sample_commands() -> Vec<Vec<u8>> {
    let table = fs::read_to_string(Path::new(FIXTURES).join("shell-verdicts.txt")).unwrap();
    let rows = table.lines().filter_map(|line| line.split_once(' '));
    let rows = rows.filter(|(verdict, _)| ["allow", "ask", "deny"].contains(verdict));
    rows.map(|(_, command)| command.replace('⏎', "\n").into_bytes()).collect()
}

/// The command is only read, and never run.
fn command(input: &[u8]) {
    let Scratch { env, .. } = &Scratch::new();
    let call = ShellCall::new(&text(input), Confinement::NoSandbox, env);
    drop((call.named_paths(env), call.printed_files(env), call.temp_paths(), call.programs()));
    drop((call.only_reads(env), call.plain_spelling()));
}

/// The first line is a rule, which is matched against the rest as a command, a path and a URL.
fn rule(input: &[u8]) {
    let input = text(input);
    let (rule, subject) = input.split_once('\n').unwrap_or((&input, ""));
    let Ok(rule) = rule.parse() else { return };
    let Scratch { env, .. } = &Scratch::new();
    let folder = Some(env.project().to_owned());
    let source = RuleSource { file: String::new(), folder, dialect: FileDialect::Biu };
    let rule = Rule::new(&rule, &source, env);
    let mut calls =
        vec![("Bash", Access::Run(ShellCall::new(subject, Confinement::NoSandbox, env)))];
    if let Ok(path) = ResolvedPath::of(&env.project().join(subject)) {
        calls.push(("Edit", Access::Edit(path)));
    }
    if let Ok(url) = subject.parse() {
        calls.push(("WebFetch", Access::Fetch(url)));
    }
    for (tool, access) in calls {
        rule.coverage(&Action { tool: tool.into(), access });
    }
}

/// A known secret must be hidden wherever it stands, and however the output arrives in pieces.
fn masking(input: &[u8]) {
    let input = text(input).replace('§', SECRET);
    let mut known = KnownSecrets::new("salt".to_owned());
    known.add("PASSWORD", SECRET);
    assert!(!known.masked(&input).contains(SECRET));
    let mut stream = MaskedStream::default();
    let mut streamed = Vec::new();
    for piece in input.as_bytes().chunks(7) {
        streamed.extend(stream.push(piece, &known));
    }
    streamed.extend(stream.finish(&known));
    assert_eq!(text(&streamed), known.masked(&input));
    drop((mask_text(&input), secrets_in("URL", &input)));
}

fn traced_path(input: &[u8]) {
    let scratch = Scratch::new();
    crate::system::process::trace::fuzz_traced_path(input, scratch.env.project());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_parser_fails_on_its_samples() {
        for parser in PARSERS {
            let samples = parser.samples();
            assert!(!samples.is_empty(), "{}", parser.name);
            for sample in samples {
                (parser.run)(&sample);
            }
        }
    }

    fn try_mutations_of_own_samples(name: &str) {
        let parser = PARSERS.iter().find(|parser| parser.name == name).unwrap();
        for input in biu_fuzz::inputs(&parser.samples()) {
            (parser.run)(&input);
        }
    }

    #[test]
    fn fuzzed_frontmatter_leaves_the_body_as_it_was_written() {
        try_mutations_of_own_samples("frontmatter");
    }

    #[test]
    fn fuzzed_streams_give_a_reply_or_an_error_however_they_are_split() {
        try_mutations_of_own_samples("stream");
    }

    #[test]
    fn no_parser_fails_on_fuzzed_samples() {
        let samples: Vec<_> =
            PARSERS.iter().flat_map(|parser| parser.samples().into_iter().take(6)).collect();
        for input in biu_fuzz::inputs(&samples) {
            for parser in PARSERS {
                (parser.run)(&input);
            }
        }
    }
}
