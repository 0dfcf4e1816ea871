//! The methods for git. Paths are relative to the top of the repository, in and out.

use std::path::PathBuf;
use std::process::Stdio;

use biu_events::{HOST_SECRETS, ToolPolicy};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::{Outcome, Params, unknown};

const MAX_DIFF_BYTES: usize = 200 << 10;
const MAX_OUTPUT_BYTES: usize = 32 << 20;
const DEFAULT_COMMITS: usize = 50;
const CHANGING: [&str; 7] = [
    "git.stage",
    "git.unstage",
    "git.stageAll",
    "git.unstageAll",
    "git.commit",
    "git.checkoutBranch",
    "git.createBranch",
];
/// A client that can write files could otherwise have git run a command.
const NO_COMMANDS: [&str; 3] =
    ["core.hooksPath=/dev/null", "core.fsmonitor=false", "safe.bareRepository=explicit"];

pub(super) struct Git<'a> {
    folder: PathBuf,
    params: &'a Params,
}

pub(super) async fn call(method: &str, params: &Params) -> Outcome {
    if CHANGING.contains(&method) {
        params.ceiling.require(ToolPolicy::WorkspaceWrite, "changes the repository")?;
    }
    let cwd = params.folder("cwd")?;
    let top = Git::in_folder(cwd.clone(), params).run(&["rev-parse", "--show-toplevel"]).await?;
    let git = Git::in_folder(top.trim_end_matches('\n').into(), params);
    // A root may be only a part of its repository.
    let reach = params.ceiling.allow_reading(&git.folder).unwrap_or(cwd).display().to_string();
    let done = |_| json!({});
    match method {
        "git.repoRoot" => Ok(json!({"root": git.folder})),
        "git.status" => git.status(&reach).await,
        "git.statusFiles" => git.status_of_files(&reach).await,
        "git.fileDiff" => git.diff().await,
        "git.stage" => git.on_paths(&["add", "--all"]).await,
        "git.unstage" => git.on_paths(&["reset", "--quiet"]).await,
        "git.stageAll" => git.run(&["add", "--all", "--", &reach]).await.map(done),
        "git.unstageAll" => git.run(&["reset", "--quiet", "--", &reach]).await.map(done),
        "git.commit" => Ok(
            json!({"output": git.run(&["commit", "-m", &params.required::<String>("message")?]).await?}),
        ),
        "git.log" => git.log().await,
        "git.listBranches" => git.branches().await,
        "git.checkoutBranch" => git.switch().await.map(done),
        "git.createBranch" => {
            let verb = if params.optional("checkout")? == Some(true) {
                ["switch", "--create"]
            } else {
                ["branch", "--"]
            };
            git.run(&[verb[0], verb[1], &params.required::<String>("name")?]).await.map(done)
        }
        _ => Err(unknown(method)),
    }
}

/// Of a list that git printed with `-z`.
pub(super) fn entries(printed: &str) -> impl Iterator<Item = &str> {
    printed.split_terminator('\0')
}

impl<'a> Git<'a> {
    pub(super) fn in_folder(folder: PathBuf, params: &'a Params) -> Self {
        Self { folder, params }
    }

    pub(super) async fn run(&self, arguments: &[&str]) -> Outcome<String> {
        match self.attempt(arguments, MAX_OUTPUT_BYTES).await? {
            (true, output, _) => Ok(output),
            (false, output, errors) => {
                Err(format!("git {}: {:.4000}", arguments[0], format!("{errors}{output}").trim()))
            }
        }
    }

