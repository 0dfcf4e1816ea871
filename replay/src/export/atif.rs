//! Writes a conversation in the Agent Trajectory Interchange Format. It has every step that was taken, also
//! those that were rewound, and each subagent and attempt as a trajectory within the main one.

use std::collections::BTreeMap;
use std::io::{self, Write};

use biu_events::{AgentId, Block, CallId, CallOutcome, Event, Record, ToolCall};
use serde_json::{Value, json};

use super::{Document, Masking, Overview};
use crate::{Cost, Passage, message_as_sent};

const SCHEMA_VERSION: &str = "ATIF-v1.7";

#[derive(Default)]
pub(super) struct Trajectories {
    main: Trajectory,
    subagents: BTreeMap<AgentId, Trajectory>,
    /// The version of biu that wrote the last log.
    version: String,
    /// The cost of all requests, those of subagents and summaries included.
    total: Cost,
}

#[derive(Default)]
struct Trajectory {
    /// The steps that have not been written yet.
    steps: Vec<Value>,
    count: usize,
    model: Option<String>,
    /// The figures of the request whose reply has yet to come.
    metrics: Option<Value>,
    cost: Cost,
}

impl Document for Trajectories {
    fn begin(&mut self, overview: &Overview, out: &mut dyn Write) -> io::Result<()> {
        write!(
            out,
            r#"{{"schema_version":"{SCHEMA_VERSION}","session_id":{},"steps":["#,
            json!(overview.id)
        )
    }

    fn follow(
        &mut self,
        record: &Record,
        masking: &Masking,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.total.apply(record);
        match (&record.agent, &record.event) {
            (None, Event::SessionStarted { biu, .. }) => self.version.clone_from(biu),
            // Every call has its result by now, so no earlier step changes any more.
            (None, Event::ModelRequested(_)) => self.main.write_steps(out)?,
            (Some(id), Event::AgentStarted { call, description, manner, .. }) => {
                let own = self.subagents.entry(id.clone()).or_default();
                // The format wants at least one step, whatever becomes of the subagent.
                own.add(record, "system", masking.text(&format!("{id} starts: {description}")));
                let caller =
                    manner.parent.as_ref().and_then(|parent| self.subagents.get_mut(parent));
                if let Some(result) = caller.unwrap_or(&mut self.main).result_of(call) {
                    result["subagent_trajectory_ref"] = json!([{"trajectory_id": id}]);
                }
            }
            _ => {}
        }
        let own =
            record.agent.as_ref().map_or(Some(&mut self.main), |id| self.subagents.get_mut(id));
        if let Some(own) = own {
            own.apply(record, masking);
        }
        Ok(())
    }

    fn add(&mut self, _: &Passage, _: bool, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn end(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.main.count == 0 {
            self.main.count = 1;
            self.main.steps.push(
                json!({"step_id": 1, "source": "system", "message": "The conversation is empty."}),
            );
        }
        self.main.write_steps(out)?;
        let agent = |own: &Trajectory| json!({"name": "biu", "version": self.version, "model_name": own.model});
        let mut subagents = Vec::new();
        for (id, own) in &self.subagents {
            subagents.push(json!({
                "schema_version": SCHEMA_VERSION,
                "trajectory_id": id,
                "agent": agent(own),
                "steps": own.steps,
                "final_metrics": totals(&own.cost, own.count),
            }));
        }
        write!(
            out,
            "\n],\"agent\":{},\"final_metrics\":{}",
            agent(&self.main),
            totals(&self.total, self.main.count)
        )?;
        if !subagents.is_empty() {
            write!(out, ",\"subagent_trajectories\":{}", Value::from(subagents))?;
        }
        writeln!(out, "}}")
    }
}

impl Trajectory {
    fn apply(&mut self, record: &Record, masking: &Masking) {
        self.cost.apply(record);
        match &record.event {
            Event::UserMessage { content, attachments, .. } => {
                self.add(record, "user", masking.text(&message_as_sent(content, attachments).text));
            }
            Event::ContextRebuilt { instructions, surroundings, .. } => {
                self.add(
                    record,
                    "system",
                    masking.text(&format!("{instructions}\n\n{surroundings}")),
                );
            }
            Event::NewsAdded { text, .. }
            | Event::InstructionsAdded { text, .. }
            | Event::ContextCompacted { summary: text, .. } => {
                self.add(record, "system", masking.text(text));
            }
            Event::ModelRequested(settings) => {
                self.model = Some(settings.choice.model.clone());
                self.metrics = Some(json!({}));
            }
            Event::UsageReported { usage, usd } => {
                self.metrics = Some(json!({
                    "prompt_tokens": usage.prompt(),
                    "completion_tokens": usage.output,
                    "cached_tokens": usage.cache_read,
                    "cost_usd": usd,
                }));
            }
            Event::ModelReplied { blocks, .. } => {
                let text: String = blocks.iter().filter_map(Block::as_text).collect();
                self.add_reply(
                    record,
                    masking.text(&text),
                    blocks.iter().filter_map(Block::as_call),
                    masking,
                );
            }
            Event::CallRequested { call, name, arguments, .. } => {
                self.metrics = None;
                self.add_reply(
                    record,
                    String::new(),
                    [&ToolCall::new(call.clone(), name, arguments.clone())],
                    masking,
                );
            }
            Event::ToolFinished { call, outcome, output } => {
                if let Some(result) = self.result_of(call) {
                    result["content"] = masking.output(&output.text).into();
                    result["extra"] = json!({"is_error": *outcome != CallOutcome::Ok});
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, record: &Record, source: &str, message: String) -> &mut Value {
        self.count += 1;
        self.steps.push_mut(json!({"step_id": self.count, "timestamp": record.ts, "source": source, "message": message}))
    }

    /// Adds a step of the agent's. One that follows no request is biu's own, such as the run of a check.
    fn add_reply<'a>(
        &mut self,
        record: &Record,
        text: String,
        calls: impl IntoIterator<Item = &'a ToolCall>,
        masking: &Masking,
    ) {
        let (model, metrics) = (self.model.clone(), self.metrics.take());
        let step = self.add(record, "agent", text);
        step["llm_call_count"] = u8::from(metrics.is_some()).into();
        if let Some(metrics) = metrics {
            step["model_name"] = model.into();
            step["metrics"] = metrics;
        }
        let (mut listed, mut results) = (Vec::new(), Vec::new());
        for call in calls {
            listed.push(json!({"tool_call_id": call.id, "function_name": call.name, "arguments": masking.input(call)}));
            results.push(json!({"source_call_id": call.id}));
        }
        if !listed.is_empty() {
            step["tool_calls"] = listed.into();
            step["observation"] = json!({"results": results});
        }
    }

    fn result_of(&mut self, call: &CallId) -> Option<&mut Value> {
        let lists = self
            .steps
            .iter_mut()
            .rev()
            .filter_map(|step| step.pointer_mut("/observation/results")?.as_array_mut());
        lists.flatten().find(|result| result["source_call_id"] == call.as_str())
    }

    fn write_steps(&mut self, out: &mut dyn Write) -> io::Result<()> {
        for step in self.steps.drain(..) {
            let separator = if step["step_id"] == 1 { "" } else { "," };
            write!(out, "{separator}\n{step}")?;
        }
        Ok(())
    }
}

fn totals(cost: &Cost, steps: usize) -> Value {
    let (usage, spend) = (cost.usage(), cost.spend());
    json!({
        "total_prompt_tokens": usage.prompt(),
        "total_completion_tokens": usage.output,
        "total_cached_tokens": usage.cache_read,
        "total_cost_usd": spend.at_least(),
        "total_steps": steps,
    })
}
