//! Ways to start the built binary.

use std::fmt::Display;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Process, Proxy, free_address, program};

const BINARY: &str = env!("CARGO_BIN_EXE_hrw-proxy");

/// A command for the binary, without the `HRW_` variables of whoever runs the tests.
pub fn binary() -> Command {
    command(BINARY)
}

fn command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"HRW_") {
            command.env_remove(name);
        }
    }
    command
}

/// A proxy about to start. In its file, arguments and variables, `$LISTEN` and `$ADMIN` stand for its
/// two addresses, `$DIR` for a directory of its own and `$CONFIG` for its file there.
pub struct Launch {
    place: Place,
    words: Vec<String>,
    config: Option<String>,
    variables: Vec<(String, String)>,
    stderr: Option<Stdio>,
}

impl Launch {
    /// `run --config` with this text.
    pub fn config(text: impl Display) -> Self {
        Self::args(["run", "--config", "$CONFIG"]).file(text)
    }

    /// Exactly these arguments, which should include `$LISTEN` and `$ADMIN`.
    pub fn args(args: impl IntoIterator<Item = impl Display>) -> Self {
        let directory = TempDir::new().expect("make a directory");
        let launch = Self {
            place: Place {
                address: free_address(),
                admin: free_address(),
                directory,
            },
            words: vec![BINARY.to_owned()],
            config: None,
            variables: Vec::new(),
            stderr: None,
        };
        args.into_iter().fold(launch, Self::arg)
    }

    pub fn arg(mut self, arg: impl Display) -> Self {
        self.words.push(arg.to_string());
        self
    }

    /// What to write to `$CONFIG`.
    pub fn file(mut self, text: impl Display) -> Self {
        self.config = Some(text.to_string());
        self
    }

    /// The same for bytes, which are written untouched unless they are UTF-8.
    pub fn file_bytes(self, bytes: impl AsRef<[u8]>) -> Self {
        if let Ok(text) = str::from_utf8(bytes.as_ref()) {
            return self.file(text);
        }
        fs::write(self.place.config_path(), bytes).expect("write the configuration");
        self
    }

    pub fn env(mut self, name: &str, value: impl Display) -> Self {
        self.variables.push((name.to_owned(), value.to_string()));
        self
    }

    /// Starts the binary by another path.
    pub fn program(mut self, path: &Path) -> Self {
        self.words[0] = path.display().to_string();
        self
    }

    /// Runs under a program that execs its arguments, such as `["prlimit", "--nofile=64"]`.
    pub fn under(mut self, wrapper: &[&str]) -> Self {
        self.words
            .splice(..0, wrapper.iter().map(|&word| word.to_owned()));
        self.words[0] = program(wrapper[0]).display().to_string();
        self
    }

    /// Chooses `$LISTEN`.
    pub fn listen(mut self, address: SocketAddr) -> Self {
        self.place.address = address;
        self
    }

    /// Chooses `$ADMIN`.
    pub fn admin(mut self, address: SocketAddr) -> Self {
        self.place.admin = address;
        self
    }

    pub fn stderr(mut self, stderr: impl Into<Stdio>) -> Self {
        self.stderr = Some(stderr.into());
        self
    }

    /// Starts it without waiting.
    pub fn spawn(self) -> Proxy {
        let place = self.place;
        if let Some(text) = self.config {
            place.write_config(&text);
        }
        let mut command = command(&self.words[0]);
        command.args(self.words[1..].iter().map(|word| place.expand(word)));
        command.envs(
            self.variables
                .iter()
                .map(|(name, value)| (name, place.expand(value))),
        );
        let process = Process::spawn_with(&mut command, |command| {
            if let Some(stderr) = self.stderr {
                command.stderr(stderr);
            }
        });
        Proxy::new(process, place)
    }

    /// Starts it and waits until it is ready.
    #[track_caller]
    pub fn start(self) -> Proxy {
        let proxy = self.spawn();
        proxy.wait_until_ready();
        proxy
    }
}

/// What the `$` words stand for.
pub(super) struct Place {
    pub address: SocketAddr,
    pub admin: SocketAddr,
    pub directory: TempDir,
}

impl Place {
    pub fn config_path(&self) -> PathBuf {
        self.directory.path().join("hrw.toml")
    }

    fn expand(&self, text: &str) -> String {
        text.replace("$LISTEN", &self.address.to_string())
            .replace("$ADMIN", &self.admin.to_string())
            .replace("$DIR", &self.directory.path().to_string_lossy())
            .replace("$CONFIG", &self.config_path().to_string_lossy())
    }

    pub fn write_config(&self, text: &str) {
        let draft = self.directory.path().join("draft");
        fs::write(&draft, self.expand(text)).expect("write the configuration");
        fs::rename(draft, self.config_path()).expect("put the configuration in place");
    }
}
