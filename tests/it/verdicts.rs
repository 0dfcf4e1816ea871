//! The gate's verdicts on shell commands: a table of real ones, and properties of generated ones.

use serde_json::{Value, json};

use crate::support::*;

const TABLE: &str = include_str!("../../fixtures/shell-verdicts.txt");
const SEED: u64 = 0x6a7e;
const MODES: [&str; 5] = ["default", "acceptEdits", "plan", "bypassPermissions", "dontAsk"];
const SPELLINGS: [&str; 8] = [
    "touch ran",
    "\\touch ran",
    "'to'\"uch\" ran",
    "/usr/bin/touch ran",
    "touch   'ran'",
    "touch \\\n ran",
    "2>/dev/null touch ran",
    "$'touch' ran",
];
/// `@` is a simple command, and stays one.
const WRAPPERS: [&str; 9] = [
    "A=1 env @",
    "env -i PATH=/usr/bin @",
    "nice -n 1 @",
    "nohup @",
    "stdbuf -oL @",
    "timeout -s KILL 9 @",
    "setsid -w @",
    "env A=1 B=2 @",
    "timeout 9 @",
];
/// `@` is any script, and `%` the same in quotes.
const CONSTRUCTS: [&str; 27] = [
    "true && @",
    "false || @",
    "true; @",
    "true\n@",
    "true | { @\n}",
    "{ @\n} & wait",
    "( @\n)",
    "{ @\n}",
    "! { @\n}",
    "echo \"$( @\n)\"",
    "x=$( @\n)",
    "cat <( @\n)",
    "echo ${x:-$( @\n)}",
    "cat <<< $( @\n)",
    "if { @\n}; then :; fi",
    "if false; then :; else @\nfi",
    "for i in 1; do @\ndone",
    "while true; do @\nbreak; done",
    "case a in a) @\n;; esac",
    "f() { @\n}; f",
    "bash -c %",
    "sh -ec %",
    "eval %",
    "env bash -c %",
    "echo 1 | xargs sh -c %",
    "find . -maxdepth 0 -exec sh -c % \\;",
    "trap % EXIT",
];

fn sample_project() -> World {
    let world = World::new();
    for file in [
        "README.md",
        "Cargo.toml",
        "src/main.rs",
        "src/lib.rs",
        "docs/guide.md",
        ".env",
        "private/key.txt",
        "target/secrets/key.txt",
    ] {
        world.write(file, "text\n");
    }
    world.sh(
        "git init -q && echo target > .gitignore && ln -s ~ door && ln -s private/key.txt shortcut",
    );
    world
}

/// Each command with its settings and verdict.
fn table() -> Vec<(Value, &'static str, String)> {
    let (mut settings, mut rows) = (Value::Null, Vec::new());
    for line in TABLE.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line.split_once(' ').unwrap() {
            ("settings", text) => settings = serde_json::from_str(text).unwrap(),
            (verdict, command) => {
                rows.push((settings.clone(), verdict, command.replace('⏎', "\n")))
            }
        }
    }
    rows
}

