//! Copies a plugin's folder, and nothing that lies outside it.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use biu_events::git_dir_of;

use crate::system::paths::real_path;

const MAX_BYTES: u64 = 100 << 20;
const MAX_FILES: usize = 20_000;

/// Copies the tree `from` to `to`, and leaves out every `.git`. `from` must have no links in its
/// path, and `to` must not exist. A link may lead out of `from` as far as `top`, and is then replaced by a copy.
pub(super) fn copy_folder(from: &Path, to: &Path, top: &Path) -> Result<(), String> {
    // Each item is an original, and the relative path of its copy.
    let mut waiting = vec![(from.to_owned(), PathBuf::new())];
    let mut bytes = 0;
    let mut files = 0;
    while let Some((original, part)) = waiting.pop() {
        let cannot =
            |cause| format!("cannot copy {}: {cause}", Path::new(".").join(&part).display());
        let metadata = original.symlink_metadata().map_err(cannot)?;
        bytes += metadata.len();
        files += 1;
        if bytes > MAX_BYTES || files > MAX_FILES {
            return Err(format!("it holds over {} MiB or {MAX_FILES} files", MAX_BYTES >> 20));
        }
        let copy = to.join(&part);
        if metadata.is_dir() {
            fs::create_dir(copy).map_err(cannot)?;
            for entry in fs::read_dir(&original).map_err(cannot)? {
                let name = entry.map_err(cannot)?.file_name();
                if name != ".git" {
                    waiting.push((original.join(&name), part.join(&name)));
                }
            }
        } else if metadata.is_file() {
            fs::copy(original, copy).map_err(cannot)?;
        } else if metadata.is_symlink() {
            let real = real_path(&original).map_err(cannot)?;
            if let Ok(target) = real.strip_prefix(from) {
                // The link is written anew as a relative one. A link that is absolute, or that names the
                // old folder, would otherwise point back to the original.
                let up: PathBuf = part.components().skip(1).map(|_| "..").collect();
                symlink(Path::new(".").join(up).join(target), copy).map_err(cannot)?;
            } else if real.starts_with(top) && git_dir_of(&real).is_none() {
                waiting.push((real, part));
            } else {
                return Err(cannot(io::Error::other("it is a link that leads out of the plugin")));
            }
        } else {
            return Err(cannot(io::Error::other("it is not a regular file")));
        }
    }
    Ok(())
}
