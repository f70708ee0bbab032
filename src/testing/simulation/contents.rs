//! What a row holds, and how rows are read back from a file, by readers that are not ours.

use std::error::Error;
use std::io::Read;
use std::sync::LazyLock;

use apache_avro::types::Value as Avro;
use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::{Value, json};

/// Padding that hardly compresses.
static NOISE: LazyLock<String> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(0);
    (0..1 << 16).map(|_| random.alphanumeric()).collect()
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub stream: usize,
    pub number: usize,
}

impl Row {
    pub fn partition(self) -> usize {
        // Each sync leaves one of the partitions out.
        (if self.is_busy() {
            0
        } else {
            self.number / 2 % 3
        } + self.number / 1000)
            % 4
    }

    /// After its first rows, a long sync writes to one partition only, and the others fall quiet.
    pub fn is_busy(self) -> bool {
        self.number % 1000 >= 20
    }

    /// The relative path of its staged file.
    pub fn file_name(self) -> String {
        format!("files-{}/{}.bin", self.stream, self.number)
    }

    /// Long enough for several parts, where rows are bulky.
    pub fn file(self, most_padding: usize) -> String {
        format!("{}\n", self.text(most_padding)).repeat(3)
    }

    pub fn of_file(file: &[u8], most_padding: usize) -> Option<Self> {
        let row = Self::parse(str::from_utf8(file).ok()?.lines().next()?, most_padding)?;
        (row.file(most_padding).as_bytes() == file).then_some(row)
    }

    pub fn text(self, most_padding: usize) -> String {
        let mut random = fastrand::Rng::with_seed(self.number as u64);
        let padding =
            &NOISE[random.usize(..NOISE.len() - most_padding)..][..random.usize(..=most_padding)];
        format!("{}:{}:{padding}", self.stream, self.number)
    }

    fn parse(text: &str, most_padding: usize) -> Option<Self> {
        let mut numbers = text.split(':').map(|number| number.parse().ok());
        Some(Self {
            stream: numbers.next()??,
            number: numbers.next()??,
        })
        .filter(|row| row.text(most_padding) == text)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Lines,
    GzippedLines,
    Array,
    Csv,
    Avro,
    Parquet,
}

impl Format {
    pub fn settings(self) -> Value {
        let text = |name, codec| {
            let compression = json!({"compression_type": codec});
            json!({"format_type": name, "flattening": "Root level flattening", "compression": compression})
        };
        match self {
            Format::Lines => text("JSONL", "No Compression"),
            Format::GzippedLines => text("JSONL", "GZIP"),
            Format::Array => text("JSON", "No Compression"),
            Format::Csv => text("CSV", "No Compression"),
            Format::Avro => json!({"format_type": "Avro"}),
            Format::Parquet => json!({"format_type": "Parquet"}),
        }
    }

    pub fn read(self, file: Bytes, most_padding: usize) -> Result<Vec<Row>, Box<dyn Error>> {
        let parse = |text: Option<String>| {
            Ok(text
                .and_then(|text| Row::parse(&text, most_padding))
                .ok_or("a garbled row")?)
        };
        self.texts(file)?.into_iter().map(parse).collect()
    }

    /// The column `text` of each row.
    fn texts(self, file: Bytes) -> Result<Vec<Option<String>>, Box<dyn Error>> {
        let of_json = |row: &Value| Some(row["text"].as_str()?.to_owned());
        match self {
            Format::Lines => str::from_utf8(&file)?
                .lines()
                .map(|line| Ok(of_json(&line.parse()?)))
                .collect(),
            Format::GzippedLines => {
                let mut lines = Vec::new();
                flate2::read::GzDecoder::new(&file[..]).read_to_end(&mut lines)?;
                Format::Lines.texts(lines.into())
            }
            Format::Array => Ok(serde_json::from_slice::<Vec<Value>>(&file)?
                .iter()
                .map(of_json)
                .collect()),
            Format::Csv => {
                let last_cell =
                    |line: &str| Some(line.rsplit_once(',')?.1.trim_matches('"').to_owned());
                Ok(str::from_utf8(&file)?
                    .lines()
                    .skip(1)
                    .map(last_cell)
                    .collect())
            }
            Format::Avro => apache_avro::Reader::new(&file[..])?
                .map(|row| Ok(last_avro_text(row?)))
                .collect(),
            Format::Parquet => {
                let last_text = |row: parquet::record::Row| match row.into_columns().pop()? {
                    (_, Field::Str(text)) => Some(text),
                    _ => None,
                };
                SerializedFileReader::new(file)?
                    .get_row_iter(None)?
                    .map(|row| Ok(last_text(row?)))
                    .collect()
            }
        }
    }
}

fn last_avro_text(value: Avro) -> Option<String> {
    match value {
        Avro::Record(mut fields) => last_avro_text(fields.pop()?.1),
        Avro::Union(_, inner) => last_avro_text(*inner),
        Avro::String(text) => Some(text),
        _ => None,
    }
}
