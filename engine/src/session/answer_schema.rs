//! Holds the answer to the JSON Schema of `--output-schema`.

use std::path::Path;

use biu_events::{LogError, NewsTopic, TurnEnd};
use biu_replay::json_in;
use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::Value;

use super::Stop;
use super::turn::Turn;
use crate::system::files::read_text;

/// How often the model may correct its answer.
const MAX_CORRECTIONS: u32 = 3;
const OWN_URL: &str = "urn:answer";

pub(super) struct AnswerSchema {
    schemas: Schemas,
    index: SchemaIndex,
    /// The schema as the model gets it.
    text: String,
}

impl AnswerSchema {
    pub(super) fn read(file: &Path) -> Result<Self, String> {
        let text = read_text(file).map_err(|cause| format!("it cannot be read: {cause}"))?;
        let schema: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|cause| format!("it is not JSON: {cause}"))?;
        let text = schema.to_string();
        let mut compiler = Compiler::new();
        // The model sees only this file, so a reference to another one is refused.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.enable_format_assertions();
        let mut schemas = Schemas::new();
        let unusable = |cause| format!("it is no usable JSON Schema: {cause:#}");
        compiler.add_resource(OWN_URL, schema).map_err(unusable)?;
        let index = compiler.compile(OWN_URL, &mut schemas).map_err(unusable)?;
        Ok(Self { schemas, index, text })
    }

    /// Says what is wrong with the answer, if anything.
    fn problem_with(&self, answer: &str) -> Option<String> {
        match json_in(answer) {
            Ok(value) => {
                let error = self.schemas.validate(&value, self.index).err()?;
                let causes: Vec<_> =
                    error.causes.iter().map(|cause| format!("{cause:#}")).collect();
                Some(if causes.is_empty() { error.to_string() } else { causes.join("; ") })
            }
            Err(cause) => Some(format!("it is not JSON alone ({cause})")),
        }
    }
}

impl Turn {
    pub(super) fn tell_of_schema(&self) -> Result<(), LogError> {
        let Some(schema) = &self.session.answer_schema else { return Ok(()) };
        let text = format!(
            "A program reads your last message. It must be nothing but JSON that is valid against this schema: {}",
            schema.text
        );
        self.tell_model(NewsTopic::AnswerSchema, text)
    }

    /// Returns whether the answer fits the schema, if there is one. If not, the model has been told why.
    pub(super) fn check_answer(&mut self) -> Result<bool, Stop> {
        let problem = self
            .session
            .answer_schema
            .as_ref()
            .and_then(|schema| schema.problem_with(&self.answer));
        let Some(problem) = problem else { return Ok(true) };
        self.corrections += 1;
        if self.corrections > MAX_CORRECTIONS {
            let message = format!(
                "the answer does not fit --output-schema after {MAX_CORRECTIONS} corrections: {problem:.2000}"
            );
            return Err(Stop::new(TurnEnd::Failed, message));
        }
        self.tell_model(NewsTopic::AnswerSchema, format!("Your answer does not fit the schema: {problem:.2000}\nSend all of it again, as JSON alone."))?;
        Ok(false)
    }
}
