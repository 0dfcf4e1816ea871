//! Small readers for values that users write in settings and variables.

/// Whether `word` is one of the words in `list`, which white space separates.
pub(crate) fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}

/// Reads a variable that turns something on or off. Returns `None` if it is unset or says neither.
pub(crate) fn switch(value: Option<&str>) -> Option<bool> {
    match value?.to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Compiles a glob in which `*` matches within one path segment.
pub(crate) fn glob(pattern: &str) -> Result<globset::GlobMatcher, globset::Error> {
    let glob = globset::GlobBuilder::new(pattern).literal_separator(true).build()?;
    // Unlike `compile_matcher`, a set reports a pattern that is too large rather than panic.
    globset::GlobSet::new([&glob])?;
    Ok(glob.compile_matcher())
}

/// Reads a value as a list. Users may write a single item in place of a list, and null is an empty
/// one.
pub(crate) fn one_or_many(value: &serde_json::Value) -> &[serde_json::Value] {
    match value {
        serde_json::Value::Array(many) => many,
        serde_json::Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// Returns the one of `known` that `written` is most likely a misspelling of, if any is close.
pub(crate) fn nearest<'a>(
    written: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    /// Two words that share this many first letters, such as "deny" and "denied", count as close.
    const MIN_SHARED_START: usize = 3;
    let plain = |word: &str| word.to_lowercase().replace(['_', '-', ' '], "");
    let written = plain(written);
    let mut nearest = None;
    for candidate in known {
        let right = plain(candidate);
        let distance = strsim::osa_distance(&written, &right);
        let shared = written.bytes().zip(right.bytes()).take_while(|(a, b)| a == b).count();
        let is_close = distance <= (right.len() / 3).clamp(1, 3)
            || (shared >= MIN_SHARED_START && shared + 1 >= right.len().min(written.len()));
        if is_close && nearest.is_none_or(|(least, _)| distance < least) {
            nearest = Some((distance, candidate));
        }
    }
    nearest.map(|(_, candidate)| candidate)
}

/// Splits `text` as a shell would. If a quote is not closed, as in `it's`, the text is split at
/// whitespace instead, and its quotes stay.
pub(crate) fn shell_words(text: &str) -> Vec<String> {
    // A shell would take `#` for the start of a comment, so it is hidden while the text is split.
    if text.contains(['"', '\'', '\\'])
        && let Some(words) = shlex::split(&text.replace('#', "\0"))
    {
        return words.iter().map(|word| word.replace('\0', "#")).collect();
    }
    text.split_whitespace().map(str::to_owned).collect()
}
