//! Generated input for the tests of parsers, under a cap on time and memory.
//!
//! A test loops over [`inputs`]. The loop runs in a process of its own, so that a hang, a stack
//! overflow or a failed allocation also ends in the input that caused it.

mod mutation;

use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, fs};

use fastrand::Rng;
use rustix::process::{Resource, Rlimit, setrlimit};

/// `BIU_TEST_INPUTS` tries more.
const INPUTS: u64 = 150;
const TIME_PER_INPUT: Duration = Duration::from_secs(20);
const MEMORY_BYTES: u64 = 1 << 30;
/// In the child, the file that holds the input being tried.
const CURRENT: &str = "BIU_FUZZ_CURRENT";

/// Mutations of `samples`, the same on every run.
pub fn inputs(samples: &[impl AsRef<[u8]>]) -> impl Iterator<Item = Vec<u8>> {
    let samples: Vec<Vec<u8>> = samples.iter().map(|sample| sample.as_ref().into()).collect();
    let count =
        env::var("BIU_TEST_INPUTS").map_or(INPUTS, |count| count.parse().expect("a number"));
    let capped = env::var_os(CURRENT).map(|file| (file, set_caps()));
    if capped.is_none() {
        run_this_test_apart();
    }
    (0..count).map_while(move |seed| {
        let (file, progress) = capped.as_ref()?;
        let input = mutation::of(&samples, &mut Rng::with_seed(seed));
        fs::write(file, &input).expect("the temporary folder is writable");
        progress.send(()).ok().map(|()| input)
    })
}

/// The same, for a parser of text.
pub fn texts(samples: &[impl AsRef<[u8]>]) -> impl Iterator<Item = String> {
    inputs(samples).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// The process ends unless the result gets a message in time.
fn set_caps() -> mpsc::Sender<()> {
    let limit = Rlimit { current: Some(MEMORY_BYTES), maximum: Some(MEMORY_BYTES) };
    setrlimit(Resource::Data, limit).expect("a limit can be lowered");
    let (progress, steps) = mpsc::channel();
    std::thread::spawn(move || {
        let silence =
            std::iter::repeat_with(|| steps.recv_timeout(TIME_PER_INPUT)).find_map(Result::err);
        if silence == Some(RecvTimeoutError::Timeout) {
            std::process::exit(124);
        }
    });
    progress
}

fn run_this_test_apart() {
    let (test, file) = (
        std::thread::current(),
        tempfile::NamedTempFile::with_prefix("biu-fuzz-").expect("a temporary file"),
    );
    let mut child = Command::new(env::current_exe().expect("the tests' own path"));
    child.args(["--exact", test.name().expect("a test's thread has its name")]);
    let ended = child.env(CURRENT, file.path()).output().expect("the tests can run themselves");
    let printed = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
    if !printed.contains(" 1 passed") {
        let (_, path) = file.keep().expect("a temporary file can stay");
        panic!(
            "{} (124 is the time limit) on the input in {}\n{printed:.3000}",
            ended.status,
            path.display()
        );
    }
}
