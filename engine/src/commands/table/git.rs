use crate::commands::Command;

pub(super) const COMMANDS: &[Command] = &[];
