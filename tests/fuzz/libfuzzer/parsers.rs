//! One target for all parsers, so that the engine is linked once. `BIU_PARSER` names the one to fuzz.
//! With `BIU_CORPUS` set, its samples are first written to that folder.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use biu_engine::fuzzing::{PARSERS, Parser};

static PARSER: LazyLock<&Parser> = LazyLock::new(|| {
    let name = env::var("BIU_PARSER").expect("BIU_PARSER names a parser");
    PARSERS.iter().find(|parser| parser.name == name).expect("there is such a parser")
});

fn write_samples() {
    let Some(folder) = env::var_os("BIU_CORPUS") else { return };
    for (index, sample) in PARSER.samples().iter().enumerate() {
        let file = Path::new(&folder).join(format!("sample-{index}"));
        fs::write(file, sample).expect("the corpus is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: write_samples(), |input: &[u8]| (PARSER.run)(input));
