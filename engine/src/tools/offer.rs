//! Which tools an agent has at the moment.

use std::borrow::Cow;
use std::sync::OnceLock;

use biu_events::{JsonObject, ToolSpec};
use reqwest::Url;

use super::{ALL, CallContext, Pace, Plan, ToolError, Toolbox};

/// What holds for the whole run.
#[derive(Clone, Default)]
pub(crate) struct Offer {
    /// By `--tools`.
    chosen: Option<Vec<String>>,
    pub(crate) search_url: Option<Url>,
    /// The frontend can answer questions.
    pub(crate) can_ask: bool,
    pub(crate) is_in_repository: bool,
    /// So nothing outside the project may change.
    pub(crate) is_replay: bool,
}

impl Offer {
    pub(crate) fn of(names: Option<&[String]>) -> Result<Self, String> {
        let chosen = |names: &[String]| {
            let names = names.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
            names.map(|name| Ok(built_in(name)?.name().into_owned())).collect::<Result<_, String>>()
        };
        Ok(Self { chosen: names.map(chosen).transpose()?, ..Self::default() })
    }

    fn includes(&self, name: &str) -> bool {
        self.chosen.as_ref().is_none_or(|chosen| chosen.iter().any(|own| own == name))
    }
}

#[derive(Clone)]
pub(super) enum Callable {
    /// Its place in the table.
    BuiltIn(usize),
}

impl Callable {
    pub(super) fn name(&self) -> Cow<'static, str> {
        match self {
            Self::BuiltIn(index) => ALL[*index].name.into(),
        }
    }

    pub(super) fn pace(&self) -> Pace {
        match self {
            Self::BuiltIn(index) => ALL[*index].pace,
        }
    }

    pub(super) fn respell(&self, input: JsonObject) -> JsonObject {
        super::schema::respelled(input, &self.spec().input_schema)
    }

    pub(super) fn plan<'a>(
        &self,
        input: JsonObject,
        cx: &'a CallContext,
    ) -> Result<Plan<'a>, ToolError> {
        match self {
            Self::BuiltIn(index) => (ALL[*index].plan)(input, cx),
        }
    }

    pub(super) fn spec(&self) -> &ToolSpec {
        static SPECS: [OnceLock<ToolSpec>; ALL.len()] = [const { OnceLock::new() }; ALL.len()];
        match self {
            Self::BuiltIn(index) => SPECS[*index].get_or_init(ALL[*index].spec),
        }
    }
}

/// As a user may write it, in any case.
fn built_in(name: &str) -> Result<Callable, String> {
    let index = ALL.iter().position(|tool| tool.name.eq_ignore_ascii_case(name));
    index.map(Callable::BuiltIn).ok_or_else(|| {
        let known = ALL.iter().map(|tool| tool.name).collect::<Vec<_>>().join(", ");
        format!("there is no tool {name:?}. Choose from {known}.")
    })
}

impl Toolbox {
    pub(crate) fn specs(&self) -> Vec<ToolSpec> {
        self.offered().iter().map(|tool| tool.spec().clone()).collect()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    pub(crate) fn pace_of(&self, name: &str) -> Pace {
        self.find(name).map_or(Pace::Alone, |tool| tool.pace())
    }

    pub(super) fn is_main(&self) -> bool {
        self.agent_type.is_none()
    }

    pub(super) fn find(&self, name: &str) -> Option<Callable> {
        let index = ALL.iter().position(|tool| tool.name == name);
        index.filter(|&index| self.offers_built_in(index)).map(Callable::BuiltIn)
    }

    /// Offered or not.
    pub(super) fn named(&self, name: &str) -> Result<Callable, String> {
        built_in(name)
    }

    /// In the table's order whatever the user's, so that the same set gives the same request.
    pub(super) fn offered(&self) -> Vec<Callable> {
        (0..ALL.len()).filter(|&index| self.offers_built_in(index)).map(Callable::BuiltIn).collect()
    }

    fn offers_built_in(&self, index: usize) -> bool {
        self.may_use(ALL[index].name) && (ALL[index].is_usable)(self)
    }

    fn may_use(&self, name: &str) -> bool {
        self.offer.includes(name) && self.agent_type.as_ref().is_none_or(|own| own.may_use(name))
    }
}
