//! A session through its handle.

use biu_bridge::Remote;
use biu_engine::{Environment, Resume, SessionOptions};
use biu_events::{
    Answer, Delivery, Event, MessageId, Op, Record, Reply, Seq, SessionHandle, Submission, TurnEnd,
    Update,
};
use futures::StreamExt;
use futures::stream::BoxStream;
use serde_json::json;

use super::{Daemon, PATIENCE, World};

/// Where a session runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    ThisProcess,
    Daemon,
}

pub(crate) struct Frontend {
    pub(crate) handle: SessionHandle,
    pub(crate) updates: BoxStream<'static, Update>,
    pub(crate) daemon: Option<Daemon>,
}

impl Frontend {
    pub(crate) fn open(world: &World, resume: Option<Resume>) -> Self {
        Self::with(world, |options| options.resume = resume)
    }

    pub(crate) fn with(world: &World, choose: impl FnOnce(&mut SessionOptions)) -> Self {
        let env = Environment::new(world.home.clone(), &world.project, &world.env).unwrap();
        let mut options = SessionOptions::default();
        choose(&mut options);
        Self::of(biu_engine::open(env, &options).unwrap())
    }

    pub(crate) fn of(handle: SessionHandle) -> Self {
        Self { updates: handle.follow(Seq::FIRST), handle, daemon: None }
    }

    /// A new conversation, or else the latest.
    pub(crate) async fn at(place: Place, world: &World) -> Self {
        if place == Place::ThisProcess {
            return Self::open(world, world.logs().pop().map(|_| Resume::Latest));
        }
        let daemon = world.serve(&[]);
        let remote =
            Remote::new(&daemon.address, world.env.get("BIU_BRIDGE_TOKEN").cloned()).unwrap();
        let alias = match remote.sessions().await.unwrap().into_iter().next() {
            Some(latest) => latest.id,
            None => remote.create_session().await.unwrap(),
        };
        Self { daemon: Some(daemon), ..Self::of(remote.open(alias).await.unwrap()) }
    }

    pub(crate) async fn submit(&self, text: &str, delivery: Delivery) -> Reply {
        self.handle.op(Op::Submit(Submission::typed(text.into(), delivery))).await.unwrap()
    }

    pub(crate) async fn queue(&self, text: &str, delivery: Delivery) -> MessageId {
        let Reply::Queued { uuid } = self.submit(text, delivery).await else {
            panic!("not queued")
        };
        uuid
    }

    pub(crate) async fn next_update(&mut self) -> Update {
        tokio::time::timeout(PATIENCE, self.updates.next()).await.unwrap().unwrap()
    }

    pub(crate) async fn until(&mut self, is_it: impl Fn(&Event) -> bool) -> Record {
        loop {
            match self.next_update().await {
                Update::Record(record) if is_it(&record.event) => return (*record).clone(),
                _ => {}
            }
        }
    }

    pub(crate) async fn prompt(&mut self) -> Seq {
        self.until(|event| matches!(event, Event::PermissionRequested(_))).await.seq
    }

    pub(crate) async fn allow(&self, prompt: Seq) {
        self.handle.op(Op::Answer { prompt, answer: Answer::Allow }).await.unwrap();
    }

    pub(crate) async fn turn_end(&mut self) -> TurnEnd {
        let record = self.until(|event| matches!(event, Event::TurnEnded { .. })).await;
        let Event::TurnEnded { reason, .. } = record.event else { unreachable!() };
        reason
    }

    pub(crate) async fn command(&self, text: &str) -> String {
        let mut updates = match self.submit(text, Delivery::Steer).await {
            Reply::Command(output) => return json!(output).to_string(),
            Reply::WorkStarted { turn } => Self::of(self.handle.clone()).from(turn),
            _ => panic!("no command"),
        };
        let finished = updates.until(|event| matches!(event, Event::CommandFinished { .. })).await;
        updates.turn_end().await;
        json!(finished).to_string()
    }

    fn from(self, seq: Seq) -> Self {
        Self { updates: self.handle.follow(seq), ..self }
    }

    /// `allow`, `ask` or `deny`, and then why.
    pub(crate) async fn explain(&self, call: &str) -> (String, String) {
        let output = self.command(&format!("/permissions explain {call}")).await;
        let rows =
            &serde_json::from_str::<serde_json::Value>(&output).unwrap()["sections"][0]["rows"];
        (rows[0][1].as_str().unwrap().to_owned(), output)
    }
}