    /// Whether it succeeded, and the start of each of its streams.
    async fn attempt(&self, arguments: &[&str], limit: usize) -> Outcome<(bool, String, String)> {
        let limits = NO_COMMANDS.iter().filter(|_| self.params.ceiling.policy < ToolPolicy::Full);
        let mut command = Command::new("git");
        command.args(limits.flat_map(|setting| ["-c", setting]));
        command
            .args(["--literal-pathspecs", "--no-optional-locks", "-c", "core.quotePath=false"])
            .args(arguments);
        command
            .current_dir(&self.folder)
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_EDITOR", "false");
        HOST_SECRETS.iter().for_each(|name| _ = command.env_remove(name));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let cannot = |cause| format!("cannot run git: {cause}");
        let mut child = command.spawn().map_err(cannot)?;
        let (output, errors) = tokio::join!(
            start_of(child.stdout.take(), limit),
            start_of(child.stderr.take(), limit)
        );
        Ok((child.wait().await.map_err(cannot)?.success(), output, errors))
    }

    /// Each path, after the letters of its state in the index and in the files.
    async fn changes(&self, reach: &str) -> Outcome<Vec<([char; 2], String)>> {
        let listed = self
            .run(&["status", "--porcelain=v1", "-z", "--untracked-files=all", "--", reach])
            .await?;
        let (mut changes, mut entries) = (Vec::new(), entries(&listed));
        while let Some((state, path)) = entries.next().and_then(|entry| entry.split_at_checked(3)) {
            let state = [0, 1].map(|index| char::from(state.as_bytes()[index]));
            changes.push((state, path.to_owned()));
            // The old name follows.
            state.iter().any(|letter| "RC".contains(*letter)).then(|| entries.next());
        }
        Ok(changes)
    }

    async fn status(&self, reach: &str) -> Outcome {
        let changes = self.changes(reach).await?;
        let is_conflict =
            |state: [char; 2]| matches!(state, ['U', _] | [_, 'U'] | ['A', 'A'] | ['D', 'D']);
        let paths = |is_it: &dyn Fn([char; 2]) -> bool| -> Value {
            changes
                .iter()
                .filter(|(state, _)| is_it(*state))
                .map(|(_, path)| path.as_str())
                .collect()
        };
        let changed_in =
            |side: usize| paths(&|state| !" ?".contains(state[side]) && !is_conflict(state));
        let mut status = json!({
            "staged": changed_in(0),
            "modified": changed_in(1),
            "untracked": paths(&|state| state[0] == '?'),
            "conflicts": paths(&is_conflict),
            "clean": changes.is_empty(),
        });
        let branch = self.run(&["branch", "--show-current"]).await?;
        status["branch"] = if branch.is_empty() { "HEAD" } else { branch.trim_end() }.into();
        Ok(status)
    }

    async fn status_of_files(&self, reach: &str) -> Outcome {
        let files = self.changes(reach).await?.into_iter().flat_map(|([in_index, in_files], path)| {
            let sides = [(in_index, true), (in_files, false)].into_iter();
            let changed = sides.filter(|side| !matches!(side, (' ', _) | ('?', true)));
            changed.map(move |(status, staged)| json!({"path": path, "status": status, "staged": staged}))
        });
        Ok(json!({"files": files.collect::<Value>()}))
    }

    fn path(&self, written: &str) -> Outcome<String> {
        Ok(self.params.unfollowed(&self.folder.join(written))?.display().to_string())
    }

    async fn on_paths(&self, verb: &[&str]) -> Outcome {
        let paths = self.params.required::<Vec<String>>("paths")?;
        let paths = paths.iter().map(|path| self.path(path)).collect::<Outcome<Vec<_>>>()?;
        // With none, git would take them all.
        if !paths.is_empty() {
            self.run(
                &[verb, &["--"], &paths.iter().map(String::as_str).collect::<Vec<_>>()].concat(),
            )
            .await?;
        }
        Ok(json!({}))
    }

