//! One open session. It takes its calls in order, so a cancellation never overtakes its prompt.

use agent_client_protocol_schema::v1 as acp;
use biu_events::{
    Event, Op, Query, Record, Reply, Request, Seq, SessionHandle, Status, TurnEnd, Update,
};
use biu_replay::Change;
use futures::StreamExt;
use futures::stream::{BoxStream, FuturesUnordered};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::asking::{self, PendingAnswer};
use crate::choices::Choices;
use crate::prompt;
use crate::rpc::{Call, Client, Outcome, error, refused};
use crate::updates::{Translator, remark};

pub(crate) struct Session {
    id: acp::SessionId,
    handle: SessionHandle,
    client: Client,
    translator: Translator,
    choices: Choices,
    prompts: Vec<PromptRequest>,
    /// The permission prompts and questions that the client has yet to answer.
    asking: FuturesUnordered<PendingAnswer>,
    /// Notices that wait for a prompt request, as the client shows text only during one.
    notices: Vec<String>,
    /// The slash commands that the client was last told of.
    commands: Vec<acp::AvailableCommand>,
}

/// A `session/prompt` request that has no response yet.
struct PromptRequest {
    request: Option<Value>,
    turn: Seq,
    is_cancelled: bool,
}

impl Session {
    /// Serves the session until `calls` is closed. `opening` is the call that asked for the
    /// session.
    pub(crate) async fn run(
        id: String,
        handle: SessionHandle,
        client: Client,
        opening: Call,
        calls: mpsc::UnboundedReceiver<Call>,
    ) {
        let mut updates = handle.follow(Seq::FIRST);
        match Self::open(id, &handle, &client, &opening, &mut updates).await {
            Ok(session) => session.serve(opening, calls, updates).await,
            Err(problem) => {
                let _ = handle.op(Op::Close).await;
                client.respond(opening.id, Err(problem)).await;
            }
        }
    }

    /// Folds the session's earlier records, and for `session/load` also shows them to the client.
    async fn open(
        id: String,
        handle: &SessionHandle,
        client: &Client,
        opening: &Call,
        updates: &mut BoxStream<'static, Update>,
    ) -> Outcome<Self> {
        let choices = Choices::of(handle).await?;
        let status = handle.status().await.map_err(refused)?;
        let mut session = Self {
            id: id.into(),
            handle: handle.clone(),
            client: client.clone(),
            translator: Translator::new(handle.clone(), &status),
            choices,
            prompts: Vec::new(),
            asking: FuturesUnordered::new(),
            notices: status.notices,
            commands: Vec::new(),
        };
        let mut seen = Seq::default();
        while seen < status.last_seq {
            match updates.next().await {
                Some(Update::Record(record)) => {
                    seen = record.seq;
                    let changes = session.translator.fold(&record);
                    if opening.method == "session/load" {
                        session.show(changes, &record).await;
                    }
                }
                Some(Update::Halted { message }) => {
                    return Err(error(acp::ErrorCode::InternalError, message));
                }
                Some(
                    Update::Output { .. }
                    | Update::Progress(_)
                    | Update::StatusChanged { .. }
                    | Update::Restarted,
                ) => {}
                None => break,
            }
        }
        Ok(session)
    }

    async fn serve(
        mut self,
        opening: Call,
        mut calls: mpsc::UnboundedReceiver<Call>,
        mut updates: BoxStream<'static, Update>,
    ) {
        let modes = self.choices.modes();
        let options = self.choices.options();
        let opened = match opening.method.as_str() {
            "session/new" => json!(
                acp::NewSessionResponse::new(self.id.clone()).modes(modes).config_options(options)
            ),
            _ => json!(acp::LoadSessionResponse::new().modes(modes).config_options(options)),
        };
        self.client.respond(opening.id, Ok(opened)).await;
        let _ = self.handle.op(Op::Prepare).await;
        self.report_state().await;
        loop {
            tokio::select! {
                biased;
                call = calls.recv() => match call {
                    Some(call) => self.handle_call(call).await,
                    None => break,
                },
                // The session refuses the answer to a prompt that is no longer open, which is
                // harmless.
                Some(op) = self.asking.next() => {
                    let _ = self.handle.op(op).await;
                }
                Some(update) = updates.next() => self.follow(update).await,
            }
        }
        let _ = self.handle.op(Op::Close).await;
        while let Some(update) = updates.next().await {
            self.follow(update).await;
        }
    }

    async fn handle_call(&mut self, call: Call) {
        let outcome = match call.method.as_str() {
            "session/prompt" => match prompt::post(&call, &self.handle).await {
                Ok(turn) => {
                    self.prompts.push(PromptRequest {
                        request: call.id,
                        turn,
                        is_cancelled: false,
                    });
                    return self.tell_notices().await;
                }
                Err(problem) => Err(problem),
            },
            "session/cancel" => {
                for prompt in &mut self.prompts {
                    prompt.is_cancelled = true;
                }
                let _ = self.handle.op(Op::Interrupt).await;
                Ok(json!({}))
            }
            _ => self.choices.set(&call, &self.handle).await,
        };
        self.client.respond(call.id, outcome).await;
    }

