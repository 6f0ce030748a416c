//! The README, the changelog and the pages under docs/ say only what works.

use std::net::SocketAddr;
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
        .chain(["README.md", "CHANGELOG.md"].map(in_repository))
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

    let pages = ["docs/tools.md", "docs/misses.md"].map(|path| read(&in_repository(path)));
    let transcripts = pages.each_ref().map(|page| blocks(page, "console"));
    assert!(transcripts.iter().all(|found| !found.is_empty()));
    for transcript in transcripts.concat() {
        let (command, printed) = transcript.split_once('\n').unwrap();
        let finished = shell(command.strip_prefix("$ ").unwrap(), directory.path());
        assert_eq!(finished.stdout, printed, "{command}");
    }
}

/// Starts the proxy with the first command that has `flag`, and runs the block after that one. The
/// README's caches, on `ports`, are replaced by `caches`.
fn first_steps(flag: &str, ports: [u16; 2], caches: [Cache; 2]) -> String {
    let (listen, admin) = (free_address(), free_address());
    let mut readme = read(&in_repository("README.md"));
    let addresses = caches.iter().map(|cache| cache.address);
    for (written, address) in ports
        .into_iter()
        .zip(addresses)
        .chain([(7400, listen), (9400, admin)])
    {
        let (ip, port) = (address.ip(), address.port());
        readme = readme
            .replace(&format!("127.0.0.1:{written}"), &address.to_string())
            .replace(&format!("127.0.0.1 {written}"), &format!("{ip} {port}"))
            .replace(&format!("-p {written}"), &format!("-h {ip} -p {port}"));
    }
    let steps = blocks(&readme, "sh");
    let start = steps.iter().position(|step| step.contains(flag)).unwrap();
    let (_, flags) = steps[start].split_once("hrw-proxy run").unwrap();

    let script = format!(
        "export HRW_LISTEN={listen} HRW_ADMIN={admin}
         trap 'kill $proxy' EXIT
         exec hrw-proxy run {} &
         proxy=$!
         curl -sf --retry 15 --retry-delay 1 --retry-connrefused -o /dev/null http://{admin}/readyz
         {}",
        flags.trim(),
        steps[start + 1],
    );
    shell(&script, &in_repository(".")).stdout
}

#[test]
fn the_first_steps_in_the_readme_spread_a_stock_clients_keys() {
    let caches = [Cache::redis(), Cache::redis()];
    let printed = first_steps("--key request", [7001, 7002], caches);
    assert_eq!(printed, "OK\n1\n2\n3\ny\n");
}

#[test]
fn the_first_steps_in_the_readme_place_a_connection() {
    let caches = [Cache::memcached(), Cache::memcached()];
    let printed = first_steps("--probe memcached", [7003, 7004], caches);
    assert!(
        printed.contains("STORED\r\nVALUE greeting 0 5\r\nhello\r\nEND\r\n"),
        "{printed}"
    );
    assert!(
        printed.contains("backend=\"cache-b\",placed=\"home\"} 1\n"),
        "{printed}"
    );
}

#[test]
fn a_twemproxy_client_gets_the_same_answers_after_moving() {
    let caches = [(); 2].map(|()| Cache::redis_with(&["--requirepass", "secret"]));
    let (listen, admin) = (free_address(), free_address());
    let page = read(&in_repository("docs/migrating.md"))
        .replace("127.0.0.1:22121", &listen.to_string())
        .replace("10.2.0.1:6379", &caches[0].address.to_string())
        .replace("10.2.0.2:6379", &caches[1].address.to_string())
        // A busy machine can take longer than the page's timeout.
        .replace("timeout: 400", "timeout: 20000")
        .replace("\"400ms\"", "\"20s\"");
    let directory = tempfile::tempdir().unwrap();
    let write = |name, text: &str| {
        let path = directory.path().join(name);
        std::fs::write(&path, text).unwrap();
        path
    };
    let client = |address: SocketAddr| {
        let (ip, port) = (address.ip(), address.port());
        format!("redis-cli -h {ip} -p {port} -a secret")
    };
    let answers = |proxy: &mut Command| {
        let _proxy = Process::spawn(proxy);
        eventually("the proxy listens", || try_connect(listen).is_ok());
        let script = format!(
            "ask() {{ {} \"$@\"; }}
             ask mset x 1 y 2 z 3; ask incr x; ask mget x y z; ask del x y z
             ask rpush '{{a}}:1' job; ask rpoplpush '{{a}}:1' '{{a}}:2'",
            client(listen)
        );
        shell(&script, directory.path()).stdout
    };
    let expected = "OK\n2\n2\n2\n3\n3\n1\njob\n";

    let mut twemproxy = Command::new(program("nutcracker"));
    twemproxy.args(["-a", &admin.ip().to_string()]);
    twemproxy.args(["-s", &admin.port().to_string(), "-c"]);
    twemproxy.arg(write("nutcracker.yml", blocks(&page, "yaml")[0]));
    assert_eq!(answers(&mut twemproxy), expected);

    for cache in &caches {
        let flush = format!("{} flushall", client(cache.address));
        shell(&flush, directory.path());
    }
    let config = format!("admin.enabled = false\n{}", blocks(&page, "toml")[0]);
    let config = write("config.toml", &config);
    assert_eq!(
        answers(binary().args(["run", "--config"]).arg(config)),
        expected
    );
}
