//! Reaches a verdict, by the same steps in the same order for every part of every call.

use std::path::{Path, PathBuf};

use biu_events::PermissionMode;
use reqwest::Url;

use super::authority::{Authority, RunChoices};
use super::grant::Grant;
use super::sandbox::Need;
use super::{Access, Action};
use crate::config::rules::{Rule, RuleEffect, Rules};

/// The reason that is given when a part is allowed because it only reads.
pub(super) const ONLY_READS: &str = "it only reads";

/// A view of everything that one decision depends on.
pub(super) struct PermissionPolicy<'a> {
    pub(super) authority: &'a Authority,
    pub(super) mode: PermissionMode,
    pub(super) rules: &'a Rules,
    pub(super) choices: &'a RunChoices,
    /// The working directories.
    pub(super) directories: Vec<PathBuf>,
    /// What the `PreToolUse` hooks said about the call, with their reason.
    pub(super) hook: Option<&'a (Permission, String)>,
    /// Tells whether biu itself has pointed the model to a file, such as a skill's.
    pub(super) is_pointed_to: &'a dyn Fn(&Path) -> bool,
    /// Whether the session is in auto mode. `mode` may be plan mode or a subagent's own.
    pub(super) is_auto: bool,
    /// Whether the call is a file tool's reading of what a confined command could read unasked.
    pub(super) is_readable: bool,
    /// Whether a confined command counts as ordinary. A sandbox that only an untrusted project asks for
    /// spares no prompt.
    pub(super) sandbox_spares_prompts: bool,
}

/// The outcome of a decision. The variants are ordered from the laxest to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Permission {
    Allow,
    Ask,
    Deny,
}

/// Why a verdict came out as it did.
#[derive(Debug, Clone, Default)]
pub(crate) struct VerdictReason {
    pub(crate) reason: String,
    /// The rule or grant that decided, as it is written.
    pub(crate) rule: Option<String>,
    /// The file that holds the rule.
    pub(crate) source: Option<String>,
}

/// The decision on a call, before the user has been asked anything.
#[derive(Debug)]
pub(crate) struct Verdict {
    pub(crate) outcome: Permission,
    pub(crate) cause: VerdictReason,
    /// The grants that the answer "allow and remember" would give.
    pub(super) grants: Vec<Grant>,
    pub(super) new_place: Option<NewPlace>,
    /// The change that would spare the user this prompt from now on, if it asks.
    pub(super) remedy: Remedy,
    /// The command that waits for the verdict, if it has started already.
    pub(super) running_command: Option<String>,
}

/// What would spare a prompt, from the least that would to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Remedy {
    AutoModeOrRule,
    Rule,
    /// The prompt comes before any allow rule, as one for an ask rule does.
    None,
}

/// A place that the call reaches, and that the user has not yet let biu into.
#[derive(Debug, Clone)]
pub(super) enum NewPlace {
    Folder(PathBuf),
    Host(String),
    /// A host or a service that a confined command connects to.
    FromSandbox(Need),
}

/// The facts about one part of a call, in the order in which [`PermissionPolicy::judge`] looks at
/// them. A shell command has several parts, and any other call has one.
#[derive(Default)]
pub(super) struct Part {
    /// The reason to deny the part in every mode, which is usually a deny rule.
    pub(super) denied: Option<VerdictReason>,
    /// Whether the part is known to change nothing.
    pub(super) only_reads: bool,
    /// The grant from earlier in this run that covers the part.
    pub(super) granted: Option<Grant>,
    /// The reason to ask even if an allow rule matches, such as an ask rule.
    pub(super) must_ask: Option<VerdictReason>,
    /// The secret file that the part would show the model, without the user's consent so far.
    pub(super) secret_file: Option<PathBuf>,
    /// The allow rule or hook that permits the part.
    pub(super) allowed: Option<VerdictReason>,
    /// Whether the part reaches beyond what the user has opened to biu, such as the working
    /// directories. Even reading then needs a prompt.
    pub(super) is_outside: bool,
    /// Whether the modes `acceptEdits` and `auto` run the part without a prompt.
    pub(super) is_ordinary: bool,
    /// Whether the part would be ordinary if the command were confined.
    pub(super) is_confinable: bool,
    /// What the part does, such as "it reads /etc/hosts". A prompt gives this as its reason.
    pub(super) description: String,
    /// The grant that "allow and remember" would give for this part.
    pub(super) narrow_grant: Option<Grant>,
    pub(super) new_place: Option<NewPlace>,
}

