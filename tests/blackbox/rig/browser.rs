//! Headless Chromium, driven over the pipes of its debugging protocol.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use command_fds::{CommandFdExt, FdMapping};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{PATIENCE, Process, eventually_eq, own_ip, program};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --no-proxy-server \
    --disable-background-networking --disable-component-update --disable-sync \
    --disable-dev-shm-usage --disable-features=MediaRouter --remote-debugging-pipe";

/// One tab, which can reach this process's own loopback address and nothing else.
pub struct Browser {
    pipe: BufReader<UnixStream>,
    last_id: u64,
    tab: Option<Value>,
    /// Uncaught exceptions, and whatever the page's security policy blocked.
    pub complaints: Vec<Value>,
    _process: Process,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let profile = TempDir::new().expect("make a directory");
        let (ours, theirs) = UnixStream::pair().expect("make a socket pair");
        // Starting is slow on a busy machine.
        ours.set_read_timeout(Some(PATIENCE * 3))
            .expect("set a timeout");
        let pipes = [3, 4].map(|child_fd| FdMapping {
            parent_fd: OwnedFd::from(theirs.try_clone().expect("copy a socket")),
            child_fd,
        });
        let mut command = Command::new(program("chromium"));
        command
            .args(FLAGS.split(' '))
            .args(
                rustix::process::geteuid()
                    .is_root()
                    .then_some("--no-sandbox"),
            )
            .arg(format!(
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {}",
                own_ip()
            ))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .arg("about:blank")
            .env("TMPDIR", profile.path())
            .fd_mappings(pipes.into())
            .expect("distinct descriptors");
        let mut browser = Self {
            pipe: BufReader::new(ours),
            last_id: 0,
            tab: None,
            complaints: Vec::new(),
            _process: Process::spawn(&mut command),
            _profile: profile,
        };
        let mut target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        target["flatten"] = true.into();
        browser.tab = Some(browser.call("Target.attachToTarget", target)["sessionId"].take());
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        browser
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({ "id": self.last_id, "method": method, "params": parameters });
        if let Some(tab) = &self.tab {
            request["sessionId"] = tab.clone();
        }
        let request = format!("{request}\0");
        self.pipe
            .get_mut()
            .write_all(request.as_bytes())
            .expect("write to Chromium");
        loop {
            let mut bytes = Vec::new();
            self.pipe
                .read_until(0, &mut bytes)
                .expect("an answer from Chromium");
            bytes.pop();
            let mut message: Value = serde_json::from_slice(&bytes).expect("JSON from Chromium");
            if message["id"] == self.last_id {
                return message["result"].take();
            }
            if message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["source"] == "security"
            {
                self.complaints.push(message);
            }
        }
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
    }

    pub fn emulate(&mut self, width: u32, height: u32, scheme: &str) {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size);
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.call(
            "Emulation.setEmulatedMedia",
            json!({ "features": features }),
        );
    }

    /// Saves the window as `NAME.png`, if `TEST_SCREENSHOTS` names a directory for that.
    pub fn save_screenshot(&mut self, name: &str) {
        let Ok(directory) = std::env::var("TEST_SCREENSHOTS") else {
            return;
        };
        let shot = self.call("Page.captureScreenshot", json!({}));
        let image = BASE64_STANDARD.decode(shot["data"].as_str().expect("an image"));
        std::fs::write(format!("{directory}/{name}.png"), image.expect("base64"))
            .expect("save the image");
    }

    /// The value of a JavaScript expression, or null if it throws.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let parameters = json!({ "expression": expression, "returnByValue": true });
        self.call("Runtime.evaluate", parameters)["result"]["value"].take()
    }

    #[track_caller]
    pub fn wait_for(&mut self, expression: &str, expected: impl Into<Value>) {
        eventually_eq(expression, expected.into(), || self.evaluate(expression));
    }
}
