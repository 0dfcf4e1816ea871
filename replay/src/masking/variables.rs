//! Decides which names are those of secrets, and which values are too short or too common to mask.

/// Masking a shorter value wherever it occurs would garble ordinary text.
pub const MIN_SECRET_BYTES: usize = 8;
/// Under a doubtful name, a value of this length is a secret even if it has no digit.
const MIN_GENERATED_BYTES: usize = 14;
/// A name with one of these words is a secret's.
const SECRET_WORDS: &str =
    "authorization bearer credential credentials creds key keys pass pat pw pwd salt";
/// These count also as the end of a longer word, as in `PGPASSWORD`.
const SECRET_WORD_ENDINGS: &str = "accesskey aikey apikey masterkey passphrase passwd password privatekey secret secretkey secrets token";
/// Before `key`, these words say that it looks something up, and unlocks nothing.
const LOOKUP_WORDS: &str = "cache foreign hash id idempotency index lock object partition primary project \
    queue range routing row s shard sort storage";
/// These count only as a name's last word, because names such as `AUTH_PROVIDER` are harmless.
const SECRET_LAST_WORDS: &str = "auth cookie";
/// A name that ends in one of these says something about a secret, and does not hold it.
const HARMLESS_LAST_WORDS: &str = "algorithm audience backend command count dir domain enabled endpoint env \
    expires expiry file header helper host issuer length lifetime limit location method mode model name \
    path policy prefix provider region size sock store timeout ttl type uri url user username version";
/// A value that consists only of these words is a placeholder or a default, which is no secret.
const COMMON_WORDS: &str = "a access add admin anthropic api app auth bearer change changeit changeme \
    client database db debug default demo dev development directory disabled dummy empty enabled enter \
    env example fake false foobar goes here id in insecure insert jwt key local localhost lm lmstudio me \
    minioadmin mock my mypassword mysecret mysecretpassword mysql needed no none not null ollama openai \
    optional or pass password placeholder please postgres postgresql prod production put rabbitmq redis \
    replace required root safe sample secret set sk some staging studio super supersecret test testing \
    the this to todo token true undefined unset unused user value with xxx your";

pub(super) fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}

/// Returns whether a variable, field or header of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let words = words_of(name);
    let Some(last) = words.last() else { return false };
    let is_public = words.iter().any(|word| word == "public" || word == "publishable");
    // `PWD` is the working directory, and git's `GIT_CONFIG_KEY_0` names a setting.
    if is_public || name == "PWD" || name.starts_with("GIT_CONFIG_KEY") {
        return false;
    }
    if is_listed(HARMLESS_LAST_WORDS, last) {
        return false;
    }
    let is_secret_word = |word: &String| {
        is_listed(SECRET_WORDS, word)
            || SECRET_WORD_ENDINGS.split_ascii_whitespace().any(|ending| word.ends_with(ending))
    };
    words.iter().any(is_secret_word) || is_listed(SECRET_LAST_WORDS, last)
}

/// Returns whether the name says that its value is a password, however plain that looks.
pub(super) fn names_a_password(name: &str) -> bool {
    let is_password =
        |word: &String| word.contains("passw") || is_listed("pass passphrase pw pwd", word);
    let words = words_of(name);
    words.iter().any(is_password) || words.last().is_some_and(|last| last.ends_with("secret"))
}

/// Returns whether the variable's whole value is a secret. Names such as `PARTITION_KEY` and
/// `TOKEN_EXPIRE_SECONDS` leave doubt, so their value must also look generated.
pub(super) fn is_secret_variable(name: &str, value: &str) -> bool {
    if !is_secret_name(name) {
        return false;
    }
    let is_certain = match &words_of(name)[..] {
        [.., kind, last] if last == "key" || last == "keys" => !is_listed(LOOKUP_WORDS, kind),
        [.., last] if last == "cookie" => false,
        [.., last] => is_secret_name(last),
        [] => false,
    };
    let mixes = value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic);
    let looks_generated = (mixes || value.len() >= MIN_GENERATED_BYTES) && !value.contains("://");
    is_certain || names_a_password(name) || looks_generated
}

/// Splits `DB_PASSWORD2` or `dbPassword` into words in lower case, and leaves out the digits.
pub(super) fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for c in name.chars() {
        if c.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphabetic() { c } else { ' ' });
        previous = c;
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// Returns whether `value` is long and unusual enough that, wherever it occurs, it is the secret.
pub fn is_worth_masking(value: &str) -> bool {
    let is_reference = value.starts_with("${") || value.starts_with("$(");
    value.len() >= MIN_SECRET_BYTES && !is_reference && !is_path(value) && !is_placeholder(value)
}

/// A key in base64 can start with a slash too, but it has no dot, and many capitals and digits.
fn is_path(value: &str) -> bool {
    let capitals = value.chars().filter(char::is_ascii_uppercase).count();
    let digits = value.chars().filter(char::is_ascii_digit).count();
    let starts_like_one = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start));
    starts_like_one && (value.contains('.') || (capitals + digits) * 6 < value.len())
}

/// Returns whether the value has nothing but common words and dull numbers, as `password123` has.
fn is_placeholder(value: &str) -> bool {
    let is_dull_number = |digits: &str| {
        "1234567890".starts_with(digits) || digits[1..].trim_start_matches('0').is_empty()
    };
    let is_dull_word =
        |word: &String| is_listed(COMMON_WORDS, word) || word.trim_start_matches('x').is_empty();
    let mut numbers = value.split(|c: char| !c.is_ascii_digit());
    numbers.all(is_dull_number) && words_of(value).iter().all(is_dull_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_judged_by_their_words() {
        let secret = "GITHUB_TOKEN PGPASSWORD dbPassword AWS_SECRET_ACCESS_KEY x-api-key MYSQL_PWD \
            SECRET_KEY_BASE npm_config__auth DB_PASS2 Authorization";
        let harmless = "PWD OLDPWD SSH_AUTH_SOCK TOKENIZERS_PARALLELISM MAX_TOKENS KEYBOARD TOKEN_URL \
            PASSWORD_FILE STRIPE_PUBLISHABLE_KEY GIT_AUTHOR_NAME PATH BYPASS GIT_ASKPASS AUTH_PROVIDER";
        for name in secret.split_whitespace() {
            assert!(is_secret_name(name), "{name}");
        }
        for name in harmless.split_whitespace() {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn short_and_common_values_are_left_alone() {
        for value in ["made-up-1", "84736251", "/mAdEuP+Ef3Ef3XyZ/Qq", "correct horse battery"] {
            assert!(is_worth_masking(value), "{value}");
        }
        let common = "s3cr3t postgres password123 your-api-key-here sk-xxxxxxxx 10000000 ******** \
            /run/secrets/db ./keys/Dev.pem ${OTHER_NAME} development";
        for value in common.split_whitespace() {
            assert!(!is_worth_masking(value), "{value}");
        }
    }
}
