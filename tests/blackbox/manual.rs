//! `--version`, `--help`, completions and the manual.

use std::process::Command;

use tempfile::TempDir;

use crate::rig::*;

#[track_caller]
fn output(command: &mut Command) -> String {
    let finished = run(command);
    assert!(
        finished.status.success() && finished.stderr.is_empty(),
        "{command:?}: {finished:?}"
    );
    finished.stdout
}

fn subcommands() -> Vec<String> {
    let help = output(binary().arg("--help"));
    let (_, list) = help.split_once("Commands:\n").unwrap();
    let names: Vec<_> = (list.lines().take_while(|line| !line.is_empty()))
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .map(str::to_owned)
        .collect();
    assert!(names.len() >= 9, "{help}");
    names
}

#[test]
fn version_is_the_packages() {
    let expected = concat!("hrw-proxy ", env!("CARGO_PKG_VERSION"), "\n");
    assert_eq!(output(binary().arg("--version")), expected);
}

#[test]
fn each_subcommand_has_examples_that_use_its_own_flags() {
    for name in subcommands() {
        let help = output(binary().args([&name, "--help"]));
        let (options, examples) = help.split_once("\nExample").expect(&name);
        assert!(examples.contains(&format!("hrw-proxy {name}")), "{help}");
        let own = examples
            .lines()
            .filter_map(|line| line.split_once(&format!("hrw-proxy {name} ")));
        let words = own.flat_map(|(_, rest)| {
            rest.split(' ')
                .take_while(|word| !["|", "&&"].contains(word))
        });
        for flag in words.filter(|word| word.starts_with("--")) {
            assert!(options.contains(flag), "{name} has no {flag}");
        }
    }
}

#[test]
fn bash_completes_subcommands_flags_and_values() {
    let script = output(binary().args(["completions", "bash"]));
    let complete = |words: &str| {
        let ask = format!(
            r#"{script}
            COMP_WORDS=(hrw-proxy {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            read -ra spec < <(complete -p hrw-proxy)
            "${{spec[-2]}}" hrw-proxy "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
            echo -n "${{COMPREPLY[*]}}""#
        );
        output(Command::new(program("bash")).args(["-c", &ask]))
    };
    assert_eq!(complete("dem"), "demo");
    assert_eq!(complete("run --eps"), "--epsilon");
    assert_eq!(complete("run --mode ''"), "bounded pinned");
}

#[test]
fn other_shells_scripts_name_every_subcommand() {
    let names = subcommands();
    for shell in ["zsh", "fish", "elvish", "PowerShell"] {
        let script = output(binary().args(["completions", shell]));
        assert!(names.iter().all(|name| script.contains(name)), "{shell}");
    }
}

#[test]
fn groff_renders_every_page_without_a_warning() {
    let directory = TempDir::new().unwrap();
    output(binary().arg("man").arg(directory.path()));
    let render = |page: &str| {
        let mut groff = Command::new(program("groff"));
        output(
            groff
                .args(["-man", "-Tutf8", "-ww", "-P-cbou", "-rLL=200n"])
                .arg(directory.path().join(page)),
        )
    };
    std::fs::write(
        directory.path().join("printed"),
        output(binary().arg("man")),
    )
    .unwrap();
    let overview = render("printed");
    assert!(!overview.contains("help(1)"), "no such page is written");
    for name in subcommands() {
        assert!(overview.contains(&format!("{name}(1)")), "{overview}");
        let page = render(&format!("hrw-proxy-{name}.1"));
        assert!(
            page.contains("SYNOPSIS") && page.contains("Example"),
            "{page}"
        );
    }
    assert!(render("hrw-proxy-run.1").contains("HRW_CONFIG"));
}
