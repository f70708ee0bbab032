//! Rows' identities with their places, as they wait in the spill.

use std::io;
use std::sync::Arc;

use crate::spool::{Frozen, SpillFile, Spool};

/// What a log keeps in memory. There may be hundreds of logs.
const BUFFER_SIZE: usize = 32 << 10;
/// A finished log that is smaller stays in memory, since the spill has pages of 8 KB.
const SMALL_LOG: usize = 1 << 10;

#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    /// The caller's number for the row's file.
    pub file: u32,
    pub position: u32,
    /// The later of two rows has the greater number.
    pub arrival: u64,
    /// As `KeyHasher::push_identity` makes it.
    pub identity: &'a [u8],
}

pub struct EntryLog {
    bytes: Spool,
    spill: Arc<SpillFile>,
    pub count: u64,
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn hash(&self) -> u128 {
        self.identity
            .first_chunk()
            .map_or(0, |bytes| u128::from_le_bytes(*bytes))
    }

    pub fn is_delete(&self) -> bool {
        self.identity.get(size_of::<u128>()) == Some(&1)
    }

    #[inline]
    pub fn cursor(&self) -> &'a [u8] {
        self.identity
            .get(size_of::<u128>() + 1..)
            .unwrap_or_default()
    }
}

impl EntryLog {
    pub fn new(spill: &Arc<SpillFile>) -> Self {
        Self {
            bytes: Spool::default(),
            spill: spill.clone(),
            count: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) -> io::Result<()> {
        let place = u64::from(entry.file) << 32 | u64::from(entry.position);
        let head = u128::from(place) << 64 | u128::from(entry.arrival);
        self.push_record(&head.to_le_bytes(), entry.identity)
    }

    /// Appends to a log that is read as the pipeline's identities are.
    pub fn push_identity(&mut self, arrival: u64, identity: &[u8]) -> io::Result<()> {
        self.push_record(&arrival.to_le_bytes(), identity)
    }

    #[inline]
    fn push_record(&mut self, head: &[u8], body: &[u8]) -> io::Result<()> {
        self.count += 1;
        self.bytes.extend_from_slice(head);
        self.bytes
            .extend_from_slice(&(body.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(body);
        if self.bytes.memory() > BUFFER_SIZE {
            self.bytes.spill(&self.spill)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Frozen> {
        if self.bytes.len() > SMALL_LOG {
            self.bytes.spill(&self.spill)?;
        }
        Ok(self.bytes.freeze())
    }
}

/// Reads what [`EntryLog::push`] has written.
pub fn for_each_entry(
    log: &Frozen,
    mut visit: impl FnMut(Entry) -> io::Result<()>,
) -> io::Result<()> {
    for_each_record(log, |head, identity| {
        let head = u128::from_le_bytes(head);
        visit(Entry {
            file: (head >> 96) as u32,
            position: (head >> 64) as u32,
            arrival: head as u64,
            identity,
        })
    })
}

/// Reads the identities that the pipeline has kept for the rows of `file`.
pub fn for_each_identity(
    identities: &Frozen,
    file: u32,
    mut visit: impl FnMut(Entry) -> io::Result<()>,
) -> io::Result<()> {
    let mut positions = 0..;
    for_each_record(identities, |arrival, identity| {
        let position = positions.next().unwrap_or(0);
        visit(Entry {
            file,
            position,
            arrival: u64::from_le_bytes(arrival),
            identity,
        })
    })
}

/// A record is a head, the length of its body in four bytes, and the body.
#[inline]
fn for_each_record<const HEAD: usize>(
    log: &Frozen,
    mut visit: impl FnMut([u8; HEAD], &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (mut buffer, mut offset) = (Vec::new(), 0);
    while offset < log.len() {
        let frame = log.frame_at(offset)?;
        offset += frame.len();
        buffer.extend_from_slice(&frame);
        let mut rest = &buffer[..];
        while let Some((head, after)) = rest.split_first_chunk()
            && let Some((length, after)) = after.split_first_chunk()
            && let Some((body, after)) =
                after.split_at_checked(u32::from_le_bytes(*length) as usize)
        {
            visit(*head, body)?;
            rest = after;
        }
        buffer.drain(..buffer.len() - rest.len());
    }
    Ok(())
}
