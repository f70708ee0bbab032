//! `--save-state`: keeps the latest acknowledged STATEs in a file for the source's `--state`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use tempfile::NamedTempFile;
use tracing::{info, warn};

use super::coverage::GLOBAL_KEYS;
use super::generations::Replaces;
use super::plan::{SyncPlan, SyncStream};
use crate::config::JsonFile;
use crate::error::{Error, Result};
use crate::json::{Document, Json, Kind, text};
use crate::pipeline::{Acknowledger, StreamId};
use crate::sync::lock;

pub struct StateFile {
    path: PathBuf,
    states: Mutex<States>,
    /// Each STATE is passed on to this, which prints it.
    next: Arc<dyn Acknowledger>,
}

/// What a saved state is the latest of. A source takes states of only one of the three kinds.
#[derive(PartialEq, Eq, Hash)]
enum Owner {
    /// A namespace and a name.
    Stream(Option<String>, String),
    Global,
    Legacy,
}

struct States {
    plan: Arc<SyncPlan>,
    /// Each as JSON text.
    latest: IndexMap<Owner, Vec<u8>>,
    is_saved: bool,
    has_skipped: bool,
    /// An overwritten stream whose state was not kept.
    skipped_overwrite: Option<StreamId>,
    /// An object that the file held, and that a state of another type has pushed out.
    displaced: Option<Vec<u8>>,
}

impl StateFile {
    /// Fails before anything is stored if the file cannot be read, or could not be replaced.
    pub fn open(path: &Path, plan: Arc<SyncPlan>, next: Arc<dyn Acknowledger>) -> Result<Self> {
        let mut states = States {
            plan,
            latest: IndexMap::new(),
            is_saved: true,
            has_skipped: false,
            skipped_overwrite: None,
            displaced: None,
        };
        let file = JsonFile {
            role: "state",
            named_by: "--save-state",
            path,
        };
        if let Some(held) = file.read_unless_empty()? {
            states.load(held.root()).ok_or_else(|| {
                file.invalid(
                    "holds something other than a list of states, and was left alone. Name another \
                     file after --save-state",
                )
            })?;
        }
        if let Some(stream) = states.skipped_overwrite {
            return Err(file.invalid(&format!(
                "has a state for stream {}, which is overwritten. The source would resume from it, \
                 and what little it sent would replace the whole stream. Remove that state from \
                 the file, or make the stream incremental and appended",
                states.plan.streams[stream].plan.name
            )));
        }
        states.is_saved = true;
        // The file is replaced at a link's target, so that the link stays.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let state_file = Self {
            path,
            states: Mutex::new(states),
            next,
        };
        state_file.new_file().map_err(|error| {
            let reason =
                format!("cannot be written: {error}. Check that its folder exists and is writable");
            file.invalid(&reason).caused_by(error)
        })?;
        Ok(state_file)
    }

    /// Call it after a sync has succeeded, so that the next finds a file even if no STATE came.
    pub fn finish(&self) -> Result<()> {
        self.save(&mut lock(&self.states))?;
        info!("The state for the next sync is in {}", self.path.display());
        Ok(())
    }

    fn folder(&self) -> &Path {
        let parent = self
            .path
            .parent()
            .filter(|parent| !parent.as_os_str().is_empty());
        parent.unwrap_or(Path::new("."))
    }

    fn new_file(&self) -> io::Result<NamedTempFile> {
        // The umask then decides who can read it, as for any other new file.
        let anyone = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        tempfile::Builder::new()
            .permissions(anyone)
            .tempfile_in(self.folder())
    }

    fn save(&self, states: &mut States) -> Result<()> {
        self.write(states).map_err(|error| {
            let message = format!(
                "The state file {} could not be saved: {error}. It still holds an earlier state, \
                 so the next sync will repeat some rows. Check its disk.",
                self.path.display()
            );
            Error::system(message).caused_by(error)
        })?;
        states.is_saved = true;
        Ok(())
    }

    fn write(&self, states: &mut States) -> io::Result<()> {
        if let Some(text) = &states.displaced {
            self.keep_copy(text)?;
            states.displaced = None;
        }
        self.replace(&states.text())
    }

    /// What was taken for a legacy state may be a source's config, named by mistake.
    fn keep_copy(&self, text: &[u8]) -> io::Result<()> {
        let prefix = self.path.with_added_extension("old-");
        let mut copy =
            NamedTempFile::with_prefix_in(prefix.file_name().unwrap_or_default(), self.folder())?;
        copy.write_all(text)?;
        copy.as_file().sync_all()?;
        let (_, path) = copy.keep()?;
        warn!("What the state file held is now in {}.", path.display());
        Ok(())
    }

    fn replace(&self, text: &[u8]) -> io::Result<()> {
        let mut file = self.new_file()?;
        if let Ok(old) = fs::metadata(&self.path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(text)?;
        file.as_file().sync_all()?;
        file.persist(&self.path)?;
        File::open(self.folder())?.sync_all()
    }
}

impl Acknowledger for StateFile {
    fn acknowledge(&self, message: &[u8]) {
        // The connector has made this message of a STATE that it could parse.
        let parsed = Document::parse(String::from_utf8_lossy(message).into_owned());
        if let Some(state) = parsed
            .as_ref()
            .ok()
            .and_then(|parsed| parsed.root().get("state"))
            && lock(&self.states).add(state).is_none()
        {
            warn!(
                "A STATE was not saved, since it has no stream's name, no global state and no \
                 object as its data."
            );
        }
        self.next.acknowledge(message);
    }

