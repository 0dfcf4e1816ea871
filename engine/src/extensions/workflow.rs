//! Reads a workflow, and checks its preconditions before it runs.

use super::Template;
use super::discovery::FoundFile;
use crate::git::SKIP_NESTED;
use crate::git::{Invocation, Repository, git_hazard};
use crate::system::Environment;

/// A prompt with preconditions.
#[derive(Debug, Clone)]
pub(crate) struct Workflow {
    pub(crate) template: Template,
    /// The names of the preconditions, as written. They are not validated here, because an unknown
    /// one should stop only a run of the workflow and not its loading.
    pub(crate) requires: Vec<String>,
    is_project_trusted: bool,
}

impl Workflow {
    pub(super) fn new(found: &FoundFile, is_project_trusted: bool) -> Result<Self, String> {
        let mut template = Template::command(found)?;
        let names = found.document.list("args").unwrap_or_default();
        let hints: Vec<_> =
            names.iter().map(|name| format!("<{}>", name.trim_matches(['<', '>']))).collect();
        template.argument_hint = hints.join(" ");
        let requires = found.document.words("requires").unwrap_or_default();
        Ok(Self { template, requires, is_project_trusted })
    }

    /// Checks the preconditions in order. The error names the first one that does not hold.
    pub(crate) async fn check(&self, env: &Environment) -> Result<(), String> {
        for check in &self.requires {
            self.holds(check, env).await.map_err(|cause| {
                format!("the workflow {} requires {check}, but {cause}", self.template.name)
            })?;
        }
        Ok(())
    }

    async fn holds(&self, check: &str, env: &Environment) -> Result<(), String> {
        match check {
            "git_repo" => in_repository(env),
            "clean_tree" => {
                let is_clean = self.status(env).await?.is_empty();
                if is_clean { Ok(()) } else { Err("there are uncommitted changes".to_owned()) }
            }
            "staged_changes" => {
                // The first column of each line gives the file's state in git's index.
                let status = self.status(env).await?;
                let mut marks = status.split(|byte| *byte == b'\n').filter_map(<[u8]>::first);
                let has_staged = marks.any(|mark| !b" ?".contains(mark));
                if has_staged { Ok(()) } else { Err("nothing is staged".to_owned()) }
            }
            _ => Err("the only checks are git_repo, clean_tree and staged_changes".to_owned()),
        }
    }

    /// Returns the output of `git status --porcelain`, unless running git there could run other
    /// programs.
    async fn status(&self, env: &Environment) -> Result<Vec<u8>, String> {
        in_repository(env)?;
        if let Some(hazard) = git_hazard(&env.cwd(), |_| self.is_project_trusted) {
            return Err(format!("biu cannot ask git: {hazard}"));
        }
        let git = Invocation::git(env).map_err(|error| error.in_words())?;
        git.arguments(["status", "--porcelain", SKIP_NESTED])
            .output(env)
            .await
            .map_err(|error| error.in_words())
    }
}

fn in_repository(env: &Environment) -> Result<(), String> {
    match Repository::around(&env.cwd()) {
        Some(_) => Ok(()),
        None => Err(format!("{} is not in a git repository", env.cwd().display())),
    }
}

#[cfg(test)]
mod tests {
    use crate::extensions::ExtensionCatalog;
    use crate::extensions::scratch::Scratch;

    async fn passing(scratch: &Scratch) -> Vec<String> {
        let mut names = Vec::new();
        for workflow in ExtensionCatalog::load(&scratch.untrusted()).workflows {
            names.extend(workflow.check(&scratch.env).await.map(|()| workflow.template.name));
        }
        names
    }

    #[tokio::test]
    async fn checks_follow_the_repository() {
        let scratch = Scratch::new();
        for check in ["git_repo", "clean_tree", "staged_changes", "unknown"] {
            let file = format!("home/.biumind/workflows/{check}.md");
            scratch.write(&file, format!("---\nrequires: [{check}]\n---\nGo."));
        }
        assert!(passing(&scratch).await.is_empty());
        scratch.git("init").await;
        assert_eq!(passing(&scratch).await, ["clean_tree", "git_repo"]);
        scratch.write("project/new", "");
        assert_eq!(passing(&scratch).await, ["git_repo"]);
        scratch.git("add new").await;
        assert_eq!(passing(&scratch).await, ["git_repo", "staged_changes"]);
    }
}
