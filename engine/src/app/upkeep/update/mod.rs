//! Finds out about a newer biu, and installs it. Start at [`upgrade`].

mod check;
mod installation;
mod managers;
mod release;
mod signature;
mod swap;

use std::path::Path;
use std::time::Duration;

use biu_events::{CommandOutput, Refusal};
pub(crate) use check::{UpdateState, announce_release, check, set_checking, skip, update_state};
pub(crate) use installation::Installation;
use installation::{Method, quoted};
use release::Release;
use semver::Version;

use super::failed;
use crate::config::Config;
use crate::system::Environment;

/// How long to wait for the manifest when the user has asked for a check or an upgrade.
const MANIFEST_WAIT: Duration = Duration::from_secs(20);

/// Installs the latest release, or leaves that to the package manager that owns the binary. It
/// calls `tell` before each step that may take long.
pub(crate) async fn upgrade(
    config: &Config,
    env: &Environment,
    tell: impl Fn(String),
) -> Result<CommandOutput, Refusal> {
    let installation = Installation::find(env)?;
    match &installation.method {
        Method::Managed(command) => return managers::run(command, env, tell).await,
        Method::Cargo { .. } => return Ok(managers::advice("cargo", &installation.command())),
        Method::Npm { .. } | Method::Deb | Method::Manual => {}
    }
    let running = running_release(env)?;
    let release = check::look_up(config, env, MANIFEST_WAIT).await?;
    if !release.supersedes(&running) {
        return Ok(CommandOutput::text(up_to_date(&running, &release)));
    }
    match &installation.method {
        Method::Npm { prefix } => {
            let package = managers::save_package(&release, "npm", "tgz", env, &tell).await?;
            let Some(prefix) = prefix else {
                let command = quoted(&["npm", "install", &package]);
                let command = format!("{command}, or the like, as you did for this version");
                return Ok(managers::advice("a project, or another package manager", &command));
            };
            let prefix = prefix.to_string_lossy();
            let command = ["npm", "install", "--global", "--prefix", &prefix, &package];
            managers::run(&command, env, tell).await
        }
        Method::Deb => {
            let package = managers::save_package(&release, "deb", "deb", env, tell).await?;
            // Only root can install it, and biu never asks for the user's password.
            Ok(managers::advice("dpkg", &quoted(&["sudo", "dpkg", "--install", &package])))
        }
        _ => replace_binary(&release, &running, &installation.path, env, tell).await,
    }
}

async fn replace_binary(
    release: &Release,
    running: &Version,
    binary: &Path,
    env: &Environment,
    tell: impl Fn(String),
) -> Result<CommandOutput, Refusal> {
    let path = binary.display();
    let done = swap::install(release, binary, env, tell).await;
    let done = done.map_err(|problem| failed(format!("{problem}. {path} is unchanged.")))?;
    let version = &release.version;
    Ok(CommandOutput::text(match done {
        swap::Done::Replaced { backup } => format!(
            "Updated {path} from {running} to {version}. It applies when biu next starts.\n\
             The old binary is {}.",
            backup.display()
        ),
        swap::Done::AlreadyThere => {
            format!("{path} has been updated already. That applies when biu next starts.")
        }
    }))
}

fn parse_version(text: &str) -> Option<Version> {
    Version::parse(text.trim().trim_start_matches(['v', 'V'])).ok()
}

/// Returns whether this is the version of a release. One with a `-` or a `+` is a preview, or
/// somebody's own build.
fn is_release(version: &Version) -> bool {
    version.pre.is_empty() && version.build.is_empty()
}

fn running_release(env: &Environment) -> Result<Version, Refusal> {
    let version = env.build().version;
    parse_version(version).filter(is_release).ok_or_else(|| {
        failed(format!("biu {version} is not a release, so it takes no updates. Build it anew."))
    })
}

fn up_to_date(running: &Version, release: &Release) -> String {
    match &release.version {
        offered if offered == running => format!("biu {running} is up to date."),
        offered if offered < running => {
            format!("biu {running} is up to date: the server has {offered}, which is older.")
        }
        offered => format!("biu {running} is up to date: the server's {offered} is not a release."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_that_is_not_a_release_takes_no_updates() {
        let none: [(&str, &str); 0] = [];
        let env = Environment::new("/h".into(), "/".as_ref(), none).unwrap();
        for (version, is_release) in [("1.2.3", true), ("1.2.3-dev", false), ("1.2.3+a1", false)] {
            let mut build = env.build();
            build.version = version;
            assert_eq!(running_release(&env.clone().with_build(build)).is_ok(), is_release);
        }
    }
}
