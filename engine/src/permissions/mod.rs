//! Decides whether a tool call may run, and asks the user when it must.
//!
//! A tool describes its call as an [`Action`]. `files` and `commands` split that into parts, such
//! as each simple command and each redirection of a shell script. `policy` judges every part by the
//! same steps, and the strictest verdict stands. [`Authority`] holds what the user has allowed, and
//! only [`Gate`] asks the user or writes to the log. `shell` parses commands, `confinement`
//! says which of them run in the sandbox, and `sandbox` confines those. Start reading at [`Authority::decide`], and go on to `PermissionPolicy::judge`.

mod action;
mod authority;
mod ceiling;
mod command_files;
mod commands;
mod confinement;
mod files;
mod gate;
mod grant;
mod line_filter;
mod loan;
mod offers;
mod policy;
mod read_filter;
mod rule_matching;
pub(crate) mod sandbox;
mod sensitive;
mod shell;
mod undoable;

pub(crate) use action::{Access, Action, Confinement, PrintedFiles, RemoteCall, ShellCall};
pub(crate) use authority::{Authority, EditScope};
pub(crate) use gate::{Denial, DenialSource, Gate, Ruling};
pub(crate) use line_filter::{LineFilter, left_out_remark};
pub(crate) use loan::Loan;
pub(crate) use policy::{Permission, Verdict, VerdictReason};
pub(crate) use read_filter::ReadFilter;
pub(crate) use rule_matching::RuleCoverage;
pub(crate) use sensitive::may_hold_secrets;
