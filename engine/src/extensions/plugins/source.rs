//! Gets the folder that a path, a git URL or GitHub's `owner/repository` stands for.

use std::path::{Path, PathBuf};

use crate::git::Invocation;
use crate::system::Environment;

/// Returns the folder itself, or else a clone in `staging`. A folder that it returns need not exist.
pub(super) async fn fetch(
    written: &str,
    staging: &Path,
    env: &Environment,
) -> Result<PathBuf, String> {
    let folder = locate(Path::new(written), env);
    if folder.join("HEAD").is_file() && folder.join("objects").is_dir() {
        return clone(&folder.to_string_lossy(), None, staging, env).await;
    }
    // A mistyped path must not be looked up on GitHub.
    let is_meant_as_path = folder.parent().is_some_and(Path::is_dir);
    if folder.exists() || !(written.contains(':') || (is_shorthand(written) && !is_meant_as_path)) {
        return Ok(folder);
    }
    match written.rsplit_once('#') {
        Some((address, revision)) => clone(address, Some(revision), staging, env).await,
        None => clone(written, None, staging, env).await,
    }
}

fn is_shorthand(written: &str) -> bool {
    written.starts_with(char::is_alphanumeric)
        && written.matches('/').count() == 1
        && !written.contains(':')
}

/// Fetches one revision into `staging`, and returns its folder. That is named after the repository, because a
/// plugin without a manifest takes its folder's name.
pub(super) async fn clone(
    address: &str,
    revision: Option<&str>,
    staging: &Path,
    env: &Environment,
) -> Result<PathBuf, String> {
    let url = if is_shorthand(address) {
        format!("https://github.com/{address}")
    } else {
        address.to_owned()
    };
    let path = url.trim_end_matches('/').trim_end_matches(".git");
    let name = path.rsplit(['/', ':']).find(|part| !part.is_empty() && !part.starts_with('.'));
    let folder =
        staging.join(format!("clone-{:08x}", fastrand::u32(..))).join(name.unwrap_or("plugin"));
    std::fs::create_dir_all(&folder).map_err(|cause| cause.to_string())?;
    let revision = revision.unwrap_or("HEAD");
    for arguments in [
        &["init", "--quiet"][..],
        &["-c", "protocol.ext.allow=never", "fetch", "--quiet", "--depth=1", "--", &url, revision],
        &["checkout", "--quiet", "FETCH_HEAD"],
    ] {
        let git = Invocation::git(env).map_err(|error| error.in_words())?;
        let git = git.without_hooks().in_folder(&folder).arguments(arguments);
        git.output(env).await.map_err(|error| error.in_words())?;
    }
    folder.canonicalize().map_err(|cause| cause.to_string())
}

/// Resolves a path that the user typed. It is made canonical, so that even `.` has a folder's name.
pub(super) fn locate(path: &Path, env: &Environment) -> PathBuf {
    let path = match path.strip_prefix("~") {
        Ok(below_home) => env.home().join(below_home),
        Err(_) => env.project().join(path),
    };
    path.canonicalize().unwrap_or(path)
}

pub(super) fn without_credentials(url: &str) -> String {
    if let Some((scheme, rest)) = url.split_once("://")
        && let Some((user, address)) = rest.split_once('@')
        && !user.contains('/')
    {
        return format!("{scheme}://{address}");
    }
    url.to_owned()
}