    async fn diff(&self) -> Outcome {
        let path = self.path(&self.params.required::<String>("path")?)?;
        let untracked =
            self.run(&["ls-files", "-z", "--others", "--exclude-standard", "--", &path]).await?;
        let new = entries(&untracked).find(|name| self.folder.join(name) == *path);
        let operands = match (self.params.optional("staged")?, new) {
            (Some(true), _) => vec!["--cached", "--", &path],
            (_, Some(name)) => vec!["--no-index", "--", "/dev/null", name],
            _ => vec!["--", &path],
        };
        let arguments =
            [&["diff", "--no-color", "--no-ext-diff", "--no-textconv"], &operands[..]].concat();
        // Its status also says that there are differences, or that it was cut short.
        match self.attempt(&arguments, MAX_DIFF_BYTES).await? {
            (false, diff, errors) if diff.is_empty() => Err(format!("git diff: {}", errors.trim())),
            (_, diff, _) => Ok(json!({"diff": diff[..diff.floor_char_boundary(MAX_DIFF_BYTES)]})),
        }
    }

    async fn log(&self) -> Outcome {
        if self.run(&["rev-parse", "--verify", "HEAD"]).await.is_err() {
            return Ok(json!({"commits": []}));
        }
        let limit = format!("--max-count={}", self.params.count("limit", DEFAULT_COMMITS)?);
        let skip = format!("--skip={}", self.params.count("skip", 0)?);
        let format = "--format=%H%n%h%n%an%n%ar%n%s%n%D";
        let listed = self.run(&["log", "-z", "--no-show-signature", format, &limit, &skip]).await?;
        let commits = entries(&listed).filter_map(|entry| {
            let [hash, short_hash, author, date, message, refs] = entry.split('\n').collect::<Vec<_>>()[..] else { return None };
            let refs: Vec<_> = refs.split_terminator(", ").collect();
            Some(json!({"hash": hash, "short_hash": short_hash, "author": author, "date": date, "message": message, "refs": refs}))
        });
        Ok(json!({"commits": commits.collect::<Value>()}))
    }

    async fn branches(&self) -> Outcome {
        let listed = self
            .run(&["for-each-ref", "--format=%(HEAD)%(refname)", "refs/heads", "refs/remotes"])
            .await?;
        let branches = listed.lines().filter(|line| !line.ends_with("/HEAD")).filter_map(|line| {
            let (kind, name) = line.get(1..)?.strip_prefix("refs/")?.split_once('/')?;
            let remote = if kind == "remotes" { name.split_once('/')?.0 } else { "" };
            Some(json!({"name": name, "current": line.starts_with('*'), "remote": remote}))
        });
        Ok(json!({"branches": branches.collect::<Value>()}))
    }

    /// A remote's branch stands for the local one of that name, which is made if need be.
    async fn switch(&self) -> Outcome<String> {
        self.params.ceiling.allow_reading(&self.folder)?;
        let name: String = self.params.required("name")?;
        let is_remote =
            self.run(&["show-ref", "--verify", &format!("refs/remotes/{name}")]).await.is_ok();
        let local = name.split_once('/').filter(|_| is_remote).map_or(&*name, |(_, local)| local);
        if self.params.ceiling.policy < ToolPolicy::Full {
            self.allow_files_of(local).await?;
        }
        self.run(&["switch", "--", local]).await
    }

    /// A checkout writes files, and may write no more than the client could.
    async fn allow_files_of(&self, branch: &str) -> Outcome<()> {
        let (local, remote) = (format!("refs/heads/{branch}"), format!("refs/remotes/*/{branch}"));
        let refs = self.run(&["for-each-ref", "--format=%(refname)", &local, &remote]).await?;
        let has_local = refs.lines().any(|name| name == local);
        for name in refs.lines().filter(|name| !has_local || *name == local) {
            let changed = self
                .run(&["diff", "--cached", "--name-only", "--no-renames", "-z", name, "--"])
                .await?;
            for path in entries(&changed) {
                self.params
                    .ceiling
                    .allow_changing(&self.folder.join(path))
                    .map_err(|reason| format!("{path}: {reason}"))?;
            }
        }
        Ok(())
    }
}

async fn start_of(stream: Option<impl AsyncRead + Unpin>, limit: usize) -> String {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        // The exit status tells of any failure.
        let _ = stream.take(limit as u64).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
