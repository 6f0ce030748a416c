//! Standard output: a chart redrawn in place on a terminal, and a line a second anywhere else.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anstream::adapter::strip_str;
use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::Style;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const BOLD: Style = Style::new().bold();
const LINE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Screen {
    /// The chart that is being redrawn, or a hidden one.
    live: ProgressBar,
    coloured: bool,
    last_line: Instant,
}

impl Default for Screen {
    fn default() -> Self {
        Self {
            live: live_region(),
            coloured: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            last_line: Instant::now(),
        }
    }
}

fn live_region() -> ProgressBar {
    let style = ProgressStyle::with_template("{msg}").expect("the template is a constant");
    ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout()).with_style(style)
}

impl Screen {
    pub fn say(&self, text: impl Display) -> io::Result<()> {
        writeln!(io::stdout(), "{}", self.styled(text))
    }

    pub fn heading(&self, text: impl Display) -> io::Result<()> {
        self.say(format_args!("\n{BOLD}{text}{BOLD:#}"))
    }

    /// Shows the current loads, as `table` or else as `line`.
    pub fn progress(&mut self, table: &str, line: &str) -> io::Result<()> {
        if !self.live.is_hidden() {
            self.live.set_message(self.styled(table));
        } else if self.last_line.elapsed() >= LINE_INTERVAL {
            self.last_line = Instant::now();
            self.say(line)?;
        }
        Ok(())
    }

    /// Replaces the live chart with one that stays on the screen.
    pub fn keep(&mut self, table: &str) -> io::Result<()> {
        std::mem::replace(&mut self.live, live_region()).finish_and_clear();
        self.last_line = Instant::now();
        self.say(table)
    }

    /// Draws on a terminal only, since it may go on for days.
    pub fn idle(&self, title: &str, table: &str) {
        let text = format!(" \n{BOLD}Now: {title}{BOLD:#}\n{table}");
        self.live.set_message(self.styled(text));
    }

    fn styled(&self, text: impl Display) -> String {
        match self.coloured {
            true => text.to_string(),
            false => strip_str(&text.to_string()).to_string(),
        }
    }
}
