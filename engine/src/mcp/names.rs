//! Making names for tools and parameters that every model API accepts.

const MAX_NAME_BYTES: usize = 64;
/// An alias keeps only this much of the server's name, which leaves room for the tool's.
const MAX_SERVER_BYTES_IN_ALIAS: usize = 32;

/// Returns `mcp__<server>`, which is how a permission rule names a whole server.
pub(super) fn prefix(server: &str) -> String {
    format!("mcp__{}", normalised(server).to_ascii_lowercase())
}

pub(super) fn full_name(server: &str, tool: &str) -> String {
    format!("{}__{}", prefix(server), normalised(tool))
}

/// Returns Claude Code's name for a tool. It keeps the letter case, and replaces each odd character with one
/// underscore.
pub(super) fn in_claude_code(plugin: Option<&str>, server: &str, tool: &str) -> String {
    let server = match plugin {
        Some(plugin) => {
            format!("plugin_{}", server.replacen(&format!("{plugin}__"), &format!("{plugin}_"), 1))
        }
        None => server.to_owned(),
    };
    format!("mcp__{server}__{tool}").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// Returns the name under which the model sees a tool. `is_shared` says that another tool has the
/// same full name. Only a tool whose own name needed no change then keeps it, so the order of a
/// listing does not matter.
pub(super) fn alias(server: &str, tool: &str, is_shared: bool) -> String {
    let full_name = full_name(server, tool);
    if full_name.len() <= MAX_NAME_BYTES && (!is_shared || normalised(tool) == tool) {
        return full_name;
    }
    let mut start = prefix(server);
    start.truncate("mcp__".len() + MAX_SERVER_BYTES_IN_ALIAS);
    with_digest(format!("{start}__{}", normalised(tool)), &format!("{server}\0{tool}"))
}

/// Returns a valid name for a parameter, or `None` if its own name is valid.
pub(super) fn parameter_alias(name: &str) -> Option<String> {
    let is_valid = (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    (!is_valid).then(|| with_digest(normalised(name), name))
}

pub(super) fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..8].to_owned()
}

/// Shortens `name` as needed, and appends a hash of `original` to keep it unique.
fn with_digest(mut name: String, original: &str) -> String {
    let digest = digest(original);
    name.truncate(MAX_NAME_BYTES - 1 - digest.len());
    format!("{}_{digest}", name.trim_end_matches('_'))
}

/// Joins the ASCII words of `name` with single underscores. A name without any becomes a hash.
fn normalised(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    match joined.trim_matches(['_', '-']) {
        "" => digest(name),
        trimmed => trimmed.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_characters_become_single_underscores() {
        assert_eq!(alias("My Docs", "page.get", false), "mcp__my_docs__page_get");
        assert_eq!(alias("-a__b-", "_Get--It_", false), "mcp__a_b__Get--It");
        assert_ne!(prefix("文档"), prefix("数据"));
    }

    #[test]
    fn a_name_is_spelled_as_in_claude_code() {
        assert_eq!(in_claude_code(None, "My  Docs", "get.Page"), "mcp__My__Docs__get_Page");
        assert_eq!(in_claude_code(Some("my-kit"), "my-kit__Db", "a"), "mcp__plugin_my-kit_Db__a");
    }

    #[test]
    fn long_and_shared_names_stay_apart() {
        let long = "very_".repeat(20);
        let names = [
            alias("s", &format!("{long}a"), false),
            alias("s", &format!("{long}b"), false),
            alias(&long, "a", false),
            alias("s", "a.b", true),
            alias("s", "a b", true),
            alias("s", "a_b", true),
        ];
        assert!(names.iter().all(|name| name.len() <= 64));
        assert_eq!(names.iter().collect::<std::collections::HashSet<_>>().len(), names.len());
        assert_eq!(names[5], "mcp__s__a_b");
    }
}
