//! Puts a session together from its parts, and starts its actor.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use biu_events::{
    Block, EarlierMessage, Event, LogError, MessageId, PermissionMode, Refusal, RefusalKind,
    SessionHandle, StopReason,
};
use reqwest::Url;

use super::App;
use super::answer_schema::AnswerSchema;
use super::script::log_whole;
use super::{
    Budget, ReplySource, Session, SessionOptions, SystemPrompt, actor, permissions, resume,
    secrets, transport,
};
use crate::config::Config;
use crate::config::settings::{Settings, SettingsStore, Trust};
use crate::extensions::{Extensions, McpHost};
use crate::git::Repository;
use crate::git::worktree::Worktrees;
use crate::journal::RecordObserver;
use crate::journal::{Journal, Resumed, Storage};
use crate::permissions::{EditScope, Gate};
use crate::providers::ModelReply;
use crate::system::Environment;
use crate::system::process::Supervisor;
use crate::tools::check_hooks;
use crate::tools::hooks::{Hooks, StatusLine};
use crate::tools::{Background, ToolOffer, Toolbox};
use crate::workspace::{PathIndex, Workspace};

pub(crate) struct SessionBuilder {
    pub(crate) env: Environment,
    pub(crate) resumed: Resumed,
    pub(crate) notices: Vec<String>,
    /// The settings at start-up. Whatever is fixed for the whole run is taken from this one reading.
    pub(crate) settings: Arc<Settings>,
    config: Arc<Config>,
    offer: ToolOffer,
    pub(crate) observer: Option<RecordObserver>,
    store: Arc<SettingsStore>,
}

impl SessionBuilder {
    pub(crate) fn new(
        env: Environment,
        config: Arc<Config>,
        trust: Trust,
        options: &SessionOptions,
        mut notices: Vec<String>,
    ) -> Result<Self, Refusal> {
        let mut offer = ToolOffer::of(options.tools.as_deref())
            .map_err(|problem| Refusal::new(RefusalKind::Usage, problem))?;
        let store = SettingsStore::open(&env, config.clone(), trust)?;
        let settings = store.current();
        notices.extend_from_slice(&settings.notices);
        offer.search_url = search_url(&config, &mut notices);
        offer.can_ask = options.answers_questions;
        offer.is_in_repository = Repository::around(env.project()).is_some();
        let env = env.with_variables(&settings.env);
        let env = config.with_secrets(env, &options.route, &settings.passed_variables);
        secrets::watch_usual_places(&env);
        Ok(Self {
            env,
            resumed: Resumed::default(),
            notices,
            settings,
            config,
            offer,
            observer: None,
            store: Arc::new(store),
        })
    }

    pub(crate) fn start(
        self,
        options: &SessionOptions,
        replies: ReplySource,
        app: Arc<dyn App>,
    ) -> Result<SessionHandle, Refusal> {
        let Self { env, mut resumed, mut notices, settings, config, mut offer, observer, store } =
            self;
        crate::tools::check_denying_flags(&settings.rules)
            .map_err(|problem| Refusal::new(RefusalKind::Usage, problem))?;
        let is_first_start = !options.is_for_subcommand
            && !options.no_log
            && options.resume.is_none()
            && !env.sessions().folder(env.project()).exists();
        let read_schema = |file: &std::path::PathBuf| {
            AnswerSchema::read(&env.project().join(file)).map_err(|problem| {
                Refusal::new(
                    RefusalKind::Usage,
                    format!("--output-schema {}: {problem}.", file.display()),
                )
            })
        };
        let answer_schema = options.answer_schema.as_ref().map(read_schema).transpose()?;
        notices.extend(match &options.worktree {
            Some(name) => start_in_worktree(name, &settings, &env, &mut resumed)?,
            None => resume::check_worktree(&mut resumed, &env),
        });
        let journal = Journal::new(
            storage(options, &env)?,
            env.project(),
            resumed,
            observer,
            env.secrets().clone(),
        );
        let workspace = Arc::new(Workspace::new(env, journal.clone()));
        let env = workspace.env().clone();
        offer.is_replay = matches!(replies, ReplySource::Recorded(_));
        let edit_scope = if offer.is_replay { EditScope::ProjectOnly } else { EditScope::Anywhere };
        let authority = permissions::set_up(store.clone(), &env, options, edit_scope)?;
        notices.extend(permissions::keep_stricter_mode(&authority, &journal, options));
        notices.extend(permissions::not_restored(&authority, &journal));
        let drafts = journal.read(|state| {
            state.activity.queue().iter().map(|queued| queued.content.clone()).collect()
        });
        resume::clean_up_after_crash(&journal, &workspace);
        begin_log(&journal, options, authority.mode())?;
        let authority = Arc::new(authority);
        let gate = Gate::new(journal.clone(), authority.clone());
        let mcp = McpHost::new(config.clone(), env.clone(), journal.clone(), offer.can_ask);
        let extensions = Arc::new(Extensions::new(
            env.clone(),
            store.clone(),
            authority.clone(),
            gate.clone(),
            mcp,
        ));
        notices.extend(extensions.not_yet_told(&extensions.refresh()));
        notices.extend(extensions.not_yet_told(&permissions::rule_notices(&settings, &extensions)));
        let of_plugins = extensions.catalog().plugin_hooks();
        let hooks = Hooks::new(
            settings.hooks.iter().chain(&of_plugins),
            store.clone(),
            authority.clone(),
            journal.clone(),
            workspace.clone(),
            &mut notices,
        );
        notices.extend(check_hooks(&hooks.all));
        let session = Arc::new_cyclic(|session: &Weak<Session>| Session {
            status_line: StatusLine::new(Supervisor::new(journal.log_folder())),
            paths: PathIndex::default(),
            kept_history: Default::default(),
            asides: Default::default(),
            shell_news: Default::default(),
            tools: Arc::new(Toolbox {
                offer,
                agent_type: None,
                fit: Arc::default(),
                hooks,
                settings: store.clone(),
                authority: authority.clone(),
                gate: gate.clone(),
                inquiries: Arc::default(),
                extensions: extensions.clone(),
                delegator: session.clone(),
                workspace: workspace.clone(),
                background: Arc::new(Background::new(journal.clone(), env.data_dir())),
                into_copy: None,
                journal: journal.clone(),
                env: env.clone(),
            }),
            env,
            settings: store,
            authority,
            gate,
            extensions,
            workspace,
            app,
            journal,
            replies,
            system_prompt: SystemPrompt::new(options.system.as_deref()),
            max_turns: options.max_turns,
            max_wait: options.max_wait,
            first_goal: options.goal.clone().into(),
            approved_checks: Default::default(),
            answer_schema,
            crew: Arc::default(),
            budget: Budget::new(options.max_cost, options.spent.clone().unwrap_or_default()),
            compaction: config.compaction,
            config,
            route_flags: options.route.clone(),
            is_resumed: options.resume.is_some().into(),
            has_started: AtomicBool::new(false),
        });
        session.gate.prepare_sandbox();
        if is_first_start {
            notices.extend(session.app.welcome(&session));
        }
        Ok(transport::spawn(actor::Actor::new(session, notices, drafts)))
    }
}

