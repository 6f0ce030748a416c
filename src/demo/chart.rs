//! Loads against caps, as text that fits 80 columns. It is readable without colour.

use std::fmt::Write;

use clap::builder::styling::{AnsiColor, Style};

use super::CACHES;

const BAR_COLUMNS: usize = 44;

/// How one kind of column is drawn.
type Mark = (&'static str, Style);

const ORDINARY: Mark = ("█", AnsiColor::Cyan.on_default());
const VIRAL: Mark = ("▒", AnsiColor::Yellow.on_default());
const ROOM: Mark = ("·", Style::new().dimmed());
const CAP: Mark = ("│", Style::new().bold());
const EXCESS: Mark = ("×", AnsiColor::Red.on_default());

/// One cache's open connections.
#[derive(Clone, Copy, Default)]
pub struct Row {
    pub load: u32,
    pub cap: u32,
    /// The part of the load that is for the viral key.
    pub viral: u32,
    /// What the load would be if every key went home.
    pub plain: u32,
}

impl Row {
    pub fn highest(self, other: &Self) -> Self {
        Self {
            load: self.load.max(other.load),
            cap: self.cap.max(other.cap),
            viral: self.viral.max(other.viral),
            plain: self.plain.max(other.plain),
        }
    }
}

fn paint((glyph, style): Mark, columns: usize) -> String {
    format!("{style}{}{style:#}", glyph.repeat(columns))
}

pub fn legend() -> String {
    let [ordinary, viral, cap, excess] = [ORDINARY, VIRAL, CAP, EXCESS].map(|ink| paint(ink, 1));
    format!(
        "{ordinary} ordinary keys   {viral} viral key   {cap} cap   \
         {excess} past the cap with plain hashing"
    )
}

pub fn table(rows: &[Row]) -> String {
    // Leaves room to the right of the largest cap, and barely moves while the total is steady.
    let full_scale = rows.iter().map(|row| row.cap).max().unwrap_or(0) * 9 / 8;
    let full_scale = full_scale.max(1).next_multiple_of(32);
    let mut text = format!(
        "   cache  weight  {:BAR_COLUMNS$}  load  cap  plain",
        "open connections"
    );
    for ((name, weight), row) in CACHES.iter().zip(rows) {
        let (
            bar,
            Row {
                load, cap, plain, ..
            },
        ) = (bar(row, full_scale), row);
        let _ = write!(
            text,
            "\n   {name} {weight:5}  {bar}  {load:4} {cap:4} {plain:6}"
        );
    }
    text
}

fn bar(row: &Row, full_scale: u32) -> String {
    let columns = |count: u32| {
        let part = f64::from(count) / f64::from(full_scale);
        (part.min(1.0) * (BAR_COLUMNS - 1) as f64).round() as usize
    };
    let cap = columns(row.cap);
    let load = columns(row.load).min(cap);
    let viral = columns(row.viral).min(load);
    let excess = columns(row.plain).saturating_sub(cap);
    let parts = [
        (ORDINARY, load - viral),
        (VIRAL, viral),
        (ROOM, cap - load),
        (CAP, 1),
        (EXCESS, excess),
        ((" ", Style::new()), BAR_COLUMNS - 1 - cap - excess),
    ];
    parts.map(|(ink, columns)| paint(ink, columns)).concat()
}

/// The same figures on one line, for output that cannot be redrawn.
pub fn line(rows: &[Row]) -> String {
    (CACHES.iter().zip(rows))
        .map(|((name, _), row)| format!("   {name} {:3}/{:3}", row.load, row.cap))
        .collect()
}

/// Each cache's requests over its share, without the cap and then with it.
pub fn request_table(loads: [[f64; CACHES.len()]; 2]) -> String {
    let mut text = format!("   cache  weight  {:29}with the cap", "without the cap");
    for (index, (name, weight)) in CACHES.iter().enumerate() {
        let [plain, capped] = loads.map(|loads| request_bar(loads[index]));
        let _ = write!(text, "\n   {name} {weight:5}  {plain}  {capped}");
    }
    text
}

fn request_bar(load: f64) -> String {
    // Four shares fill the bar, and the cap is 1.25 of them.
    let (full, cap) = (20, 6);
    let columns = ((load * 5.0).round() as usize).min(full);
    let (within, excess) = (columns.min(cap), columns.saturating_sub(cap));
    let parts = [
        (ORDINARY, within),
        (ROOM, cap - within),
        (CAP, 1),
        (EXCESS, excess),
        ((" ", Style::new()), full - cap - excess),
    ];
    format!(
        "{load:.2}x {}",
        parts.map(|(ink, columns)| paint(ink, columns)).concat()
    )
}

pub fn request_line([plain, capped]: [[f64; CACHES.len()]; 2]) -> String {
    format!(
        "   {} {:.2}x without the cap, {:.2}x with it",
        CACHES[0].0, plain[0], capped[0]
    )
}
