//! Changes that leave enough of a sample whole to get deep into a parser.

use std::ops::Range;

use fastrand::Rng;

const MAX_REPEATED_BYTES: usize = 64 << 10;
const WORDS: &str = "0 1 -1 0.5 1e999 255 65536 4294967296 9223372036854775807 18446744073709551615 null true [] {} \"\"";
const MARKS: &str =
    "\0\t\r\n \x1b\"'`\\/*?![](){}<>|&;:#$@~=,.-_é世👩\u{200d}\u{301}\u{202e}\u{feff}İß";

pub(crate) fn of(samples: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut input = random.choice(samples).expect("there is a sample").clone();
    for _ in 0..1 << random.u8(..4) {
        let other = &samples[random.usize(..samples.len())];
        mutate(&mut input, other, random);
    }
    input
}

fn mutate(input: &mut Vec<u8>, other: &[u8], random: &mut Rng) {
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    let is_in_line = |byte| byte != b'\n';
    let (place, new): (_, Vec<u8>) = match random.u8(..10) {
        0 => (span(input, random), Vec::new()),
        1 => (span(input, random), other[span(other, random)].into()),
        2 => (span(input, random), vec![random.u8(..)]),
        3 => {
            let (at, marks) = (random.usize(..=input.len()), MARKS.chars().collect::<Vec<_>>());
            (at..at, marks[random.usize(..marks.len())].to_string().into())
        }
        4 => (run(input, is_in_word, random), other[run(other, is_in_word, random)].into()),
        5 | 6 => {
            let words: Vec<_> = WORDS.split(' ').collect();
            (number(input, random), words[random.usize(..words.len())].into())
        }
        7 => (run(input, is_in_line, random), other[run(other, is_in_line, random)].into()),
        8 => (run(input, is_in_line, random), Vec::new()),
        _ => return nest(input, random),
    };
    input.splice(place, new);
}

/// Repeats two pieces equally often, which makes deep nesting and long runs.
fn nest(input: &mut Vec<u8>, random: &mut Rng) {
    let mut pieces = [span(input, random), span(input, random)];
    pieces.sort_by_key(|piece| std::cmp::Reverse(piece.start));
    let times =
        (1 << random.u8(..16)).min(MAX_REPEATED_BYTES / (pieces[0].len() + pieces[1].len() + 1));
    for piece in pieces {
        let repeated = input[piece.clone()].repeat(times);
        input.splice(piece.start..piece.start, repeated);
    }
}

fn span(bytes: &[u8], random: &mut Rng) -> Range<usize> {
    let (start, longest) = (random.usize(..=bytes.len()), 1 << random.u8(..6));
    start..bytes.len().min(start + random.usize(..=longest))
}

/// All the bytes around a random place that `belongs` holds for.
fn run(bytes: &[u8], belongs: impl Fn(u8) -> bool, random: &mut Rng) -> Range<usize> {
    let at = random.usize(..=bytes.len());
    let before = bytes[..at].iter().rev().take_while(|&&byte| belongs(byte)).count();
    at - before..at + bytes[at..].iter().take_while(|&&byte| belongs(byte)).count()
}

/// The first that is a JSON value after a random place, or else that place.
fn number(bytes: &[u8], random: &mut Rng) -> Range<usize> {
    let at = random.usize(..=bytes.len());
    let found =
        bytes[at..].windows(3).position(|it| it.starts_with(b"\":") && it[2].is_ascii_digit());
    let start = found.map_or(at, |offset| at + offset + 2);
    start..start + bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count()
}
