//! Who is measured, which rows each takes part in, and how each is started.

use std::{
    path::{self, Path, PathBuf},
    process,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    fleet::{ADMIN, Fleet, LISTEN},
    key::Key,
    load::Load,
    peers::{self, Tuning},
    process::Process,
    row::{Group, Row},
    stream::{Command, Protocol},
    system::{Cores, descriptor_limit},
};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Program {
    Hrw(PathBuf),
    Haproxy,
    Twemproxy,
    Nginx,
    Floor,
    /// No proxy: the clients connect to the backends.
    Direct,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Contestant {
    pub name: String,
    pub program: Program,
    pub tuning: Tuning,
}

const OTHERS: [(&str, Program, Tuning); 16] = [
    ("haproxy", Program::Haproxy, Tuning::Default),
    ("haproxy-small", Program::Haproxy, Tuning::Small),
    ("haproxy-buffers", Program::Haproxy, Tuning::Buffers),
    ("haproxy-splice", Program::Haproxy, Tuning::Splice),
    ("twemproxy", Program::Twemproxy, Tuning::Default),
    ("twemproxy-small", Program::Twemproxy, Tuning::Small),
    ("twemproxy-lean", Program::Twemproxy, Tuning::Lean),
    ("twemproxy-buffers", Program::Twemproxy, Tuning::Buffers),
    ("twemproxy-links", Program::Twemproxy, Tuning::Links),
    ("nginx", Program::Nginx, Tuning::Default),
    ("nginx-small", Program::Nginx, Tuning::Small),
    ("nginx-buffers", Program::Nginx, Tuning::Buffers),
    ("nginx-lean", Program::Nginx, Tuning::Lean),
    ("floor-copy", Program::Floor, Tuning::Default),
    ("floor-splice", Program::Floor, Tuning::Splice),
    ("direct", Program::Direct, Tuning::Default),
];

/// The builds of hrw-proxy, each given as `PATH` or `NAME=PATH`, and then everyone else.
pub fn all(builds: &[String]) -> Result<Vec<Contestant>> {
    let build = |(index, argument): (usize, &String)| {
        let (name, path) = match argument.split_once('=') {
            Some((name, path)) => (name.to_owned(), path),
            None if index == 0 => ("hrw-proxy".to_owned(), argument.as_str()),
            None => (format!("hrw-proxy-{}", index + 1), argument.as_str()),
        };
        Ok((name, Program::Hrw(path::absolute(path)?), Tuning::Default))
    };
    let others = OTHERS.map(|(name, program, tuning)| Ok((name.to_owned(), program, tuning)));
    let everyone = builds.iter().enumerate().map(build).chain(others);
    everyone
        .map(|one: Result<_>| {
            one.map(|(name, program, tuning)| Contestant {
                name,
                program,
                tuning,
            })
        })
        .collect()
}

impl Program {
    pub fn is_able(&self, row: &Row) -> bool {
        let is_relay = row.group == Group::Relay;
        match self {
            Self::Hrw(_) => true,
            _ if row.group == Group::Operations => false,
            Self::Haproxy => true,
            Self::Twemproxy => {
                let lacks_command = matches!(
                    row.stream.command,
                    Command::Hash { resp: 3 }
                        | Command::Transaction
                        | Command::MetaGet
                        | Command::MetaSet
                );
                !is_relay && !lacks_command && row.setup.workers == 1
            }
            Self::Nginx | Self::Floor => is_relay,
            Self::Direct => !row.is_idle(),
        }
    }

    /// The program's own statement of its version, if it is one that hashes.
    pub fn version(&self) -> Result<Option<String>> {
        let (program, flag) = match self {
            Self::Hrw(path) => (path.as_path(), "--version"),
            Self::Haproxy => (Path::new("haproxy"), "-v"),
            Self::Twemproxy => (Path::new("nutcracker"), "-V"),
            Self::Nginx => (Path::new("nginx"), "-v"),
            Self::Floor | Self::Direct => return Ok(None),
        };
        let output = process::Command::new(program).arg(flag).output();
        let output = output.with_context(|| format!("cannot run {}", program.display()))?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let mut words = text.split(['/', ' ', '-', '\n']);
        let number = words.find(|word| word.starts_with(char::is_numeric) && word.contains('.'));
        Ok(Some(number.unwrap_or("of unknown version").to_owned()))
    }
}

impl Contestant {
    pub fn is_hrw(&self) -> bool {
        matches!(self.program, Program::Hrw(_))
    }

    /// Whether its tuning could be its program's best on the row.
    pub fn suits(&self, row: &Row) -> bool {
        let is_large = row.heaviest_stream().value_bytes >= 16 << 10;
        let is_twemproxy = self.program == Program::Twemproxy;
        match self.tuning {
            _ if self.is_hrw() => true,
            // Filling this many caches for every tuning would take half a minute.
            tuning if row.setup.backends >= 100 => tuning == Tuning::Small,
            Tuning::Default => self.program != Program::Direct || row.group == Group::Relay,
            Tuning::Lean => {
                row.is_idle() || (is_twemproxy && !is_large && row.group != Group::Latency)
            }
            _ if row.is_idle() => false,
            Tuning::Small => !is_large,
            Tuning::Buffers | Tuning::Splice | Tuning::Links => is_large,
        }
    }

    /// HAProxy needs two descriptors for each client, and does not start without them.
    pub fn has_descriptors(&self, row: &Row) -> bool {
        self.program != Program::Haproxy || 2 * peers::connection_limit(row) < descriptor_limit()
    }

    /// Starts one process before the fleet, and points the load at it. `Direct` has none.
    pub fn start(&self, fleet: &Fleet, load: &mut Load, cores: Cores) -> Result<Option<Process>> {
        let Row { setup, stream, .. } = fleet.row;
        let mut command = match &self.program {
            Program::Hrw(path) => fleet.command(path)?,
            Program::Haproxy => peers::haproxy(self.tuning, fleet)?,
            Program::Twemproxy => peers::twemproxy(self.tuning, fleet)?,
            Program::Nginx => peers::nginx(self.tuning, fleet)?,
            Program::Floor => peers::floor(self.tuning, fleet)?,
            Program::Direct => {
                load.set_targets(fleet.addresses.clone(), Key::ClientIp, false);
                return Ok(None);
            }
        };
        // Only hrw-proxy removes a header, and only the load's own backends can skip one.
        let key = match self.is_hrw() || stream.protocol == Protocol::Synthetic {
            true => setup.key,
            false => Key::ClientIp,
        };
        load.set_targets(vec![LISTEN], key, !self.is_hrw() || key == Key::Sni);
        let cores = &[cores.proxy, cores.load][..setup.workers.min(2)];
        let mut process = Process::start(&mut command, cores, None)?;
        process.wait_for_port(LISTEN)?;
        if self.is_hrw() {
            process.wait_for_port(ADMIN)?;
        }
        Ok(Some(process))
    }
}
