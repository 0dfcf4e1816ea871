//! Parses server-sent events, however the bytes are split. The parsers on crates.io drop fields
//! outside the standard, and llama.cpp reports its errors in such a field.

use std::borrow::Cow;

const MAX_STRAY_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct SseParser {
    line: Vec<u8>,
    data: Vec<u8>,
    is_error: bool,
    /// Whether the last byte was a CR, in which case an LF that follows ends no further line.
    after_cr: bool,
    stray: Vec<u8>,
}

pub(super) enum SseEvent<'a> {
    Data(&'a str),
    Error(&'a str),
}

impl SseParser {
    pub(super) fn feed<E>(
        &mut self,
        mut bytes: &[u8],
        mut handle: impl FnMut(SseEvent) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                bytes = &bytes[1..];
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else { break };
            self.line.extend_from_slice(&bytes[..end]);
            self.after_cr = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
            self.end_line(&mut handle)?;
        }
        self.line.extend_from_slice(bytes);
        Ok(())
    }

    /// Delivers the last event, since some servers close the stream without the blank line after
    /// it.
    pub(super) fn finish<E>(
        &mut self,
        handle: impl FnMut(SseEvent) -> Result<(), E>,
    ) -> Result<(), E> {
        self.after_cr = false;
        self.feed(b"\n\n", handle)
    }

    /// Returns the lines that were no part of an event. If the body is not a stream, that is all of
    /// it, up to a limit.
    pub(super) fn stray_text(&self) -> String {
        String::from_utf8_lossy(&self.stray).into_owned()
    }

    fn end_line<E>(&mut self, handle: &mut impl FnMut(SseEvent) -> Result<(), E>) -> Result<(), E> {
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        let colon = memchr::memchr(b':', line).unwrap_or(line.len());
        match (&line[..colon], line.get(colon + 1..)) {
            // A blank line ends the event.
            (b"", None) => {
                let data = self.data.trim_ascii();
                // The strict check is several times as quick, and this runs for every word of a reply.
                let text =
                    str::from_utf8(data).map_or_else(|_| String::from_utf8_lossy(data), Cow::from);
                if std::mem::take(&mut self.is_error) {
                    handle(SseEvent::Error(&text))?;
                } else if !text.is_empty() {
                    handle(SseEvent::Data(&text))?;
                }
                self.data.clear();
            }
            (field @ (b"data" | b"error"), Some(value)) => {
                self.is_error |= field == b"error";
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            (b"" | b"event" | b"id" | b"retry", _) => {}
            _ => {
                let room = MAX_STRAY_BYTES.saturating_sub(self.stray.len());
                self.stray.extend(line.iter().chain(b"\n").take(room));
            }
        }
        self.line.clear();
        Ok(())
    }
}
