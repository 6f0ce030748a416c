//! Child servers on loopback.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use socket2::SockRef;

pub const STEP_TIMEOUT: Duration = Duration::from_secs(20);

/// A server that ends when it is dropped.
pub struct Server {
    pub child: Child,
    pub address: SocketAddr,
}

impl Server {
    /// Runs `command` and waits until `address` accepts.
    pub fn start(command: &mut Command, address: SocketAddr) -> Result<Self> {
        let program = command.get_program().to_owned();
        let child = command.stdout(Stdio::null()).spawn();
        let child = child
            .with_context(|| format!("cannot run {program:?}: install it and put it on PATH"))?;
        let mut server = Self { child, address };
        let deadline = Instant::now() + STEP_TIMEOUT;
        while TcpStream::connect(address).is_err() {
            if server.child.try_wait()?.is_some() || Instant::now() > deadline {
                bail!("{program:?} did not listen on {address}");
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(server)
    }

    pub fn connect(&self) -> io::Result<TcpStream> {
        prepare(TcpStream::connect(self.address)?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Makes `stream` blocking, with a deadline. It closes with a reset, since a run would otherwise
/// leave more sockets in TIME_WAIT than there are ports.
pub fn prepare(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nonblocking(false)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(STEP_TIMEOUT))?;
    SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
    Ok(stream)
}

pub fn free_address() -> io::Result<SocketAddr> {
    TcpListener::bind("127.0.0.1:0")?.local_addr()
}