impl Permission {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

impl Verdict {
    pub(super) fn new(outcome: Permission, cause: VerdictReason) -> Self {
        Self {
            outcome,
            cause,
            grants: Vec::new(),
            new_place: None,
            remedy: Remedy::None,
            running_command: None,
        }
    }

    /// Combines the verdicts on the files of one call. The strictest decides, and one prompt names all that
    /// ask.
    pub(crate) fn on_all(verdicts: Vec<Self>) -> Self {
        let mut verdicts = verdicts.into_iter();
        let mut all = verdicts.next().expect("a call has at least one part");
        for next in verdicts {
            if next.outcome > all.outcome {
                all = next;
            } else if next.outcome == Permission::Ask && all.outcome == Permission::Ask {
                all.cause.reason += &format!("; {}", next.cause.reason);
                all.remedy = all.remedy.max(next.remedy);
                for grant in next.grants {
                    if !all.grants.contains(&grant) {
                        all.grants.push(grant);
                    }
                }
            }
        }
        all
    }

    /// Describes, for the user, what the answer "allow and remember" would give.
    pub(crate) fn remembered(&self) -> String {
        super::grant::listed(&self.grants)
    }
}

impl VerdictReason {
    pub(super) fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }

    /// Names `rule` as the reason. `finding` completes a sentence that starts with "the rule …".
    pub(super) fn of_rule(rule: &Rule, finding: &str) -> Self {
        Self {
            reason: format!("the rule {} {finding}", rule.written),
            rule: Some(rule.written.clone()),
            source: Some(rule.source.file.clone()),
        }
    }
}

