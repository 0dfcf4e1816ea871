//! The secrets that stay out of a bundle.

use super::*;

const SECRET: &str = "tok-5fd1a09b77c3e2";

#[test]
fn secrets_and_settings_stay_behind_and_are_named() {
    let source = with_commit(World::new());
    let target = clone_of(&source);
    source.write(".env", format!("API_TOKEN={SECRET}\n"));
    source.write(".claude/settings.json", "{}");
    let token = format!("ghp_{}", "a1B2".repeat(9));
    source.turn(
        "Edit.",
        [
            bash("echo B=1 >> .env; cp .env notes; echo k > id_rsa; echo new > b.txt; cat notes"),
            say(&token),
        ],
    );
    let bundle = export(&source);
    for (_, contents) in entries(&bundle) {
        assert_lacks(&String::from_utf8_lossy(&contents), SECRET);
        assert_lacks(&String::from_utf8_lossy(&contents), &token);
    }
    assert_has(
        &import(&target, &bundle).exits(0).stderr,
        &[".claude/settings.json", ".env", "id_rsa", "notes"],
    );
    assert_eq!(
        [".claude", ".env", "id_rsa", "notes", "b.txt"].map(|name| target.has(name)),
        [false, false, false, false, true]
    );
}

#[test]
fn what_a_secret_file_holds_travels_neither_in_a_call_nor_in_a_copy() {
    let source = with_commit(World::new());
    source.write("out/.netrc", "machine a login b password first-value\n");
    let write = |path, content: &str| call("Write", json!({"file_path": path, "content": content}));
    let token = format!("ghp_{}", "a1B2".repeat(9));
    source.turn(
        "Edit.",
        [
            write("secrets.yaml", "db: second-value\n"),
            write("out/local.json", &token),
            bash("cp out/.netrc copy"),
        ],
    );
    for (_, contents) in entries(&export(&source)) {
        for secret in ["first-value", "second-value", &token] {
            assert_lacks(&String::from_utf8_lossy(&contents), secret);
        }
    }
}

#[test]
fn a_secret_that_only_an_earlier_session_knew_stays_behind() {
    let mut source = with_commit(World::new());
    source.env.insert("DEPLOY_TOKEN", SECRET.to_owned());
    let in_large_file = "seq 400000 > large; echo $DEPLOY_TOKEN >> large";
    source.turn("Edit.", [bash("echo \"key $DEPLOY_TOKEN\" > notes; echo new > b.txt")]);
    source.turn("Again.", [bash(&format!("{in_large_file}; echo $DEPLOY_TOKEN >> a.txt"))]);
    source.turn("Tidy.", [bash("git checkout -q a.txt")]);
    source.env.remove("DEPLOY_TOKEN");
    source.write("mine.txt", format!("{SECRET}\n"));
    source.turn("Look.", [bash("cat notes")]);

    let bundle = export(&source);
    for (_, contents) in entries(&bundle) {
        assert_lacks(&String::from_utf8_lossy(&contents), SECRET);
    }
    let target = clone_of(&source);
    assert_has(&import(&target, &bundle).exits(0).stderr, &["a.txt", "large", "mine.txt", "notes"]);
    assert_eq!(target.read("b.txt"), "new\n");
    assert_lacks(&source.read(source.home.join(".biu/fingerprints")), &SECRET[4..]);
}

#[test]
fn a_plain_password_is_still_a_secret_once_it_is_committed() {
    for later in ["same conversation", "new conversation", "renamed project"] {
        let mut source = with_commit(World::new());
        source.env.insert("MY_PASSWORD", "correcthorsebattery".to_owned());
        source.turn("Edit.", [bash("echo $MY_PASSWORD > key; git add key; git commit -qm key")]);
        source.env.remove("MY_PASSWORD");
        let look = [bash("cat key; echo more >> key")];
        if later == "renamed project" {
            source.sh("mv \"$PWD\" ../renamed");
            source.project = source.project.with_file_name("renamed");
        }
        if later == "same conversation" {
            source.turn("Look.", look);
        } else {
            source.act(look);
        }
        let bundle = export(&source);
        for (_, contents) in entries(&bundle) {
            assert_lacks(&String::from_utf8_lossy(&contents), "correcthorsebattery");
        }
        assert_has(&import(&clone_of(&source), &bundle).exits(0).stderr, &["key is not in"]);
    }
}

#[test]
fn another_projects_password_may_be_an_ordinary_word_in_this_one() {
    let mut source = World::new();
    source.env.insert("DB_PASSWORD", "inventory".to_owned());
    source.turn("Hello.", []);
    source.env.remove("DB_PASSWORD");
    source.project = source.project.with_file_name("second");
    source.write("inventory/app.py", "import inventory\n");
    source.commit_all();
    source.act([bash("cat */app.py; sed -i '$a more' */app.py")]);
    let target = clone_of(&source);
    assert_eq!(import(&target, &export(&source)).exits(0).stderr, "");
    assert_eq!(target.read("inventory/app.py"), "import inventory\nmore\n");
    assert_has(&target.read(target.log()), &["import inventory"]);
}

