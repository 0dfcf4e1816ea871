//! Recognises the files that hold secrets: `.env` files, private keys and credential files.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::system::is_listed;

/// A `.env` file with one of these words in its name only shows what a real one looks like.
const EXAMPLE_WORDS: &str =
    "default defaults dist example examples sample schema template tmpl tpl";
/// A name such as `.env.d.ts` or `.env.md` is code or text about the variables.
const SOURCE_EXTENSIONS: &str = "go java md py rb rs ts";
/// A name such as `prod.env.bak` is a copy of a `.env` file.
const COPY_ENDINGS: &str = "backup bak local old orig";
/// A file with one of these starts holds secrets if it is data, as `secrets.dev.yaml` is.
const DATA_STARTS: [&str; 3] = ["client_secret", "credentials.", "secrets."];
const DATA_EXTENSIONS: &str = "json toml yaml yml";
const CREDENTIAL_NAMES: &str = ".credentials.json .dockercfg .git-credentials .htpasswd .my.cnf .netrc \
    .npmrc .pgpass .pypirc .s3cfg .vault-token .yarnrc.yml _netrc application_default_credentials.json \
    credentials kubeconfig";
const CREDENTIAL_ENDINGS: &str = ".jks .kdbx .key .keystore .p12 .p8 .pem .pfx .ppk .tfstate \
    .tfstate.backup .tfvars .tfvars.json /.biu/auth.json /.biu/config.toml /.biu/device_token /.biu/mcp-tokens.json \
    /.codex/auth.json /.docker/config.json /.kube/config /gh/hosts.yml";
/// Every file in these folders is secret, apart from public keys. Undo's copies include `.env` files.
const SECRET_FOLDERS: [&str; 3] = ["/.gnupg/", "/.ssh/", "/.biu/blobs/"];
const SSH_KEY_STARTS: [&str; 4] = ["id_dsa", "id_ecdsa", "id_ed25519", "id_rsa"];
/// The start of a file shows whether it is a private key.
const SNIFFED_BYTES: u64 = 512;
/// A file that may be harmless in spite of its name is read up to this size.
const EXAMINED_BYTES: u64 = 1 << 20;
/// A search for files ends after this many entries, so that it stays quick in the largest projects. It
/// takes the upper folders first.
const MAX_SEARCHED_ENTRIES: usize = 50_000;

/// Returns whether the path names a `.env` file other than an example.
pub(crate) fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_env = [".env.", ".env-", ".env_"].iter().any(|start| name.starts_with(start))
        || name.ends_with(".env")
        || name.rsplit_once(".env.").is_some_and(|(_, end)| is_listed(COPY_ENDINGS, end))
        || is_listed(".dev.vars .envrc .flaskenv .env~ .secrets env.local", &name);
    is_env
        && !is_example(&name)
        && !name.rsplit_once('.').is_some_and(|(_, end)| is_listed(SOURCE_EXTENSIONS, end))
}

/// Returns whether the path's name suggests a secret. It does not look at the file.
pub(crate) fn has_secret_name(path: &Path) -> bool {
    // Some file systems ignore case.
    let text = path.to_string_lossy().to_lowercase();
    let name = text.rsplit('/').next().unwrap_or_default();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    if extension == "pub" {
        return false;
    }
    let starts_with = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    is_env_file(path)
        || (starts_with(&DATA_STARTS) && is_listed(DATA_EXTENSIONS, extension) && !is_example(name))
        || is_listed(CREDENTIAL_NAMES, name)
        || CREDENTIAL_ENDINGS.split_whitespace().any(|ending| text.ends_with(ending))
        || SECRET_FOLDERS.iter().any(|folder| text.contains(folder))
        || (starts_with(&SSH_KEY_STARTS) && !is_listed(SOURCE_EXTENSIONS, extension))
}

fn is_example(name: &str) -> bool {
    name.split(['.', '-', '_']).any(|word| is_listed(EXAMPLE_WORDS, word))
}