/// Makes the run start in the worktree of `--worktree`. Returns what the user should know about it.
fn start_in_worktree(
    name: &str,
    settings: &Settings,
    env: &Environment,
    resumed: &mut Resumed,
) -> Result<Option<String>, Refusal> {
    let opened = Worktrees { env, is_trusted: settings.is_trusted, is_confined: false }.open(name);
    let (path, remark) = opened
        .map_err(|problem| Refusal::new(RefusalKind::Config, format!("--worktree: {problem}.")))?;
    resumed.start_folder = Some(path.into());
    Ok(remark)
}

/// Logs the history that the conversation begins with. A session with an alias first opens its log if that
/// is needed for clients to find it again, or to see the end of what a crash left open.
fn begin_log(
    journal: &Journal,
    options: &SessionOptions,
    mode: PermissionMode,
) -> Result<(), LogError> {
    let has_open_work = journal
        .read(|state| state.activity.turn().is_some() || state.tasks.running().next().is_some());
    if journal.alias().is_some() && (has_open_work || journal.tip().is_none()) {
        journal.open()?;
        // A restart compares the logged mode with the daemon's, also if no turn has run yet.
        let event = Event::ModeChanged { mode, chosen: false };
        journal.commit_from(|state| (state.mode != mode).then_some(event))?;
    }
    for said in &options.history {
        match said {
            EarlierMessage::User(text) => {
                journal.commit(Event::UserMessage {
                    uuid: MessageId::generate(),
                    content: text.clone(),
                    typed: None,
                    attachments: Vec::new(),
                })?;
            }
            EarlierMessage::Model(text) => {
                let reply =
                    ModelReply { stop: StopReason::EndTurn, blocks: vec![Block::text(text)] };
                log_whole(&reply, journal)?;
            }
        }
    }
    Ok(())
}

fn storage(options: &SessionOptions, env: &Environment) -> Result<Storage, Refusal> {
    if !options.no_log {
        let root = env.root().to_owned();
        let find_commit = move || Repository::around(&root)?.head()?.commit;
        env.secrets().keep_fingerprints_in(&env.data_dir(), env.root(), find_commit);
        return Ok(Storage::lasting(env.sessions(), env.blobs()));
    }
    Storage::temporary(env.blobs()).map_err(|cause| {
        let message = format!("cannot create a temporary folder: {cause}. Set TMPDIR.");
        Refusal::new(RefusalKind::Storage, message)
    })
}

fn search_url(config: &Config, notices: &mut Vec<String>) -> Option<Url> {
    let url = Url::parse(config.search.searxng_url.as_ref()?).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    if url.is_none() {
        notices.push(format!(
            "{}: search.searxng_url is not an http or https URL, so there is no WebSearch",
            config.path.display()
        ));
    }
    url
}