impl PermissionPolicy<'_> {
    pub(super) fn decide(&self, action: &Action) -> Verdict {
        let mut verdict = match &action.access {
            Access::Run(run) => self.decide_on_command(run),
            Access::Read { target, .. } | Access::Edit(target) => {
                self.judge(self.file_tool(action, target))
            }
            Access::Fetch(url) => self.judge(self.fetch(action, url)),
            Access::Session | Access::Extension(_) | Access::Query(_) => {
                self.judge(Part { only_reads: true, ..self.tool(action, "is used") })
            }
            Access::Effect(effect) => self.judge(self.tool(action, effect)),
            Access::State(effect) => {
                self.judge(Part { is_ordinary: true, ..self.tool(action, effect) })
            }
            Access::Plan(prefixes) => self.plan(action, prefixes),
            Access::Need { need, command } => self.need(need, command),
            Access::Remote(call) => {
                self.judge(self.tool(action, &format!("uses the MCP server {}", call.server)))
            }
        };
        if verdict.outcome == Permission::Ask && self.mode == PermissionMode::DontAsk {
            verdict.outcome = Permission::Deny;
            verdict.cause.reason += ", and dontAsk mode refuses what would ask";
        }
        verdict
    }

    /// Judges one part. The first step that applies decides.
    pub(super) fn judge(&self, part: Part) -> Verdict {
        let hook_asks = || self.hook_says(Permission::Ask, "a hook wants this confirmed");
        let remedy = if part.must_ask.is_some() || hook_asks().is_some() {
            Remedy::None
        } else if (part.is_ordinary || part.is_confinable)
            && !part.is_outside
            && part.secret_file.is_none()
        {
            Remedy::AutoModeOrRule
        } else {
            Remedy::Rule
        };
        let (outcome, cause) = if let Some(cause) = part.denied {
            (Permission::Deny, cause)
        } else if self.mode == PermissionMode::BypassPermissions {
            (
                Permission::Allow,
                VerdictReason::new("bypassPermissions mode runs all that no rule denies"),
            )
        } else if self.mode == PermissionMode::Plan && !part.only_reads {
            (
                Permission::Deny,
                VerdictReason::new(format!("plan mode only reads, and {}", part.description)),
            )
        } else if let Some(grant) = part.granted {
            let cause = VerdictReason::new("it was allowed for this run");
            (Permission::Allow, VerdictReason { rule: Some(grant.to_string()), ..cause })
        } else if let Some(cause) = part.must_ask.or_else(hook_asks) {
            (Permission::Ask, cause)
        } else if let Some(file) = part.secret_file {
            let reason = format!("it reads {}, which may hold secrets", file.display());
            (Permission::Ask, VerdictReason::new(reason))
        } else if let Some(cause) = part.allowed {
            (Permission::Allow, cause)
        } else if part.is_outside {
            (Permission::Ask, VerdictReason::new(part.description))
        } else if part.only_reads {
            (Permission::Allow, VerdictReason::new(ONLY_READS))
        } else if self.accepts_ordinary() && part.is_ordinary {
            let reason =
                format!("{} mode runs ordinary edits and confined commands", self.mode.name());
            (Permission::Allow, VerdictReason::new(reason))
        } else {
            (Permission::Ask, VerdictReason::new(part.description))
        };
        Verdict {
            outcome,
            cause,
            grants: Vec::from_iter(part.narrow_grant),
            new_place: part.new_place,
            remedy,
            running_command: None,
        }
    }

    pub(super) fn accepts_ordinary(&self) -> bool {
        matches!(self.mode, PermissionMode::AcceptEdits | PermissionMode::Auto)
    }

    pub(super) fn hook_allows(&self) -> Option<VerdictReason> {
        self.hook_says(Permission::Allow, "a hook allows it")
    }

    /// Returns the hooks' reason, introduced by `summary`, if the hooks chose this `outcome`.
    fn hook_says(&self, outcome: Permission, summary: &str) -> Option<VerdictReason> {
        let (_, reason) = self.hook.filter(|(said, _)| *said == outcome)?;
        Some(VerdictReason::new(if reason.is_empty() {
            summary.to_owned()
        } else {
            format!("{summary}: {reason}")
        }))
    }

    /// Starts a part with what rules and grants say about `action`, which must not be a shell
    /// command. `subject` names the action in a reason, and `grant` is the grant that would cover
    /// it.
    pub(super) fn apply_rules(&self, action: &Action, subject: &str, grant: Grant) -> Part {
        let first = |rules, effect, verb: &str| {
            let rule = Rules::find(rules, |rule| rule.matches(action, effect))?;
            Some(VerdictReason::of_rule(rule, &format!("{verb} {subject}")))
        };
        Part {
            denied: first(&self.rules.deny, RuleEffect::Forbids, "denies"),
            granted: self.choices.grants.contains(&grant).then(|| grant.clone()),
            must_ask: first(&self.rules.ask, RuleEffect::Forbids, "asks about"),
            allowed: first(&self.rules.allow, RuleEffect::Permits, "allows")
                .or_else(|| self.hook_allows()),
            narrow_grant: Some(grant),
            ..Part::default()
        }
    }

    /// Describes a call that is judged by its tool as a whole. `effect` follows "it" in a reason.
    fn tool(&self, action: &Action, effect: &str) -> Part {
        Part {
            description: format!("it {effect}"),
            ..self.apply_rules(action, &action.tool, Grant::Tool(action.tool.to_string()))
        }
    }

    /// Decides on leaving plan mode. Only the user can approve a plan, and must approve each one,
    /// so the outcome is never to allow.
    fn plan(&self, action: &Action, prefixes: &[String]) -> Verdict {
        let grants: Vec<_> = prefixes.iter().cloned().map(Grant::Planned).collect();
        let reason = match &grants[..] {
            [] => "it would approve this plan, and end plan mode".to_owned(),
            _ => format!(
                "it would approve this plan, end plan mode, and let {} run unasked",
                super::grant::listed(&grants)
            ),
        };
        let denied = self.tool(action, "").denied;
        let (outcome, cause) = match denied {
            Some(cause) => (Permission::Deny, cause),
            None => (Permission::Ask, VerdictReason::new(reason)),
        };
        Verdict::new(outcome, cause)
    }

    fn fetch(&self, action: &Action, url: &Url) -> Part {
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let host = format!("{}{port}", url.host_str().unwrap_or_default());
        let part = self.apply_rules(action, url.as_str(), Grant::Host(host.clone()));
        let is_outside = !self.choices.hosts.contains(&host);
        // Allowing this call lets the host in for later calls only if the prompt says so. A prompt
        // that a rule or a hook caused gives another reason.
        let prompt_names_host = is_outside && part.must_ask.is_none() && self.hook.is_none();
        let description = format!("it contacts {host}, which then stays allowed");
        Part {
            only_reads: true,
            is_outside,
            description,
            new_place: prompt_names_host.then_some(NewPlace::Host(host)),
            ..part
        }
    }

    /// Decides on a need of a running command. The sandbox has already applied its own lists.
    fn need(&self, need: &Need, command: &str) -> Verdict {
        if self.authority.sandbox.consents.is_approved(need) {
            return Verdict::new(
                Permission::Allow,
                VerdictReason::new("it was allowed for this run"),
            );
        }
        let lasts = if need.as_pattern().is_some() { " (a yes holds for this run)" } else { "" };
        let reason = VerdictReason::new(format!("`{command:.200}` {need}{lasts}"));
        Verdict {
            new_place: Some(NewPlace::FromSandbox(need.clone())),
            running_command: Some(command.to_owned()),
            ..Verdict::new(Permission::Ask, reason)
        }
    }
}
