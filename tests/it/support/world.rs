//! A scratch home and project, a model server, and the real binary.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::TempDir;

use super::{Api, Model, Reply, assert_lacks, wait_until};

pub(crate) const MODEL: &str = "claude-sonnet-4-6";
pub(crate) const ALLOW: &str = "--permission-policy=allow";

pub(crate) struct World {
    pub(crate) model: Model,
    pub(crate) home: PathBuf,
    pub(crate) project: PathBuf,
    pub(crate) env: BTreeMap<&'static str, String>,
    pub(crate) is_traced: bool,
    /// A program and its arguments that start biu, if anything does.
    pub(crate) wrapper: Vec<String>,
    _root: TempDir,
}

/// A run that has ended.
pub(crate) struct Done {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl World {
    pub(crate) fn new() -> Self {
        Self::on(Api::Anthropic)
    }

    pub(crate) fn on(api: Api) -> Self {
        let world = Self::without_provider();
        world.use_api(api, "");
        world
    }

    pub(crate) fn without_provider() -> Self {
        let root = tempfile::tempdir().unwrap();
        let [home, project, tmp] = ["home", "project", "tmp"].map(|name| {
            fs::create_dir(root.path().join(name)).unwrap();
            root.path().join(name).canonicalize().unwrap()
        });
        let mut env = BTreeMap::from([
            ("HOME", home.display().to_string()),
            ("TMPDIR", tmp.display().to_string()),
            ("PATH", std::env::var("PATH").unwrap()),
            ("BIU_LOCAL_SERVERS", String::new()),
        ]);
        // Only Linux can tell which user a client is, so elsewhere a bridge needs a token.
        if cfg!(not(native_linux)) {
            env.insert("BIU_BRIDGE_TOKEN", "token-of-the-tests".to_owned());
        }
        Self {
            model: Model::start(),
            home,
            project,
            env,
            is_traced: cfg!(native_linux),
            wrapper: Vec::new(),
            _root: root,
        }
    }

    /// Writes a config for the model server. `more` follows the provider's table.
    pub(crate) fn use_api(&self, api: Api, more: &str) {
        let (api, url) = (format!("{api:?}").to_lowercase(), self.model.url());
        self.configure(&format!(
            "default.model = '{MODEL}'\n[providers.{api}]\napi = '{api}'\nendpoint = '{url}'\napi_key = 'test-key'\n{more}"
        ));
    }

    pub(crate) fn configure(&self, config: &str) {
        self.write(self.home.join(".biu/config.toml"), config);
    }

    /// Writes the user's own layer.
    pub(crate) fn settings(&self, mut settings: Value) -> PathBuf {
        if cfg!(native_linux) && !self.is_traced {
            settings["undo"] = serde_json::json!({"trace": false});
        }
        self.write(self.home.join(".biumind/settings.json"), settings.to_string())
    }

    /// Writes a file below `~/.biumind`.
    pub(crate) fn extend(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        self.write(self.home.join(".biumind").join(path), contents)
    }

    /// A repository with one commit.
    pub(crate) fn commit_all(&self) {
        self.write(self.home.join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
        self.sh("git init -qb main; git add -A; git commit -qm start --allow-empty");
    }

    /// Its `bwrap` fails, as on a machine that can have no sandbox.
    pub(crate) fn without_sandbox(mut self) -> Self {
        self.sh("mkdir ~/../bin; printf '#!/bin/sh\\necho no-namespaces >&2; exit 1' > ~/../bin/bwrap; chmod +x ~/../bin/bwrap");
        self.env.insert("PATH", format!("{}/../bin:{}", self.home.display(), self.env["PATH"]));
        self
    }

    /// Undo finds the changes of its commands by scans, as on macOS.
    pub(crate) fn scanned(mut self) -> Self {
        self.is_traced = false;
        self.settings(serde_json::json!({}));
        self
    }

    /// One that traces, where the system can, and one that scans.
    pub(crate) fn both_ways() -> [Self; 2] {
        [Self::new(), Self::new().scanned()]
    }

    pub(crate) fn trusted(mut self) -> Self {
        self.env.insert("BIU_TRUST", "1".to_owned());
        self
    }

    /// `path` is relative to the project, or absolute.
    pub(crate) fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub(crate) fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.project.join(path)).unwrap()
    }