    async fn follow(&mut self, update: Update) {
        match update {
            Update::Record(record) => self.follow_record(&record).await,
            Update::Output { call, text } => {
                let update = self.translator.calls.output(&call, &text);
                self.update(update).await
            }
            Update::StatusChanged { notices } => {
                self.notices.extend(notices);
                self.tell_notices().await;
            }
            Update::Halted { message } => {
                for prompt in std::mem::take(&mut self.prompts) {
                    let failure = error(acp::ErrorCode::InternalError, &message);
                    self.client.respond(prompt.request, Err(failure)).await;
                }
            }
            Update::Progress(_) | Update::Restarted => {}
        }
    }

    async fn follow_record(&mut self, record: &Record) {
        // The turn is read first, because folding its last record ends it.
        let turn = self.translator.turn();
        let changes = self.translator.fold(record);
        for change in &changes {
            let asked = match change {
                Change::Asked { call, prompt } => {
                    let shown = self.translator.calls.proposal(call, &prompt.reason).await;
                    asking::permission(&self.client, &self.id, record.seq, shown, prompt).await
                }
                Change::Questioned(inquiry) => {
                    asking::questions(&self.client, &self.id, record.seq, inquiry).await
                }
                _ => continue,
            };
            self.asking.push(asked);
        }
        self.show(changes, record).await;
        match &record.event {
            Event::ModeChanged { .. } | Event::ModelSelected(_) | Event::ModelReplied { .. } => {
                self.report_status().await
            }
            Event::TurnEnded { reason, message, .. } => {
                self.asking.clear();
                self.report_state().await;
                if let Some(index) =
                    self.prompts.iter().position(|prompt| Some(prompt.turn) == turn)
                {
                    let PromptRequest { request, is_cancelled, .. } = self.prompts.remove(index);
                    let reason = if is_cancelled { TurnEnd::Interrupted } else { *reason };
                    self.client.respond(request, response(reason, message.as_deref())).await;
                }
            }
            _ => {}
        }
    }

    async fn show(&mut self, changes: Vec<Change<'_>>, record: &Record) {
        for change in changes {
            let update = self.translator.translate(change, record).await;
            self.update(update).await;
        }
    }

    async fn tell_notices(&mut self) {
        if !self.prompts.is_empty() {
            let notices: Vec<_> = self.notices.drain(..).map(|text| remark(&text)).collect();
            self.update(notices).await;
        }
    }

    /// Reports the status, and the slash commands if they have changed, as a turn may make them do.
    async fn report_state(&mut self) {
        self.report_status().await;
        let Ok(Reply::Commands(table)) = self.handle.request(Request::Query(Query::Commands)).await
        else {
            return;
        };
        let commands = prompt::offered(table);
        if commands != self.commands {
            self.commands.clone_from(&commands);
            self.update([acp::SessionUpdate::AvailableCommandsUpdate(
                acp::AvailableCommandsUpdate::new(commands),
            )])
            .await;
        }
    }

    async fn report_status(&mut self) {
        let Ok(status) = self.handle.status().await else { return };
        let changed = self.choices.follow(&status);
        self.update(changed.into_iter().chain(usage(&status))).await;
    }

    async fn update(
        &mut self,
        updates: impl IntoIterator<Item = acp::SessionUpdate, IntoIter: Send>,
    ) {
        for update in updates {
            self.client
                .notify("session/update", acp::SessionNotification::new(self.id.clone(), update))
                .await;
        }
    }
}

/// Returns the usage update. The protocol cannot say that something is unknown, so an unknown cost
/// is left out, and there is no update without a known window.
fn usage(status: &Status) -> Option<acp::SessionUpdate> {
    let cost =
        (status.usd > 0.0 || !status.is_cost_incomplete).then(|| acp::Cost::new(status.usd, "USD"));
    Some(acp::SessionUpdate::UsageUpdate(
        acp::UsageUpdate::new(status.context_tokens, status.window?).cost(cost),
    ))
}

/// Returns the response to the prompt request whose turn has ended for `reason`.
fn response(reason: TurnEnd, message: Option<&str>) -> Outcome {
    let stop = match reason {
        TurnEnd::Answered | TurnEnd::Blocked => acp::StopReason::EndTurn,
        TurnEnd::Interrupted => acp::StopReason::Cancelled,
        TurnEnd::MaxTurns | TurnEnd::MaxCost | TurnEnd::NoProgress | TurnEnd::RepeatedFailure => {
            acp::StopReason::MaxTurnRequests
        }
        TurnEnd::OutputLimit => acp::StopReason::MaxTokens,
        TurnEnd::Refused => acp::StopReason::Refusal,
        TurnEnd::Crashed | TurnEnd::Failed => {
            return Err(error(acp::ErrorCode::InternalError, message.unwrap_or("the turn failed")));
        }
    };
    Ok(json!(acp::PromptResponse::new(stop)))
}
