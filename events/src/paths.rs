use std::io;
use std::path::{Component, Path, PathBuf};

const MAX_LINKS: usize = 40;

/// Where an absolute path really leads, through `..` and symlinks, whether or not its end exists.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let mut real = PathBuf::new();
    walk(&mut real, path, &mut 0)?;
    Ok(if cfg!(target_os = "macos") { as_on_disk(real) } else { real })
}

/// The path with `.` and `..` taken out, and its links left in.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}

/// Where names ignore case, `realpath` gives the one spelling that rules can be compared in.
fn as_on_disk(real: PathBuf) -> PathBuf {
    let respelled = real.ancestors().find_map(|existing| {
        let missing = real.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.components().chain(missing.components()).collect())
    });
    respelled.unwrap_or(real)
}

fn walk(real: &mut PathBuf, path: &Path, links: &mut usize) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            name => {
                real.push(name);
                let Ok(target) = real.read_link() else { continue };
                *links += 1;
                if *links > MAX_LINKS {
                    return Err(io::Error::other("too many levels of symbolic links"));
                }
                real.pop();
                walk(real, &target, links)?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_before_dots_and_to_files_that_are_not_there() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::fs::create_dir_all(root.join("far/deep")).unwrap();
        symlink("far/deep", root.join("door")).unwrap();
        symlink("door/missing", root.join("dangling")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        let real = |path: &str| real_path(&root.join(path));
        assert_eq!(real("door/../x").unwrap(), root.join("far/x"));
        assert_eq!(real("dangling").unwrap(), root.join("far/deep/missing"));
        assert_eq!(real("absent/../door/new").unwrap(), root.join("far/deep/new"));
        assert!(real("loop").is_err());
    }
}
