//! Descriptors and processes by number: the parts of an upgrade that need `unsafe`.

use std::io;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use ahash::AHashSet;
use nix::errno::Errno;
use rustix::io::{FdFlags, fcntl_setfd};

use crate::server::signals;

/// The first number after the standard streams, from which systemd passes sockets too.
const FIRST_PASSED: RawFd = 3;

/// While it lives, these descriptors stay open across an `exec`.
pub struct Inheritable<'a>(Vec<BorrowedFd<'a>>);

impl<'a> Inheritable<'a> {
    pub fn new(mut sockets: Vec<BorrowedFd<'a>>, state: BorrowedFd<'a>) -> io::Result<Self> {
        sockets.push(state);
        let inheritable = Self(sockets);
        (inheritable.0.iter()).try_for_each(|fd| fcntl_setfd(fd, FdFlags::empty()))?;
        Ok(inheritable)
    }
}

impl Drop for Inheritable<'_> {
    fn drop(&mut self) {
        // It cannot fail for an open descriptor.
        (self.0.iter()).for_each(|fd| _ = fcntl_setfd(fd, FdFlags::CLOEXEC));
    }
}

/// Takes ownership of descriptors that were left open for this binary, each at most once.
#[derive(Default)]
pub struct Claims(AHashSet<RawFd>);

impl Claims {
    #[expect(unsafe_code, reason = "an inherited descriptor is only a number")]
    pub fn take(&mut self, number: RawFd) -> io::Result<OwnedFd> {
        // SAFETY: `fcntl` touches no memory, and fails if the number is not open. Whatever this process
        // opens is close-on-exec, so a descriptor that is not was inherited and has no owner.
        unsafe {
            if number < FIRST_PASSED
                || Errno::result(libc::fcntl(number, libc::F_GETFD))? & libc::FD_CLOEXEC != 0
                || !self.0.insert(number)
            {
                return Err(Errno::EBADF.into());
            }
            Errno::result(libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC))?;
            Ok(OwnedFd::from_raw_fd(number))
        }
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }
}

/// Goes on in a child, while this process exits. The system then gives the child to the service manager,
/// which waits for a main process only if that is its own child. There must be no other thread.
#[expect(unsafe_code, reason = "fork")]
pub fn detach() -> io::Result<()> {
    // SAFETY: with one thread, the child is a whole copy. All of these calls are async-signal-safe.
    unsafe {
        let parent = libc::getpid();
        if Errno::result(libc::fork())? > 0 {
            libc::_exit(0);
        }
        while libc::getppid() == parent {
            libc::sched_yield();
        }
    }
    Ok(())
}

/// Makes `command` run [detached](detach), with `sockets` where systemd would put them. The process
/// first writes its id to its standard input, which must be a socket.
#[expect(unsafe_code, reason = "code between fork and exec")]
pub fn detach_with(command: &mut Command, mut sockets: Vec<RawFd>) {
    command.env("LISTEN_FDS", sockets.len().to_string());
    let prepare = move || {
        detach()?;
        signals::unblock()?;
        let id = std::process::id().to_be_bytes();
        // SAFETY: this child owns its copy of every descriptor, and uses none of them after this. The
        // pointer is to a live local of the length given.
        unsafe {
            Errno::result(libc::write(0, id.as_ptr().cast(), id.len()))?;
            for (index, target) in (0..sockets.len()).zip(FIRST_PASSED..) {
                let source = sockets[index];
                // A socket that is in the way changes places with this one. That needs one spare
                // descriptor, where copying them all aside could pass the limit.
                if let Some(other) = sockets[index + 1..].iter_mut().find(|fd| **fd == target) {
                    let spare = Errno::result(libc::dup(target))?;
                    Errno::result(libc::dup2(source, target))?;
                    *other = Errno::result(libc::dup2(spare, source))?;
                    libc::fcntl(source, libc::F_SETFD, libc::FD_CLOEXEC);
                    libc::close(spare);
                } else {
                    Errno::result(libc::dup2(source, target))?;
                }
                Errno::result(libc::fcntl(target, libc::F_SETFD, 0))?;
            }
        }
        Ok(())
    };
    // SAFETY: `prepare` allocates nothing, takes no lock and makes only async-signal-safe calls.
    unsafe { command.pre_exec(prepare) };
}
