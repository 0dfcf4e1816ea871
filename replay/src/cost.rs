//! Tokens and dollars, with each request counted once however it ended.

use std::collections::HashMap;

use biu_events::{AgentId, Event, Record, Usage};

#[derive(Debug, Default)]
pub struct Cost {
    settled: Vec<ModelCost>,
    /// Each agent's latest request, whose usage a later report may still replace.
    latest: HashMap<Option<AgentId>, Attempt>,
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ModelCost {
    pub provider: String,
    pub model: String,
    pub usage: Usage,
    /// Absent when a price, or the usage of a request that produced output, is unknown.
    pub usd: Option<f64>,
}

#[derive(Debug)]
struct Attempt {
    cost: ModelCost,
    is_reported: bool,
}

impl Cost {
    pub fn apply(&mut self, record: &Record) {
        if let Event::ModelRequested(settings) = &record.event {
            let cost = ModelCost {
                provider: settings.choice.provider.clone(),
                model: settings.choice.model.clone(),
                usage: Usage::default(),
                usd: Some(0.0),
            };
            let attempt = Attempt { cost, is_reported: false };
            if let Some(earlier) = self.latest.insert(record.agent.clone(), attempt) {
                add(&mut self.settled, &earlier.cost);
            }
        }
        let Some(attempt) = self.latest.get_mut(&record.agent) else { return };
        match record.event {
            Event::UsageReported { usage, usd } => {
                (attempt.cost.usage, attempt.cost.usd, attempt.is_reported) = (usage, usd, true);
            }
            Event::TextStreamed { .. }
            | Event::ReasoningStreamed { .. }
            | Event::ModelReplied { .. }
                if !attempt.is_reported =>
            {
                attempt.cost.usd = None;
            }
            _ => {}
        }
    }

    /// One total for each model, by name.
    pub fn by_model(&self) -> Vec<ModelCost> {
        let mut totals = self.settled.clone();
        self.latest.values().for_each(|attempt| add(&mut totals, &attempt.cost));
        totals.sort_by(|a, b| (&a.provider, &a.model).cmp(&(&b.provider, &b.model)));
        totals
    }

    /// Absent when any part is unknown.
    pub fn usd(&self) -> Option<f64> {
        self.by_model().iter().try_fold(0.0, |sum, cost| Some(sum + cost.usd?))
    }
}

fn add(totals: &mut Vec<ModelCost>, cost: &ModelCost) {
    match totals.iter_mut().find(|t| t.provider == cost.provider && t.model == cost.model) {
        Some(total) => {
            total.usage += cost.usage;
            total.usd = total.usd.zip(cost.usd).map(|(sum, usd)| sum + usd);
        }
        None => totals.push(cost.clone()),
    }
}
