//! A shell command as parts: the whole of it, each simple command, and each redirection.

use std::path::Path;

use biu_events::PermissionMode;

use super::grant::Grant;
use super::policy::{Cause, Outcome, Part, Policy, Verdict};
use super::shell::{Command, Reach, Reading, Redirect, loose_commands, narrow_prefix, risk_of};
use super::{Access, Action, Confinement, ReadFilter, Rule, Rules, Run, Target};
use crate::workspace::git_hazard;

impl Policy<'_> {
    pub(super) fn decide_on_command(&self, run: &Run) -> Verdict {
        let Run { text, script, confinement } = run;
        let is_exact = |grant: &&Grant| matches!(grant, Grant::Command(given, level) if given == text && level >= confinement);
        let granted = self.given.grants.iter().find(is_exact);
        let rule = Rules::find(&self.rules.allow, |rule| rule.permits_all_of(text));
        let allowed = rule
            .map(|rule| Cause::of_rule(rule, "allows the whole command"))
            .or_else(|| self.hook_allows());

        let commands = script.commands.iter().map(|command| self.command(command, run));
        let redirects = script.redirects.iter().flat_map(|redirect| self.redirect(redirect, run));
        let parts = commands.chain(redirects).chain([self.whole(run, allowed.is_some())]);
        let verdicts = parts.map(|part| {
            let (granted, allowed) = (
                part.granted.or_else(|| granted.cloned()),
                part.allowed.or_else(|| allowed.clone()),
            );
            self.weigh(Part { granted, allowed, ..part })
        });
        let mut verdict = strictest(verdicts.collect(), run);
        if verdict.outcome == Outcome::Ask {
            verdict.cause.reason += &warnings(run);
        }
        verdict
    }

    /// What no single command shows.
    fn whole(&self, run: &Run, is_allowed: bool) -> Part {
        let Run { text, script, confinement } = run;
        let mut spellings = vec![text.clone()];
        spellings.extend(
            script
                .doubt
                .iter()
                .filter(|_| self.has_rule_against_commands())
                .flat_map(|_| loose_commands(text)),
        );
        let denied = Rules::find(&self.rules.deny, |rule| rule.forbids_one_of(&spellings));
        let is_seen_in_a_part = |rule: &Rule| {
            script.commands.iter().any(|command| rule.forbids_one_of(&command.disguises()))
        };
        let asked = Rules::find(&self.rules.ask, |rule| {
            rule.forbids_one_of(&spellings[..1]) && !is_seen_in_a_part(rule)
        });

        // Whatever the command hides would run anyway, unless a rule could name it.
        let is_moot = Rules::find(&self.rules.allow, |rule| rule.is_exactly(text)).is_some()
            || (!self.has_rule_against_commands()
                && (is_allowed
                    || (self.is_confined(run) && self.mode == PermissionMode::AcceptEdits)));
        let doubt = script
            .doubt
            .as_ref()
            .map(|what| format!("biu cannot tell all that it would run ({what})"));
        let escape = (*confinement == Confinement::Lifted).then(|| "it runs a command".to_owned());
        Part {
            denied: denied.map(|rule| Cause::of_rule(rule, "denies this command")),
            only_reads: doubt.is_none(),
            questioned: asked.map(|rule| Cause::of_rule(rule, "asks about this command")).or(doubt
                .clone()
                .filter(|_| !is_moot)
                .or(escape)
                .map(Cause::new)),
            is_ordinary: self.is_confined(run),
            deed: doubt.unwrap_or_default(),
            ..Part::default()
        }
    }

    fn command(&self, command: &Command, run: &Run) -> Part {
        let (disguises, written) = (command.disguises(), format!("{:.200}", command.written()));
        let forbidding = |rules, verb: &str| {
            let rule = Rules::find(rules, |rule| rule.forbids_one_of(&disguises))?;
            Some(Cause::of_rule(rule, &format!("{verb} `{written}`")))
        };
        let mut part = Part {
            is_ordinary: self.is_confined(run),
            deed: format!("it runs `{written}`"),
            ..Part::default()
        };
        self.add_reading(command.reading(&self.authority.env), &mut part);
        part.questioned = part.questioned.or_else(|| self.may_turn_out_forbidden(command));

        // A prefix says nothing of what the arguments hide.
        let prefix = narrow_prefix(command)
            .filter(|_| part.questioned.is_none() && run.confinement != Confinement::Lifted);
        let covers = |grant: &&Grant| matches!(grant, Grant::Prefix(given, level) if Some(given) == prefix.as_ref() && *level >= run.confinement);
        let spellings = command.spellings();
        let allowing = Rules::find(&self.rules.allow, |rule| rule.permits_one_of(&spellings));
        Part {
            denied: forbidding(&self.rules.deny, "denies").or(part.denied),
            granted: self.given.grants.iter().find(covers).cloned(),
            questioned: forbidding(&self.rules.ask, "asks about").or(part.questioned),
            allowed: allowing.map(|rule| Cause::of_rule(rule, &format!("allows `{written}`"))),
            narrow_grant: prefix.map(|prefix| Grant::Prefix(prefix, run.confinement)),
            ..part
        }
    }

    /// Such as `git $action`, when `git push` is denied.
    fn may_turn_out_forbidden(&self, command: &Command) -> Option<Cause> {
        let known = command.known_start()?;
        let rule = self.rules.forbidding().find(|rule| rule.may_forbid_what_starts(&known))?;
        Some(Cause::of_rule(
            rule,
            &format!("may cover what `{:.200}` turns out to be", command.written()),
        ))
    }

    fn add_reading(&self, reading: Reading, part: &mut Part) {
        part.only_reads = reading.is_all;
        for (path, reach) in reading.paths {
            let Ok(target) = Target::of(&path) else {
                part.only_reads = false;
                continue;
            };
            let read = self.file(&Action::reading(target.clone()), &target);
            if read.is_abroad && read.allowed.is_none() && read.granted.is_none() && part.only_reads
            {
                (part.only_reads, part.deed, part.novelty) = (false, read.deed, read.novelty);
            }
            part.denied = part.denied.take().or(read.denied);
            part.questioned = part.questioned.take().or(read.questioned);
            if part.denied.is_none() && part.questioned.is_none()
                || self.mode == PermissionMode::BypassPermissions
            {
                self.add_reading_below(&target, reach, part);
            }
        }
        let is_trusted = |folder: &Path| self.authority.settings.trust().of(folder).is_some();
        let mut places = reading.git_places.iter().filter(|_| part.only_reads);
        if let Some(hazard) = places.find_map(|place| git_hazard(place, is_trusted)) {
            part.only_reads = false;
            part.deed += &format!(", and {hazard}");
        }
    }

    fn add_reading_below(&self, root: &Target, reach: Reach, part: &mut Part) {
        let finding = format!("covers a path that may lie below {}", root.real.display());
        let is_bypassed = self.mode == PermissionMode::BypassPermissions;
        match reach {
            Reach::Itself => {}
            // Only git knows which paths its history holds.
            Reach::History => {
                if let Some(rule) = ReadFilter::new("Read", root, &self.rules.deny).first_rule() {
                    part.is_abroad = true;
                    part.deed += &format!(", and {}", Cause::of_rule(rule, &finding).reason);
                }
            }
            // That mode never asks, and a deny rule must hold in it.
            Reach::ContentsBelow if is_bypassed => {
                let filter = ReadFilter::new("Read", root, &self.rules.deny);
                let denied = filter
                    .rule_of_an_existing_path()
                    .map(|rule| Cause::of_rule(rule, &format!("{finding}; Grep leaves it out")));
                part.denied = part.denied.take().or(denied);
            }
            Reach::NamesBelow if is_bypassed => {}
            Reach::NamesBelow | Reach::ContentsBelow => {
                let asked = self.rules.ask.iter().filter(|_| reach == Reach::ContentsBelow);
                let filter = ReadFilter::new("Read", root, self.rules.deny.iter().chain(asked));
                part.questioned =
                    filter.rule_of_an_existing_path().map(|rule| Cause::of_rule(rule, &finding));
            }
        }
    }

    fn redirect(&self, redirect: &Redirect, run: &Run) -> Vec<Part> {
        let targets = redirect.targets.as_ref().and_then(|paths| {
            paths.iter().map(|path| Target::of(path).ok()).collect::<Option<Vec<_>>>()
        });
        let Some(targets) = targets else {
            let verb = if redirect.writes { "changes" } else { "reads" };
            let deed =
                format!("it {verb} {:.200}, which is known only when it runs", redirect.written);
            return vec![Part { deed, is_ordinary: self.is_confined(run), ..Part::default() }];
        };
        let part = |target: Target| {
            let action = match redirect.writes {
                true => Action { tool: "Write", access: Access::Edit(target.clone()) },
                false => Action::reading(target.clone()),
            };
            let part = self.file(&action, &target);
            let is_private = self.is_confined(run)
                && crate::sandbox::is_private(&target.real, &self.authority.env);
            match part.is_abroad && is_private {
                true => Part { is_abroad: false, is_ordinary: true, novelty: None, ..part },
                false => part,
            }
        };
        targets.into_iter().map(part).collect()
    }

    fn is_confined(&self, run: &Run) -> bool {
        run.confinement == Confinement::Full && self.authority.sandbox_spares_prompts
    }

    fn has_rule_against_commands(&self) -> bool {
        self.rules.forbidding().any(|rule| rule.is_about_commands())
    }
}

