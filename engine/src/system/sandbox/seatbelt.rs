//! The sandbox on macOS: a profile for `sandbox-exec`. Paths are passed as parameters, so none is
//! ever read as profile text.
//!
//! macOS has no namespaces. So commands share the user's `/tmp` and loopback, and the profile closes
//! the ports on which the user's programs were listening when the sandbox started.

#![cfg_attr(native_linux, expect(dead_code, reason = "here only the profile is tested"))]

use std::ffi::OsString;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::folders::Folders;
use super::policy::{Network, Rights, SandboxPolicy};
use crate::system::Environment;
use crate::system::process::Launch;

const PROGRAM: &str = "/usr/bin/sandbox-exec";
const BASE: &str = r#"(version 1)
(deny default)
(allow process-fork process-exec sysctl-read file-read* ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper") (global-name "com.apple.trustd.agent") (global-name "com.apple.FSEvents"))
(allow file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/stdout" "/dev/stderr" "/dev/ptmx") (subpath "/dev/fd"))
(allow system-socket)
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;
const USERS_NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"#;

pub(crate) struct Backend {
    users_ports: Vec<u16>,
}

impl Backend {
    pub(crate) fn start(_: &Environment) -> Result<Self, String> {
        if !Path::new(PROGRAM).is_file() {
            return Err(format!("this system has no {PROGRAM}"));
        }
        let listing = Command::new("/usr/sbin/netstat").args(["-an", "-p", "tcp"]).output();
        let listing = listing.map_err(|cause| format!("cannot list the open ports: {cause}"))?;
        Ok(Self { users_ports: listening_ports(&String::from_utf8_lossy(&listing.stdout)) })
    }

    pub(crate) fn is_running(&self) -> bool {
        true
    }

    pub(crate) fn confine(
        &self,
        launch: &mut Launch,
        policy: &SandboxPolicy,
        network: Network,
        folders: &Folders,
    ) -> io::Result<()> {
        let temp = folders.temp_for("/tmp".as_ref());
        std::fs::create_dir_all(&temp)?;
        let mut own = vec![folders.temp().to_owned()];
        for (cache, _) in policy.areas.iter().filter(|(_, rights)| **rights == Rights::Cache) {
            std::fs::create_dir_all(folders.layer_of(cache))?;
            own.push(folders.layer_of(cache));
        }
        launch.wrap(PROGRAM.into(), self.arguments(policy, network, &own));
        launch.set("TMPDIR", temp);
        Ok(())
    }

    /// Builds the arguments of `sandbox-exec`. The last rule that matches decides, so each area goes in
    /// before those below it. `own` are the folders that only sandboxes use.
    fn arguments(
        &self,
        policy: &SandboxPolicy,
        network: Network,
        own: &[PathBuf],
    ) -> Vec<OsString> {
        let mut profile = BASE.to_owned();
        if network == Network::Users {
            profile += USERS_NETWORK;
        } else {
            for port in self.users_ports.iter().filter(|port| !policy.open_ports.contains(port)) {
                profile += &format!("(deny network-outbound (remote ip \"localhost:{port}\"))\n");
            }
        }
        let mut arguments = Vec::new();
        let mut add = |rules: &[&str], filter: &str, path: &Path| {
            let name = format!("P{}", arguments.len() / 2);
            for rule in rules {
                profile.push_str(&format!("({rule} ({filter} (param \"{name}\")))\n"));
            }
            arguments.extend(["-D".into(), [name.as_ref(), path.as_os_str()].join("=".as_ref())]);
        };
        for (path, rights) in &policy.areas {
            let rules: &[_] = match rights {
                Rights::Write | Rights::Temporary => &["allow file-read* file-write*"],
                Rights::Read | Rights::Cache => &["allow file-read*", "deny file-write*"],
                Rights::Hidden => &["deny file-read* file-write*"],
            };
            add(rules, "subpath", path);
        }
        // A profile cannot show another text in a file's place.
        for file in policy.stand_ins.keys() {
            add(&["deny file-read*"], "literal", file);
        }
        for folder in own {
            // To the profile, a Unix socket is a network address that is a path.
            add(
                &["allow file-read* file-write*", "allow network-bind network-outbound"],
                "subpath",
                folder,
            );
        }
        for folder in policy.pinned_folders() {
            add(&["deny file-write-unlink file-write-create"], "literal", &folder);
        }
        arguments.extend(["-p".into(), profile.into(), "--".into()]);
        arguments
    }

    pub(crate) fn has_processes(&self) -> bool {
        false
    }

    /// Returns none, because the user can reach a confined server as it is.
    pub(crate) fn listeners(&self) -> Vec<SocketAddr> {
        Vec::new()
    }

    pub(crate) fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        TcpListener::bind(address)
    }

    pub(crate) fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        TcpStream::connect(address)
    }

    pub(crate) fn stop(&self) {}
}

/// Returns none, because the profile refuses every Unix socket outside the sandbox's own folders.
pub(crate) fn users_sockets() -> Vec<PathBuf> {
    Vec::new()
}

/// Reads the output of `netstat -an`, in which a port follows its address after a dot.
fn listening_ports(listing: &str) -> Vec<u16> {
    let lines = listing.lines().filter(|line| line.trim_end().ends_with("LISTEN"));
    lines
        .filter_map(|line| line.split_whitespace().nth(3)?.rsplit('.').next()?.parse().ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profile_closes_after_it_opens_and_holds_no_path() {
        let project = PathBuf::from("/srv/a\") (allow default");
        let hooks = project.join(".git/hooks");
        let mut policy = SandboxPolicy { open_ports: vec![4873], ..SandboxPolicy::default() };
        policy.areas.extend([
            (project.clone(), Rights::Write),
            (hooks.clone(), Rights::Read),
            ("/h/.biu".into(), Rights::Hidden),
            ("/h/.npm".into(), Rights::Cache),
        ]);
        policy.stand_ins.insert("/h/.npmrc".into(), String::new());
        let listing = "tcp4 0 0 127.0.0.1.5432 *.* LISTEN \ntcp46 0 0 *.4873 *.* LISTEN\n\
            tcp4 0 0 10.0.0.2.50000 10.0.0.3.443 ESTABLISHED";
        let backend = Backend { users_ports: listening_ports(listing) };
        let words_for = |network| -> Vec<String> {
            let arguments = backend.arguments(&policy, network, &["/h/.biu/layer".into()]);
            arguments.iter().map(|word| word.display().to_string()).collect()
        };
        let words = words_for(Network::Own);
        let profile = &words[words.len() - 2];
        let place_of = |rule: &str, path: &dyn AsRef<Path>| {
            let ending = format!("={}", path.as_ref().display());
            let mut names = words.iter().filter_map(|word| word.strip_suffix(&ending));
            names.find_map(|name| profile.find(&format!("{rule} (param \"{name}\")"))).expect(rule)
        };
        let open = "(allow file-read* file-write* (subpath";
        assert!(place_of(open, &project) < place_of("(deny file-write* (subpath", &hooks));
        let hidden = place_of("(deny file-read* file-write* (subpath", &"/h/.biu");
        assert!(hidden < place_of(open, &"/h/.biu/layer"));
        assert!(hidden < place_of("(deny file-write* (subpath", &"/h/.npm"));
        assert!(hidden < place_of("(deny file-read* (literal", &"/h/.npmrc"));
        assert!(!profile.contains("/srv") && !profile.contains("(remote ip)"));
        assert_eq!(profile.matches("(deny network-outbound").count(), 1);
        assert!(profile.contains("localhost:5432"));
        assert!(words_for(Network::Users).concat().contains("(remote ip)"));
    }
}
