//! `Sizes::overhead` bounds a file in every format and codec. [`file::write`] asserts the bound.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::config::{
    AvroCodec, CsvOptions, Format, JsonLayout, ParquetCodec, ParquetOptions, StreamSettings,
    TextCodec,
};
use crate::testing::properties::file::{self, Stream};

fn typed_formats() -> impl Iterator<Item = Format> {
    use {AvroCodec as Avro, ParquetCodec::*};
    let zstandard = Avro::Zstandard {
        level: -5,
        checksum: true,
    };
    let avro = [
        Avro::None,
        Avro::Deflate(0),
        Avro::Deflate(1),
        Avro::Bzip2,
        Avro::Xz(0),
        zstandard,
        Avro::Snappy,
    ];
    let parquet = [Uncompressed, Snappy, Gzip, Brotli, Lz4, Zstd]
        .into_iter()
        .flat_map(|codec| {
            // The least that the settings allow, and the defaults.
            [(1024, None), (1024, Some(1024)), (1 << 20, Some(1 << 20))].map(
                |(page_size, dictionary_size)| {
                    Format::Parquet(ParquetOptions {
                        codec,
                        row_group_size: 1 << 20,
                        page_size,
                        dictionary_size,
                    })
                },
            )
        });
    avro.into_iter().map(Format::Avro).chain(parquet)
}

fn text_formats() -> impl Iterator<Item = Format> {
    [
        TextCodec::None,
        TextCodec::Gzip(0),
        TextCodec::Gzip(1),
        TextCodec::Zstd(-5),
    ]
    .into_iter()
    .flat_map(|codec| {
        let options = CsvOptions {
            delimiter: b',',
            include_header: true,
            null_text: None,
            escape_formulas: false,
        };
        let json = |layout| Format::Json {
            layout,
            flattened: true,
            codec,
        };
        [
            json(JsonLayout::Lines),
            json(JsonLayout::Array),
            Format::Csv {
                options,
                flattened: true,
                codec,
            },
        ]
    })
}

/// This leaves out the metadata columns, whose slack would hide a bound that is too low.
fn assert_bounded(
    formats: impl Iterator<Item = Format>,
    schema: Value,
    records: &[Value],
    blocks: usize,
) {
    let avro_schema = Some(schema.clone()).filter(|schema| schema["type"] == "record");
    let settings = StreamSettings {
        metadata_columns: false,
        avro_schema,
        ..StreamSettings::default()
    };
    let rows_per_block = records.len().div_ceil(blocks);
    let stream = Stream {
        name: "s",
        schema: &schema,
        settings: &settings,
        records,
        rows_per_block,
        blocks_per_group: 2,
    };
    for format in formats {
        // Shown only on a failure.
        println!("{format:?}");
        assert_eq!(
            file::write(&format, &stream).unwrap().kept.len(),
            records.len()
        );
    }
}

fn every_format() -> impl Iterator<Item = Format> {
    typed_formats().chain(text_formats())
}

/// A row's size bound is the same under every codec, and uncompressed files come closest to it.
fn uncompressed() -> impl Iterator<Item = Format> {
    typed_formats().filter(|format| {
        matches!(
            format,
            Format::Parquet(ParquetOptions {
                codec: ParquetCodec::Uncompressed,
                ..
            })
        )
    })
}

fn of_one_field(kind: Value, values: impl Iterator<Item = Value>) -> (Value, Vec<Value>) {
    (
        json!({"properties": {"v": kind}}),
        values.map(|value| json!({"v": value})).collect(),
    )
}

#[test]
fn data_that_does_not_compress() {
    let mut random = Rng::with_seed(1);
    for length in [1, 130, 260] {
        let noise = std::iter::repeat_with(|| {
            (0..length)
                .map(|_| random.char(..))
                .collect::<String>()
                .into()
        });
        let (schema, records) = of_one_field(json!({"type": "string"}), noise.take(25));
        assert_bounded(every_format(), schema, &records, 3);
    }
    let schema =
        json!({"type": "record", "name": "r", "fields": [{"name": "v", "type": "double"}]});
    let records: Vec<Value> = (0..1001)
        .map(|_| json!({"v": f64::from_bits(random.u64(..) & !(1 << 62))}))
        .collect();
    assert_bounded(typed_formats(), schema, &records, 1);
}

#[test]
fn blocks_of_one_small_row() {
    let (schema, records) = of_one_field(json!({"type": "integer"}), (0..9).map(Value::from));
    assert_bounded(every_format(), schema, &records, 9);
}

#[test]
fn wide_and_sparse_rows() {
    let mut random = Rng::with_seed(1);
    let name = |column: usize| format!("{column:x>100}");
    let properties: Map<_, _> = (0..200)
        .map(|column| (name(column), json!({"type": "string"})))
        .collect();
    let records: Vec<Value> = (0..300)
        .map(|_| json!({name(random.usize(..200)): "é".repeat(40)}))
        .collect();
    assert_bounded(
        uncompressed().chain(text_formats().take(3)),
        json!({"properties": properties}),
        &records,
        3,
    );
}

#[test]
fn values_that_take_more_room_in_columns_than_in_rows() {
    let mut random = Rng::with_seed(1);
    let wide: Map<_, _> = (0..8)
        .map(|column| (format!("c{column}"), json!({"type": "integer"})))
        .collect();
    let timestamp = "WellKnownTypes.json#/definitions/TimestampWithoutTimezone";
    let options = json!([{"type": "integer"}, {"$ref": timestamp}]);
    for (items, choices) in [
        (json!({"type": "integer"}), json!([0, 1, 63])),
        (json!({"properties": wide}), json!([null, {}])),
        (
            json!({"type": "array", "items": {"properties": wide}}),
            json!([null, []]),
        ),
        (json!({"oneOf": options}), json!(["2024-03-05"])),
    ] {
        let choices = choices.as_array().unwrap();
        let lists = std::iter::repeat_with(|| {
            (0..60)
                .map(|_| random.choice(choices).unwrap().clone())
                .collect()
        });
        let (schema, records) =
            of_one_field(json!({"type": "array", "items": items}), lists.take(101));
        assert_bounded(uncompressed(), schema, &records, 1);
    }
}

#[test]
fn long_enum_symbols_given_and_by_default() {
    let symbol = "S".repeat(500);
    let kind = json!({"type": "enum", "name": "e", "symbols": [symbol]});
    let field = json!({"name": "v", "type": kind, "default": symbol});
    let schema = json!({"type": "record", "name": "r", "fields": [field]});
    for record in [json!({"v": symbol}), json!({})] {
        assert_bounded(uncompressed(), schema.clone(), &vec![record; 100], 1);
    }
}
