//! Masks the credentials that a conversation may have picked up, by their shape or by the name that
//! they are assigned to.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::known::MASK_START;
use super::token_shapes::TOKEN_SHAPES;
use super::variables::{is_listed, is_secret_name, is_worth_masking, names_a_password};

const MASK: &str = "***";
const DISGUISED_MASK_START: &str = "[biu-\u{1}";
/// The search for the end of a value stops here, which keeps the work linear in the text.
const MAX_VALUE_BYTES: usize = 8 << 10;
/// The names of the fields whose values are secret, as a regex alternation.
const FIELDS: &str =
    "api_key|apikey|token|access_token|refresh_token|virtual_key|password|secret|authorization";

/// After a secret's name and a colon or `=`, these are code.
const CODE_WORDS: &str = "any async await bool boolean bytes false function int new nil none null \
    optional str string true undefined";
/// The ways in which commands and files give a password without `=` or a colon. In each, the secret follows.
const PASSWORD_LEADS: [&str; 10] = [
    r#"\bcurl\b[^\n]{0,500}? (?:-u|--user)[ =]?["']?[^\s:]+:"#,
    r#"\b(?:mysql\w*|mariadb)\b[^\n]{0,200}? -p["']?"#,
    r#"\b(?:sshpass|(?:docker|podman) login\b[^\n]{0,200}?) -p ?["']?"#,
    r#"\bredis-cli\b[^\n]{0,200}? -a ["']?"#,
    r#"(?:\bconfigure set|\bENV) \w*(?i:secret|token|password|api_key)\w* +["']?"#,
    r"\b(?:PASSWORD|IDENTIFIED BY) '",
    r#"\bdefine\(\s*["']\w*(?:PASSWORD|KEY|SECRET|TOKEN|SALT)["'],\s*["']"#,
    r#"\bname: \w*(?:PASSWORD|KEY|SECRET|TOKEN)(?:\s|\\n)+(?:[0-9]+\t *)?value: ["']?"#,
    r"<(?i:password|secret|token|apikey)>",
    r"\blogin \S+\s+password +",
];

/// Matches an escape such as `\n` or a terminal's colour code. Either ends in a letter, so a name
/// that follows it has no word boundary before it.
const ESCAPE: &str = r"\\[nrt]|\[[0-9;]*m";

