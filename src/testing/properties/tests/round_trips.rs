//! Random schemas and values, through files with many blocks, pages and row groups.

use serde_json::Value;

use super::generator::Generator;
use crate::config::{AvroCodec, ParquetCodec, ParquetOptions, StreamSettings};
use crate::format::Compressors;
use crate::json::Document;
use crate::testing::properties::file::Stream;
use crate::testing::properties::schemas::round_trip;
use crate::testing::properties::{codecs, one_pass};

const CASES: u64 = 120;
const FITTING: usize = 20;

#[test]
fn every_value_survives_or_has_a_change_entry_and_the_formats_agree() {
    let (mut wild_rows, mut changed_rows) = (0, 0);
    for seed in 0..CASES {
        let mut generator = Generator::new(seed);
        let (schema, declares) = generator.stream_schema();
        let wildness = std::iter::repeat_n(0.0, FITTING)
            .chain(std::iter::repeat_n(0.3, 20 + seed as usize % 2));
        let records: Vec<Value> = wildness
            .map(|wild| generator.value(&declares, wild))
            .collect();
        let stream = Stream {
            name: generator.pick(&["users", "1.2", "", "顧客", "record"]),
            schema: &schema,
            settings: &StreamSettings {
                rescue_column: true,
                preserve_names: seed % 3 == 0,
                ..StreamSettings::default()
            },
            records: &records,
            rows_per_block: generator.pick(&[1, 3, 9, 100]),
            blocks_per_group: generator.pick(&[5, 100]),
        };
        let options = ParquetOptions {
            codec: generator.pick(&[ParquetCodec::Uncompressed, ParquetCodec::Snappy]),
            row_group_size: generator.pick(&[8 << 10, 1 << 20]),
            page_size: generator.pick(&[8, 100, 1 << 20]),
            dictionary_size: generator.pick(&[None, Some(16), Some(200), Some(1 << 20)]),
        };
        let codec = generator.pick(&[AvroCodec::None, AvroCodec::Deflate(1)]);
        // Shown only on a failure.
        println!("seed {seed}: {schema}");
        let unchanged = round_trip(&stream, codec, options).unwrap();
        for (place, record) in records[..FITTING].iter().enumerate() {
            assert!(
                unchanged.contains(&place),
                "{record} fits its schema, and was changed"
            );
        }
        wild_rows += records.len() - FITTING;
        changed_rows += records.len() - unchanged.len();
    }
    assert!(
        changed_rows > wild_rows / 4,
        "only {changed_rows} of {wild_rows} rows tested a change"
    );
}

#[test]
fn one_pass_agrees_with_the_coercer_on_random_schemas_and_reads_many_records() {
    let mut read = 0;
    for seed in 0..CASES {
        let mut generator = Generator::new(seed);
        let (schema, declares) = generator.stream_schema();
        let Some(fields) = one_pass::fields_of(Document::of(&schema).root()) else {
            continue;
        };
        for wildness in [0.0, 0.1].repeat(10) {
            let record = generator.value(&declares, wildness).to_string();
            read += u64::from(one_pass::compare(&fields, &record).is_some());
        }
    }
    assert!(read > CASES * 5, "only {read} records were read");
}

#[test]
fn long_text_of_every_kind_is_compressed_and_reads_back() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..12 {
        let mut text = vec![random.u8(..)];
        while text.len() < 700_000 {
            let length = 1 << random.u32(..19);
            let length = random.usize(1..=length);
            match random.u8(..4) {
                0 => text.extend((0..length).map(|_| random.u8(..))),
                // Each byte is half as common as the one before, so codes pass their longest.
                1 => text.extend((0..length).map(|_| random.u32(..).leading_zeros() as u8)),
                _ => {
                    let distance = match random.usize(..6) {
                        edge @ ..4 => [2, 2048, 32_768, 65_536][edge] - 1 + random.usize(..3),
                        _ => random.usize(1..70_000),
                    };
                    let distance = distance.min(text.len());
                    (0..length).for_each(|_| text.push(text[text.len() - distance]));
                }
            }
        }
        codecs::check(&text);
    }
    codecs::check(b"");
}

#[test]
fn rows_after_a_large_random_value_are_compressed_as_well_as_alone() {
    let mut random = fastrand::Rng::with_seed(1);
    let row = |_| format!("{:x} is the id of this order\n", random.u128(..));
    let rows = (0..2000).map(row).collect::<String>().into_bytes();
    let sizes = |input: &[u8]| {
        let (mut compressors, mut snappy, mut deflate) = (Compressors::default(), vec![], vec![]);
        compressors.snappy_of_rows(input, &mut snappy).unwrap();
        compressors.deflate(1, input, true, &mut deflate).unwrap();
        [snappy.len(), deflate.len()]
    };
    for length in (1..=8).map(|number| number * 16_001) {
        // Hex digits, as in the rows, so that deflate's one code suits both.
        let value: Vec<u8> = (0..length).map(|_| random.digit(16) as u8).collect();
        let [together, value, rows] =
            [&[&value[..], &rows].concat(), &value, &rows].map(|own| sizes(own));
        for codec in 0..2 {
            assert!(
                together[codec] <= value[codec] + rows[codec] * 11 / 10,
                "{codec} {length}"
            );
        }
    }
}

#[test]
fn the_fastest_deflate_is_within_a_tenth_of_level_three() {
    let mut generator = Generator::new(3);
    let (_, declares) = generator.stream_schema();
    let rows: String = (0..3000)
        .map(|_| format!("{}\n", generator.value(&declares, 0.1)))
        .collect();
    let [fastest, third] = [1, 3].map(|level| {
        let mut out = Vec::new();
        Compressors::default()
            .deflate(level, rows.as_bytes(), true, &mut out)
            .unwrap();
        out.len()
    });
    assert!(fastest < third + third / 10, "{fastest} against {third}");
}

#[test]
fn our_snappy_is_within_an_eighth_of_the_crates() {
    let mut generator = Generator::new(3);
    let (_, declares) = generator.stream_schema();
    let rows: String = (0..3000)
        .map(|_| generator.value(&declares, 0.1).to_string())
        .collect();
    let (mut compressors, mut ours, mut crates) = (Compressors::default(), Vec::new(), Vec::new());
    compressors
        .snappy_of_rows(rows.as_bytes(), &mut ours)
        .unwrap();
    compressors.snappy(rows.as_bytes(), &mut crates).unwrap();
    let (ours, crates) = (ours.len(), crates.len());
    assert!(ours < crates + crates / 8, "{ours} against {crates}");
}
