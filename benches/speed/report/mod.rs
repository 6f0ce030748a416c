//! What is printed and saved at the end of a run.

mod chart;
mod standings;
mod tables;

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use strum::VariantArray;

use crate::{
    results::Results,
    row::{Group, Row},
};

/// Prints the comparisons. Saves them with every figure as `NAME.md`, every sample as `NAME.json`,
/// and a chart for each group.
pub fn publish(results: &Results, rows: &[Row], directory: &Path, name: &str) -> Result<()> {
    let save = |name: String, text: &str| {
        let path = directory.join(name);
        let written = fs::create_dir_all(directory).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))
    };
    let mut summary = format!(
        "{}. {}.\n\nOurs is the proxy's CPU time for a request, unless the row names another measure. \
         A peer's column is its cost divided by ours in the same lap, so above 1 we lead. \
         Each figure is a median of up to {} samples, with the quartiles in brackets.\n",
        results.machine,
        results.versions.join(", "),
        results.laps(),
    );
    let mut details = String::new();
    for &group in Group::VARIANTS {
        let rows: Vec<_> = rows.iter().filter(|row| row.group == group).collect();
        for build in results.builds() {
            if group == Group::Routed {
                summary += &tables::headline(results, &rows, build);
            }
            summary += &tables::leads(results, group, &rows, build);
        }
        // Operations have no peers to be compared with.
        let text = if group == Group::Operations {
            &mut summary
        } else {
            &mut details
        };
        for alike in
            rows.chunk_by(|left, right| left.phases().is_empty() == right.phases().is_empty())
        {
            *text += &tables::figures(results, group, alike);
        }
        if let Some(chart) = chart::render(results, group, &rows) {
            save(format!("{}.svg", <&str>::from(group)), &chart)?;
        }
    }
    for failure in &results.failures {
        summary += &format!("\n**Failed:** {failure}\n");
    }
    print!("{summary}");
    save(format!("{name}.md"), &(summary + &details))?;
    save(format!("{name}.json"), &serde_json::to_string(results)?)?;
    eprintln!("every figure is in {}/{name}.md", directory.display());
    ensure!(
        results.failures.is_empty(),
        "failed trials: {}",
        results.failures.len()
    );
    Ok(())
}
