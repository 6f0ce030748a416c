//! Which flags were typed, so that one that would have no effect is refused.

use clap::parser::ValueSource;
use clap::{ArgMatches, Command, FromArgMatches};

/// It must be the first field of the arguments, since the others take their values out of the matches.
pub struct Given(Vec<String>);

impl Given {
    /// Fails if one of `flags` was typed. `context` says where it has no effect.
    pub fn refuse(&self, flags: &[&str], context: &str) -> anyhow::Result<()> {
        match self.0.iter().find(|flag| flags.contains(&flag.as_str())) {
            Some(flag) => anyhow::bail!("--{flag} has no effect {context}"),
            None => Ok(()),
        }
    }
}

impl FromArgMatches for Given {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let ids = matches.ids().map(|id| id.as_str());
        let typed = ids.filter(|id| matches.value_source(id) == Some(ValueSource::CommandLine));
        Ok(Self(typed.map(|id| id.replace('_', "-")).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl clap::Args for Given {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}
