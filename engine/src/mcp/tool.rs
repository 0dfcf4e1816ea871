//! A server's tools, as the model is offered them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use biu_events::{JsonObject, ToolSpec};
use serde_json::{Value, json};

use super::{capped, names, schema};

const MAX_DESCRIPTION_BYTES: usize = 2048;

#[derive(Debug, PartialEq)]
pub(crate) struct RemoteTool {
    pub(crate) spec: ToolSpec,
    /// The name `mcp__<server>__<tool>`, never shortened. Permission rules use this name.
    pub(crate) full_name: String,
    /// The name by which hooks that were written for Claude Code know the tool.
    pub(crate) claude_code_name: String,
    pub(crate) server: String,
    /// The server's own name for the tool.
    name: String,
    renamed_parameters: Vec<(String, String)>,
}

impl RemoteTool {
    /// Builds the parameters of `tools/call`, with the server's own names for any renamed
    /// arguments.
    pub(super) fn call_params(&self, mut arguments: JsonObject) -> Value {
        for (alias, name) in &self.renamed_parameters {
            if let Some(value) = arguments.shift_remove(alias) {
                arguments.insert(name.clone(), value);
            }
        }
        json!({ "name": self.name, "arguments": arguments })
    }
}

/// Returns the usable tools, and a warning for each of the others. The tools are sorted by name, so
/// that a reordered listing does not change the requests to the model.
pub(super) fn from_listing(
    server: &str,
    plugin: Option<&str>,
    listed: &[Value],
) -> (Vec<Arc<RemoteTool>>, Vec<String>) {
    let mut warnings = Vec::new();
    let mut by_name = BTreeMap::new();
    for tool in listed {
        match tool["name"].as_str() {
            Some(name) => {
                by_name.entry(name).or_insert(tool);
            }
            None => warnings.push("a tool without a name is left out".to_owned()),
        }
    }
    warnings.dedup();
    let mut tools_per_name = HashMap::<_, usize>::new();
    for name in by_name.keys() {
        *tools_per_name.entry(names::full_name(server, name)).or_default() += 1;
    }
    let mut tools = Vec::new();
    for (name, tool) in by_name {
        let input = match schema::adapted(&tool["inputSchema"]) {
            Ok(input) => input,
            Err(reason) => {
                warnings.push(format!("the tool {name} is left out, as {reason}"));
                continue;
            }
        };
        let full_name = names::full_name(server, name);
        let description = tool["description"].as_str().or(tool["title"].as_str()).unwrap_or(name);
        tools.push(Arc::new(RemoteTool {
            spec: ToolSpec {
                name: names::alias(server, name, tools_per_name[&full_name] > 1),
                description: capped(description, MAX_DESCRIPTION_BYTES),
                input_schema: input.schema,
            },
            full_name,
            claude_code_name: names::in_claude_code(plugin, server, name),
            server: server.to_owned(),
            name: name.to_owned(),
            renamed_parameters: input.renamed,
        }));
    }
    (tools, warnings)
}