/// Returns whether the file holds secrets, by its name and its contents. A folder never does, whatever it
/// is called.
pub(crate) fn is_secret_file(path: &Path) -> bool {
    if !has_secret_name(path) {
        let start = start_of(path, SNIFFED_BYTES);
        let is_key = start.trim_start().starts_with("-----BEGIN ") && start.contains("PRIVATE KEY");
        // Google's service accounts are JSON files with any name.
        return is_key || start.replace(' ', "").contains("\"private_key\":\"-----BEGIN");
    }
    // These names are as common for harmless files as for secret ones.
    if (path.ends_with(".npmrc") || path.ends_with(".yarnrc.yml")) && path.is_file() {
        let text = start_of(path, EXAMINED_BYTES);
        return ["_auth", "_password", "npmAuth"].iter().any(|key| text.contains(key));
    }
    if path.extension().is_some_and(|extension| extension == "pem") {
        let text = start_of(path, EXAMINED_BYTES);
        if text.contains("-----BEGIN ") && !text.contains("PRIVATE KEY") {
            return false;
        }
    }
    !path.is_dir()
}

/// Returns the first bytes of a regular file as text, and nothing for anything else.
fn start_of(path: &Path, limit: u64) -> String {
    let mut bytes = Vec::new();
    // Opening a named pipe would wait for a writer.
    if path.is_file()
        && let Ok(file) = File::open(path)
    {
        let _ = file.take(limit).read_to_end(&mut bytes);
    }
    encoding_rs::UTF_8.decode(&bytes).0.into_owned()
}

/// Returns the files below `root` whose names `is_wanted` accepts. It skips git's own files and caches,
/// whose test keys are no secrets, and follows no link to a folder.
pub(crate) fn files_below(root: &Path, is_wanted: fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut folders = VecDeque::from([root.to_owned()]);
    let mut room = MAX_SEARCHED_ENTRIES;
    while room > 0
        && let Some(folder) = folders.pop_front()
    {
        let mut subfolders = Vec::new();
        let mut is_cache = false;
        // Some files are secret because of their folder, so they are judged by their path below `root`. One buffer
        // serves all of a folder's files, as this walk runs before each turn.
        let mut place = Path::new("/").join(folder.strip_prefix(root).unwrap_or(&folder));
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten().take(room) {
            room -= 1;
            let name = entry.file_name();
            is_cache |= name == "CACHEDIR.TAG" || name == "pyvenv.cfg";
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if name != ".git" && name != "node_modules" {
                    subfolders.push(entry.path());
                }
            } else {
                place.push(&name);
                if is_wanted(&place) {
                    found.push(entry.path());
                }
                place.pop();
            }
        }
        if !is_cache {
            folders.extend(subfolders);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_judged_by_name_and_contents() {
        let folder = tempfile::tempdir().unwrap();
        let key = "-----BEGIN OPENSSH PRIVATE KEY-----\n";
        let certificate = "-----BEGIN CERTIFICATE-----\n";
        for (name, contents, is_secret) in [
            (".env", "", true),
            (".ENV.production", "", true),
            ("prod.env", "", true),
            (".env.local.example", "", false),
            ("sample.env", "", false),
            ("environment.rs", "", false),
            ("id_ed25519_work", "", true),
            ("id_rsa.pub", "", false),
            ("id_rsa_parser.py", "", false),
            ("secrets.dev.yaml", "", true),
            ("secrets.example.yaml", "", false),
            ("prod.env.bak", "", true),
            ("vite.env.config.js", "", false),
            ("account.json", r#"{"type":"a","private_key":"-----BEGIN"#, true),
            ("saved", &format!("\u{feff}{key}"), true),
            ("deploy", key, true),
            ("notes.md", &format!("A key starts with\n{key}"), false),
            ("ca.pem", certificate, false),
            ("both.pem", &format!("{certificate}{key}"), true),
            (".npmrc", "engine-strict=true", false),
            (".npmrc", "//registry/:_authToken=x", true),
        ] {
            let file = folder.path().join(name);
            fs::write(&file, contents).unwrap();
            assert_eq!(is_secret_file(&file), is_secret, "{name}");
        }
        fs::create_dir(folder.path().join("credentials")).unwrap();
        assert!(!is_secret_file(&folder.path().join("credentials")));
    }
}
