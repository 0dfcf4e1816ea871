//! No frame can take text back, so a retry sends only what the failed attempt had not.

#[derive(Debug, Default)]
pub(super) struct SentText {
    /// Of the reply in progress.
    sent: String,
    /// How much of it the current attempt has repeated.
    repeated: usize,
    failures: u32,
}

impl SentText {
    pub(super) fn news_in(&mut self, piece: &str) -> String {
        let awaited = &self.sent[self.repeated..];
        if awaited.starts_with(piece) {
            self.repeated += piece.len();
            return String::new();
        }
        let news = piece.strip_prefix(awaited).map(str::to_owned);
        self.sent.truncate(self.repeated);
        self.sent.push_str(piece);
        self.repeated = self.sent.len();
        // An attempt that says something else starts again, as a paragraph of its own.
        news.unwrap_or_else(|| format!("\n\n{}", self.sent))
    }

    /// Returns the number of the attempt that has failed.
    pub(super) fn fail(&mut self) -> u32 {
        (self.repeated, self.failures) = (0, self.failures + 1);
        self.failures
    }
}

#[cfg(test)]
mod tests {
    use super::SentText;

    #[test]
    fn a_retry_repeats_nothing_unless_it_differs() {
        for (retry, sent) in [
            (&["On", "e two", " three"][..], "One two three"),
            (&["One two three"], "One two three"),
            (&["One ", "more", " time"], "One two\n\nOne more time"),
        ] {
            let mut text = SentText::default();
            let mut all = text.news_in("One ") + &text.news_in("two");
            text.fail();
            all.extend(retry.iter().map(|piece| text.news_in(piece)));
            assert_eq!(all, sent);
        }
    }
}
