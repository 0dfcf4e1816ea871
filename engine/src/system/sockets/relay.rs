//! Passes bytes between two connections. It blocks, so that a large download does not hold up the
//! runtime's one thread.

use std::io;
use std::net::{Shutdown, TcpStream};

/// Passes bytes both ways until both sides have finished, or one has failed.
pub(crate) fn relay(one: &TcpStream, other: &TcpStream) {
    // Each side has already gathered what it sends, so waiting for more would only add delay.
    let _ = one.set_nodelay(true).and(other.set_nodelay(true));
    std::thread::scope(|scope| {
        if std::thread::Builder::new().spawn_scoped(scope, || copy_all(one, other)).is_ok() {
            copy_all(other, one);
        }
    });
}

/// Copies until `from` has finished, and passes that on.
pub(crate) fn copy_all(from: &TcpStream, to: &TcpStream) {
    // A connection that is closed already needs no shutdown.
    if copy(from, to).is_ok() {
        let _ = to.shutdown(Shutdown::Write);
    } else {
        let _ = to.shutdown(Shutdown::Both);
        let _ = from.shutdown(Shutdown::Both);
    }
}

/// Moves the bytes through a pipe, by which the kernel passes on their pages without copying them.
#[cfg(native_linux)]
fn copy(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    use rustix::io::retry_on_intr;
    use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, splice};
    const PIPE_BYTES: usize = 1 << 20;
    /// The kernel limits how much room all of a user's pipes take, so only a long transfer gets more.
    const GROWS_AFTER_BYTES: usize = 4 << 20;
    let (reader, writer) = io::pipe()?;
    let mut total = 0;
    loop {
        let flags = SpliceFlags::MOVE;
        let mut left = retry_on_intr(|| splice(from, None, &writer, None, PIPE_BYTES, flags))?;
        if left == 0 {
            return Ok(());
        }
        if total < GROWS_AFTER_BYTES && total + left >= GROWS_AFTER_BYTES {
            let _ = fcntl_setpipe_size(&writer, PIPE_BYTES);
        }
        total += left;
        while left > 0 {
            left -= retry_on_intr(|| splice(&reader, None, to, None, left, flags))?;
        }
    }
}

#[cfg(not(native_linux))]
fn copy(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    io::copy(&mut from, &mut to).map(drop)
}
