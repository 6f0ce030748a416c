//! Who is measured, and how each is configured and started.

use std::{
    env, fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{
    floor::Direction,
    peers::{haproxy_config, nginx_config},
    process::{Process, free_addresses},
    system::Cores,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Tuning {
    Default,
    /// Fewer packets and system calls for each connection and message.
    Small,
    /// `Small`, with buffers that suit the row's values.
    Buffers,
    /// `Small`, with splice in the direction of the row's values.
    Splice,
    /// The least memory.
    Lean,
}

#[derive(Clone, PartialEq)]
pub enum Program {
    Hrw(PathBuf),
    Haproxy,
    Nginx,
    Floor,
    Direct,
}

#[derive(Clone)]
pub struct Contestant {
    pub name: String,
    pub program: Program,
    pub tuning: Tuning,
}

/// What someone tuning a proxy for a row would know about it.
pub struct Job {
    pub backends: Vec<SocketAddr>,
    /// Without a header, the key is the client's address.
    pub has_header: bool,
    pub value_bytes: usize,
    pub direction: Direction,
}

/// The builds of hrw-proxy, each given as `PATH` or `NAME=PATH`.
pub fn builds(arguments: &[String]) -> Vec<Contestant> {
    let build = |(index, argument): (usize, &String)| {
        let (name, path) = match argument.split_once('=') {
            Some((name, path)) => (name.to_owned(), path),
            None if index == 0 => ("hrw-proxy".to_owned(), argument.as_str()),
            None => (format!("hrw-proxy-{}", index + 1), argument.as_str()),
        };
        Contestant {
            name,
            program: Program::Hrw(path.into()),
            tuning: Tuning::Default,
        }
    };
    arguments.iter().enumerate().map(build).collect()
}

pub fn others() -> impl Iterator<Item = Contestant> {
    let others = [
        ("haproxy", Program::Haproxy, Tuning::Default),
        ("haproxy-small", Program::Haproxy, Tuning::Small),
        ("haproxy-buffers", Program::Haproxy, Tuning::Buffers),
        ("haproxy-splice", Program::Haproxy, Tuning::Splice),
        ("nginx", Program::Nginx, Tuning::Default),
        ("nginx-small", Program::Nginx, Tuning::Small),
        ("nginx-buffers", Program::Nginx, Tuning::Buffers),
        ("nginx-lean", Program::Nginx, Tuning::Lean),
        ("floor-copy", Program::Floor, Tuning::Default),
        ("floor-splice", Program::Floor, Tuning::Splice),
        ("direct", Program::Direct, Tuning::Default),
    ];
    others
        .into_iter()
        .map(|(name, program, tuning)| Contestant {
            name: name.to_owned(),
            program,
            tuning,
        })
}

impl Contestant {
    pub fn is_hrw(&self) -> bool {
        matches!(self.program, Program::Hrw(_))
    }

    /// The program's own statement of its version, if it is one that hashes.
    pub fn version(&self) -> Result<Option<String>> {
        let (program, flag) = match &self.program {
            Program::Hrw(path) => (path.as_path(), "--version"),
            Program::Haproxy => (Path::new("haproxy"), "-v"),
            Program::Nginx => (Path::new("nginx"), "-v"),
            Program::Floor | Program::Direct => return Ok(None),
        };
        let output = Command::new(program).arg(flag).output();
        let output = output.with_context(|| format!("cannot run {}", program.display()))?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let words = text.split(['/', ' ', '\n']);
        let mut numbers = words.filter(|word| word.starts_with(|first: char| first.is_numeric()));
        let number = numbers.next().unwrap_or("of unknown version");
        Ok(Some(format!("{} {number}", self.name)))
    }

    /// Starts one process with one worker on the proxy core. `Direct` has none.
    pub fn start(
        &self,
        job: &Job,
        cores: Cores,
        directory: &Path,
    ) -> Result<Option<(Process, SocketAddr)>> {
        let [listen, admin] = free_addresses()?;
        let config = directory.join("config");
        let mut command;
        match &self.program {
            Program::Direct => return Ok(None),
            Program::Haproxy => {
                fs::write(&config, haproxy_config(self.tuning, job, listen))?;
                command = Command::new("haproxy");
                command.args(["-db", "-f"]).arg(&config);
            }
            Program::Nginx => {
                fs::write(&config, nginx_config(self.tuning, job, listen))?;
                command = Command::new("nginx");
                command.args(["-e", "stderr", "-c"]).arg(&config);
                let pid_file = directory.join("pid");
                command
                    .arg("-g")
                    .arg(format!("pid {};", pid_file.display()));
            }
            Program::Floor => {
                command = Command::new(env::current_exe()?);
                command.arg("floor").arg(format!("--listen={listen}"));
                command.args(each_backend(job, |_, at| format!("--backend={at}")));
                command.args(
                    (self.tuning == Tuning::Splice).then_some(match job.direction {
                        Direction::Upload => "--splice=upload",
                        Direction::Download => "--splice=download",
                    }),
                );
            }
            Program::Hrw(path) => {
                command = Command::new(path);
                command.args(["run", "--mode=bounded", "--workers=1"]);
                command.args([format!("--listen={listen}"), format!("--admin={admin}")]);
                command.args(each_backend(job, |name, at| {
                    format!("--backend={name}={at}")
                }));
                command.args((!job.has_header).then_some("--key=client-ip"));
            }
        }
        let mut process = Process::start(&mut command, &[cores.proxy], None)?;
        process.wait_for_port(listen)?;
        Ok(Some((process, listen)))
    }
}

pub fn each_backend(job: &Job, line: impl Fn(String, SocketAddr) -> String) -> Vec<String> {
    let numbered = job.backends.iter().enumerate();
    numbered
        .map(|(index, &address)| line(format!("cache-{index}"), address))
        .collect()
}
