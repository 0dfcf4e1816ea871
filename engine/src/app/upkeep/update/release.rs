//! Fetches the manifest and the archives from the release server.

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};
use std::time::Duration;

use biu_replay::one_line;
use minisign_verify::PublicKey;
use reqwest::header::LOCATION;
use reqwest::{Response, Url};
use semver::Version;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{is_release, parse_version, signature};
use crate::app::upkeep::shown;
use crate::system::browser::is_web_page;
use crate::system::{blocking, http};

const MAX_MANIFEST_MIB: usize = 1;
const MAX_ARCHIVE_MIB: usize = 256;
const MAX_REDIRECTS: usize = 10;
const DOWNLOAD_WAIT: Duration = Duration::from_secs(600);

pub(super) struct Release {
    pub(super) version: Version,
    assets: Vec<Asset>,
    /// The URL that served the manifest. Relative URLs in the manifest start from it.
    base: Url,
}

#[derive(Deserialize)]
struct Manifest {
    version: String,
    #[serde(default)]
    assets: Vec<Asset>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Asset {
    platform: String,
    filename: String,
    #[serde(flatten)]
    archive: Download,
    /// The same release for package managers, by the kind of package: `npm` or `deb`.
    packages: BTreeMap<String, Download>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Download {
    url: String,
    sha256: String,
}

impl Release {
    /// Fetches the manifest. If there is a `key`, the manifest must be signed with it.
    pub(super) async fn fetch(
        url: &Url,
        key: Option<&PublicKey>,
        wait: Duration,
    ) -> Result<Self, String> {
        let (body, base) = get(url, MAX_MANIFEST_MIB, wait).await?;
        if let Some(key) = key {
            let mut fetched = get(&signature::url_beside(url), MAX_MANIFEST_MIB, wait).await;
            // A server may redirect only the manifest's own URL.
            if fetched.is_err() && base != *url {
                fetched =
                    get(&signature::url_beside(&base), MAX_MANIFEST_MIB, wait).await.or(fetched);
            }
            fetched.and_then(|(found, _)| signature::verify(&body, &found, key)).map_err(
                |why| format!("{} is not signed with update.public_key: {why}", shown(url)),
            )?;
        }
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        let unfit = |problem: &str| {
            format!("{} is not a release manifest: {}", shown(url), one_line(problem, 200))
        };
        let Manifest { version, assets } =
            serde_json::from_slice(json).map_err(|error| unfit(&error.to_string()))?;
        let version = parse_version(&version)
            .ok_or_else(|| unfit(&format!("{version:?} is not a version such as 1.2.3")))?;
        Ok(Self { version, assets, base })
    }

    pub(super) fn supersedes(&self, installed: &Version) -> bool {
        is_release(&self.version) && self.version > *installed
    }

    /// Downloads this platform's package of that kind, or else its archive, and verifies the checksum.
    pub(super) async fn download(&self, package: Option<&str>) -> Result<Vec<u8>, String> {
        let lacks = |what: &str| {
            format!("release {} has no {what} for {OS} {ARCH}. Tell its publisher", self.version)
        };
        let asset = asset_for(&self.assets, OS, ARCH).ok_or_else(|| lacks("archive"))?;
        let asset = match package {
            Some(kind) => {
                asset.packages.get(kind).ok_or_else(|| lacks(&format!("{kind} package")))?
            }
            None => &asset.archive,
        };
        let expected = asset.sha256.trim().to_lowercase();
        if expected.len() != 64 || !expected.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(lacks("SHA-256 checksum"));
        }
        let url = match self.base.join(&asset.url) {
            Ok(url) if !asset.url.is_empty() && is_web_page(&url) => url,
            _ => return Err(lacks("http or https URL")),
        };
        let fetched = get(&url, MAX_ARCHIVE_MIB, DOWNLOAD_WAIT).await;
        let (archive, _) = fetched.map_err(|problem| format!("{problem}. Try again later"))?;
        blocking(move || match format!("{:x}", Sha256::digest(&archive)) {
            found if found == expected => Ok(archive),
            found => Err(format!(
                "the SHA-256 checksum of {} is {found}, but the manifest says {expected}. \
                 Try again, or tell the release's publisher",
                shown(&url)
            )),
        })
        .await
    }
}

/// Picks the asset for a platform by its `platform` field or by its file name. One that matches by
/// both is preferred.
fn asset_for<'a>(assets: &'a [Asset], os: &str, arch: &str) -> Option<&'a Asset> {
    let (systems, system_in_file) = match os {
        "linux" => (&["linux"][..], "Linux"),
        "macos" => (&["darwin", "macos"][..], "Darwin"),
        _ => return None,
    };
    let (processor, processor_in_file) = match arch {
        "x86_64" => ("x64", "x86_64"),
        "aarch64" => ("arm64", "arm64"),
        _ => return None,
    };
    let ending = format!("_{system_in_file}_{processor_in_file}.tar.gz");
    let fit = |asset: &&Asset| {
        let is_platform = |system| asset.platform == format!("biu-{system}-{processor}");
        let is_file = asset.filename.starts_with("biu_") && asset.filename.ends_with(&ending);
        (systems.iter().any(is_platform), is_file)
    };
    assets.iter().filter(|asset| fit(asset) != (false, false)).max_by_key(fit)
}

/// Returns the body at `url`, and the URL that served it after redirects.
async fn get(url: &Url, limit_mib: usize, wait: Duration) -> Result<(Vec<u8>, Url), String> {
    let read = async {
        let response = follow_redirects(url.clone()).await?;
        let served_by = response.url().clone();
        match http::read_body(response, limit_mib << 20).await.map_err(http::describe)? {
            (_, true) => Err(format!("it is larger than {limit_mib} MiB")),
            (body, false) => Ok((body, served_by)),
        }
    };
    let late = |_| Err(format!("it took longer than {} s", wait.as_secs()));
    let fetched = tokio::time::timeout(wait, read).await.unwrap_or_else(late);
    fetched.map_err(|problem| format!("cannot fetch {}: {problem}", shown(url)))
}

/// Requests `url`, and follows its redirects. Each step gets a client of its own, because the
/// certificates and the proxy depend on the URL.
async fn follow_redirects(mut url: Url) -> Result<Response, String> {
    for _ in 0..=MAX_REDIRECTS {
        let origin = url.clone();
        let client = blocking(move || http::client_for(&origin)).await?;
        let response = client.get(url.clone()).send().await.map_err(http::describe)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let location =
            if status.is_redirection() { response.headers().get(LOCATION) } else { None };
        let next = location.and_then(|location| url.join(location.to_str().ok()?).ok());
        let next = next.ok_or_else(|| format!("the server answered {status}"))?;
        if next.scheme() != "https" && next.scheme() != url.scheme() {
            return Err("it redirects to a URL that is not https".to_owned());
        }
        url = next;
    }
    Err(format!("it redirects more than {MAX_REDIRECTS} times"))
}
