//! Expanding `${VAR}` and `${VAR:-fallback}`, and hiding the values that may be secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use reqwest::Url;

use crate::system::Environment;

const SECRET_OPTION_WORDS: [&str; 6] = ["auth", "header", "key", "pass", "secret", "token"];
/// Hiding shorter values, such as `true` or `debug`, would garble every message.
const MIN_SECRET_BYTES: usize = 8;
/// Some services put the key into the URL's path.
const MIN_SECRET_SEGMENT_BYTES: usize = 20;

/// Expands the variables of one entry, and collects its secrets and its unset variables.
pub(super) struct Expander<'a> {
    pub(super) env: &'a Environment,
    pub(super) plugin_variables: BTreeMap<String, String>,
    pub(super) secrets: Secrets,
    unset: BTreeSet<String>,
}

/// Configured values that a server might repeat in an error.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Secrets(Vec<String>);

impl<'a> Expander<'a> {
    pub(super) fn new(env: &'a Environment, of_plugin: &[(&str, PathBuf)]) -> Self {
        let named = of_plugin
            .iter()
            .map(|(name, folder)| ((*name).to_owned(), folder.display().to_string()));
        let plugin_variables = named.collect();
        Self { env, plugin_variables, secrets: Secrets::default(), unset: BTreeSet::new() }
    }

    pub(super) fn expand(&mut self, text: &str) -> String {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${")
            && let Some((inside, after)) = after.split_once('}')
        {
            expanded += before;
            expanded += &self.value(inside).unwrap_or_else(|| format!("${{{inside}}}"));
            rest = after;
        }
        expanded + rest
    }

    pub(super) fn expand_secret(&mut self, text: &str) -> String {
        let expanded = self.expand(text);
        self.secrets.add(&expanded);
        expanded
    }

    /// Returns the value for the text between `${` and `}`, or `None` if the variable is unset and
    /// has no fallback.
    fn value(&mut self, inside: &str) -> Option<String> {
        let (name, fallback) = match inside.split_once(":-") {
            Some((name, fallback)) => (name, Some(fallback)),
            None => (inside, None),
        };
        // Editors write `${env:NAME}`.
        let name = name.strip_prefix("env:").unwrap_or(name);
        let set = self.plugin_variables.get(name).map(String::as_str).or(self.env.raw_var(name));
        let set =
            set.or_else(|| self.env.project().to_str().filter(|_| name == "CLAUDE_PROJECT_DIR"));
        match set.filter(|value| !value.is_empty() || fallback.is_none()) {
            Some(value) => {
                self.secrets.add(value);
                Some(value.to_owned())
            }
            None if fallback.is_some() => fallback.map(str::to_owned),
            None => {
                self.unset.insert(name.escape_debug().to_string());
                None
            }
        }
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        self.unset.iter().map(|name| format!("the variable {name} is not set")).collect()
    }
}

impl Secrets {
    /// Remembers `value` as a secret, and also its last word, which is the token in `Bearer
    /// <token>`. An absolute path does not count, because errors are of little use without their
    /// paths.
    fn add(&mut self, value: &str) {
        let without_scheme = value.split_whitespace().last().unwrap_or_default();
        for secret in [value, without_scheme] {
            if secret.len() >= MIN_SECRET_BYTES
                && !secret.starts_with('/')
                && !secret.contains("${")
            {
                self.0.push(secret.to_owned());
            }
        }
        // A secret that contains another must be hidden first.
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    pub(super) fn add_from_url(&mut self, url: &Url) {
        self.add(url.password().unwrap_or_default());
        self.add(url.query().unwrap_or_default());
        for (_, value) in url.query_pairs() {
            self.add(&value);
        }
        for segment in url.path().split('/') {
            if segment.len() >= MIN_SECRET_SEGMENT_BYTES {
                self.add(segment);
            }
        }
    }

    /// Remembers the values of options such as `--token=x` or `--token x`, and the secrets in URLs.
    pub(super) fn add_from_arguments(&mut self, arguments: &[String]) {
        for (index, argument) in arguments.iter().enumerate() {
            let next = if argument.starts_with('-') { arguments.get(index + 1) } else { None };
            let separate = next.map(|next| (argument.as_str(), next.as_str()));
            if let Some((option, value)) = argument.split_once('=').or(separate)
                && SECRET_OPTION_WORDS.iter().any(|word| option.to_lowercase().contains(word))
            {
                self.add(value);
            }
            if let Ok(url) = Url::parse(argument) {
                self.add_from_url(&url);
            }
        }
    }

    /// Returns `text` with each secret replaced by `[hidden]`.
    pub(crate) fn hidden_in(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
    }
}
