//! Lists every built-in command, in the order of `/help` and of the manual.

mod account;
mod conversation;
mod diagnosis;
mod extensions;
mod general;
mod git;
mod model;
mod permissions;
mod unattended;
mod undo;
mod upkeep;
mod work;

use super::Command;

pub(super) const GROUPS: &[(&str, &[Command])] = &[
    ("General", general::COMMANDS),
    ("Review and undo", undo::COMMANDS),
    ("Conversation", conversation::COMMANDS),
    ("Model and cost", model::COMMANDS),
    ("Git and GitHub", git::COMMANDS),
    ("Tasks, plans and subagents", work::COMMANDS),
    ("Goals and attempts", unattended::COMMANDS),
    ("Memory and extensions", extensions::COMMANDS),
    ("Permissions", permissions::COMMANDS),
    ("Account", account::COMMANDS),
    ("Set-up and diagnosis", diagnosis::COMMANDS),
    ("Updates and feedback", upkeep::COMMANDS),
];
