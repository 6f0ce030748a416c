//! The README and the pages under docs/ say only what works.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::rig::*;

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(in_repository("docs")).unwrap();
    docs.map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .chain([in_repository("README.md")])
        .map(|path| (path.clone(), read(&path)))
        .collect()
}

/// The text of each fenced block in `language`.
pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

/// Runs shell text in `directory`, with the binary under test on the path.
fn shell(script: &str, directory: &Path) -> Finished {
    // scripts/test-install points this at what it has installed.
    let program = std::env::var_os("INSTALLED_HRW_PROXY").map(PathBuf::from);
    let program = program.unwrap_or_else(|| env!("CARGO_BIN_EXE_hrw-proxy").into());
    let path = std::env::var("PATH").unwrap();
    let path = format!("{}:{path}", program.parent().unwrap().display());
    let mut bash = Command::new("bash");
    bash.args(["-euo", "pipefail", "-c", script]);
    let finished = run(bash.current_dir(directory).env("PATH", path));
    assert!(finished.status.success(), "{script}\n{finished:?}");
    finished
}

#[test]
fn every_configuration_is_valid_and_names_a_protocol_probe() {
    let directory = tempfile::tempdir().unwrap();
    let mut checked = 0;
    for (path, page) in pages() {
        for block in blocks(&page, "toml") {
            std::fs::write(directory.path().join("page.toml"), block).unwrap();
            let checked_page = shell("hrw-proxy check --config page.toml", directory.path());
            assert_eq!(checked_page.stderr, "", "{path:?}");
            let probes = [
                "probe = \"memcached\"",
                "probe = \"redis\"",
                "\nprotocol = ",
            ];
            assert!(probes.iter().any(|probe| block.contains(probe)), "{path:?}");
            checked += 1;
        }
    }
    assert!(checked >= 5);
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| -> String {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        let kept = |letter: &char| letter.is_alphanumeric() || "-_ ".contains(*letter);
        words
            .chars()
            .filter(kept)
            .collect::<String>()
            .replace(' ', "-")
    };
    for (path, page) in pages() {
        let links = page
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => path.clone(),
                _ => path.with_file_name(file),
            };
            assert!(target.exists(), "{path:?} links to {link}");
            if !fragment.is_empty() {
                let text = read(&target);
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(
                    headings.any(|line| anchor(line) == fragment),
                    "{path:?} links to {link}"
                );
            }
        }
    }
}

#[test]
fn every_script_that_is_named_exists() {
    for (path, page) in pages() {
        for rest in page.split("scripts/").skip(1) {
            let name = rest.split(|letter: char| !letter.is_alphanumeric() && letter != '-');
            let script = in_repository("scripts").join(name.take(1).collect::<String>());
            assert!(script.exists(), "{path:?} names {script:?}");
        }
    }
}

#[test]
fn the_transcripts_are_what_the_tools_print() {
    let directory = tempfile::tempdir().unwrap();
    let fleet = |more: &str| {
        format!(
            "listener = [{{ address = '127.0.0.1:7400', pool = 'cache' }}]
             [pool.cache]
             mode = 'bounded'
             backends = [
               {{ name = 'cache-a', address = '127.0.0.1:1' }},
               {{ name = 'cache-b', address = '127.0.0.1:2' }},
               {{ name = 'cache-c', address = '127.0.0.1:3', weight = 2 }}, {more}
             ]"
        )
    };
    let newcomer = "{ name = 'cache-d', address = '127.0.0.1:4', weight = 2 }";
    std::fs::write(directory.path().join("old.toml"), fleet("")).unwrap();
    std::fs::write(directory.path().join("new.toml"), fleet(newcomer)).unwrap();

    let page = read(&in_repository("docs/misses.md"));
    let transcripts = blocks(&page, "console");
    assert!(!transcripts.is_empty());
    for transcript in transcripts {
        let (command, printed) = transcript.split_once('\n').unwrap();
        let finished = shell(command.strip_prefix("$ ").unwrap(), directory.path());
        assert_eq!(finished.stdout, printed, "{command}");
    }
}

#[test]
fn the_first_steps_in_the_readme_store_and_fetch_a_value() {
    let caches = [Cache::memcached(), Cache::memcached()];
    let (listen, admin) = (free_address(), free_address());
    let readme = read(&in_repository("README.md"))
        .replace("127.0.0.1:11211", &caches[0].address.to_string())
        .replace("127.0.0.1:11212", &caches[1].address.to_string())
        .replace(
            "127.0.0.1 7400",
            &format!("{} {}", listen.ip(), listen.port()),
        )
        .replace("127.0.0.1:9400", &admin.to_string());
    let step = |word| {
        let mut steps = blocks(&readme, "sh").into_iter();
        steps.find(|block| block.contains(word)).unwrap()
    };

    let script = format!(
        "export HRW_LISTEN={listen} HRW_ADMIN={admin}
         trap 'kill $proxy' EXIT
         exec {} &
         proxy=$!
         curl -sf --retry 15 --retry-delay 1 --retry-connrefused http://{admin}/readyz
         {}",
        step("hrw-proxy run").trim(),
        step("printf"),
    );
    let printed = shell(&script, &in_repository(".")).stdout;
    assert!(
        printed.contains("STORED\r\nVALUE greeting 0 5\r\nhello\r\nEND\r\n"),
        "{printed}"
    );
    assert!(
        printed.contains("backend=\"cache-b\",placed=\"home\"} 1\n"),
        "{printed}"
    );
}
