//! Stores secrets in the system's keychain. Every call has a time limit, because the keychain can
//! block for ever on a dead bus, or on a dialog that nobody sees.

use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::Duration;

#[cfg(target_os = "macos")]
use apple_native_keyring_store::keychain::Store;
#[cfg(target_os = "linux")]
use dbus_secret_service_keyring_store::Store;
use keyring_core::api::CredentialStoreApi;
use keyring_core::{Entry, Error};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{Environment, http, lock};

const SERVICE: &str = "com.biumind.biu";
const CONNECT_LIMIT: Duration = Duration::from_secs(3);
/// This leaves enough time to type a password into the keychain's dialog.
const CALL_LIMIT: Duration = Duration::from_secs(15);

/// The connection to the keychain, which the first use makes.
static STORE: LazyLock<Option<Arc<Store>>> = LazyLock::new(|| Store::new().ok());

/// This has a strong reference for as long as a call that timed out still blocks. There is one
/// connection for the whole process, so a further call would only queue behind that one.
static OVERDUE: Mutex<Weak<()>> = Mutex::new(Weak::new());

/// Why the keychain cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unavailable {
    #[error("no keychain is running")]
    Absent,
    #[error("the keychain does not answer; it may be locked")]
    Silent,
    #[error("the keychain refused ({0}); it may be locked")]
    Refused(String),
}

/// One of biu's entries in the keychain.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Keychain {
    may_exist: bool,
    account: &'static str,
}

impl Keychain {
    /// Names the entry of `account`, and checks whether `env` points to a keychain at all. Without
    /// that check, the library would find the desktop's keychain even from an environment that was
    /// emptied to keep biu apart from it.
    pub(crate) fn of(env: &Environment, account: &'static str) -> Self {
        let may_exist = if cfg!(target_os = "macos") {
            env.home().join("Library/Keychains").is_dir()
        } else {
            env.var("DBUS_SESSION_BUS_ADDRESS").or(env.var("XDG_RUNTIME_DIR")).is_some()
        };
        Self { may_exist, account }
    }

    /// Checks that a keychain is running, without opening a dialog.
    pub(crate) async fn connect(self) -> Result<(), Unavailable> {
        let is_there = self.may_exist && within(CONNECT_LIMIT, || STORE.is_some()).await?;
        if is_there { Ok(()) } else { Err(Unavailable::Absent) }
    }

    pub(crate) async fn read(self) -> Result<Option<String>, Unavailable> {
        self.call(|entry| match entry.get_secret() {
            Err(Error::NoEntry) => Ok(None),
            secret => Ok(Some(String::from_utf8_lossy(&secret?).into_owned())),
        })
        .await
    }

    pub(crate) async fn write(self, text: String) -> Result<(), Unavailable> {
        self.call(move |entry| entry.set_password(&text)).await
    }

    pub(crate) async fn delete(self) -> Result<(), Unavailable> {
        self.call(|entry| match entry.delete_credential() {
            Err(Error::NoEntry) => Ok(()),
            deleted => deleted,
        })
        .await
    }

    async fn call<T: Send + 'static>(
        self,
        work: impl FnOnce(Entry) -> keyring_core::Result<T> + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.connect().await?;
        let store = STORE.as_ref().ok_or(Unavailable::Absent)?;
        let call = move || store.build(SERVICE, self.account, None).and_then(work);
        let done = within(CALL_LIMIT, call).await?;
        done.map_err(|error| Unavailable::Refused(http::innermost(&error)))
    }
}

/// Runs `work` with a time limit. It gets a thread of its own, because the runtime waits for its
/// blocking threads when biu exits.
async fn within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Unavailable> {
    if lock(&OVERDUE).strong_count() > 0 {
        return Err(Unavailable::Silent);
    }
    let (sender, receiver) = oneshot::channel();
    let running = Arc::new(());
    let call = Arc::downgrade(&running);
    let thread = std::thread::Builder::new().spawn(move || {
        let _running = running;
        let _ = sender.send(work());
    });
    thread.map_err(|cause| Unavailable::Refused(cause.to_string()))?;
    if let Ok(Ok(value)) = timeout(limit, receiver).await {
        return Ok(value);
    }
    *lock(&OVERDUE) = call;
    Err(Unavailable::Silent)
}