    fn flush(&self) -> Result<()> {
        let mut states = lock(&self.states);
        if !states.is_saved {
            self.save(&mut states)?;
        }
        self.next.flush()
    }
}

impl States {
    /// `None` if the file is no state file. A legacy state is any object, so a config or a catalog
    /// that was named by mistake is told by its keys.
    fn load(&mut self, held: Json) -> Option<()> {
        match held.kind() {
            Kind::Array => held.children().try_for_each(|state| self.add(state)),
            Kind::Object if held.get("s3_bucket_name").is_some() || is_catalog(held) => None,
            Kind::Object if held.members().next().is_none() => Some(()),
            Kind::Object
                if held
                    .get("type")
                    .is_some_and(|kind| kind.is("STREAM") || kind.is("GLOBAL")) =>
            {
                self.add(held)
            }
            Kind::Object => self.add_legacy(held),
            _ => None,
        }
    }

    /// `None` if it is no state.
    fn add(&mut self, state: Json) -> Option<()> {
        let has_type = |name| state.get("type").is_none_or(|kind| kind.is(name));
        let global = GLOBAL_KEYS.into_iter().find_map(|key| state.get(key));
        if let Some(global) = global.filter(|_| has_type("GLOBAL")) {
            let text = [
                br#"{"type":"GLOBAL","global":"#,
                &self.global_text(global)[..],
                b"}",
            ]
            .concat();
            self.put(Owner::Global, text);
        } else if let Some(stream) = state.get("stream").filter(|_| has_type("STREAM")) {
            let name = |key| {
                Some(
                    stream
                        .get("stream_descriptor")?
                        .get(key)?
                        .text()?
                        .into_owned(),
                )
            };
            let owner = Owner::Stream(name("namespace"), name("name")?);
            if self.is_worth_keeping(stream) {
                self.put(
                    owner,
                    [br#"{"type":"STREAM","stream":"#, stream.raw_bytes(), b"}"].concat(),
                );
            }
        } else {
            self.add_legacy(state.get("data")?)?;
        }
        Some(())
    }

    /// A legacy state cannot be split by stream. A source that sends one uses it only for its
    /// incremental streams.
    fn add_legacy(&mut self, data: Json) -> Option<()> {
        if data.kind() != Kind::Object {
            return None;
        }
        let would_lose_data = |stream: &SyncStream| {
            stream.replaces == Replaces::EarlierRuns && !stream.is_full_refresh
        };
        match self.plan.streams.iter().position(would_lose_data) {
            None => self.put(Owner::Legacy, data.raw_bytes().to_vec()),
            Some(id) if self.skipped_overwrite.replace(id).is_none() => warn!(
                "No state is saved, since the source has one for all streams, and {} would be \
                 overwritten with only its new rows. Make that stream full_refresh, or append it.",
                self.plan.streams[id].plan.name
            ),
            Some(_) => {}
        }
        Some(())
    }

    fn global_text(&mut self, global: Json) -> Vec<u8> {
        let mut out = b"{".to_vec();
        for (key, value) in global.members().filter(|(key, _)| !key.is("stream_states")) {
            text::push_member(key, value, &mut out);
        }
        out.extend(br#""stream_states":["#);
        for entry in global
            .get("stream_states")
            .into_iter()
            .flat_map(Json::children)
        {
            if self.is_worth_keeping(entry) {
                out.extend([entry.raw_bytes(), b","].concat());
            }
        }
        text::close(b']', &mut out);
        out.push(b'}');
        out
    }

    /// A source that is given the state of a full refresh sends only the rest of it, or nothing,
    /// and an overwrite would replace the whole stream with that.
    fn is_worth_keeping(&mut self, entry: Json) -> bool {
        let starts_over = |&id: &StreamId| {
            let stream = &self.plan.streams[id];
            stream.is_full_refresh || stream.replaces == Replaces::EarlierRuns
        };
        let Some(stream) = self.plan.index.described(Some(entry)).filter(starts_over) else {
            return true;
        };
        self.skip(stream);
        false
    }

    fn skip(&mut self, id: StreamId) {
        let stream = &self.plan.streams[id];
        if !self.has_skipped {
            info!(
                "No state is saved for a stream that each sync must read from its start, such as \
                 {}.",
                stream.plan.name
            );
            self.has_skipped = true;
        }
        if stream.replaces.is_any() {
            self.skipped_overwrite.get_or_insert(id);
        }
    }

    fn put(&mut self, owner: Owner, text: Vec<u8>) {
        let kind = std::mem::discriminant(&owner);
        if self
            .latest
            .first()
            .is_some_and(|(held, _)| std::mem::discriminant(held) != kind)
        {
            warn!(
                "The source now sends another type of STATE than the state file held. It cannot \
                 take both, so the earlier states are dropped."
            );
            self.displaced = self.latest.swap_remove(&Owner::Legacy);
            self.latest.clear();
        }
        self.latest.insert(owner, text);
        self.is_saved = false;
    }

    fn text(&self) -> Vec<u8> {
        // A source from before typed states takes its own object, with nothing around it.
        if let Some(data) = self.latest.get(&Owner::Legacy) {
            return [&data[..], b"\n"].concat();
        }
        let states: Vec<&[u8]> = self.latest.values().map(Vec::as_slice).collect();
        [&b"["[..], &states.join(&b",\n "[..]), b"]\n"].concat()
    }
}

fn is_catalog(object: Json) -> bool {
    let first = object
        .get("streams")
        .and_then(|streams| streams.children().next());
    first.is_some_and(|entry| entry.get("destination_sync_mode").is_some())
}
