//! A page in headless Chromium, driven by real mouse and key events over the DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, ChildStdout, Stdio};

use base64::Engine;
use serde_json::{Value, json};

use crate::support::{Scratch, program};

pub const HEIGHT: f64 = 800.0;

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Value,
    calls: u64,
}

impl Browser {
    /// Opens `r.html`. `None` when the test must skip.
    pub fn open(scratch: &Scratch, address: &str) -> Option<Browser> {
        let mut command = scratch.command("sh", "-c 'exec \"$0\" \"$@\" 3<&0 4>&1 >/dev/null 2>&1'");
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --user-data-dir=profile --remote-debugging-pipe";
        command
            .arg(program("chromium")?)
            .args(flags.split_whitespace())
            .arg("--host-resolver-rules=MAP * ~NOTFOUND");
        command.args((scratch.path("").metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Browser { child, answers, session: Value::Null, calls: 0 };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].clone();
        browser.session = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))
            ["sessionId"]
            .clone();
        browser.call(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": 1400, "height": HEIGHT as u32, "deviceScaleFactor": 1, "mobile": false}),
        );
        for domain in ["Runtime", "Log", "Page"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call(
            "Page.navigate",
            json!({"url": format!("file://{}#{address}", scratch.path("r.html").display())}),
        );
        while browser.ask("location.protocol === 'file:' && document.readyState === 'complete'") != true {}
        browser.settle();
        Some(browser)
    }

    /// Script errors, and whatever the page's policy blocks, fail the test.
    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": parameters});
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        write!(self.child.stdin.as_mut().unwrap(), "{message}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            let answer: Value =
                serde_json::from_slice(bytes.strip_suffix(b"\0").expect("Chromium to answer")).unwrap();
            assert!(
                answer["method"] != "Runtime.exceptionThrown"
                    && answer["params"]["entry"]["level"] != "error",
                "{answer}"
            );
            if answer["id"] == self.calls {
                assert!(
                    answer["error"].is_null() && answer["result"]["exceptionDetails"].is_null(),
                    "{message}: {answer}"
                );
                return answer["result"].clone();
            }
        }
    }

    pub fn ask(&mut self, expression: &str) -> Value {
        let parameters = json!({"expression": expression, "awaitPromise": true, "returnByValue": true});
        self.call("Runtime.evaluate", parameters)["result"]["value"].clone()
    }

    /// Waits until what the page has begun is painted.
    pub fn settle(&mut self) {
        self.ask("new Promise(done => setTimeout(() => requestAnimationFrame(() => requestAnimationFrame(done)), 30))");
    }

    pub fn count(&mut self, selector: &str) -> u64 {
        self.ask(&format!("document.querySelectorAll({selector:?}).length")).as_u64().unwrap()
    }

    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        serde_json::from_value(
            self.ask(&format!("[...document.querySelectorAll({selector:?})].map(own => own.textContent)")),
        )
        .unwrap()
    }

    /// The text of the answer beside the drawing, once there is one.
    pub fn details(&mut self) -> String {
        self.ask("new Promise(done => { const poll = tries => $('details').hidden && tries ? setTimeout(poll, 20, tries - 1) : done(); poll(500); })");
        self.ask("$('details').innerText").as_str().unwrap().into()
    }

    /// Left, top, right and bottom in the window, of each element.
    pub fn boxes(&mut self, selector: &str) -> Vec<[f64; 4]> {
        let each =
            "own => own.getBoundingClientRect()).map(own => [own.left, own.top, own.right, own.bottom]";
        serde_json::from_value(self.ask(&format!("[...document.querySelectorAll({selector:?})].map({each})")))
            .unwrap()
    }

    /// Presses the button at the first point, and lets it go at the last.
    pub fn drag(&mut self, points: &[(f64, f64)]) {
        let moves = points.iter().map(|&point| ("mouseMoved", point));
        for (kind, (x, y)) in [("mousePressed", points[0])]
            .into_iter()
            .chain(moves)
            .chain([("mouseReleased", points[points.len() - 1])])
        {
            self.call(
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": x, "y": y, "button": "left", "buttons": 1, "clickCount": 1}),
            );
        }
        self.settle();
    }

    pub fn click(&mut self, selector: &str) {
        self.ask(&format!("document.querySelector({selector:?}).scrollIntoView({{block: 'nearest'}})"));
        let [left, top, right, bottom] = self.boxes(selector)[0];
        self.drag(&[((left + right) / 2.0, (top + bottom) / 2.0)]);
    }

    pub fn press(&mut self, key: &str) {
        let (text, code) = match key {
            "Enter" => ("\r", 13),
            "Tab" => ("", 9),
            _ => ("", 0),
        };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code}),
            );
        }
        self.settle();
    }

    pub fn search(&mut self, from: &str, to: &str) -> String {
        self.ask(&format!("$('details').hidden = true; $('from').value = {from:?}; $('to').value = {to:?}; $('from').focus()"));
        self.press("Enter");
        self.details()
    }

    /// Saves a picture if `SCREENSHOTS` names a folder.
    pub fn screenshot(&mut self, name: &str) {
        if let Some(folder) = std::env::var_os("SCREENSHOTS") {
            let picture = self.call("Page.captureScreenshot", json!({}));
            let bytes =
                base64::engine::general_purpose::STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
            std::fs::write(std::path::Path::new(&folder).join(format!("{name}.png")), bytes).unwrap();
        }
    }
}

/// Chromium closes when its pipe does, and takes its helpers with it.
impl Drop for Browser {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        drop(self.child.wait());
    }
}
