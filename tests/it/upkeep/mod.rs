//! Updates, feedback and telemetry.

mod feedback;
mod notices;
mod releases;
mod telemetry;
mod upgrade;

use serde_json::Value;

use crate::support::World;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A JSON file in `~/.biu`.
fn state(world: &World, name: &str) -> Value {
    serde_json::from_str(&world.read(world.home.join(".biu").join(name))).unwrap()
}
