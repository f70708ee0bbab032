//! Makes a [`StreamEncoder`] of any format's two parts, and keeps each file's blocks in order.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex, Weak};

use super::codec::Compressors;
use super::encoder::{
    Block, Buffered, EncodeJob, Ends, FileEncoder, RowEncoder, RowScratch, Sizes, StreamEncoder,
    StreamShape,
};
use super::parts::{Container, Rows};
use super::statistics::FileStatistics;
use super::table_columns::TableColumns;
use crate::error::{Error, Result};
use crate::json::{CompressedJson, Json, Scanner};
use crate::schema::{Field, RecordType, StreamSchema};
use crate::spool::{SpillFile, Spool};
use crate::sync::lock;
use crate::value::{EncodedRow, Record, RecordText, ValueCounts};

/// A stream's encoder, while its resolved schema is still in memory.
pub struct NewEncoder {
    pub encoder: Arc<dyn StreamEncoder>,
    pub loaded: Arc<dyn RowEncoder>,
    pub sizes: Sizes,
}

type Build<R, C> = Box<dyn Fn(&StreamShape, StreamSchema) -> Result<(R, C)> + Send + Sync>;

struct Stream<R, C> {
    shape: StreamShape,
    schema: Option<CompressedJson>,
    is_rescuing: bool,
    build: Build<R, C>,
    resolved: Mutex<Weak<Resolved<R, C>>>,
}

struct Resolved<R, C> {
    rows: R,
    container: C,
    is_rescuing: bool,
}

/// `build` makes the format's parts. It is called now, and again whenever they have been dropped.
pub fn new<R: Rows, C: Container>(
    shape: StreamShape,
    schema: Option<Json>,
    is_rescuing: bool,
    build: impl Fn(&StreamShape, StreamSchema) -> Result<(R, C)> + Send + Sync + 'static,
) -> Result<NewEncoder> {
    let (rows, container) = build(&shape, shape.read_schema(schema))?;
    let mut sizes = container.sizes();
    sizes.encoder_memory += size_of::<Resolved<R, C>>() + rows.memory();
    // A block keeps the resolved schema in memory.
    sizes.block_memory += sizes.encoder_memory;
    let loaded = Arc::new(Resolved {
        rows,
        container,
        is_rescuing,
    });
    let schema = schema
        .map(|schema| CompressedJson::new(schema.raw_bytes()))
        .transpose()
        .map_err(schema_error)?;
    let resolved = Mutex::new(Arc::downgrade(&loaded));
    let encoder = Arc::new(Stream {
        shape,
        schema,
        is_rescuing,
        build: Box::new(build),
        resolved,
    });
    Ok(NewEncoder {
        encoder,
        loaded,
        sizes,
    })
}

fn schema_error(error: io::Error) -> Error {
    Error::system(format!("its schema could not be kept in memory: {error}.")).caused_by(error)
}

impl<R: Rows, C: Container> Stream<R, C> {
    fn resolve(&self) -> Result<Arc<Resolved<R, C>>> {
        let mut known = lock(&self.resolved);
        if let Some(resolved) = known.upgrade() {
            return Ok(resolved);
        }
        let (rows, container) = (self.build)(&self.shape, self.read_schema()?)?;
        let resolved = Arc::new(Resolved {
            rows,
            container,
            is_rescuing: self.is_rescuing,
        });
        *known = Arc::downgrade(&resolved);
        Ok(resolved)
    }

    fn read_schema(&self) -> Result<StreamSchema> {
        let document = self
            .schema
            .as_ref()
            .map(CompressedJson::parse)
            .transpose()
            .map_err(schema_error)?;
        Ok(self
            .shape
            .read_schema(document.as_ref().map(|document| document.root())))
    }
}

impl<R: Rows, C: Container> StreamEncoder for Stream<R, C> {
    fn load(&self) -> Result<Arc<dyn RowEncoder>> {
        Ok(self.resolve()?)
    }

    fn open_file(self: Arc<Self>) -> Box<dyn FileEncoder> {
        let blocks = Blocks {
            queued: VecDeque::new(),
            encoded: BTreeMap::new(),
        };
        Box::new(File {
            stream: self,
            state: C::File::default(),
            blocks: Arc::new(Mutex::new(blocks)),
            queued: 0,
            joined: 0,
        })
    }
}

impl<R: Rows, C: Container> RowEncoder for Resolved<R, C> {
    fn start_row(&self, record: &Record, scratch: &mut RowScratch) {
        scratch.row_changes.start_row(record, self.is_rescuing);
    }

    fn push_row(
        &self,
        record: &Record,
        scratch: &mut RowScratch,
        out: &mut Vec<u8>,
    ) -> Result<usize> {
        self.rows.push(record, scratch, out)
    }

    fn typed_fields(&self) -> &[Field] {
        self.rows.typed_fields()
    }

    fn row_type(&self) -> Option<&RecordType> {
        self.rows.row_type()
    }

