//! Where a headless prompt comes from.

use std::io::{self, IsTerminal, Read};

use biu_events::{MAX_MESSAGE_BYTES, Refusal, RefusalKind};

use crate::args::Args;

pub(crate) fn gather(args: &Args) -> Result<String, Refusal> {
    let given = [&args.piped_prompt, &args.prompt, &args.text].into_iter().flatten().next();
    let given = given.filter(|text| !text.trim().is_empty()).cloned();
    if args.policy().reads_stdin() {
        return given.ok_or_else(|| {
            usage("this permission policy reads its answers from stdin, so it needs --prompt.")
        });
    }
    match (given, io::stdin().is_terminal()) {
        (None, true) => Err(usage("there is no prompt. Give one with --prompt, or pipe one in.")),
        (None, false) => read_stdin(),
        (Some(text), false) if args.piped_prompt.is_some() => match read_stdin()? {
            piped if piped.is_empty() => Ok(text),
            piped => Ok(format!("{text}\n\n{piped}")),
        },
        (Some(text), _) => Ok(text),
    }
}

fn read_stdin() -> Result<String, Refusal> {
    let mut bytes = Vec::new();
    let read = biu_headless::stdin().take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|cause| usage(&format!("cannot read stdin: {cause}")))? > MAX_MESSAGE_BYTES {
        return Err(usage("stdin holds more than 8 MiB. Put it in a file, and name that file."));
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim_end().to_owned())
}

fn usage(message: &str) -> Refusal {
    Refusal::new(RefusalKind::Usage, message)
}
