//! What biu prints about itself.

use super::*;

#[test]
fn version_is_the_number_alone_or_with_the_build() {
    let (world, number) = (World::without_provider(), env!("CARGO_PKG_VERSION"));
    assert_eq!(world.biu(&["version", "--short"]).exits(0).stdout, format!("{number}\n"));
    let parts = [number, env!("BIU_COMMIT"), env!("BIU_BUILD_DATE"), std::env::consts::ARCH];
    assert_has(&world.biu(&["version"]).exits(0).stdout, &parts);
}

#[test]
fn bash_completes_subcommands_flags_and_values() {
    let world = World::without_provider();
    world.write("biu.bash", world.biu(&["completion", "bash"]).exits(0).stdout);
    let script = r#"source ./biu.bash; COMP_WORDS=(biu "$@"); COMP_CWORD=$#
        _biu biu "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [
        (&["doc"][..], "doctor"),
        (&["--sandbox", "doc"], "doctor"),
        (&["config", "schema", "se"], "settings"),
        (&["init", "--with-"], "--with-memory --with-settings"),
        (&["init", "--mode", "by"], "byo_endpoint"),
    ] {
        let done = Done::of(world.program("bash", &[&["-c", script, "bash"], typed].concat()));
        assert_eq!(done.exits(0).stdout.trim(), offered);
    }
    assert_has(&world.biu(&["completion", "csh"]).exits(2).stderr, &["bash", "fish", "zsh"]);
}

#[test]
fn one_man_page_has_the_subcommands_with_their_own_flags() {
    let page = World::without_provider().biu(&["man"]).exits(0).stdout.replace("\\-", "-");
    let parts =
        [".TH BIU 1", "--max-cost", "biu sessions export", "--format", "biu init", "--with-memory"];
    assert_has(&page, &[&parts[..], &["/doctor", "EXIT STATUS"]].concat());
    assert_eq!((page.matches("--max-cost").count(), page.matches(".SH OPTIONS").count()), (1, 1));
}

#[test]
fn the_manuals_page_of_commands_is_up_to_date() {
    let printed = World::without_provider().biu(&["man", "--markdown"]).exits(0).stdout;
    let is_current = printed == include_str!("../../../docs/commands.md");
    assert!(is_current, "run: cargo run -q -- man --markdown > docs/commands.md");
}