    pub(crate) fn has(&self, path: impl AsRef<Path>) -> bool {
        self.project.join(path).exists()
    }

    /// The first line that a command writes to `path`.
    pub(crate) fn wait_for_line(&self, path: &str) -> String {
        wait_until(path, || self.has(path) && self.read(path).ends_with('\n'));
        self.read(path).trim().to_owned()
    }

    pub(crate) fn program(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .env_clear()
            .envs(&self.env)
            .current_dir(&self.project)
            .stdin(Stdio::null());
        command
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut words: Vec<_> = self.wrapper.iter().map(String::as_str).collect();
        words.push(env!("CARGO_BIN_EXE_biu"));
        self.program(words[0], &[&words[1..], args].concat())
    }

    /// Runs a shell script that must succeed.
    pub(crate) fn sh(&self, script: &str) {
        Done::of(self.program("sh", &["-ec", script])).exits(0);
    }

    pub(crate) fn biu(&self, args: &[&str]) -> Done {
        Done::of(self.command(args))
    }

    pub(crate) fn biu_with_input(&self, args: &[&str], input: &str) -> Done {
        let mut command = self.command(args);
        command.stdin(fs::File::open(self.write(self.home.join("input"), input)).unwrap());
        Done::of(command)
    }

    /// Runs biu where no file can grow past `kib`, as on a disk that is nearly full.
    pub(crate) fn biu_with_file_limit(&self, kib: u32, args: &[&str]) -> Done {
        let script = format!("ulimit -f {}; exec \"$0\" \"$@\"", kib * 2);
        let mut command = self.program("sh", &["-c", &script, env!("CARGO_BIN_EXE_biu")]);
        command.args(args);
        Done::of(command)
    }

    /// One turn or slash command that must succeed.
    #[track_caller]
    pub(crate) fn ask(&self, prompt: &str, args: &[&str]) -> Done {
        self.biu(&[&["--prompt", prompt], args].concat()).exits(0)
    }

    /// One turn with everything allowed. Returns each result's text, and whether it is an error.
    #[track_caller]
    pub(crate) fn act(&self, replies: impl IntoIterator<Item = Reply>) -> Vec<(String, bool)> {
        self.model.script(replies);
        self.ask("Do it.", &[ALLOW]);
        self.model.last().results()
    }

    /// One turn in which nobody answers prompts. Returns `ok`, `error`, `asked` or `denied` for each call.
    pub(crate) fn outcomes(
        &self,
        replies: impl IntoIterator<Item = Reply>,
        args: &[&str],
    ) -> String {
        self.model.script(replies);
        let done = self.biu(&[&["--prompt", "Do it."], args].concat());
        assert!(matches!(done.code, Some(0 | 3)), "{}", done.stderr);
        let prompts = self.records("permission_requested");
        let outcome =
            |result: Value| match prompts.iter().any(|prompt| prompt["call"] == result["call"]) {
                true => "asked".to_owned(),
                false => result["outcome"].as_str().unwrap().to_owned(),
            };
        self.records("tool_finished").into_iter().map(outcome).collect::<Vec<_>>().join(" ")
    }

    /// Starts a `--json` turn.
    pub(crate) fn start(&self, args: &[&str]) -> Running {
        self.start_with("Do it.", args)
    }

    pub(crate) fn start_with(&self, prompt: &str, args: &[&str]) -> Running {
        let mut command = self.command(&[&["--json", "--prompt", prompt], args].concat());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        let mut child = command.spawn().unwrap();
        Running { stdout: child.stdout.take().map(BufReader::new), child, printed: String::new() }
    }