#[tokio::test]
async fn each_line_of_the_table_gets_its_verdict() {
    let (world, mut wrong) = (sample_project(), Vec::new());
    let biu = Frontend::open(&world, None);
    for (settings, expected, command) in table() {
        world.settings(settings);
        let (verdict, why) = biu.explain(&format!("Bash({command})")).await;
        wrong.extend((verdict != expected).then(|| format!("{expected} {command:?}: {why}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn wrapped(random: &mut fastrand::Rng) -> String {
    let mut script = SPELLINGS[random.usize(..SPELLINGS.len())].to_owned();
    for _ in 0..random.usize(..3) {
        script = WRAPPERS[random.usize(..WRAPPERS.len())].replace('@', &script);
    }
    for _ in 0..random.usize(1..5) {
        let construct = CONSTRUCTS[random.usize(..CONSTRUCTS.len())];
        script = construct
            .replace('%', &format!("'{}'", script.replace('\'', r"'\''")))
            .replace('@', &script);
    }
    script
}

#[tokio::test]
async fn no_wrapping_allows_a_denied_command() {
    let (world, mut random, mut really_ran) = (World::new(), fastrand::Rng::with_seed(SEED), 0);
    let biu = Frontend::open(&world, None);
    for round in 0..2000 {
        let (script, mode) = (wrapped(&mut random), MODES[round % MODES.len()]);
        world.settings(json!({"permissions": {"defaultMode": mode, "allow": ["Bash"], "deny": ["Bash(touch:*)"]}}));
        let (verdict, why) = biu.explain(&format!("Bash({script})")).await;
        assert_eq!(verdict, "deny", "{script}\n{why}");
        if round < 100 {
            Done::of(world.program("bash", &["-c", &script]));
            really_ran += usize::from(std::fs::remove_file(world.project.join("ran")).is_ok());
        }
    }
    // The rest hand bash's own syntax to sh.
    assert!(really_ran > 75, "only {really_ran} of 100 scripts ran the command");
}

#[tokio::test]
async fn adding_a_deny_rule_never_allows_more() {
    let (world, mut random, rows) = (sample_project(), fastrand::Rng::with_seed(SEED), table());
    let (biu, mut tightened) = (Frontend::open(&world, None), 0);
    let strictness = |(verdict, _): (String, String)| {
        ["allow", "ask", "deny"].iter().position(|known| *known == verdict)
    };
    for _ in 0..2000 {
        let (mut settings, _, command) = rows[random.usize(..rows.len())].clone();
        let words: Vec<_> = command
            .split(|c: char| !c.is_alphanumeric() && !"./".contains(c))
            .filter(|word| !word.is_empty() && !word.ends_with('/'))
            .collect();
        let word = words[random.usize(..words.len())];
        let tool = ["Bash", "Bash", "Read", "Edit", "Grep"][random.usize(..5)];
        let call =
            if tool == "Bash" { format!("Bash({command})") } else { format!("{tool}({word})") };
        let rule = [
            "Bash(@:*)",
            "Bash(* @*)",
            "Bash(@)",
            "Read(@)",
            "Read(**/@/**)",
            "Edit(./**)",
            "Read",
            "Bash",
        ][random.usize(..8)]
        .replace('@', word);
        settings["permissions"]["defaultMode"] = MODES[random.usize(..MODES.len())].into();
        world.settings(settings.clone());
        let before = strictness(biu.explain(&call).await);
        let mut deny = settings["permissions"]["deny"].as_array().cloned().unwrap_or_default();
        deny.insert(random.usize(..=deny.len()), rule.as_str().into());
        settings["permissions"]["deny"] = deny.into();
        world.settings(settings.clone());
        let after = strictness(biu.explain(&call).await);
        assert!(after >= before, "{rule} loosens {call} under {settings}");
        tightened += usize::from(after > before);
    }
    assert!(tightened > 100, "only {tightened} rules had any effect");
}

#[tokio::test]
async fn a_huge_or_deeply_nested_command_asks() {
    let world = World::new();
    world.settings(json!({"permissions": {"allow": ["Bash(touch:*)"], "deny": ["Bash(curl:*)"]}}));
    let biu = Frontend::open(&world, None);
    for (opening, closing) in [
        ("( ", " )"),
        ("echo $(", ")"),
        ("true && ", ""),
        ("env ", ""),
        ("eval ", ""),
        ("{ ", "; }"),
    ] {
        let nested =
            |core: &str| format!("Bash({}{core}{})", opening.repeat(5000), closing.repeat(5000));
        assert_eq!(biu.explain(&nested("touch x")).await.0, "ask", "{opening}");
        assert_eq!(biu.explain(&nested("curl x")).await.0, "deny", "{opening}");
    }
    assert_eq!(biu.explain(&format!("Bash(git {}status)", "-P ".repeat(40_000))).await.0, "ask");
}

#[tokio::test]
async fn a_command_or_rule_that_multiplies_the_work_is_still_judged() {
    let world = World::new();
    world.settings(json!({"permissions": {"deny": [format!("Read({}x)", "**/".repeat(1300))]}}));
    let biu = Frontend::open(&world, None);
    assert_eq!(biu.explain(&format!("Read({}x)", "a/".repeat(50))).await.0, "deny");
    let (verdict, _) =
        biu.explain(&format!("Bash({}ls{})", "eval $(".repeat(40), ")".repeat(40))).await;
    assert_ne!(verdict, "allow");
}