/// The patterns that find secrets, which must be applied in this order. In each, the one group that
/// matches is the secret.
static PATTERNS: LazyLock<[Regex; 8]> = LazyLock::new(|| {
    let field = format!(r#"(?:{FIELDS})\\?["']?\]?\**[ \t]*"#);
    let quoted = r#"(?s:"""(.*?)"""|'''(.*?)''')|\\"(.*?)\\"|"((?:\\.|[^"\\\n])+)"?|'([^'\n]+)'?"#;
    let literal =
        format!(r"(?:[\w&.<>\[\]]+ = )?[brfu]{{0,2}}(?:{quoted})|(\[[^\[\]]*\]|\{{[^{{}}]*\}})");
    let scheme = r"(?:(?:bearer|basic|token)[ \t]+)?";
    let start = r#"[^\s"'\\=:>{\[]"#;
    let bare = format!(r#"((?:digest|aws4\S+) [^\n']+)|{scheme}({start}[^\s"',;&]*)"#);
    let shapes: Vec<_> = TOKEN_SHAPES.iter().map(|(_, shape)| *shape).collect();
    let shapes = shapes.join("|");
    let leads = PASSWORD_LEADS.join("|");
    [
        // A key that was cut short is masked to the end of the text. Code that only names the first line
        // has no key after it.
        r"(?s)(-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?:[\r\n]|\\+[nr]| ?[A-Za-z0-9+/]{16}).*?(?:-----END [A-Z0-9 ]*-----|\z))".into(),
        format!(r"(?-u)(?i:bearer)\s+([\w.+/=-]{{20,}})|(?:\b|_|{ESCAPE})({shapes})"),
        // The password in a URL. People leave an `@` in it unescaped, so it goes up to the last one.
        // A slash after digits ends a port, and Sentry has a key in the place of the user's name.
        r#"://(?:[^\s/:@"']*:([^\s/"']+|[0-9]*[^\s/"'0-9][^\s"'@]*)|([0-9a-f]{32}))@"#.into(),
        r"[?&](?i:sig|signature|x-amz-signature|x-goog-signature)=([\w%+/=.-]{8,})".into(),
        format!(r#"(?:{leads})([^\s"'$<-][^\s"'<]*)"#),
        r#"--(?:password|token|api-key) ["']?([^\s"'$<-][^\s"']*)"#.into(),
        format!(r"(?i)(?:(?-u:\b)|{ESCAPE}){field}(?::=|=>|:\**|=)(?:\s*(?:{literal})|[ \t]*(?:{bare}))"),
        // As in YAML and in .env files, a value that has its line to itself may hold punctuation.
        format!(r"(?im)^[ \t0-9+-]*(?:export )?(?:{FIELDS})(?::[ \t]+(\*\*\*[^\r\n]+)|=(\*\*\*\S+))"),
    ]
    .map(|pattern: String| Regex::new(&pattern).expect("the patterns are valid"))
});

/// Matches a name, and the `=` or `:` after it.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = format!(
        r#"(?-u)(?:{ESCAPE})?([A-Za-z_][\w.-]*)\\?["'`]?\]?\**([ \t]*(?::=|=>|:|=)(?:\*\* )?[ \t]*)"#
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Returns the tokens of a known shape in `text`.
pub fn tokens_in(text: &str) -> impl Iterator<Item = &str> {
    let [_private_key, tokens, ..] = &*PATTERNS;
    tokens
        .captures_iter(text)
        .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str()))
}

/// Replaces each credential in `text` with `***`.
pub fn mask_text(text: &str) -> String {
    // The start of a known secret's mask reads like an assignment to `secret`, so it is disguised meanwhile.
    let mut text = text.replace(MASK_START, DISGUISED_MASK_START);
    for pattern in PATTERNS.iter() {
        let masked = |found: &Captures| {
            let whole = found.get_match();
            let secret = found.iter().skip(1).flatten().next().unwrap_or(whole).range();
            if is_code_or_prose(&text, whole.start(), secret.clone()) {
                return whole.as_str().to_owned();
            }
            [&text[whole.start()..secret.start], MASK, &text[secret.end..whole.end()]].concat()
        };
        text = pattern.replace_all(&text, masked).into_owned();
    }
    mask_assignments(&text).replace(DISGUISED_MASK_START, MASK_START)
}

/// Returns whether the value that follows a secret's name, which starts at `name`, is only code or a word
/// of a sentence: `token = await next()`, or "Add the --token flag".
fn is_code_or_prose(text: &str, name: usize, value: Range<usize>) -> bool {
    let lead = &text[name..value.start];
    let is_option = lead.starts_with("--");
    if !(lead.ends_with(": ") || lead.ends_with("= ") || (is_option && lead.ends_with(' '))) {
        return false;
    }
    let word = text[value.clone()].trim_end_matches([')', '.', ':']);
    let is_call = word.split_once('(').is_some_and(|(function, _)| {
        function.chars().all(|c| c.is_ascii_alphabetic() || "._:".contains(c))
    });
    if is_listed(CODE_WORDS, &word.to_lowercase()) || (is_call && lead.ends_with("= ")) {
        return true;
    }
    let before = text[..name].strip_suffix(' ').unwrap_or_default();
    let is_in_sentence = before.ends_with(char::is_alphabetic);
    let rest = &text[value.start + word.len()..];
    let goes_on = rest.starts_with('.')
        || rest.strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    let is_word = word.chars().all(|c| c.is_ascii_lowercase());
    is_word && is_in_sentence && (goes_on || is_listed("argument flag option support", word))
}

/// Masks the values that are assigned to longer names of secrets, such as `DB_PASSWORD`.
fn mask_assignments(text: &str) -> String {
    let mut masked = String::new();
    let mut end = 0;
    for found in NAME.captures_iter(text) {
        let whole = found.get_match();
        if whole.start() < end || !is_secret_name(&found[1]) {
            continue;
        }
        if let Some(value) = secret_value(&found[1], &found[2], &text[whole.end()..]) {
            masked += &text[end..whole.end() + value.start];
            masked += MASK;
            end = whole.end() + value.end;
        }
    }
    masked + &text[end..]
}

/// Returns the place of the value at the start of `rest`, unless it looks like code. Names such as
/// `cache_key` are everywhere in source code, so only a variable in capitals is taken at its word.
fn secret_value(name: &str, operator: &str, rest: &str) -> Option<Range<usize>> {
    let quote = ["\\\"", "\"", "'", "`"].into_iter().find(|quote| rest.starts_with(quote));
    let start = quote.map_or(0, str::len);
    let rest = &rest[start..rest.floor_char_boundary(MAX_VALUE_BYTES)];
    let line = rest.lines().next()?;
    let value = match quote {
        Some(quote) => line.split(quote).next()?,
        None => line.split([' ', '\t', '"', '\'', '`']).next()?.trim_end_matches([',', ';']),
    };
    let is_variable = !name.contains(|c: char| c.is_ascii_lowercase());
    // A shell's assignment has no spaces, and a generated password in it may have any character.
    let is_assignment = is_variable && operator == "=";
    let is_reference = value.strip_prefix('$').is_some_and(|rest| {
        rest.starts_with(['{', '(']) || rest.chars().all(|c| c.is_ascii_uppercase() || c == '_')
    });
    let starts_oddly = value.starts_with(['=', ':', '{', '[', '<']) || value.starts_with(MASK);
    // Go's tests print `--- PASS: TestName`.
    if value.is_empty() || is_reference || starts_oddly || (name == "PASS" && !is_assignment) {
        return None;
    }
    let has_syntax = value.contains(['(', '[']) || value.starts_with(['$', '*']);
    let is_code = value.contains("env.")
        || value.contains("environ")
        || is_listed(CODE_WORDS, &value.trim_end_matches([')', ':']).to_lowercase())
        || (has_syntax && !is_assignment);
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    let says_password = names_a_password(name) || name.to_lowercase().contains("secret");
    // In YAML a password needs no quotes. In code, the same place has a type or another variable.
    let is_plain_yaml = operator == ": "
        && line.trim_end() == value
        && !value.contains(['.', '_', '<'])
        && !is_secret_name(value);
    let is_secret = if is_variable {
        says_password || is_worth_masking(value)
    } else {
        (says_password && (quote.is_some() || has_digit || is_plain_yaml))
            || (has_digit && is_worth_masking(value))
    };
    (is_secret && (quote.is_some() || !is_code)).then_some(start..start + value.len())
}

/// Masks every string in `value`, and the whole value of each field with a secret's name.
pub fn mask_json(value: Value) -> Value {
    let field = |(key, field): (String, Value)| {
        let is_secret = FIELDS.split('|').any(|name| name.eq_ignore_ascii_case(&key))
            || (is_secret_name(&key) && secret_value(&key, ":", &field.to_string()).is_some());
        (mask_text(&key), if is_secret { MASK.into() } else { mask_json(field) })
    };
    match value {
        Value::String(words) => mask_text(&words).into(),
        Value::Array(items) => items.into_iter().map(mask_json).collect(),
        Value::Object(fields) => Value::Object(fields.into_iter().map(field).collect()),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn secrets_are_masked_however_they_are_written() {
        let long = "a1B2".repeat(8);
        for (written, masked) in [
            (r#"api_key = "a b\"c" # x"#, r#"api_key = "***" # x"#),
            (r#"{"Password":"p","n":1}"#, r#"{"Password":"***","n":1}"#),
            (r#"{\"token\": \"p\"}"#, r#"{\"token\": \"***\"}"#),
            ("SECRET='p q'; ls", "SECRET='***'; ls"),
            ("?access_token=abc&page=2", "?access_token=***&page=2"),
            ("Authorization: Basic dXNlcg==\nHost: a", "Authorization: Basic ***\nHost: a"),
            (r"a=1\npassword=p", r"a=1\npassword=***"),
            ("\x1b[1mtoken=p", "\x1b[1mtoken=***"),
            (
                r#"secret = """p"q""", token = b'p', apikey: str = "p""#,
                r#"secret = """***""", token = b'***', apikey: str = "***""#,
            ),
            (r#""token": ["p"], "secret": {"a": "p"}"#, r#""token": ***, "secret": ***"#),
            ("\"password\":\n  \"p\"", "\"password\":\n  \"***\""),
            ("  3\tpassword: two words\r\nsecret=a&b;c d", "  3\tpassword: ***\r\nsecret=*** d"),
            ("**Password:** p", "**Password:** ***"),
            ("-H 'Authorization: Digest a=\"p\", b=\"q\"' x", "-H 'Authorization: ***' x"),
            ("Authorization: Bearer\n@", "Authorization: ***\n***"),
            ("-H 'X: BEARER @'", "-H 'X: BEARER ***'"),
            ("(sk-@) sk-ant-@ biu_dev_x1", "(***) *** ***"),
            ("a -----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY----- b", "a *** b"),
            ("-----BEGIN PRIVATE KEY-----\nMII", "***"),
            (
                "ghp_@ glpat-@ sk_live_@ AIza@ xoxb-@ AKIAMADEUP22MADEUP22",
                "*** *** *** *** *** ***",
            ),
            ("export DB_PASSWORD=pw\nA_TOKEN='made up 1'", "export DB_PASSWORD=***\nA_TOKEN='***'"),
            ("  7\taws_secret_access_key = mAde/Up+3", "  7\taws_secret_access_key = ***"),
            (
                r#"{"clientSecret": "p", "x-api-key": "made-up-1"}"#,
                r#"{"clientSecret": "***", "x-api-key": "***"}"#,
            ),
            ("curl -s -u me:pw x; s --password pw", "curl -s -u me:*** x; s --password ***"),
        ] {
            assert_eq!(super::mask_text(&written.replace('@', &long)), masked);
        }
    }

    #[test]
    fn commands_and_config_files_lose_their_passwords() {
        let texts = "DB_PASSWORD=#(abc|SECRET_KEY=ab[#|DB_PASSWORD=$#|DB_PASSWORD=*#|db_password: #|DB_PASS=#|\
            **DB_PASSWORD**: #|`DB_PASSWORD`: `#`|postgres://u:ab/#@db/app|https://b/o?X-Amz-Signature=#|\
            - name: DB_PASSWORD\n  value: #|ENV DB_PASSWORD #|<password>#</password>|\
            define('DB_PASSWORD', '#');|machine a login b password #|mysql -u root -p#|\
            docker login -u me -p #|sshpass -p # ssh a|redis-cli -a #|ALTER USER a WITH PASSWORD '#'|\
            aws configure set aws_secret_access_key #|deploy --token # now";
        for text in texts.split('|') {
            let masked = super::mask_text(&text.replace('#', "Heliotrope"));
            assert!(!masked.contains("Heliotrope"), "{masked}");
        }
    }

    #[test]
    fn prose_and_code_about_secrets_stay() {
        for text in [
            "Add --password option to the CLI",
            "fix(auth): refresh token: retry once",
            "Add the --token flag.",
            "const token = await getToken();",
            "secret = load_secret(path)",
            "def login(password: str):",
            "    db_password: SecretStr",
            "--- PASS: TestParseConfig (0.00s)",
            "if pem.starts_with(\"-----BEGIN PRIVATE KEY-----\") { parse() }",
        ] {
            assert_eq!(super::mask_text(text), text);
        }
    }

    #[test]
    fn the_mask_of_a_known_secret_stays_whole() {
        let text =
            "see [biu-secret:DB_PASSWORD.1a2b]/models.py:42, A_TOKEN=[biu-secret:A_TOKEN.3c4d];ls";
        assert_eq!(super::mask_text(text), text);
        let masked = super::mask_text("[biu-secret:KEY.1a2b]&password=made-up");
        assert_eq!(masked, "[biu-secret:KEY.1a2b]&password=***");
    }

    #[test]
    fn a_url_loses_only_its_password() {
        let masked = super::mask_text("postgres://app:p@ss@db:5432/app redis://:pw@cache");
        assert_eq!(masked, "postgres://app:***@db:5432/app redis://:***@cache");
    }

    #[test]
    fn what_only_resembles_a_secret_stays() {
        let text = "max_token = 5; tokens: 7; if token == x; token::new(); sk-short; Bearer of news; task-management-for-the-whole-company-v2; \
            cache_key = make_key(user2); sort_key: name; MAIL_KEY = os.environ[name]; A_TOKEN=$B; \
            http://localhost:8080/@me; MAX_TOKENS=4096; db_password = settings.value";
        assert_eq!(super::mask_text(text), text);
    }

    #[test]
    fn a_field_is_masked_at_any_depth() {
        let masked = super::mask_json(json!({"a": [{"ApiKey": {"b": 1}, "c": "secret=x"}]}));
        assert_eq!(masked, json!({"a": [{"ApiKey": "***", "c": "secret=***"}]}));
    }
}
