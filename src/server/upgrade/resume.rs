//! The new binary's half of a hand-over.
//!
//! It starts with the configuration that was in force, so that every connection finds its listener,
//! pool and backend as they were, and waits for no look-up. What the file says now is then a reload.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::process::ExitCode;
use std::sync::Arc;

use super::process::Claims;
use super::program::{PASSED, STEP_VARIABLE, Step, UNREADABLE_STATUS};
use super::state::State;
use crate::config::Config;
use crate::proxy::{Restorer, SavedConnection, Thaw};
use crate::server::port::Inherited;
use crate::server::{Server, ServerError, Source};
use crate::telemetry::access::AccessLog;
use crate::telemetry::process::open_descriptors;

/// What this binary was given by the one before it.
pub struct Handover {
    pub is_rehearsal: bool,
    /// How many descriptors came with it.
    pub descriptors: u64,
    /// Its ports and connections have been moved to the fields below.
    state: State<SavedConnection>,
    ports: Inherited,
    connections: Vec<(SavedConnection, Vec<OwnedFd>)>,
    /// What the file has, if that is not in force.
    pending: Option<Config>,
}

/// The step that this process was started for, and the descriptor of the state.
fn step() -> Option<(Step, i32)> {
    let value = std::env::var(STEP_VARIABLE).ok()?;
    let (step, number) = value.split_once(':')?;
    step.parse().ok().zip(number.parse().ok())
}

/// If an upgrade has started this process only to ask whether it can read a state, answers that.
pub fn answer_check() -> Option<ExitCode> {
    let (Step::Check, number) = step()? else {
        return None;
    };
    let file = Claims::default().take(number);
    let state = file.and_then(|file| State::<SavedConnection>::read(file.into()));
    Some(
        match state.and_then(|_| writeln!(io::stdout(), "{PASSED}")) {
            Ok(()) => ExitCode::SUCCESS,
            Err(_) => UNREADABLE_STATUS.into(),
        },
    )
}

impl Handover {
    /// `None` if this process was not started by a hand-over.
    pub fn receive() -> io::Result<Option<Self>> {
        let Some((step, number)) = step() else {
            return Ok(None);
        };
        let mut state = State::read(Claims::default().take(number)?.into())?;
        let (mut claims, mut ports) = (Claims::default(), Inherited::default());
        for port in state.ports.drain(..) {
            let held = port.held.map(|number| claims.take(number)).transpose()?;
            ports.add(claims.take(port.socket)?.into(), held.map(Into::into))?;
        }
        let connections = state.connections.drain(..).map(|(saved, numbers)| {
            let sockets = numbers.into_iter().map(|number| claims.take(number));
            Ok((saved, sockets.collect::<io::Result<_>>()?))
        });
        Ok(Some(Self {
            connections: connections.collect::<io::Result<_>>()?,
            is_rehearsal: step == Step::Rehearse,
            descriptors: claims.count(),
            state,
            ports,
            pending: None,
        }))
    }

    /// The configuration that was in force, with the file's options that only a start can change.
    pub fn config(&mut self, source: &mut Source) -> Result<Config, ServerError> {
        let in_force = source.resume(std::mem::take(&mut self.state.config));
        let mut config = in_force.map_err(ServerError::InForce)?;
        if source.differs_from_text_in_force() {
            match source.peek() {
                Ok(file) => {
                    (config.process, config.log) = (file.process, file.log.clone());
                    self.pending = Some(file);
                }
                Err(error) if self.is_rehearsal => return Err(error.into()),
                // It has changed since the rehearsal. The reload will say what is wrong with it.
                Err(_) => {}
            }
        }
        Ok(config)
    }
}

impl Server {
    /// Does all that could fail in [`Self::resume`] and its reload, and reports that it passed.
    pub(in crate::server) fn rehearse(
        &mut self,
        mut handover: Handover,
    ) -> Result<(), ServerError> {
        let config = Arc::clone(&self.config);
        let access_log = AccessLog::open(&config.log)?;
        let opened = self.open_ports(&config, &mut handover.ports)?;
        self.apply(config, access_log, opened, handover.state.answers.into());
        let _new_ports = (handover.pending.as_ref())
            .map(|file| self.open_ports(file, &mut Inherited::default()))
            .transpose()?;
        let descriptors = open_descriptors();
        writeln!(io::stdout(), "{PASSED} {}", descriptors.unwrap_or(0))
            .map_err(ServerError::Handover)
    }

    /// Carries on where the last binary stopped.
    pub(in crate::server) fn resume(&mut self, mut handover: Handover) -> Result<(), ServerError> {
        let (config, state) = (Arc::clone(&self.config), handover.state);
        let opened = self.open_ports(&config, &mut handover.ports)?;
        // The rehearsal could open it, and it is not worth every connection.
        let access_log = AccessLog::open(&config.log).unwrap_or_else(|error| {
            tracing::error!("{error}");
            None
        });
        self.apply(config, access_log, opened, state.answers.into());

        let topology = self.proxy.topology.load_full();
        for (name, saved) in state.pools {
            if let Some(pool) = topology.pools.iter().find(|pool| pool.name == name) {
                pool.restore(saved);
            }
        }
        // All are counted before any runs, so that none is placed by counts that are too low.
        let mut restorer = Restorer::new(&self.proxy);
        let frozen: Vec<_> = (handover.connections.into_iter())
            .filter_map(|(saved, sockets)| restorer.restore(saved, sockets))
            .collect();
        let connections = frozen.len();
        frozen.into_iter().for_each(|it| it.thaw(Thaw::Resume));
        self.accept();
        let paused_ms = state.paused_at.elapsed().unwrap_or_default().as_millis() as u64;

        self.begin_refresh();
        if self.source.differs_from_text_in_force() {
            self.begin_reload();
        }
        let pid = std::process::id();
        tracing::info!(
            connections,
            paused_ms,
            pid,
            "upgraded: this binary has taken over"
        );
        Ok(())
    }
}
