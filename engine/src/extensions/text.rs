//! Reading what an editor saved, where a repository may have put anything under that name.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;

const MAX_BYTES: usize = 1 << 20;

/// With no BOM, and with `\n` for each line's end. The error is the cause alone.
pub(super) fn read(path: &Path) -> Result<String, String> {
    match read_up_to_limit(path)? {
        (text, true) => Ok(text),
        (_, false) => Err("it is larger than 1 MiB".to_owned()),
    }
}

/// For a file of which only the start is used, so that its size does not matter.
pub(super) fn read_start(path: &Path) -> Result<String, String> {
    read_up_to_limit(path).map(|(text, _)| text)
}

/// Also says whether that was all.
fn read_up_to_limit(path: &Path) -> Result<(String, bool), String> {
    let cannot = |cause: io::Error| format!("it cannot be read: {cause}");
    if !fs::metadata(path).map_err(cannot)?.is_file() {
        return Err("it is not a regular file".to_owned());
    }
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(cannot)?;
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(cannot)?;
    let is_whole = bytes.len() <= MAX_BYTES;
    if !is_whole {
        // The limit may fall inside a character.
        bytes.truncate(bytes.iter().rposition(|byte| byte & 0xc0 != 0x80).unwrap_or(MAX_BYTES));
    }
    let text = String::from_utf8(bytes).map_err(|_| "it is not text in UTF-8")?;
    if text.contains('\0') {
        return Err("it holds NUL bytes, so it is not text in UTF-8".to_owned());
    }
    Ok((text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"), is_whole))
}

pub(super) fn read_json(path: &Path) -> Result<Value, String> {
    serde_json::from_str(&read(path)?).map_err(|cause| format!("it is not JSON: {cause}"))
}

/// A link that leads nowhere is there too, so that it gets named.
pub(super) fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// What a folder holds, sorted, without hidden names. A missing folder holds nothing.
pub(super) fn visible_entries(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let entries = match fs::read_dir(folder) {
        Ok(entries) => entries.flatten(),
        Err(_) if !is_there(folder) => return Ok(Vec::new()),
        Err(cause) => return Err(format!("it cannot be listed: {cause}")),
    };
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

pub(super) fn skipped(path: &Path, cause: &str) -> String {
    format!("{} is skipped: {cause}", path.display())
}

/// At most `limit` characters, on one line.
pub(super) fn summary(text: &str, limit: usize) -> String {
    let spaced = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars()));
    spaced.skip(1).take(limit).collect::<String>().trim_end().to_owned()
}

pub(super) fn first_line(text: &str) -> &str {
    text.trim_start().lines().next().unwrap_or_default()
}

/// A letter, then letters, digits, `_` and `-`.
pub(super) fn check_name(name: &str, limit: usize) -> Result<(), String> {
    let is_valid = name.len() <= limit
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    is_valid.then_some(()).ok_or_else(|| {
        format!("a name is a letter, then letters, digits, _ and -, and at most {limit} long")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::extensions::scratch::Scratch;

    #[test]
    fn only_text_is_read() {
        let scratch = Scratch::new();
        let huge = "€".repeat(MAX_BYTES / 2);
        let cases: [(&[u8], Result<&str, &str>); 4] = [
            (b"\xef\xbb\xbfa\r\nb", Ok("a\nb")),
            (b"caf\xe9", Err("it is not text in UTF-8")),
            (b"a\0b\0", Err("it holds NUL bytes, so it is not text in UTF-8")),
            (huge.as_bytes(), Err("it is larger than 1 MiB")),
        ];
        for (bytes, expected) in cases {
            let text = read(&scratch.write("file", bytes));
            assert_eq!(text.as_deref().map_err(String::as_str), expected);
        }
        assert!(read_start(&scratch.path("file")).unwrap().ends_with('€'));
        std::process::Command::new("mkfifo").arg(scratch.path("pipe")).status().unwrap();
        assert_eq!(read(&scratch.path("pipe")).unwrap_err(), "it is not a regular file");
    }
}
