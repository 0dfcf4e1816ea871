//! The terminal interface on a session of a running daemon.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rustix::process::Signal;

use super::*;
use crate::support::*;

/// A way to the daemon that can be cut. It has no connections while it is.
struct Cable {
    address: String,
    connections: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Cable {
    fn to(daemon: &Daemon) -> Self {
        let (listener, target) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), daemon.address.clone());
        let cable = Self {
            address: listener.local_addr().unwrap().to_string(),
            connections: Arc::default(),
        };
        let connections = cable.connections.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Some(open) = &mut *connections.lock().unwrap() else { continue };
                let Ok(far) = TcpStream::connect(&target) else { return };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    std::thread::spawn(move || std::io::copy(&mut from, &mut to));
                }
                open.extend([near, far]);
            }
        });
        cable.mend();
        cable
    }

    fn mend(&self) {
        *self.connections.lock().unwrap() = Some(Vec::new());
    }

    fn cut(&self) {
        self.connections
            .lock()
            .unwrap()
            .take()
            .unwrap()
            .iter()
            .for_each(|end| drop(end.shutdown(Shutdown::Both)));
    }
}

#[test]
fn leaving_stops_no_turn_and_a_prompt_waits_for_the_return() {
    let world = World::new();
    world.model.script([bash(WAITS), bash("touch made"), say("All-over.")]);
    let daemon = world.serve(&["--permission-timeout=0.01"]);
    let mut terminal = world.repl(&["attach", &daemon.address]);
    terminal.submit("Go.");
    terminal.answer("echo started", "a");
    terminal.expect("started-2");
    terminal.press(&[CTRL_D]);
    assert_eq!(terminal.exit_code(), 0);
    assert_has(&terminal.history(), &[&format!("To go on: biu attach {}", daemon.address)]);
    world.write("../go", "");
    wait_until("the next prompt", || world.records("permission_requested").len() == 2);

    let mut terminal =
        Terminal::start(world.command(&["attach", &daemon.address, &world.session_id()]));
    terminal.answer("touch made", "a");
    terminal.settle_on("All-over.");
    assert!(world.has("made"));
    assert_eq!(terminal.history().matches("Go.").count(), 1);
}

#[test]
fn a_prompt_outlasts_a_cut_and_an_answer_that_was_lost() {
    let world = World::new();
    world.model.script([bash("touch made"), say("All-over.")]);
    let daemon = world.serve(&[]);
    let cable = Cable::to(&daemon);
    let mut terminal = world.repl(&["attach", &cable.address]);
    terminal.submit("Go.");
    terminal.expect("▌ touch made");
    cable.cut();
    terminal.expect("Trying again");
    terminal.answer("touch made", "a");
    terminal.wait("the answer's failure", |screen| screen.matches("cannot reach").count() == 2);
    cable.mend();
    terminal.expect("connected again");
    terminal.answer("touch made", "a");
    terminal.settle_on("All-over.");
    assert!(world.has("made"));
}

#[test]
fn it_goes_on_after_the_daemon_was_killed() {
    let world = World::new();
    world.model.script([say("Half-said").fault(Fault::Stall), say("All-over.")]);
    let mut daemon = world.serve(&[]);
    let mut terminal = world.repl(&["attach", &daemon.address]);
    terminal.submit("Go.");
    terminal.expect("Half-said");
    daemon.stop(Signal::KILL);
    terminal.expect("Trying again");
    let _daemon = world.serve(&["--port", &daemon.port()]);
    terminal.settle_on("connected again");
    terminal.submit("Again.");
    terminal.settle_on("All-over.");
    assert_eq!(terminal.history().matches("Half-said").count(), 1);
}

#[test]
fn a_wrong_session_or_token_is_named() {
    let world = World::new();
    let daemon = world.serve(&["--auth-token=secret"]);
    for (more, reason) in
        [(&[][..], "wants its token"), (&["nothing", "--auth-token=secret"], "has no session")]
    {
        let mut terminal =
            Terminal::start(world.command(&[&["attach", &daemon.address], more].concat()));
        terminal.expect(reason);
        assert_eq!(terminal.exit_code(), 1);
    }
}
