//! Tables of commands, as scripts/redis-commands.py prints them.

use std::collections::BTreeMap;
use std::process::Command;

use crate::rig::{Cache, in_repository, run};

/// By name. A subcommand's is like `client|id`.
pub struct Table(pub BTreeMap<String, Row>);

#[derive(Debug)]
pub struct Row {
    /// Negative for "at least".
    pub arity: i64,
    pub flags: Vec<String>,
    pub keys: Vec<String>,
}

impl Table {
    pub fn of_proxy() -> Self {
        let path = in_repository("src/protocol/redis/commands.tsv");
        Self::parse(&std::fs::read_to_string(path).expect("the table"))
    }

    pub fn of_server(server: &Cache) -> Self {
        let mut script = Command::new(in_repository("scripts/redis-commands.py"));
        let finished = run(script.arg(server.address.to_string()));
        assert!(finished.status.success(), "{finished:?}");
        Self::parse(&finished.stdout)
    }

    fn parse(text: &str) -> Self {
        let list = |cell: &str| {
            let items = cell.split(',').filter(|item| *item != "-");
            items.map(String::from).collect()
        };
        let rows = text.lines().filter(|line| !line.starts_with('#'));
        let rows = rows.map(|line| {
            let cells: Vec<_> = line.split('\t').collect();
            let row = Row {
                arity: cells[1].parse().expect("an arity"),
                flags: list(cells[2]),
                keys: list(cells[3]),
            };
            (cells[0].to_owned(), row)
        });
        Self(rows.collect())
    }

    pub fn has_subcommands(&self, name: &str) -> bool {
        let prefix = format!("{name}|");
        self.0.keys().any(|other| other.starts_with(&prefix))
    }

    /// The name that the command with these words would have here.
    pub fn name(&self, words: &[&str]) -> String {
        let name = words[0].to_lowercase();
        match words.get(1) {
            Some(word) if self.has_subcommands(&name) => format!("{name}|{}", word.to_lowercase()),
            _ => name,
        }
    }

    pub fn find(&self, words: &[&str]) -> Option<&Row> {
        self.0.get(&self.name(words))
    }
}
