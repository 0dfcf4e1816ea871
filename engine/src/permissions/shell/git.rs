//! The git commands that only read.

use super::options::{Arguments, Syntax};
use super::readers::{Reach, Reading};
use super::{Places, Word};
use crate::workspace::{Repository, real_path};

const GLOBAL: Syntax = Syntax(
    "-pP -cC= --no-pager --no-optional-locks --git-dir= --work-tree= --namespace= --config-env=",
);
const HISTORY: Syntax = Syntax(
    "-# -bipsuwz -MU? -GLSn= --abbrev-commit --after= --all --author= --before= --cached --check --color? \
     --date= --decorate? --diff-filter= --exit-code --first-parent --follow --format? --graph --grep= \
     --left-right --max-count= --merges --name-only --name-status --no-color --no-ext-diff --no-merges \
     --no-patch --numstat --oneline --patch --pretty? --quiet --reverse --shortstat --since= --staged --stat? \
     --summary --unified? --until= --word-diff?",
);
const SHOWS_PATCHES: &str = "-p -u -U -L -S -G --patch --unified --word-diff --check";

/// How many words come before git's own command.
pub(super) fn global_options(words: &[Word]) -> usize {
    let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
    GLOBAL.leading(&texts, &mut Arguments::default())
}

/// Returns whether the command only reads.
pub(super) fn add_reading(reading: &mut Reading, words: &[&str], places: &Places) -> bool {
    match words {
        ["--version"] => true,
        ["--no-pager" | "--no-optional-locks" | "-P", rest @ ..] => {
            add_reading(reading, rest, places)
        }
        ["-C", folder, rest @ ..] => add_reading(reading, rest, &Places(places.locate(folder))),
        [command, rest @ ..] => {
            let Some((sorted, shows_contents)) = sort(command, rest) else { return false };
            // An operand may be a file, even one outside the repository; a revision looks like one inside.
            reading.add(&[&["."], &sorted.operands[..]].concat(), places, Reach::Itself);
            for place in places.0.iter().flatten().filter_map(|place| real_path(place).ok()) {
                let repository = Repository::around(&place).filter(|_| shows_contents);
                let root = repository
                    .map_or(place.clone(), |repository| repository.work_tree().to_owned());
                reading.paths.extend(shows_contents.then_some((root, Reach::History)));
                reading.git_places.push(place);
            }
            !sorted.has_stranger
        }
        [] => false,
    }
}

/// The arguments of a command that only reads, and whether it shows what files hold.
fn sort<'a>(command: &str, words: &[&'a str]) -> Option<(Arguments<'a>, bool)> {
    let syntax = match command {
        "diff" | "log" | "show" => HISTORY,
        "blame" => Syntax("-elsw -L="),
        "branch" => Syntax(
            "-arv --all --contains= --list --merged --no-merged --remotes --show-current --sort=",
        ),
        "describe" => Syntax("--abbrev? --always --long --tags"),
        "grep" => Syntax("-cEFhiIlnPvw -ABCe= --cached"),
        "ls-files" => Syntax("-cdmosz --cached --exclude-standard --modified --others"),
        "merge-base" => Syntax("--is-ancestor"),
        "remote" => Syntax("-v"),
        "rev-parse" => Syntax(
            "-q --abbrev-ref --git-dir --is-inside-work-tree --short? --show-toplevel --verify",
        ),
        "stash" if words == ["list"] => return Some((Arguments::default(), false)),
        "status" => Syntax("-bsz -u? --branch --ignored? --porcelain? --short --untracked-files?"),
        "tag" => Syntax("-l -n? --contains= --list --sort="),
        _ => return None,
    };
    let sorted = syntax.sort(words);
    // With a name and no request for a list, these three create something.
    let creates = matches!(command, "branch" | "remote" | "tag")
        && !sorted.operands.is_empty()
        && !sorted.has_any("-l --list");
    let shows_contents = matches!(command, "blame" | "diff" | "grep" | "show")
        || (command == "log" && sorted.has_any(SHOWS_PATCHES));
    (!creates).then_some((sorted, shows_contents))
}