#[test]
fn an_earlier_secret_is_found_in_names_and_output() {
    let mut source = with_commit(World::new());
    let secrets = [("A_TOKEN", SECRET), ("B_TOKEN", "Zq81\"Lmv04Xw7")];
    source.env.extend(secrets.map(|(name, value)| (name, value.to_owned())));
    source.turn("Edit.", [bash("touch cache-$A_TOKEN; echo \"$B_TOKEN\" > out")]);
    source.env.retain(|name, _| secrets.iter().all(|(secret, _)| secret != name));
    source.turn("Again.", [bash("cat out")]);
    let bundle = export(&source);
    for (_, contents) in entries(&bundle) {
        assert_lacks(&String::from_utf8_lossy(&contents), SECRET);
        assert_lacks(&String::from_utf8_lossy(&contents), "Lmv04Xw7");
    }
    let target = clone_of(&source);
    assert_has(&import(&target, &bundle).exits(0).stderr, &["cache-[biu-secret:"]);
}

#[test]
fn what_a_command_has_shown_of_a_secret_file_is_hidden_and_other_text_stays() {
    let source = with_commit(World::new());
    source
        .write("secrets.yaml", "db: Qw83nfLp02mZx\nphrase: plain words only\nregion: us-east-1\n");
    source.write("out/.kube/config", "user: kubernetes words\n");
    let commands = [
        "cat secrets.yaml",
        "awk '/phrase/' secrets.yaml",
        "cat out/.kube/config",
        "echo 'mail: written words' >> secrets.yaml",
        "echo 'region: us-east-1'",
    ];
    source.turn("Look.", commands.map(bash).into_iter().chain([say("It is Qw83nfLp02mZx.")]));
    source.go_on("!cat secrets.yaml").exits(0);
    let log = String::from_utf8(entries(&export(&source)).swap_remove(1).1).unwrap();
    for secret in ["Qw83nfLp02mZx", "plain words", "kubernetes words", "written words"] {
        assert_lacks(&log, secret);
    }
    assert_has(&log, &["cat secrets.yaml", "region: us-east-1"]);
}

#[test]
fn what_a_file_held_before_the_agent_came_is_kept_back_too() {
    let source = with_commit(World::new());
    let token = format!("ghp_{}", "a1B2".repeat(9));
    source.write("out/local.conf", "private words\n");
    source.write("deploy.sh", format!("{token}\n"));
    source.turn("Tidy.", [bash("echo more >> out/local.conf; rm deploy.sh")]);
    for (_, contents) in entries(&export(&source)) {
        assert_lacks(&String::from_utf8_lossy(&contents), "private words");
        assert_lacks(&String::from_utf8_lossy(&contents), &token);
    }
}

#[test]
fn a_new_token_stays_behind_although_its_file_had_an_old_one() {
    let [old, new] = ["a1B2", "c3D4"].map(|part| format!("ghp_{}", part.repeat(9)));
    let source = World::new();
    source.write("tokens", format!("{old}\n"));
    source.commit_all();
    source.turn("Hello.", []);
    source.write("tokens", format!("{old}\n{new}\n"));
    for (_, contents) in entries(&export(&source)) {
        assert_lacks(&String::from_utf8_lossy(&contents), &new);
    }
}

#[test]
fn a_file_that_quotes_a_key_stays_behind_and_one_with_a_committed_name_travels() {
    let source = World::new();
    source.write("main.tf", "AmazonS3FullAccess\n");
    source.commit_all();
    let target = clone_of(&source);
    source.write("secrets.yaml", "key: Qw83nfLp02mZx\nrole: AmazonS3FullAccess\n");
    source.turn("Edit.", [bash("grep key secrets.yaml > notes; echo more >> main.tf")]);
    assert_has(&import(&target, &export(&source)).exits(0).stderr, &["notes is not in"]);
    assert_eq!((target.has("notes"), target.read("main.tf")), (false, source.read("main.tf")));
}

#[test]
fn a_password_without_digits_that_the_model_repeats_is_masked() {
    let source = with_commit(World::new());
    source.write("secrets.yaml", "db:\n  password: madeupwords\n  secretName: web-certificate\n");
    source.write("secrets.json", "{\n  \"api_token\": \"OtherMadeUpWords\",\n  \"n\": 1\n}\n");
    source.turn("Look.", [say("They are madeupwords and OtherMadeUpWords, for web-certificate.")]);
    let log = String::from_utf8(entries(&export(&source)).swap_remove(1).1).unwrap();
    assert_lacks(&log, "madeupwords");
    assert_lacks(&log, "OtherMadeUpWords");
    assert_has(&log, &["for web-certificate."]);
}
