//! The engine's stdin and stdout.

use std::io::{self, Read};
use std::time::Duration;

use serde_json::Value;

use super::scenario::one_in;
use super::world::Shared;
use crate::error::{Error, Result};
use crate::pipeline::{Input, Progress, Reporter};

/// Turns an engine that never echoes into a failure rather than a hang.
const MAX_NAPS: usize = 60_000;

pub struct Source {
    world: Shared,
    position: usize,
    /// The source goes idle after this STATE, until it and all before it are echoed.
    idles_after: Option<usize>,
}

impl Source {
    pub fn new(world: Shared) -> Self {
        let idles_after = {
            let world = &mut *world.lock();
            world
                .random
                .choice(0..world.script.states.len())
                .filter(|_| one_in(&mut world.random, 3))
        };
        Self {
            world,
            position: 0,
            idles_after,
        }
    }

    fn next_pause(&self) -> Option<usize> {
        self.idles_after
            .map(|state| self.world.lock().script.states[state].end)
    }

    /// Nothing but a timer can close the files that the STATE waits for.
    fn idle(&self, state: usize) {
        let objects_before = self.world.lock().objects.len();
        for _ in 0..MAX_NAPS {
            let mut world = self.world.lock();
            if world.mishap.is_some() {
                return;
            }
            if world.echoed.len() > state {
                let is_proof = world.scenario.only_timers_close_files() && !world.has_rivals;
                let closed = if is_proof {
                    world.objects.len() - objects_before
                } else {
                    0
                };
                return world.figures.add("files closed by a timer", closed);
            }
            world.now_millis += 500_000;
            drop(world);
            std::thread::sleep(Duration::from_millis(1));
        }
        self.world.lock().violations.push(format!(
            "STATE {state} was never echoed while the source was idle"
        ));
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.next_pause() == Some(self.position)
            && let Some(state) = self.idles_after.take()
        {
            self.idle(state);
        }
        let pause = self.next_pause();
        let world = &mut *self.world.moment();
        world.now_millis += world.random.i64(0..20);
        let rest = &world.script.input[self.position..pause.unwrap_or(world.script.input.len())];
        let count = rest
            .len()
            .min(world.random.usize(1..=2 * buffer.len()))
            .min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        self.position += count;
        Ok(count)
    }
}

impl Input for Source {
    fn is_ready(&self, _limit: Duration) -> bool {
        self.next_pause() != Some(self.position) && !one_in(&mut self.world.lock().random, 4)
    }
}

impl Shared {
    pub fn log(&self, message: &str) {
        let figures = &mut self.lock().figures;
        figures.add(
            "attempts short of spill",
            message.contains("could not be spilled"),
        );
        figures.add(
            "attempts short of memory",
            message.contains("too many open files"),
        );
        figures.add("quiet files closed", message.contains("holds back a STATE"));
    }
}

impl Reporter for Shared {
    fn acknowledge(&self, body: &[u8], records: u64) {
        let mut world = self.moment();
        if !world.is_dead() {
            let state = serde_json::from_slice::<Value>(&[b"{", body, b"\"end\":0}"].concat())
                .unwrap_or_default();
            let verdict = world.accept_echo(state["id"].as_u64(), records);
            world.violations.extend(verdict.err());
        }
    }

    fn progress(&self, _: Progress) {}

    fn check_open(&self) -> Result<()> {
        if self.lock().is_dead() {
            Err(Error::transient("The process is dead."))
        } else {
            Ok(())
        }
    }
}