    fn read_compact<'a>(
        &self,
        data: RecordText<'a>,
        scratch: &mut RowScratch,
        buffer: &'a mut Vec<u8>,
    ) -> Option<Record<'a>> {
        let row = EncodedRow {
            bytes: self.rows.read_compact(data, scratch, buffer)?,
            gaps: &[],
            counts: ValueCounts::default(),
        };
        Some(Record {
            row: Some(row),
            ..Record::new(Json::EMPTY_OBJECT, data.emitted_at)
        })
    }

    fn takes_stripes(&self) -> bool {
        C::TAKES_STRIPES
    }

    fn push_to_stripe(
        &self,
        data: RecordText,
        scanner: &mut Scanner,
        scratch: &mut RowScratch,
    ) -> Option<usize> {
        let (metadata, fields) = (self.rows.metadata(), self.rows.row_type()?);
        self.container
            .push_to_stripe(metadata, fields, data, scanner, scratch)
    }

    fn table_columns(&self) -> Option<TableColumns> {
        self.rows.table_columns()
    }

    fn warnings(&self) -> &[String] {
        self.rows.warnings()
    }
}

struct File<R, C: Container> {
    stream: Arc<Stream<R, C>>,
    state: C::File,
    blocks: Arc<Mutex<Blocks<R, C>>>,
    /// How many blocks have been queued, and how many of them have joined the file.
    queued: u64,
    joined: u64,
}

/// What a file shares with its jobs.
struct Blocks<R, C: Container> {
    queued: VecDeque<QueuedBlock<R, C>>,
    /// The blocks that wait to join the file, by their place in it.
    encoded: BTreeMap<u64, EncodedBlock<R, C>>,
}

struct QueuedBlock<R, C: Container> {
    place: u64,
    resolved: Arc<Resolved<R, C>>,
    task: C::Task,
    rows: Spool,
    /// The state of a file that has no other block. The worker then finishes the file too, which
    /// spares the sequencer the footers of thousands of small files.
    only_file: Option<C::File>,
}

struct EncodedBlock<R, C: Container> {
    resolved: Arc<Resolved<R, C>>,
    outcome: io::Result<Outcome<C>>,
}

enum Outcome<C: Container> {
    Piece(C::Encoded),
    WholeFile(C::File, Spool),
}

/// A job takes the file's oldest block, whichever block it was made for. So a block never starts
/// before an earlier one, in whatever order the workers take their jobs, and it is safe for it to
/// wait for one.
fn encode_oldest<R: Rows, C: Container>(
    blocks: &Mutex<Blocks<R, C>>,
    compressors: &mut Compressors,
) {
    let oldest = lock(blocks).queued.pop_front();
    let Some(QueuedBlock {
        place,
        resolved,
        task,
        rows,
        only_file,
    }) = oldest
    else {
        return;
    };
    let outcome = resolved
        .container
        .encode(task, rows, compressors)
        .and_then(|piece| {
            let Some(mut state) = only_file else {
                return Ok(Outcome::Piece(piece));
            };
            let mut bytes = Spool::default();
            resolved.container.append(&mut state, piece, &mut bytes)?;
            Ok(Outcome::WholeFile(state, bytes))
        });
    lock(blocks)
        .encoded
        .insert(place, EncodedBlock { resolved, outcome });
}

impl<R: Rows, C: Container> FileEncoder for File<R, C> {
    fn queue(&mut self, block: Block, rows: Spool) -> Result<EncodeJob> {
        let resolved = self.stream.resolve()?;
        let is_only = self.queued == 0 && block.ends == Ends::File;
        let task = resolved.container.prepare(&mut self.state, block);
        lock(&self.blocks).queued.push_back(QueuedBlock {
            place: self.queued,
            resolved,
            task,
            rows,
            only_file: is_only.then(|| std::mem::take(&mut self.state)),
        });
        self.queued += 1;
        let blocks = self.blocks.clone();
        Ok(Box::new(move |compressors| {
            encode_oldest(&blocks, compressors)
        }))
    }

    fn collect(&mut self, out: &mut Spool) -> io::Result<usize> {
        let mut count = 0;
        loop {
            let next = lock(&self.blocks).encoded.remove(&self.joined);
            let Some(EncodedBlock { resolved, outcome }) = next else {
                return Ok(count);
            };
            match outcome? {
                Outcome::Piece(piece) => resolved.container.append(&mut self.state, piece, out)?,
                // Nothing has been written before it.
                Outcome::WholeFile(state, bytes) => (self.state, *out) = (state, bytes),
            }
            self.joined += 1;
            count += 1;
        }
    }

    fn buffered(&self) -> Buffered {
        C::buffered(&self.state)
    }

    fn take_statistics(&mut self) -> FileStatistics {
        C::take_statistics(&mut self.state)
    }

    fn spill(&mut self, spill: &Arc<SpillFile>) -> io::Result<()> {
        C::spill(&mut self.state, spill)
    }
}
