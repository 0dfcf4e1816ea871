//! MCP servers, as the model and the user meet them.

mod cache;
mod config;
mod failures;
mod login;
mod rights;
mod sign_on;
mod tools;

use serde_json::{Value, json};

use crate::support::*;

const STDIN: &str = "--permission-policy=stdin";
const BYPASS: &str = "--permission-mode=bypass";

/// The server is called `x`, and `fields` are added to its entry.
fn world_with(server: &McpServer, fields: Value) -> World {
    World::new().with_servers(json!({"x": merged(server.stdio(), fields)}))
}

fn offered(sent: &Sent) -> Vec<&str> {
    sent.tool_names().into_iter().filter(|name| name.starts_with("mcp__")).collect()
}

fn load(tool: &str) -> Reply {
    call("ToolSearch", json!({"query": format!("select:mcp__x__{tool}")}))
}

/// Starts a turn that waits in a command until it is resumed, and then goes on with `replies`.
fn paused(world: &World, replies: impl IntoIterator<Item = Reply>) -> Running {
    let waits = bash("until [ -e ../go ]; do sleep 0.02; done").prompt_tokens(5000);
    world.model.script([waits].into_iter().chain(replies));
    let mut running = world.start(&[ALLOW]);
    running.read_until("TOOL_CALL_END");
    running
}

fn resumed(world: &World, running: Running) -> Done {
    world.write("../go", "");
    running.finish().exits(0)
}
