//! Questions from the model or a server, answered by a person with a line each.

use std::io;

use biu_events::{Inquiry, Question};

use crate::answers::Answerer;
use crate::printer::Printer;

/// Absent when a line does not answer its question, or there is none.
pub(crate) async fn ask(
    inquiry: &Inquiry,
    printer: &mut Printer,
    answerer: &mut Answerer,
) -> io::Result<Option<Vec<Vec<String>>>> {
    if let Some(server) = &inquiry.server {
        printer.notice(&format!("the MCP server {server} asks: {}", inquiry.message));
    }
    let mut answers = Vec::new();
    for question in &inquiry.questions {
        printer.notice(&in_words(question));
        printer.flush().await?;
        let answer = answerer.next_line().await.map(|line| read(question, line.trim()));
        let Some(answer) = answer.filter(|answer| question.accepts(answer)) else {
            return Ok(None);
        };
        answers.push(answer);
    }
    Ok(Some(answers))
}

fn in_words(question: &Question) -> String {
    let mut text = format!("{}: {}", question.header, question.text);
    for (option, number) in question.options.iter().zip(1..) {
        text += format!("\n  {number}: {}  {}", option.label, option.description).trim_end();
    }
    let empty = match &question.default {
        Some(draft) if question.is_draft => format!("takes this:\n{draft}"),
        Some(default) => format!("takes {default}"),
        None if question.is_optional => "leaves it out".to_owned(),
        None => "cancels".to_owned(),
    };
    let ways = [
        (question.is_multiple, "numbers with commas between them choose several"),
        (question.takes_text, "other text is your own answer"),
        (true, &format!("an empty line {empty}")),
    ];
    ways.iter().filter(|(holds, _)| *holds).fold(text, |text, (_, way)| format!("{text}\n  {way}"))
}

fn read(question: &Question, line: &str) -> Vec<String> {
    let chosen = |word: &str| {
        let by_label = question.options.iter().find(|option| option.label == word.trim());
        let by_number = || question.options.get(word.trim().parse::<usize>().ok()?.checked_sub(1)?);
        Some(by_label.or_else(by_number)?.label.clone())
    };
    match line {
        "" => Vec::new(),
        _ => line
            .split(',')
            .map(chosen)
            .collect::<Option<_>>()
            .unwrap_or_else(|| vec![line.to_owned()]),
    }
}