    /// Where the compressed blob with that hash lies.
    pub(crate) fn blob(&self, hash: &str) -> PathBuf {
        self.home.join(format!(".biu/blobs/{}/{hash}.zst", &hash[..2]))
    }

    /// Oldest first.
    pub(crate) fn logs(&self) -> Vec<PathBuf> {
        let projects = fs::read_dir(self.home.join(".biu/sessions")).into_iter().flatten();
        let logs = projects.flat_map(|project| fs::read_dir(project.unwrap().path()).unwrap());
        let mut logs: Vec<_> = logs.map(|log| log.unwrap().path()).collect();
        logs.retain(|log| log.extension().is_some_and(|extension| extension == "jsonl"));
        logs.sort_by_key(|log| log.metadata().unwrap().modified().unwrap());
        logs
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.logs().pop().expect("there is no log")
    }

    pub(crate) fn session_id(&self) -> String {
        self.log().file_stem().unwrap().display().to_string()
    }

    /// The latest log's records of one type.
    pub(crate) fn records(&self, kind: &str) -> Vec<Value> {
        of_type(&self.read(self.log()), kind)
    }

    /// Those of every log, as each resume writes a new one. A kill can tear a log's last line.
    pub(crate) fn all_records(&self, kind: &str) -> Vec<Value> {
        let whole_lines = |log: String| of_type(log.rsplit_once('\n').unwrap_or_default().0, kind);
        self.logs().iter().flat_map(|log| whole_lines(self.read(log))).collect()
    }
}

impl Done {
    pub(crate) fn of(mut command: Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{:.2000}", self.stderr, self.stdout);
        self
    }

    pub(crate) fn events(&self, kind: &str) -> Vec<Value> {
        of_type(&self.stdout, kind)
    }

    /// The event that closes the stream, of which there must be exactly one, at its end.
    #[track_caller]
    pub(crate) fn closing(&self) -> Value {
        let closing = [self.events("RUN_FINISHED"), self.events("RUN_ERROR")].concat();
        let last: Value = serde_json::from_str(self.stdout.lines().last().unwrap()).unwrap();
        assert_eq!(closing, std::slice::from_ref(&last));
        last
    }
}

impl From<Output> for Done {
    fn from(output: Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_lacks(&stderr, "panicked");
        Self { code: output.status.code(), stdout, stderr }
    }
}

fn of_type(lines: &str, kind: &str) -> Vec<Value> {
    let values = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    values.filter(|value| value["type"] == kind).collect()
}

pub(crate) struct Running {
    child: Child,
    stdout: Option<BufReader<ChildStdout>>,
    printed: String,
}

impl Running {
    /// Reads events up to the first whose line has `part`.
    pub(crate) fn read_until(&mut self, part: &str) -> Value {
        loop {
            let start = self.printed.len();
            let length = self.stdout.as_mut().unwrap().read_line(&mut self.printed).unwrap();
            assert!(length > 0, "the stream ended without {part:?}:\n{}", self.printed);
            if self.printed[start..].contains(part) {
                return serde_json::from_str(&self.printed[start..]).unwrap();
            }
        }
    }

    pub(crate) fn send(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub(crate) fn close_stdout(&mut self) {
        self.stdout = None;
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// `kill -9` of biu's whole process group.
    pub(crate) fn crash(mut self) {
        kill_process_group(Pid::from_child(&self.child), Signal::KILL).unwrap();
        self.child.wait().unwrap();
    }

    pub(crate) fn finish(mut self) -> Done {
        let rest = self.stdout.take().map(|stdout| std::io::read_to_string(stdout).unwrap());
        let stdout = (std::mem::take(&mut self.printed) + &rest.unwrap_or_default()).into();
        let stderr = std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap().into();
        Output { status: self.child.wait().unwrap(), stdout, stderr }.into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
