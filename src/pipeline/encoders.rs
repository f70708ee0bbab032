//! Hands out each stream's encoder. A catalog's encoders together can be larger than the memory limit, so
//! only some are kept, and the others are made again from their compressed schemas when they are needed.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tracing::warn;

use crate::error::Result;
use crate::format::{FileEncoder, NewEncoder, RowEncoder, Sizes, StreamEncoder};
use crate::sync::lock;

/// Past this much time spent on making encoders again, the user should know.
const SLOW: Duration = Duration::from_secs(10);

pub struct Encoders {
    streams: Vec<(Arc<dyn StreamEncoder>, Sizes)>,
    /// What the kept encoders may take. One is kept whatever it takes.
    limit: usize,
    cache: Mutex<Cache>,
    /// The time spent on making encoders again. Its lock makes them one at a time, since that takes memory too.
    rebuilding: Mutex<Duration>,
}

#[derive(Default)]
struct Cache {
    by_stream: indexmap::IndexMap<usize, Arc<dyn RowEncoder>, foldhash::fast::RandomState>,
    memory: usize,
}

/// The encoders that one batch has used, so that most records need no lock.
#[derive(Default)]
pub struct BatchEncoders {
    by_stream: HashMap<usize, Arc<dyn RowEncoder>>,
    memory: usize,
}

impl Encoders {
    pub fn new(limit: usize) -> Self {
        Self {
            streams: Vec::new(),
            limit,
            cache: Mutex::default(),
            rebuilding: Mutex::default(),
        }
    }

    /// Adds the next stream, and keeps its encoder if there is room.
    pub fn add(
        &mut self,
        NewEncoder {
            encoder,
            loaded,
            sizes,
        }: NewEncoder,
    ) {
        let mut cache = lock(&self.cache);
        if cache.by_stream.is_empty() || cache.memory + sizes.encoder_memory <= self.limit {
            cache.memory += sizes.encoder_memory;
            cache.by_stream.insert(self.streams.len(), loaded);
        }
        self.streams.push((encoder, sizes));
    }

    pub fn open_file(&self, stream: usize) -> Box<dyn FileEncoder> {
        self.streams[stream].0.clone().open_file()
    }

    pub fn sizes(&self, stream: usize) -> &Sizes {
        &self.streams[stream].1
    }

    pub fn all_sizes(&self) -> impl Iterator<Item = &Sizes> {
        self.streams.iter().map(|(_, sizes)| sizes)
    }

    /// What encoders that are made later may add to the process. They lie in the heaps of other threads, which
    /// cannot use the room of those that they replace.
    pub fn reserve(&self) -> usize {
        let largest = self
            .all_sizes()
            .map(|sizes| sizes.encoder_memory)
            .max()
            .unwrap_or(0);
        if lock(&self.cache).by_stream.len() == self.streams.len() {
            0
        } else {
            self.limit + 2 * largest
        }
    }

    pub fn get(&self, stream: usize) -> Result<Arc<dyn RowEncoder>> {
        let cached = || lock(&self.cache).by_stream.get(&stream).cloned();
        if let Some(encoder) = cached() {
            return Ok(encoder);
        }
        let mut time_spent = lock(&self.rebuilding);
        if let Some(encoder) = cached() {
            return Ok(encoder);
        }
        let (started, (recipe, sizes)) = (Instant::now(), &self.streams[stream]);
        self.make_room(sizes.encoder_memory);
        let encoder = recipe.load()?;
        let mut cache = lock(&self.cache);
        cache.memory += sizes.encoder_memory;
        cache.by_stream.insert(stream, encoder.clone());
        let was_slow = *time_spent >= SLOW;
        *time_spent += started.elapsed();
        if !was_slow && *time_spent >= SLOW {
            warn!(
                "The sync is slow because the schemas of its busy streams do not fit in memory together, and are read \
                 again and again. Raise memory_limit_mb."
            );
        }
        Ok(encoder)
    }

    /// Drops encoders at random. With streams that take turns, the least recently used one is the next to be needed.
    fn make_room(&self, needed: usize) {
        let mut cache = lock(&self.cache);
        while cache.memory + needed > self.limit
            && let Some(place) = fastrand::choice(0..cache.by_stream.len())
            && let Some((stream, _)) = cache.by_stream.swap_remove_index(place)
        {
            cache.memory -= self.sizes(stream).encoder_memory;
        }
    }
}

impl BatchEncoders {
    /// Holding an encoder keeps it in memory, so each of the `workers` holds only its part of a quarter of the limit.
    #[inline]
    pub fn get(
        &mut self,
        stream: usize,
        all: &Encoders,
        workers: usize,
    ) -> Result<&dyn RowEncoder> {
        if !self.by_stream.contains_key(&stream) {
            let memory = all.sizes(stream).encoder_memory;
            if self.memory + memory > all.limit / 4 / workers {
                self.by_stream.clear();
                self.memory = 0;
            }
            self.memory += memory;
            self.by_stream.insert(stream, all.get(stream)?);
        }
        Ok(&*self.by_stream[&stream])
    }
}