/// Of equally strict ones, the first that a rule decided.
fn strictest(verdicts: Vec<Verdict>, run: &Run) -> Verdict {
    let mut grants = Vec::new();
    for verdict in verdicts.iter().filter(|verdict| verdict.outcome == Outcome::Ask) {
        let Some(grant) = verdict.grants.first() else {
            grants = vec![Grant::Command(run.text.clone(), run.confinement)];
            break;
        };
        grants.extend((!grants.contains(grant)).then(|| grant.clone()));
    }
    let deciding = verdicts
        .into_iter()
        .rev()
        .max_by_key(|verdict| (verdict.outcome, verdict.cause.rule.is_some()));
    Verdict { grants, ..deciding.expect("the whole command is a part") }
}

fn warnings(run: &Run) -> String {
    let escape = match run.confinement {
        Confinement::Networked => Some("allow_network opens the network to it"),
        Confinement::Lifted => Some("dangerously_disable_sandbox runs it outside the sandbox"),
        Confinement::Full | Confinement::NoSandbox => None,
    };
    let mut warnings: Vec<_> =
        escape.into_iter().chain(run.script.commands.iter().filter_map(risk_of)).collect();
    warnings.dedup();
    warnings.iter().map(|warning| format!(". Take care: {warning}")).collect()
}
