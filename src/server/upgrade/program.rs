//! The binary on disk, and the ways in which it is run during an upgrade.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use rustix::fs::{Access, access};
use strum::{Display, EnumString};

use super::channel::CHANNEL_VARIABLE;
use super::process::Inheritable;
use super::{START_TIMEOUT, UpgradeError};
use crate::server::source::Stamp;

/// Its value is a [`Step`], a colon, and the number of the descriptor that has the state.
pub const STEP_VARIABLE: &str = "HRW_HANDOVER";
/// What a child prints when all is well, since any program could exit with 0. After a rehearsal the
/// number of descriptors that it had open follows.
pub const PASSED: &str = "hrw-proxy can take over";
/// Of a binary that cannot read the state. One from before hand-overs gives the same when it is run
/// with no arguments.
pub const UNREADABLE_STATUS: u8 = 2;

#[derive(Clone, Copy, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Step {
    /// Only read the state.
    Check,
    /// Start as far as can be done without serving.
    Rehearse,
    Resume,
}

pub struct Program {
    /// What this process was started as. The running binary's own path leads to the old file.
    name: OsString,
    path: PathBuf,
    stamp: Option<Stamp>,
}

impl Program {
    pub fn find() -> Result<Self, UpgradeError> {
        let name = std::env::args_os().next().unwrap_or_default();
        let search = std::env::var_os("PATH").unwrap_or_default();
        let mut candidates = std::env::split_paths(&search).map(|directory| directory.join(&name));
        let path = match name.as_encoded_bytes().contains(&b'/') {
            true => Some(PathBuf::from(&name)),
            false => {
                candidates.find(|path| path.is_file() && access(path, Access::EXEC_OK).is_ok())
            }
        };
        let path = path.ok_or_else(|| UpgradeError::Spawn {
            program: name.clone().into(),
            error: ErrorKind::NotFound.into(),
        })?;
        Ok(Self {
            stamp: Stamp::of(&path),
            name,
            path,
        })
    }

    pub fn cannot_run(&self, error: io::Error) -> UpgradeError {
        let program = self.path.clone();
        UpgradeError::Spawn { program, error }
    }

    /// With no arguments, and none of an earlier upgrade's variables.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        (command.arg0(&self.name))
            .env_remove(STEP_VARIABLE)
            .env_remove(CHANNEL_VARIABLE);
        command
    }

    pub async fn can_read(&self, state: &File) -> Result<bool, UpgradeError> {
        let output = self.try_step(self.command(), Step::Check, state, Vec::new());
        match output.await? {
            output if output.status.code() == Some(UNREADABLE_STATUS.into()) => Ok(false),
            output => passed(&output).map(|_| true),
        }
    }

    /// Returns how many descriptors it had open.
    pub async fn rehearse(
        &self,
        state: &File,
        sockets: Vec<BorrowedFd<'_>>,
    ) -> Result<u64, UpgradeError> {
        let mut command = self.command();
        command.args(std::env::args_os().skip(1));
        let output = self.try_step(command, Step::Rehearse, state, sockets);
        Ok(passed(&output.await?)?.parse().unwrap_or(0))
    }

    async fn try_step<'a>(
        &self,
        mut command: Command,
        step: Step,
        state: &'a File,
        sockets: Vec<BorrowedFd<'a>>,
    ) -> Result<Output, UpgradeError> {
        (command.env(STEP_VARIABLE, step_value(step, state)))
            .env_remove("NOTIFY_SOCKET")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let child = Inheritable::new(sockets, state.as_fd()).and_then(|_until_spawned| {
            (tokio::process::Command::from(command).kill_on_drop(true)).spawn()
        });
        let child = child.map_err(|error| self.cannot_run(error))?;
        let output = tokio::time::timeout(START_TIMEOUT, child.wait_with_output()).await;
        (output.map_err(|_| UpgradeError::TimedOut(START_TIMEOUT))?)
            .map_err(|error| self.cannot_run(error))
    }

    /// Becomes the new binary, with only `sockets`, `state` and the standard streams open. It returns
    /// if it cannot.
    pub fn execute<'a>(&self, state: &'a File, sockets: Vec<BorrowedFd<'a>>) -> UpgradeError {
        let variables = (std::env::vars_os().filter(|(name, _)| name != STEP_VARIABLE))
            .chain([(STEP_VARIABLE.into(), step_value(Step::Resume, state).into())])
            .map(|(name, value)| [name, value].join("=".as_ref()));
        let (arguments, variables) = (c_strings(std::env::args_os()), c_strings(variables));
        let path = CString::new(self.path.clone().into_os_string().into_vec()).unwrap_or_default();
        let _until_failed = match Inheritable::new(sockets, state.as_fd()) {
            Ok(inheritable) => inheritable,
            Err(error) => return error.into(),
        };
        if Stamp::of(&self.path) != self.stamp {
            return UpgradeError::Replaced;
        }
        // The standard library's `exec` would leave SIGPIPE fatal if it failed.
        let Err(error) = nix::unistd::execve(&path, &arguments, &variables);
        self.cannot_run(error.into())
    }
}

fn step_value(step: Step, state: &File) -> String {
    format!("{step}:{}", state.as_raw_fd())
}

/// Arguments and variables come from C strings, so none has a zero byte.
fn c_strings(texts: impl Iterator<Item = OsString>) -> Vec<CString> {
    (texts.filter_map(|text| CString::new(text.into_vec()).ok())).collect()
}

/// What it printed after [`PASSED`].
fn passed(output: &Output) -> Result<String, UpgradeError> {
    match String::from_utf8_lossy(&output.stdout).split_once(PASSED) {
        Some((_, rest)) if output.status.success() => Ok(rest.trim().into()),
        _ => Err(UpgradeError::Failed {
            status: output.status,
            message: String::from_utf8_lossy(&output.stderr).trim().into(),
        }),
    }
}
