//! Runs the built binary in a folder of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Connector {
    folder: TempDir,
}

#[derive(Debug)]
pub struct Outcome {
    code: Option<i32>,
    messages: Vec<Value>,
}

impl Connector {
    pub fn new() -> Self {
        let connector = Self {
            folder: TempDir::new().unwrap(),
        };
        fs::create_dir(connector.path("staging")).unwrap();
        connector
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The connection status.
    pub fn check(&self, config: &Value) -> Value {
        let outcome = self
            .run(self.command("check", &self.save("config.json", config.to_string())))
            .succeeded();
        outcome.of("connectionStatus").next().unwrap().clone()
    }

    pub fn write(&self, config: &Value, streams: &[Value], lines: &[String]) -> Outcome {
        self.write_from(
            &self.save("config.json", config.to_string()),
            &self.save("catalog.json", json!({"streams": streams}).to_string()),
            &self.save("messages.jsonl", lines.join("\n") + "\n"),
        )
    }

    pub fn write_from(&self, config: &Path, catalog: &Path, messages: &Path) -> Outcome {
        let mut command = self.command("write", config);
        command
            .arg("--catalog")
            .arg(catalog)
            .stdin(File::open(messages).unwrap());
        self.run(command)
    }

    /// Consumes up to the end. Returns the log, as an error if the run has failed.
    #[cfg(feature = "kafka")]
    pub fn consume(&self, config: &Value) -> Result<String, String> {
        let mut command = self.command("consume", &self.save("config.json", config.to_string()));
        let output = command.arg("--until-end").output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.stdout.is_empty(), "{log}");
        match output.status.code() {
            Some(0) => Ok(log),
            Some(1) => Err(log),
            other => panic!("the exit code is {other:?}: {log}"),
        }
    }

    fn save(&self, name: &str, text: String) -> PathBuf {
        fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    /// Nothing is inherited, so that no proxy or AWS account of the developer's is reached.
    fn command(&self, verb: &str, config: &Path) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_destination-s3"));
        command
            .arg(verb)
            .arg("--config")
            .arg(config)
            .current_dir(&self.folder)
            .env_clear();
        command
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AIRBYTE_STAGING_DIRECTORY", self.path("staging"));
        command
            .env("HOME", self.folder.path())
            .env("TMPDIR", self.folder.path());
        command
    }

    fn run(&self, mut command: Command) -> Outcome {
        let output = command.output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        let stdout = String::from_utf8(output.stdout).unwrap();
        let messages = stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        Outcome {
            code: output.status.code(),
            messages,
        }
    }
}

impl Outcome {
    fn of(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.messages
            .iter()
            .filter_map(move |message| message.get(kind))
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(
            self.code == Some(0) && self.of("trace").next().is_none(),
            "{self:#?}"
        );
        self
    }

    /// Asserts an orderly failure, and returns its message.
    #[track_caller]
    pub fn failure(&self) -> &str {
        assert!(
            self.code == Some(1) && self.of("trace").count() == 1,
            "{self:#?}"
        );
        self.of("trace").next().unwrap()["error"]["message"]
            .as_str()
            .unwrap()
    }

    /// The stream and record count of each echoed STATE.
    pub fn states(&self) -> Vec<(&str, f64)> {
        self.of("state")
            .map(|state| {
                let name = state["stream"]["stream_descriptor"]["name"]
                    .as_str()
                    .unwrap();
                (
                    name,
                    state["destinationStats"]["recordCount"].as_f64().unwrap(),
                )
            })
            .collect()
    }
}
