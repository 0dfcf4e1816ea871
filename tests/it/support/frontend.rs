//! A session in this process, with all that passes through its handle sent as JSON.

use biu_engine::{Environment, Resume, SessionOptions};
use biu_events::{
    Answer, Delivery, Event, MessageId, Op, Record, Refusal, Reply, Request, Seq, SessionHandle,
    Transport, TurnEnd, Update,
};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use serde_json::json;

use super::{PATIENCE, World};

/// Stands in for a socket.
struct OverJson(SessionHandle);

fn over_json<T: serde::Serialize + serde::de::DeserializeOwned>(value: T) -> T {
    serde_json::from_str(&serde_json::to_string(&value).unwrap()).unwrap()
}

impl Transport for OverJson {
    fn request(&self, request: Request) -> BoxFuture<'_, Result<Reply, Refusal>> {
        self.0.request(over_json(request)).map(over_json).boxed()
    }

    fn follow(&self, from: Seq) -> BoxStream<'static, Update> {
        self.0.follow(from).map(over_json).boxed()
    }
}

pub(crate) struct Frontend {
    pub(crate) handle: SessionHandle,
    pub(crate) updates: BoxStream<'static, Update>,
}

impl Frontend {
    pub(crate) fn open(world: &World, resume: Option<Resume>) -> Self {
        Self::with(world, |options| options.resume = resume)
    }

    pub(crate) fn with(world: &World, choose: impl FnOnce(&mut SessionOptions)) -> Self {
        let env = Environment::new(world.home.clone(), &world.project, &world.env).unwrap();
        let mut options = SessionOptions::default();
        choose(&mut options);
        let handle = SessionHandle::new(OverJson(biu_engine::open(env, &options).unwrap()));
        Self { updates: handle.follow(Seq::FIRST), handle }
    }

    pub(crate) async fn submit(&self, text: &str, delivery: Delivery) -> Reply {
        self.handle.op(Op::Submit { text: text.into(), delivery }).await.unwrap()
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
        let Reply::Command(output) = self.submit(text, Delivery::Steer).await else {
            panic!("no command")
        };
        json!(output).to_string()
    }

    /// `allow`, `ask` or `deny`, and then why.
    pub(crate) async fn explain(&self, call: &str) -> (String, String) {
        let output = self.command(&format!("/permissions explain {call}")).await;
        let rows =
            &serde_json::from_str::<serde_json::Value>(&output).unwrap()["sections"][0]["rows"];
        (rows[0][1].as_str().unwrap().to_owned(), output)
    }
}
