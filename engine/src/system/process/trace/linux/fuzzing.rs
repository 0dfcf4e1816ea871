//! Holds the way in which a traced call's path is followed against the kernel's own.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::fs::{Mode, OFlags, openat};

use super::caller::{Caller, LastLink};

const PARTS: [&str; 12] =
    ["a", "b", "file", "missing", ".", "..", "", "up", "absolute", "circle", "dangling", "to-file"];

/// Each byte of the input picks a part of a path, in a tree of folders and links. The first one also
/// picks where the path starts.
pub(crate) fn fuzz_traced_path(input: &[u8], scratch: &Path) {
    let Some((first, rest)) = input.split_first() else { return };
    for folder in ["a/b", "a", "b", ""].map(|name| scratch.join(name)) {
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("file"), "").unwrap();
        symlink("../a", folder.join("up")).unwrap();
        symlink(scratch.join("a/b"), folder.join("absolute")).unwrap();
        symlink("circle", folder.join("circle")).unwrap();
        symlink("up/missing", folder.join("dangling")).unwrap();
        symlink("absolute/../file", folder.join("to-file")).unwrap();
    }
    let start = File::open(scratch).unwrap();
    let prefixes = [
        ".".to_owned(),
        scratch.display().to_string(),
        format!("/proc/self/fd/{}", start.as_raw_fd()),
        format!("/dev/fd/{}", start.as_raw_fd()),
    ];
    let mut path = prefixes[usize::from(first / 2) % prefixes.len()].clone();
    for byte in rest.iter().take(64) {
        path += "/";
        path += PARTS[usize::from(*byte) % PARTS.len()];
    }
    let (last, flag) = match first % 2 {
        0 => (LastLink::Follow, OFlags::empty()),
        _ => (LastLink::Keep, OFlags::NOFOLLOW),
    };
    let found = Caller { pid: std::process::id() }.find(start.as_raw_fd(), Path::new(&path), last);
    let found = found.and_then(|place| place.path()).ok();
    // Where the kernel finds nothing, the call fails or creates a name, and biu may note one in vain.
    let Ok(opened) = openat(&start, &path, OFlags::PATH | flag, Mode::empty()) else { return };
    let real = fs::read_link(format!("/proc/self/fd/{}", opened.as_raw_fd())).unwrap();
    if real.starts_with(scratch) {
        assert_eq!(found, Some(real), "{path}, with the first byte {first}");
    }
}
