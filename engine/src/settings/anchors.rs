//! Paths as settings write them.

use std::path::PathBuf;

use crate::Environment;

/// Expands `~`, `${VAR}` and `${PROJECT_ROOT}`. An unset variable stays as it is written, so that
/// `${UNSET}/x` never comes to mean `/x`.
pub(crate) fn expand(written: &str, env: &Environment) -> PathBuf {
    let (mut expanded, mut rest) = (String::new(), written);
    while let Some((before, after)) = rest.split_once("${")
        && let Some((name, after)) = after.split_once('}')
    {
        let value = match name {
            "PROJECT_ROOT" => env.project().to_str(),
            _ => env.var(name),
        };
        expanded += before;
        expanded += &value.map_or_else(|| format!("${{{name}}}"), str::to_owned);
        rest = after;
    }
    let expanded = PathBuf::from(expanded + rest);
    expanded.strip_prefix("~").map_or(expanded.clone(), |below| env.home().join(below))
}

/// Like [`expand`], and a relative path starts at the project.
pub(crate) fn locate(written: &str, env: &Environment) -> PathBuf {
    env.project().join(expand(written, env))
}

/// Where an existing folder really is.
pub(crate) fn folder(written: &str, env: &Environment) -> Result<PathBuf, String> {
    match locate(written, env).canonicalize() {
        Ok(folder) if folder.is_dir() => Ok(folder),
        Ok(file) => Err(format!("{} is not a folder", file.display())),
        Err(cause) => Err(format!("cannot find the folder {written:?}: {cause}")),
    }
}
