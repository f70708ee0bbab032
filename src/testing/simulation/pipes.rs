//! The connector's stdin or sockets, and its stdout.

use std::time::Duration;

use serde_json::Value;

use super::scenario::one_in;
use super::world::{Shared, World};
use crate::airbyte::{Channel, Transport};
use crate::error::{Error, Result};
use crate::pipeline::Acknowledger;

/// Turns a connector that never echoes into a failure rather than a hang.
const MAX_NAPS: usize = 60_000;

struct Pipe {
    world: Shared,
    lane: usize,
    position: usize,
    pause: Option<Pause>,
}

/// The source goes idle after this STATE, until it and all before it are echoed. Nothing but a
/// timer can then close the files that the STATE waits for.
struct Pause {
    state: usize,
    position: usize,
    naps: usize,
    objects_before: usize,
}

pub fn channel(shared: &Shared) -> Channel {
    let world = &mut *shared.lock();
    let pipe = |lane, pause| -> Box<dyn Transport> {
        Box::new(Pipe {
            world: shared.clone(),
            lane,
            position: 0,
            pause,
        })
    };
    if world.scenario.sockets > 0 {
        return Channel::Sockets(
            (0..world.scenario.sockets)
                .map(|lane| (format!("{lane}.sock"), pipe(lane, None)))
                .collect(),
        );
    }
    let state = world
        .random
        .choice(0..world.script.states.len())
        .filter(|_| one_in(&mut world.random, 3));
    let pause = state.map(|state| Pause {
        state,
        position: world.script.states[state].end,
        naps: 0,
        objects_before: 0,
    });
    Channel::Stdin(pipe(0, pause))
}

impl Pause {
    /// Lets time pass, and tells whether the pause goes on.
    fn nap(&mut self, world: &mut World) -> bool {
        if self.naps == 0 {
            self.objects_before = world.objects.len();
        }
        self.naps += 1;
        if world.mishap.is_some() {
            return false;
        }
        if world.echoed.len() > self.state {
            if world.scenario.only_timers_close_files() && !world.has_rivals {
                world.figures.add(
                    "files closed by a timer",
                    world.objects.len() - self.objects_before,
                );
            }
            return false;
        }
        if self.naps > MAX_NAPS {
            world.violations.push(format!(
                "STATE {} was never echoed while the source was idle",
                self.state
            ));
            return false;
        }
        world.now_millis += 500_000;
        true
    }
}

impl Transport for Pipe {
    fn read(&mut self, buffer: &mut [u8], _: Duration) -> Result<Option<usize>> {
        if let Some(pause) = self
            .pause
            .as_mut()
            .filter(|pause| pause.position == self.position)
        {
            let goes_on = pause.nap(&mut self.world.lock());
            if goes_on {
                std::thread::sleep(Duration::from_millis(1));
                return Ok(None);
            }
            self.pause = None;
        }
        if one_in(&mut self.world.lock().random, 4) {
            return Ok(None);
        }
        let world = &mut *self.world.moment();
        world.now_millis += world.random.i64(0..20);
        let lane = &world.script.lanes[self.lane];
        let rest = &lane[self.position
            ..self
                .pause
                .as_ref()
                .map_or(lane.len(), |pause| pause.position)];
        let count = rest
            .len()
            .min(world.random.usize(1..=2 * buffer.len()))
            .min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        self.position += count;
        Ok(Some(count))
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
        figures.add(
            "quiet files closed",
            message.contains("holds back a checkpoint"),
        );
    }
}

impl Acknowledger for Shared {
    fn acknowledge(&self, message: &[u8]) {
        let mut world = self.moment();
        if !world.is_dead() {
            let state = &serde_json::from_slice::<Value>(message).unwrap_or_default()["state"];
            let records = state["destinationStats"]["recordCount"]
                .as_f64()
                .map_or(u64::MAX, |count| count as u64);
            let verdict = world.accept_echo(state["place"].as_u64(), records);
            world.violations.extend(verdict.err());
        }
    }

    fn flush(&self) -> Result<()> {
        if self.lock().is_dead() {
            Err(Error::transient("The process is dead."))
        } else {
            Ok(())
        }
    }
}
