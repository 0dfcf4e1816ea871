//! A conversation of several runs, and the files that it works on.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{ALLOW, Done, Reply, World};

pub(crate) const OLDER_ID: &str = "20261103-091500-0a1b2c3d";

/// Each path's type and mode, with a file's contents or a link's target.
pub(crate) type Tree = BTreeMap<PathBuf, (u32, String)>;

impl World {
    /// Adds a turn with everything allowed, and returns its message's uuid.
    #[track_caller]
    pub(crate) fn turn(&self, prompt: &str, replies: impl IntoIterator<Item = Reply>) -> String {
        self.model.script(replies);
        self.go_on(prompt).exits(0);
        self.uuid()
    }

    /// A message or a command in the latest conversation, or in a new one.
    pub(crate) fn go_on(&self, prompt: &str) -> Done {
        self.biu(&["--prompt", prompt, ALLOW, &format!("--continue={}", !self.logs().is_empty())])
    }

    /// Of the latest log's first message.
    pub(crate) fn uuid(&self) -> String {
        self.records("user_message")[0]["uuid"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn sessions(&self, args: &[&str]) -> String {
        self.biu(&[&["sessions"], args].concat()).exits(0).stdout
    }

    /// Puts the fixture in the older format among the sessions of `project`.
    pub(crate) fn add_older_log(&self, project: &str) -> PathBuf {
        let log = include_str!("../../../fixtures/older-format/20261103-091500-0a1b2c3d.jsonl");
        self.write(self.home.join(format!(".biu/sessions/{project}/{OLDER_ID}.jsonl")), log)
    }

    /// Without any `.git`.
    pub(crate) fn tree(&self) -> Tree {
        let mut tree = Tree::new();
        self.add_to(&mut tree, Path::new(""));
        tree
    }

    fn add_to(&self, tree: &mut Tree, folder: &Path) {
        for entry in fs::read_dir(self.project.join(folder)).unwrap().map(Result::unwrap) {
            let (name, metadata) = (folder.join(entry.file_name()), entry.metadata().unwrap());
            let contents = match fs::read_link(entry.path()) {
                _ if name.ends_with(".git") => continue,
                Ok(target) => target.display().to_string(),
                Err(_) if metadata.is_file() => {
                    fs::read(entry.path()).unwrap().escape_ascii().to_string()
                }
                Err(_) => String::new(),
            };
            tree.insert(name.clone(), (metadata.mode(), contents));
            if metadata.is_dir() {
                self.add_to(tree, &name);
            }
        }
    }
}
